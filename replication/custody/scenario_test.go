package custody

import (
	"flag"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
	"github.com/ringlimit/ringlimit/ringbuf/value"
)

// Each of these breaks a design in which placement alone says who decides. The oracle checks every answer meanwhile.
var scenarios = []struct {
	name  string
	nodes int
	run   func(w *world)
}{
	{"crash among nine, where orphans are placed on nodes with no copy", 9, func(w *world) {
		w.crash(w.nodes[4])
	}},
	{"primary restarts from an old snapshot before anyone has taken over", 3, func(w *world) {
		w.save(w.nodes[0])
		w.run(time.Second)
		w.crash(w.nodes[0])
		w.start(w.nodes[0])
	}},
	{"two join at once", 3, func(w *world) {
		w.add()
		w.add()
	}},
	{"giver crashes with a token in flight", 3, func(w *world) {
		w.crash(w.leaveUntilPassing())
	}},
	{"taker crashes with a token in flight", 3, func(w *world) {
		giver := w.leaveUntilPassing()
		taker := giver.m.parts[slices.IndexFunc(giver.m.parts, func(p partition) bool { return p.role == passing })].source
		w.crash(giver.links[taker.Boot].from)
	}},
	{"the only node leaves while its replacement is starting", 1, func(w *world) {
		fresh := w.add()
		w.until("they link", func() bool { return len(fresh.links) > 0 })
		w.leave(w.nodes[0])
		w.until("it exits", func() bool { return w.nodes[0].m == nil })
	}},
	{"all stop in turn, and the one with every count starts last", 3, func(w *world) {
		w.restartAll(false, []int{0, 1, 2})
	}},
	{"a frozen primary wakes with calls in its sockets", 3, func(w *world) {
		w.freeze(3*time.Second, w.nodes[0])
		w.run(3 * time.Second)
	}},
	{"a leaving node wakes with counts and no links", 3, func(w *world) {
		n := w.nodes[0]
		w.leave(n)
		w.freeze(3*time.Second, n)
		w.until("it wakes", func() bool { return len(n.m.former) > 0 })
		if n.m.Drained() {
			w.t.Fatal("it would exit before its peers are back")
		}
	}},
	{"the link of a leaving node to its only peer is reset", 2, func(w *world) {
		n := w.nodes[0]
		w.leave(n)
		w.hangUp(n.links[w.nodes[1].m.Self.Boot])
		w.replaced = true
		if n.m.Drained() {
			w.t.Fatal("it would exit before its peer is back")
		}
	}},
	{"a node freezes again before it has found its peers", 3, func(w *world) {
		n := w.nodes[0]
		w.freeze(2*time.Second, n)
		w.until("it wakes", func() bool { return len(n.m.former) > 0 })
		w.freeze(wakeWait, n)
		w.run(wakeWait + simStep)
		if len(n.links) == 0 && !n.m.awaitsSomeone() {
			w.t.Fatal("it would take over before its peers are back")
		}
	}},
	{"every node freezes", 3, func(w *world) {
		w.replaced = true
		for _, n := range w.nodes {
			n.frozenUntil = w.now + 3*time.Second
		}
		w.run(3 * time.Second)
	}},
	{"a lone node restarts from a log with gaps, and then from a whole one", 1, func(w *world) {
		n := w.nodes[0]
		n.disk.full = true
		w.run(time.Second)
		n.disk.full = false
		w.run(time.Second)
		w.fault(n, 1)
		w.oracle.converged()
		w.restartAll(true, []int{0})
	}},
	{"one direction of one link is cut", 3, func(w *world) {
		w.split(4*time.Second, func(from, to int) bool { return from == 0 && to == 1 })
	}},
	{"every node is a side, one of them starting empty what it once held", 3, func(w *world) {
		w.split(4*time.Second, func(int, int) bool { return true })
	}},
}

func (w *world) leaveUntilPassing() *simNode {
	n := slices.MaxFunc(w.nodes, func(a, b *simNode) int { return a.m.Status(0).Primaries - b.m.Status(0).Primaries })
	w.leave(n)
	w.until("a token is in flight", func() bool {
		return slices.ContainsFunc(n.m.parts, func(p partition) bool { return p.role == passing })
	})
	return n
}

func TestScenarios(t *testing.T) {
	for _, scenario := range scenarios {
		for seed := range min(*schedules/20, 500) {
			t.Run(scenario.name+"/"+strconv.FormatUint(seed, 10), func(t *testing.T) {
				w := cluster(t, seed, scenario.nodes, 1)
				scenario.run(w)
				w.oracle.converged()
			})
		}
	}
}

func TestStartingNodeWaitsForItsSavedMembersAndThenGoesOnAlone(t *testing.T) {
	w := cluster(t, 1, 3, 1)
	w.restartAll(true, nil)
	w.idle = true
	w.start(w.nodes[0])
	if w.run(simJoinWait - TickInterval); w.nodes[0].m.Phase() != Waiting {
		t.Errorf("before the wait is over it is %v", w.nodes[0].m.Phase())
	}
	if w.run(3 * TickInterval); w.nodes[0].m.Phase() != Active {
		t.Errorf("after the wait it is %v", w.nodes[0].m.Phase())
	}
}

func TestCopyThatFallsBehindGetsThePartitionAfresh(t *testing.T) {
	w := cluster(t, 1, 2, 1)
	n := w.decider(0)
	w.withShard(n, 0, func(s *ringbuf.Shard) {
		key := s.Table().Key(ringbuf.Value, []byte("k"), nil)
		for range 10_000 { // more than a journal holds
			r := s.Open(&key)
			value.Set(&r, value.Value{Data: make([]byte, 1024), DeadlineMs: ringbuf.Never})
		}
	})
	w.run(simStep)
	if status := n.m.Status(w.clock(n)); status.Overflows != 1 || status.Short != 1 {
		t.Errorf("%+v", status)
	}
	w.oracle.converged()
}

func TestCopyIsInSyncOnlyWhileItIsRecent(t *testing.T) {
	w := cluster(t, 1, 2, 1)
	n := w.decider(0)
	w.nodes[1-n.index].frozenUntil = w.now + 500*time.Millisecond
	w.fill(w.partitions, hourly)
	w.run(maxSyncLag + 2*simStep)
	if status := n.m.Status(w.clock(n)); status.Short != status.Primaries {
		t.Errorf("while the replica is behind: %+v", status)
	}
	w.oracle.converged()
	if status := n.m.Status(w.clock(n)); status.Short != 0 {
		t.Errorf("when it has caught up: %+v", status)
	}
}

func TestNodeThatJoinsDuringAPartialSplitBecomesReady(t *testing.T) {
	for seed := range uint64(10) {
		w := cluster(t, seed, 3, 1)
		w.oracle.beginSplit()
		w.cut[[2]int{0, 1}], w.cut[[2]int{1, 0}] = true, true
		w.run(splitNotice)
		n, from := w.add(), w.now
		w.until("it is ready", func() bool { return n.m.Status(w.clock(n)).Placed })
		if took := w.now - from; took > agreementWait+2*time.Second {
			t.Errorf("it took %v", took)
		}
		clear(w.cut)
		w.oracle.converged()
	}
}

func TestCallsAndReplicationGoOnDuringALongMerge(t *testing.T) {
	w := newWorld(t, 1)
	w.mergeKeys = 1
	for range 3 {
		w.add()
	}
	w.settle()
	w.oracle.beginSplit()
	w.cutOff(w.nodes[0])
	w.run(splitNotice)
	w.fill(50*w.partitions, hourly)
	clear(w.cut)
	var n *simNode
	w.until("a long merge begins", func() bool {
		i := slices.IndexFunc(w.nodes, func(n *simNode) bool { return len(n.m.merging) > 0 && n.m.merging[0].spare.Keys() >= 50 })
		n = w.nodes[max(i, 0)]
		return i >= 0
	})
	p := n.m.merging[0]
	w.run(20 * simStep)
	if lag := n.m.Status(w.clock(n)).Lag; !slices.Contains(n.m.merging, p) || !n.m.Decides(p.index) || lag > maxSyncLag {
		t.Errorf("merging %v, deciding %v, lag %v", slices.Contains(n.m.merging, p), n.m.Decides(p.index), lag)
	}
	w.oracle.converged()
	w.checkBallast()
}

func (w *world) cutOff(n *simNode) {
	for _, other := range w.nodes {
		w.cut[[2]int{n.index, other.index}], w.cut[[2]int{other.index, n.index}] = true, true
	}
}

// An old cluster's versions have forgotten writers that a snapshot still names. That must not pass for writes to merge.
func TestOldSnapshotUndoesNoResetAfterManyRestarts(t *testing.T) {
	w := cluster(t, 1, 2, 1)
	ask := func(action limit.Action) (d limit.Decision) {
		n := w.decider(0)
		w.withShard(n, 0, func(s *ringbuf.Shard) { d = copyAt{w, n, s, 0}.decide("k", action, hourly) })
		return d
	}
	w.idle = true // or a flush would hide the fault
	for restarts := range keptWriters + 2 {
		n := w.decider(0)
		successor := w.nodes[1-n.index] // which, once restarted, is a new writer
		w.crash(successor)
		w.start(successor)
		w.settle()
		ask(limit.Take)
		w.save(n)
		w.run(lossWindow)
		w.crash(n)
		w.settle()
		ask(limit.Refund)
		w.start(n)
		w.settle()
		if d := ask(limit.Peek); d.Remaining != d.Limit {
			t.Fatalf("after %d restarts, a refunded hit came back", restarts)
		}
	}
}

var largeCluster = flag.Int("nodes", 24, "the size of the cluster in TestLargeClusterConverges")

func TestLargeClusterConverges(t *testing.T) {
	w := newWorld(t, 1)
	w.partitions = 2 * simPartitions
	for range *largeCluster {
		w.add()
	}
	w.oracle.converged()
	w.crash(w.zoneOf(w.nodes[0])...)
	w.oracle.converged()
}

func FuzzReceive(f *testing.F) {
	f.Add([]byte{1, 0, msgBegin, 0, 7, 3, 0, 0, 0, 0, msgOps, 0, 7, 2, 0, 0, 0, msgEnd, 0, 7, 2, 0, 0, 0, msgToken, 0, 7, 1, 2, 0})
	f.Add([]byte{1, 0, msgClaim, 1, 0, 6, byte(primary), 0, 0, 0, 0, 0, 0, msgPull, 1, 0, 0, 0})
	f.Fuzz(func(t *testing.T, frame []byte) {
		w := cluster(t, 1, 2, 1)
		n := w.nodes[0]
		n.links[w.nodes[1].m.Self.Boot].queue = nil
		_ = n.m.Receive(w.clock(n), w.nodes[1].m.Self.Boot, frame)
		w.kill(w.nodes[1])
		w.idle = true
		n.stuckUntil = time.Hour // no call is to be checked against what the frame has made
		w.oracle.beginSplit()
		w.settle()
	})
}
