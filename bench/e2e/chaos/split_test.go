package chaos

import (
	"slices"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/bench/harness"
)

func TestSplit(t *testing.T) {
	w := newNetwork(t, 3)
	w.split(4*time.Second, w.Nodes[:1], func() { w.lan.cut(w.Nodes[:1], w.Nodes[1:]) })
}

// Gossip on each side has given the other up by the time the split heals.
func TestLongZoneSplit(t *testing.T) {
	onlyInLongForm(t)
	w := newNetwork(t, 6)
	w.split(12*time.Second, w.zone("a"), func() { w.lan.cut(w.zone("a"), slices.Concat(w.zone("b"), w.zone("c"))) })
}

// The third node still hears both.
func TestPartialSplit(t *testing.T) {
	onlyInLongForm(t)
	w := newNetwork(t, 3)
	w.split(6*time.Second, w.Nodes[:2], func() { w.lan.cut(w.Nodes[:1], w.Nodes[1:2]) })
}

// One node hears the others, and they do not hear it.
func TestOneWayCut(t *testing.T) {
	onlyInLongForm(t)
	w := newNetwork(t, 3)
	w.split(6*time.Second, w.Nodes[:1], func() { w.lan.drop(w.Nodes[:1], w.Nodes[1:]) })
}

// split cuts the network for a while, heals it and ends the scenario.
// Nodes other than cutOff can still reach a copy of every count, and must go on from it.
func (w network) split(length time.Duration, cutOff []*harness.Node, cut func()) {
	for _, n := range cutOff {
		w.cutOff = append(w.cutOff, n.Addr())
	}
	w.note("cut")
	from := w.now()
	cut()
	cutAt := w.now()
	time.Sleep(length)
	healedAt := w.now()
	w.heal()
	w.check(w.WaitSettled())

	w.cuts = append(w.cuts, span{from, cutAt})
	w.silence = append(w.silence, span{from, w.now()})
	w.splits = append(w.splits, span{from - replicationGrace, w.now()})
	w.verify(forever)
	for _, n := range w.Nodes {
		if !slices.ContainsFunc(w.calls, func(c call) bool {
			return c.entry == n.Addr() && c.outcome == admitted && c.from > cutAt && c.to < healedAt
		}) {
			w.t.Errorf("%s decided nothing during the split", n.Addr())
		}
	}
	// The counts are now known only within bounds. Fresh ones show that the cluster is exact again.
	w.check(w.Nodes[0].ClientFor(w.t).FlushAll(w.t.Context()).Err())
	under(w.t, w.Cluster).verify(crashStall)
}

// No packet tells the others that the node has gone.
func TestPowerOff(t *testing.T) {
	onlyInLongForm(t)
	w := newNetwork(t, 3)
	victim, from := w.Nodes[0], w.now()
	w.fail("power off", w.Nodes[:1], func(n *harness.Node) {
		w.check(n.Freeze())
		w.lan.cut(w.Nodes[:1], w.Nodes[1:])
		n.Kill()
	})
	w.settle()
	w.silence = append(w.silence, span{from, w.now()})
	w.heal()
	w.start(victim)
	w.verify(silenceStall)
}
