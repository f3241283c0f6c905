package custody

import (
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// Acknowledgements come as often as billed calls do, so what they cost must not grow with the partitions.
func TestAcknowledgementMovesATransferOnWithoutAPassOverAllPartitions(t *testing.T) {
	w := newWorld(t, 1)
	w.partitions, w.maxBytes, w.noClients = 1, 8*simMaxBytes, true
	n := w.add()
	w.settle()
	w.fill(8*transferWindowBytes/ballastBytes, hourly)
	w.add()
	w.until("a copy is on its way", func() bool { return len(n.m.peers) > 0 && n.m.peers[0].bulkBytes > 0 })

	to, sent := n.m.peers[0], n.m.framesSent
	n.m.statusChanged = true // a pass would announce it
	w.check(n.m.Receive(w.clock(n), to.Boot, wire.Append(nil, 0, uint64(len(to.unacked)))))
	if n.m.framesSent == sent || to.bulkBytes < transferWindowBytes {
		t.Error("the transfer did not go on")
	}
	if !n.m.statusChanged {
		t.Error("it made a pass")
	}
}

// Every pass compares the claims of all partitions, so they must not grow with restarts.
func TestHolderClaimsOnlyItsLatestBatch(t *testing.T) {
	w := cluster(t, 1, 2, 1)
	n := w.decider(0)
	for boot := range Boot(keptWriters) {
		n.m.parts[0].version.advance(writer(boot), n.m.parts[0].version.latest()+1)
	}
	n.m.Stop(w.clock(n))
	other := w.nodes[1-n.index].m
	claimed := func() claim { return other.parts[0].claimOf(other.peer(n.m.Self.Boot)) }
	w.run(100 * time.Millisecond)
	if c := claimed(); c.role != holder || len(c.version) != 1 || c.version.latest() != n.m.parts[0].version.latest() {
		t.Errorf("it claims the role %d and the version %v", c.role, c.version)
	}
}
