package custody

import (
	"slices"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/ringbuf"
)

func (w *world) doubts() (doubts []ringbuf.Doubt) {
	w.settle()
	w.run(4 * TickInterval)
	for i := range w.partitions {
		w.withShard(w.decider(i), i, func(s *ringbuf.Shard) { doubts = append(doubts, s.Doubt()) })
	}
	return doubts
}

func (w *world) wantDoubts(when string, want []ringbuf.Doubt) {
	w.t.Helper()
	if got := w.doubts(); !slices.Equal(got, want) {
		w.t.Fatalf("%s, the doubts are %v, want %v", when, got, want)
	}
}

func (w *world) everywhere(doubt ringbuf.Doubt) []ringbuf.Doubt {
	return slices.Repeat([]ringbuf.Doubt{doubt}, w.partitions)
}

// loseTwo crashes two of three nodes, and returns the doubts that follow.
func (w *world) loseTwo() []ringbuf.Doubt {
	want := w.everywhere(ringbuf.Apart)
	for i, p := range w.nodes[0].m.parts {
		if p.role == none {
			want[i] = ringbuf.StartedEmpty
		}
	}
	if !slices.Contains(want, ringbuf.StartedEmpty) {
		w.t.Fatal("the node that stays has every partition")
	}
	w.crash(w.nodes[1], w.nodes[2])
	w.wantDoubts("with two nodes lost", want)
	return want
}

func TestNoDoubtArisesFromGracefulChanges(t *testing.T) {
	w := cluster(t, 1, 4, 1)
	w.alongside = func() {
		for i := range w.partitions {
			if n := w.decider(i); n != nil && n.m.parts[i].doubt != ringbuf.Whole {
				w.fail(i, "%s is in doubt", n.name)
			}
		}
	}
	w.add()
	w.settle()
	w.gone[w.nodes[0].name] = true // a real peer sees it drain before its link ends
	w.leave(w.nodes[0])
	w.until("it exits", func() bool { return w.nodes[0].m == nil })
	w.wantDoubts("afterwards", w.everywhere(ringbuf.Whole))
}

func TestLostMemberIsDoubtedEvenByANodeThatNeverKnewIt(t *testing.T) {
	w := cluster(t, 1, 3, 1)
	w.crash(w.nodes[1])
	w.add()
	w.wantDoubts("with a node lost", w.everywhere(ringbuf.Apart))
	w.start(w.nodes[1])
	w.wantDoubts("with it back", w.everywhere(ringbuf.Whole))
}

func TestEmptyStartIsRememberedUntilTheMissingAreMet(t *testing.T) {
	w := cluster(t, 1, 3, 1)
	want := w.loseTwo()
	first, second := w.nodes[0], w.add()
	w.wantDoubts("after hand-offs", want)
	w.crash(first)
	w.wantDoubts("after a takeover", want)
	w.run(time.Second)
	w.crash(second)
	w.start(second)
	w.start(first)
	w.wantDoubts("after a crash of all", want)
	w.restartAll(true, []int{0, 1})
	w.wantDoubts("after a stop of all", want)
	w.start(w.nodes[1])
	w.wantDoubts("with one of the two back", w.everywhere(ringbuf.Apart))
	w.start(w.nodes[2])
	w.wantDoubts("with both back", w.everywhere(ringbuf.Whole))
}

func TestEmptyStartOutlastsTheLossUntilItsMembersAreForgotten(t *testing.T) {
	w := cluster(t, 1, 3, 1)
	want, n := w.loseTwo(), w.nodes[0]
	w.gone["n1"], w.gone["n2"] = true, true
	for i := range want {
		if want[i] == ringbuf.Apart {
			want[i] = ringbuf.Whole
		}
	}
	n.m.Forget("n1")
	w.wantDoubts("with one forgotten", want)
	n.m.Forget("n2")
	w.wantDoubts("with both forgotten", w.everywhere(ringbuf.Whole))
	w.crash(n)
	w.start(n)
	w.wantDoubts("after a restart", w.everywhere(ringbuf.Whole))
}

func TestPrimaryDoubtsBeforeTheOtherSideOfASplitCanTakeOver(t *testing.T) {
	for seed := range uint64(20) {
		w := cluster(t, seed, 2, 1)
		w.idle = true
		w.pause(time.Second)
		first, second := w.decider(0), w.replicasOf(0)[0]
		w.oracle.beginSplit()
		w.cutOff(second)
		w.until("the other side decides", func() bool { return second.m.Decides(0) })
		w.wantApart(first, 0)
	}
}

func (w *world) wantApart(n *simNode, partition int) {
	w.t.Helper()
	w.withShard(n, partition, func(s *ringbuf.Shard) {
		if !n.m.Decides(partition) || s.Doubt() != ringbuf.Apart {
			w.fail(partition, "%s decides: %t, with the doubt %d", n.name, n.m.Decides(partition), s.Doubt())
		}
	})
}

// After a loss of packets TCP holds bytes back for a second or more, so a node may hear its peer long after the peer
// has last heard it. The end of the link is held back too.
func TestPrimaryThatHearsButIsNotHeardDoubtsBeforeATakeover(t *testing.T) {
	for seed := range uint64(20) {
		w := cluster(t, seed, 2, 1)
		w.idle = true
		w.pause(time.Second)
		first, second := w.decider(0), w.replicasOf(0)[0]
		w.oracle.beginSplit()
		w.cut[[2]int{first.index, second.index}] = true
		w.run(Lease)
		w.cutOff(second)
		w.until("the other side decides", func() bool { return second.m.Decides(0) })
		w.wantApart(first, 0)
	}
}

func TestNodeThatIsTooStarvedToTickDoubtsBeforeATakeover(t *testing.T) {
	w := cluster(t, 1, 2, 1)
	w.idle = true
	w.pause(3 * PeerTimeout)
	w.wantDoubts("on an idle link", w.everywhere(ringbuf.Whole))
	first, second := w.decider(0), w.replicasOf(0)[0]
	w.oracle.beginSplit()
	first.frozenUntil = w.now + time.Minute
	w.until("the other side decides", func() bool { return second.m.Decides(0) })
	w.wantApart(first, 0)
}

// A peer that resets its link may have taken over already, so not even one tick may pass.
func TestALossIsDoubtedAtOnce(t *testing.T) {
	w := cluster(t, 1, 1, 1)
	w.wantDoubts("at first", w.everywhere(ringbuf.Whole))
	w.nodes[0].m.SetLost([]string{"another"})
	for i := range w.partitions {
		w.wantApart(w.nodes[0], i)
	}
}
