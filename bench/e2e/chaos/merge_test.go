package chaos

import (
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/bench/harness"
)

const (
	monthly  = "1000/30d"
	calendar = "1000/calendar year"
)

// cutOffFirst cuts the first of three nodes off, and waits until both sides decide for everyone.
func (w network) cutOffFirst() (minority, majority *harness.Node) {
	harness.LetCopiesCatchUp()
	w.lan.cut(w.Nodes[:1], w.Nodes[1:])
	awaitMembers(w.t, 1, w.Nodes[0])
	awaitMembers(w.t, 2, w.Nodes[1:]...)
	return w.Nodes[0], w.Nodes[1]
}

func (w network) healAndSettle() {
	w.heal()
	w.check(w.WaitSettled())
}

// givingBack is keys that are given back to in every way while another node holds an old copy of them.
type givingBack struct{ reset, refunded, settled, lowered, deleted ledger }

func newGivingBack(t *testing.T, n *harness.Node) givingBack {
	const size = 600
	g := givingBack{
		ledger{t, "reset", size}, ledger{t, "refunded", size}, ledger{t, "settled", size},
		ledger{t, "lowered", size}, ledger{t, "deleted", size},
	}
	g.reset.charge(n, monthly, 500)
	g.refunded.charge(n, monthly, 500)
	g.settled.do(n, "RATELIMIT", "KEY", "s", "LIMIT", monthly, "COST", 500, "ID", "call", "HOLD", "1h")
	g.lowered.do(n, "INCRBY", "KEY", 500)
	g.deleted.do(n, "INCRBY", "KEY", 500)
	return g
}

func (g givingBack) giveBack(n *harness.Node) {
	g.reset.do(n, "RATELIMIT.RESET", "KEY", "s")
	g.reset.charge(n, monthly, 1)
	g.refunded.do(n, "RATELIMIT.REFUND", "KEY", "s", "LIMIT", monthly, "COST", 200)
	g.settled.want(n, 1, "RATELIMIT.SETTLE", "KEY", "s", "ID", "call", "COST", 100)
	g.lowered.want(n, 300, "DECRBY", "KEY", 200)
	g.deleted.want(n, 1, "DEL", "KEY")
}

func (g givingBack) verify(n *harness.Node) {
	g.reset.wantUsed(n, monthly, 1)
	g.refunded.wantUsed(n, monthly, 300)
	g.settled.wantUsed(n, monthly, 100)
	g.lowered.want(n, 300, "GET", "KEY")
	g.deleted.want(n, 0, "EXISTS", "KEY")
}

func TestHealedSplitSumsItsSidesAndUndoesNothing(t *testing.T) {
	w := newNetwork(t, 3)
	w.pause()
	counts := map[string]ledger{monthly: {t, "window", 600}, calendar: {t, "calendar", 600}}
	charge := func(n *harness.Node, cost int) {
		for limit, l := range counts {
			l.charge(n, limit, cost)
		}
	}
	charge(w.Nodes[0], 500)
	g := newGivingBack(t, w.Nodes[0])

	minority, majority := w.cutOffFirst()
	charge(minority, 200)
	charge(majority, 100)
	g.giveBack(majority)
	w.healAndSettle()

	for limit, l := range counts {
		l.wantUsed(minority, limit, 800)
	}
	g.verify(minority)
}

func TestFlushAllOutlastsASplit(t *testing.T) {
	onlyInLongForm(t)
	w := newNetwork(t, 3)
	w.pause()
	before, during := ledger{t, "before", 3000}, ledger{t, "during", 3000}
	before.charge(w.Nodes[0], monthly, 500)

	minority, majority := w.cutOffFirst()
	during.charge(minority, monthly, 200)
	w.check(majority.ClientFor(t).FlushAll(t.Context()).Err())
	w.healAndSettle()

	before.wantUsed(minority, monthly, 0)
	during.wantUsed(majority, monthly, 200)
}

// The load leaves the absent node with writes that no copy has, so its partitions are merged when it returns.
func TestReturningNodeUndoesNothing(t *testing.T) {
	onlyInLongForm(t)
	for name, absence := range map[string]struct{ begin, end func(*harness.Node) error }{
		"frozen":  {(*harness.Node).Freeze, (*harness.Node).Thaw},
		"crashed": {func(n *harness.Node) error { n.Kill(); return nil }, (*harness.Node).Start},
	} {
		t.Run(name, func(t *testing.T) {
			c := harness.ClusterFor(t, 3, harness.Options{})
			g := newGivingBack(t, c.Nodes[1])
			harness.LetCopiesCatchUp()
			stop := countOnce(t, c.Nodes[0], "INCR", "KEY")
			time.Sleep(calm)
			harness.Check(t, absence.begin(c.Nodes[0]))
			awaitMembers(t, 2, c.Nodes[1:]...)
			g.giveBack(c.Nodes[1])
			harness.Check(t, absence.end(c.Nodes[0]))
			stop()
			harness.Check(t, c.WaitSettled())
			g.verify(c.Nodes[0])
		})
	}
}

func TestJoinDuringAPartialSplit(t *testing.T) {
	onlyInLongForm(t)
	w := newNetwork(t, 3)
	w.pause()
	counts := ledger{t, "counts", 3000}
	counts.charge(w.Nodes[2], monthly, 1)
	w.lan.cut(w.Nodes[:1], w.Nodes[1:2])
	time.Sleep(recovery)

	joiner := w.lan.add(w.Cluster)
	w.check(joiner.Start())
	counts.charge(joiner, monthly, 1)
	w.healAndSettle()
	counts.wantUsed(joiner, monthly, 2)
}
