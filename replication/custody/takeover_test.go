package custody

import (
	"slices"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/replication/forward"
)

// slowMerges starts two nodes that merge one key in a step, and splits them until each has writes of its own.
func slowMerges(t *testing.T, partitions, keysEach int) *world {
	w := newWorld(t, 1)
	w.partitions, w.mergeKeys, w.maxBytes = partitions, 1, 8*simMaxBytes
	w.add()
	w.add()
	w.settle()
	w.fill(partitions*keysEach, hourly)
	w.oracle.converged()
	w.oracle.beginSplit()
	w.cutOff(w.nodes[0])
	w.run(splitNotice + time.Second)
	return w
}

func TestNewPrimaryWaitsForAMergeThatIsLongButGetsOn(t *testing.T) {
	w := slowMerges(t, 2, int(gatherWait/simStep))
	w.restartAll(true, nil)
	clear(w.cut)
	w.oracle.eachWrite(func(_ int, e *write) { e.owed = true })
	w.start(w.nodes[0])
	w.start(w.nodes[1])
	w.settle()
	w.oracle.converged()
}

func TestNewPrimaryGivesUpOnAHolderThatSendsNothing(t *testing.T) {
	w := cluster(t, 1, 2, 1)
	w.idle = true
	n := w.decider(0)
	other, p := w.nodes[1-n.index], &n.m.parts[0]
	p.setClaim(claim{peer: n.m.peer(other.m.Self.Boot), role: holder, version: Version{{writer: 1, batch: 1}}})
	n.m.stopDeciding(p)
	p.gatherUntil = w.clock(n) + gatherWait
	w.run(gatherWait - TickInterval)
	if n.m.Decides(0) {
		t.Error("it did not wait")
	}
	w.run(2 * TickInterval)
	if !n.m.Decides(0) {
		t.Error("it still waits")
	}
}

func TestMergeThatCallsWaitForGoesFirst(t *testing.T) {
	w := slowMerges(t, 2*simPartitions, 50)
	clear(w.cut)
	var n *simNode
	w.until("merges queue", func() bool {
		i := slices.IndexFunc(w.nodes, func(n *simNode) bool { return len(n.m.merging) >= maxMerging })
		n = w.nodes[max(i, 0)]
		return i >= 0
	})
	p := &n.m.parts[slices.IndexFunc(n.m.parts, func(p partition) bool { return p.in == nil })]
	if n.m.hasRoomToMerge(p) {
		t.Error("the queue has no bound")
	}
	n.m.stopDeciding(p)
	if !n.m.hasRoomToMerge(p) {
		t.Error("it would be refused")
	}
	p.in = &inbound{peer: n.m.peers[0], purpose: contribute}
	n.m.beginMerge(p, Version{{writer: 1, batch: 1}}, nil)
	if n.m.merging[0] != p {
		t.Error("it waits behind others")
	}
}

func TestKeysToMergeGoAheadOfCopiesThatHaveYetToBegin(t *testing.T) {
	begun, waiting, first, second := &stream{state: exporting}, &stream{}, &stream{purpose: yield}, &stream{purpose: contribute}
	var to peer
	for _, s := range []*stream{begun, waiting, first, second} {
		to.enqueue(s)
	}
	if !slices.Equal(to.transfers, []*stream{begun, first, second, waiting}) {
		t.Error("they are in another order")
	}
}

// The heir may be sending its callers to the rival, and would then decide for them without their hits.
func TestTokenStaysWhileARivalsYieldMayYetBeRefused(t *testing.T) {
	w := cluster(t, 1, 4, 1)
	n := w.decider(0)
	p := &n.m.parts[0]
	rival := n.m.peers[slices.IndexFunc(n.m.peers, func(who *peer) bool { return !slices.Contains(p.targets, who) })]
	p.setClaim(claim{peer: rival, role: passing})
	w.leave(n)
	w.run(500 * time.Millisecond)
	if !n.m.Decides(0) {
		t.Error("the token has gone")
	}
	p.setClaim(claim{peer: rival})
	w.oracle.converged()
}

func TestLastNodeToLeaveDoesNotDecideFromAnOldCopy(t *testing.T) {
	w := cluster(t, 1, 2, 1)
	last, first := w.nodes[0], w.nodes[1]
	w.freeze(5*time.Second, last)
	w.leave(last)
	last.jobs[&forward.Job{}] = nil // a call in flight makes it linger
	w.run(3 * time.Second)
	w.leave(first)
	w.until("both exit", func() bool {
		if first.m == nil && last.m != nil && len(last.links) == 0 && w.decider(0) == last {
			t.Fatal("it decides without the hits that it missed")
		}
		return len(w.running()) == 0
	})
}
