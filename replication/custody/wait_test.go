package custody

import (
	"slices"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// awaitWrite writes to a partition, and returns where the verdict on its copies will be.
func (w *world) awaitWrite(n *simNode, partition int) *Verdict {
	verdict := new(waiting)
	w.withShard(n, partition, func(s *ringbuf.Shard) { copyAt{w, n, s, partition}.decide("billed", limit.Take, yearly) })
	n.m.FlushSome(w.clock(n), []int{partition})
	n.m.Await(w.clock(n), []int{partition}, func(v Verdict) { *verdict = v })
	return verdict
}

func (w *world) replicasOf(partition int) []*simNode {
	return slices.DeleteFunc(w.running(), func(n *simNode) bool { return n.m.parts[partition].role != replica })
}

func TestVerdictOnAWrite(t *testing.T) {
	for name, c := range map[string]struct {
		meanwhile   func(w *world, primary, replica *simNode)
		want        Verdict
		least, most time.Duration
	}{
		"nothing happens":     {func(*world, *simNode, *simNode) {}, Copied, simStep, maxSyncLag},
		"the primary leaves":  {func(w *world, n, _ *simNode) { w.leave(n) }, Copied, simStep, maxSyncLag},
		"the primary stops":   {func(w *world, n, _ *simNode) { n.m.Stop(w.clock(n)) }, Refused, 0, 0},
		"the primary freezes": {func(w *world, n, _ *simNode) { w.freeze(wakeWait, n) }, Copied, wakeWait, 2 * wakeWait},
		"the replica crashes": {func(w *world, _, n *simNode) { w.crash(n) }, Uncopied, simStep, maxSyncLag},
		"the replica pauses":  {func(w *world, _, n *simNode) { w.freeze(Lease/2, n) }, Copied, Lease / 2, Lease},
		"the replica freezes": {func(w *world, _, n *simNode) { w.freeze(time.Hour, n) }, Uncopied, Lease, 2 * PeerTimeout},
	} {
		t.Run(name, func(t *testing.T) {
			w := cluster(t, 1, 3, 1)
			w.noClients = true
			n, began := w.decider(0), w.now
			verdict := w.awaitWrite(n, 0)
			c.meanwhile(w, n, w.replicasOf(0)[0])
			w.until("there is a verdict", func() bool { return *verdict != waiting })
			if took := w.now - began; *verdict != c.want || took < c.least || took > c.most {
				t.Errorf("the verdict is %d after %v", *verdict, took)
			}
		})
	}
}

func TestNodeThatIsNotDecidingReleasesNothing(t *testing.T) {
	w := cluster(t, 1, 3, 1)
	w.noClients, w.replaced = true, true
	n := w.decider(0)
	verdict := w.awaitWrite(n, 0)
	w.cutOff(n)
	w.freeze(2*PeerTimeout, n)
	w.until("there is a verdict", func() bool { return *verdict != waiting })
	if *verdict != Refused {
		t.Errorf("the verdict is %d", *verdict)
	}
}

func TestCopyInThePrimarysOwnZoneIsNotEnough(t *testing.T) {
	w := newWorld(t, 1)
	w.replicas, w.noClients = 2, true
	for range 4 {
		w.add()
	}
	w.settle()
	w.crash(w.nodes[2]) // which leaves two nodes in zone a, and one in b
	w.settle()
	far := w.nodes[1]
	partition := slices.IndexFunc(far.m.parts, func(p partition) bool { return p.role == replica })
	w.freeze(Lease/2, far)
	verdict := w.awaitWrite(w.decider(partition), partition)
	w.until("there is a verdict", func() bool { return *verdict != waiting })
	if *verdict != Copied || !w.awake(far) {
		t.Errorf("the verdict is %d, and the other zone is awake: %t", *verdict, w.awake(far))
	}
}

// The goroutine that ran a call may come to ask only when its node has long handed the partition on.
func TestWriteThatWasHandedOnIsCopied(t *testing.T) {
	w := cluster(t, 1, 3, 1)
	n, verdict := w.decider(0), waiting
	w.leave(n)
	w.until("it has let go", func() bool { return n.m.parts[0].role == none })
	n.m.Await(w.clock(n), []int{0}, func(v Verdict) { verdict = v })
	if verdict != Copied {
		t.Errorf("the verdict is %d", verdict)
	}
}
