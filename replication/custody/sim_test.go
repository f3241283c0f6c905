package custody

import (
	"flag"
	"slices"
	"strconv"
	"testing"
	"time"
)

var schedules = flag.Uint64("schedules", 300, "how many random fault schedules TestSchedules runs")

// cluster starts a settled cluster that has had some traffic.
func cluster(t testing.TB, seed uint64, nodes, replicas int) *world {
	w := newWorld(t, seed)
	w.replicas = replicas
	for range nodes {
		w.add()
	}
	w.settle()
	w.run(300 * time.Millisecond)
	return w
}

func (w *world) pause(most time.Duration) { w.run(time.Duration(w.rng.Int64N(int64(most)))) }

// pick returns a random running node that is not on its way in or out, or nil if there are not more than spare of them.
func (w *world) pick(spare int) *simNode {
	active := slices.DeleteFunc(w.running(), func(n *simNode) bool { return n.m.Phase() != Active || !w.awake(n) })
	if len(active) <= spare {
		return nil
	}
	return active[w.rng.IntN(len(active))]
}

func (w *world) leave(n *simNode) {
	w.logf("%s leaves", n.name)
	n.m.Leave(w.clock(n))
}

func (w *world) crash(victims ...*simNode) {
	w.oracle.lose(victims...)
	for _, n := range victims {
		w.logf("%s crashes", n.name)
		w.kill(n)
	}
}

func (w *world) freeze(d time.Duration, victims ...*simNode) {
	w.oracle.lose(victims...)
	for _, n := range victims {
		w.logf("%s freezes for %v", n.name, d)
		n.frozenUntil = w.now + d
	}
}

func (w *world) zoneOf(n *simNode) []*simNode {
	return slices.DeleteFunc(w.running(), func(other *simNode) bool { return other.zone != n.zone })
}

// churn makes one change that must lose nothing.
func (w *world) churn() {
	down := slices.IndexFunc(w.nodes, func(n *simNode) bool { return n.m == nil })
	switch n := w.pick(1); {
	case n != nil && w.rng.IntN(5) == 0:
		w.save(n)
	case n != nil && w.rng.IntN(2) == 0:
		w.leave(n)
	case down >= 0:
		w.start(w.nodes[down])
	case len(w.nodes) < 9:
		w.add()
	}
}

func (w *world) gracefulEpisode() {
	for range 1 + w.rng.IntN(6) {
		w.churn()
		w.pause(600 * time.Millisecond)
	}
}

// faultEpisode crashes and freezes nodes and zones in the midst of other changes.
func (w *world) faultEpisode() {
	for range 1 + w.rng.IntN(3) {
		w.churn()
		w.pause(500 * time.Millisecond)
		if n := w.pick(2); n != nil {
			w.fault(n, w.rng.IntN(4))
		}
		w.pause(time.Second)
	}
}

func (w *world) fault(n *simNode, kind int) {
	zone := w.zoneOf(n)
	if len(zone) > len(w.running())-2 {
		zone = []*simNode{n}
	}
	switch kind {
	case 0:
		w.crash(zone...)
	case 1:
		w.crash(n)
		w.pause(300 * time.Millisecond)
		w.start(n)
	case 2:
		w.freeze(time.Duration(w.rng.Int64N(int64(4*time.Second))), n)
	case 3:
		w.freeze(3*time.Second, zone...)
	}
}

// stallEpisode has one fault alone, for which the stall is bounded.
func (w *world) stallEpisode() {
	w.run(wakeWait)
	if n := w.pick(1); n != nil {
		kind := w.rng.IntN(4)
		w.oracle.maxStall = []time.Duration{500, 500, 2000, 2000}[kind] * time.Millisecond
		w.fault(n, kind)
		w.run(2100 * time.Millisecond)
		w.settle()
		w.oracle.maxStall = 0
	}
}

// splitEpisode cuts the network into sides, or one direction of one link, or of many, and heals it.
func (w *world) splitEpisode() {
	sides, count, kind := w.rng.Perm(len(w.nodes)), 2+w.rng.IntN(2), w.rng.IntN(3)
	w.oracle.tangled = kind == 2
	w.split(time.Duration(w.rng.Int64N(int64(6*time.Second))), func(a, b int) bool {
		return []bool{sides[a]%count != sides[b]%count, sides[a] == 0 && sides[b] == 1, w.rng.IntN(5) == 0}[kind]
	})
}

func (w *world) split(d time.Duration, isCut func(from, to int) bool) {
	for a := range w.nodes {
		for b := range w.nodes {
			if a != b && isCut(a, b) {
				w.cut[[2]int{a, b}] = true
			}
		}
	}
	w.logf("cut: %v", w.cut)
	w.oracle.beginSplit()
	w.run(d)
	w.logf("healed")
	clear(w.cut)
	w.run(2 * PeerTimeout)
	w.settle()
	w.oracle.endSplit()
}

// restartAll stops every node, together or in turn, and starts them in the given order of their stopping.
func (w *world) restartAll(together bool, order []int) {
	nodes := w.running()
	for _, n := range nodes {
		if w.leave(n); !together {
			w.until(n.name+" exits", func() bool { return n.m == nil })
		}
	}
	w.until("all exit", func() bool { return len(w.running()) == 0 })
	for _, i := range order {
		w.start(nodes[i])
		w.pause(simJoinWait / time.Duration(len(nodes)))
	}
}

func (w *world) restartEpisode() { w.restartAll(w.rng.IntN(2) == 0, w.rng.Perm(len(w.running()))) }

// TestSchedules runs random schedules. One replays with -run 'TestSchedules/^SEED$' and a large enough -schedules.
func TestSchedules(t *testing.T) {
	for seed := range *schedules {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			w := cluster(t, seed, 2+int(seed%5), 1+int(seed%7)/5)
			episodes := []func(){w.gracefulEpisode, w.faultEpisode, w.faultEpisode, w.stallEpisode, w.splitEpisode, w.restartEpisode}
			for range 3 {
				episodes[w.rng.IntN(len(episodes))]()
				w.oracle.converged()
			}
		})
	}
}
