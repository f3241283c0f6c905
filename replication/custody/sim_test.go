package custody

import (
	"flag"
	"reflect"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

var (
	schedules = flag.Uint64("schedules", 300, "how many random fault schedules TestSchedules runs")
	firstSeed = flag.Uint64("seed", 0, "the seed of the first of them")
)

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

func (w *world) pause(most time.Duration) { w.run(w.upTo(most)) }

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
	w.oracle.crash(victims...)
	for _, n := range victims {
		w.logf("%s crashes", n.name)
		w.loseLastWrites(&n.disk)
		w.kill(n)
	}
}

func (w *world) freeze(d time.Duration, victims ...*simNode) {
	w.oracle.silence(victims...)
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
		w.freeze(w.upTo(4*time.Second), n)
	case 3:
		w.freeze(3*time.Second, zone...)
	}
}

// stallRoundTrips is what slow links add to a stall: a takeover, and the hand-offs back to a node that has restarted.
const stallRoundTrips = 5

// stallEpisode has one fault alone, for which the stall is bounded.
func (w *world) stallEpisode() {
	w.run(wakeWait)
	if n := w.pick(1); n != nil {
		kind := w.rng.IntN(4)
		w.maxStall = []time.Duration{500, 500, 2000, 2000}[kind] * time.Millisecond
		w.maxStall += 2 * stallRoundTrips * w.maxDelay
		w.fault(n, kind)
		w.run(2100 * time.Millisecond)
		w.settle()
		w.maxStall = 0
	}
}

// splitEpisode cuts the network into sides, or one direction of one link, or of many, and heals it.
func (w *world) splitEpisode() {
	sides, count, kind := w.rng.Perm(len(w.nodes)), 2+w.rng.IntN(2), w.rng.IntN(3)
	w.oracle.tangled = kind == 2
	w.split(w.upTo(6*time.Second), func(a, b int) bool {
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
}

// restartAll stops every node, together or in turn, and starts them in the given order of their stopping.
func (w *world) restartAll(together bool, order []int) {
	nodes := w.running()
	w.replaced = true
	for _, n := range nodes {
		w.leave(n)
		if !together {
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

// lateRestartEpisode starts the nodes more than the join wait apart, which is as a split.
func (w *world) lateRestartEpisode() {
	nodes := w.running()
	w.restartAll(w.rng.IntN(2) == 0, nil)
	w.oracle.tangled = true
	w.oracle.beginSplit()
	for i, at := range w.rng.Perm(len(nodes)) {
		if w.start(nodes[at]); i == 0 {
			w.run(simJoinWait + time.Second)
		}
		w.pause(500 * time.Millisecond)
	}
}

// blackoutEpisode crashes every node. The logs must bring back all but the last writes.
func (w *world) blackoutEpisode() {
	w.pause(time.Second)
	nodes, at := w.running(), w.now
	var logged []*write
	w.oracle.eachWrite(func(_ int, e *write) {
		if e.owed && e.at <= at-lossWindow {
			logged = append(logged, e)
		}
	})
	w.crash(nodes...)
	for _, i := range w.rng.Perm(len(nodes)) {
		w.start(nodes[i])
		w.pause(simJoinWait / time.Duration(len(nodes)))
	}
	for _, e := range logged {
		e.lost = false
	}
}

// fullDiskEpisode crashes a node whose log has left writes out.
func (w *world) fullDiskEpisode() {
	if n := w.pick(1); n != nil {
		n.disk.full = true
		w.pause(time.Second)
		n.disk.full = false
		w.pause(time.Second)
		w.fault(n, 1)
		w.settle()
	}
}

// blipEpisode pauses nodes and resets links, so briefly that no owner is replaced. Every call must run just once.
func (w *world) blipEpisode() {
	w.run(wakeWait)
	w.prompt = true
	for range 1 + w.rng.IntN(4) {
		if n := w.pick(0); w.rng.IntN(2) == 0 || len(w.links) == 0 {
			w.logf("%s pauses", n.name)
			n.frozenUntil = w.now + 700*time.Millisecond + w.upTo(200*time.Millisecond)
			w.run(n.frozenUntil - w.now)
		} else {
			l := w.links[w.rng.IntN(len(w.links))]
			w.logf("the link from %s to %s is reset", l.from.name, l.to.name)
			w.hangUp(l)
		}
		w.run(TickInterval)
		w.settle()
		w.pause(300 * time.Millisecond)
	}
	w.prompt = false
}

// stuckEpisode has a node whose links live, but which runs no call.
func (w *world) stuckEpisode() {
	n := w.pick(0)
	w.logf("%s is stuck", n.name)
	w.replaced, n.stuckUntil = true, w.now+w.upTo(7*time.Second)
	w.run(n.stuckUntil - w.now)
}

// floodEpisode fills the cluster past its memory, and then has faults. The flood's keys expire by themselves.
func (w *world) floodEpisode() {
	w.logf("a flood begins")
	w.oracle.beginFlood()
	for range 20 {
		w.fill(len(w.running())*simMaxBytes/25/ballastBytes, mustParse("10/4s"))
		w.pause(50 * time.Millisecond)
	}
	w.faultEpisode()
}

// ballastBytes is the length of the names of the keys that only take up memory.
const ballastBytes = 900

func ballast(number int) string { return strings.Repeat("x", ballastBytes) + strconv.Itoa(number) }

// fill gives one hit to so many new keys, at whichever nodes decide for them.
func (w *world) fill(keys int, l limit.Limit) {
	for range keys {
		partition := w.ballast % w.partitions
		if n := w.decider(partition); n != nil {
			n.m.Table.MakeRoom(w.clock(n).Milliseconds())
			w.withShard(n, partition, func(s *ringbuf.Shard) { copyAt{w, n, s, partition}.decide(ballast(w.ballast), limit.Take, l) })
		}
		w.ballast++
	}
}

func (w *world) decider(partition int) *simNode {
	if i := slices.IndexFunc(w.nodes, func(n *simNode) bool { return w.awake(n) && n.m.Decides(partition) }); i >= 0 {
		return w.nodes[i]
	}
	return nil
}

// TestSchedules runs random schedules. One replays with -seed SEED -schedules 1.
func TestSchedules(t *testing.T) {
	runSeeds(t, *schedules, func(t *testing.T, seed uint64) { runSchedule(t, seed) })
}

// Floods are the hard case, as a table samples its keys to evict.
func TestSeedGivesOneRun(t *testing.T) {
	type run struct {
		end     time.Duration
		next    uint64
		evicted map[Boot]uint64
	}
	for seed := uint64(0); seed < 4*floodEvery; seed += floodEvery {
		var runs [2]run
		for i := range runs {
			w := runSchedule(t, seed)
			runs[i] = run{w.now, w.rng.Uint64(), w.oracle.evicted}
		}
		if !reflect.DeepEqual(runs[0], runs[1]) {
			t.Errorf("seed %d: %+v", seed, runs)
		}
	}
}

func runSeeds(t *testing.T, count uint64, run func(t *testing.T, seed uint64)) {
	defer debug.SetGCPercent(debug.SetGCPercent(500)) // the live heap is tiny, so the collector would hardly pause
	var next atomic.Uint64
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for i := next.Add(1) - 1; i < count; i = next.Add(1) - 1 {
				seed := *firstSeed + i
				t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) { run(t, seed) })
			}
		})
	}
	workers.Wait()
}

// floodEvery makes floods rare, as one costs as much as ten other episodes.
const floodEvery = 23

func runSchedule(t *testing.T, seed uint64) *world {
	w := cluster(t, seed, 2+int(seed%5), 1+int(seed%7)/5)
	episodes := []func(){
		w.gracefulEpisode, w.gracefulEpisode, w.faultEpisode, w.faultEpisode, w.faultEpisode, w.stallEpisode,
		w.splitEpisode, w.splitEpisode, w.splitEpisode, w.restartEpisode, w.lateRestartEpisode, w.blackoutEpisode,
		w.fullDiskEpisode, w.blipEpisode, w.blipEpisode, w.stuckEpisode,
	}
	if seed%floodEvery == 0 {
		w.floodEpisode()
		w.oracle.converged()
	}
	for range 3 {
		episodes[w.rng.IntN(len(episodes))]()
		w.oracle.converged()
	}
	return w
}
