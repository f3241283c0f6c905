package custody

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/replication/region"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
	"github.com/ringlimit/ringlimit/ringbuf/limit/limittest"
)

const globalPolicy = "global"

// A globe is three worlds on one clock, which share counts through real region Machines.
type globe struct {
	t        *testing.T
	rng      *rand.Rand
	worlds   []*world
	stepping bool
	quiet    bool
	maxDelay time.Duration
	cut      map[[2]int]bool // from one region to another
	nodes    []*globeNode
	links    []*globeLink
	counts   [simPartitions]globalCount
}

// A globeNode is one boot.
type globeNode struct {
	*region.Machine
	at      *simNode
	custody *Machine
	region  int
	dialed  map[*globeNode]bool
}

func (n *globeNode) alive() bool { return n.at.m == n.custody }

type globeLink struct {
	from, to     *globeNode
	out          *region.Outlet
	in           *region.Inlet
	counts, news []parcel
	stalledAt    time.Duration
}

// A globalCount is the one global key of a partition.
type globalCount struct {
	settled int64    // what every region is known to have had
	doubt   int64    // hits that were lost, and may come back from a folder
	hits    []*write // since then
}

func newGlobe(t *testing.T, seed uint64) *globe {
	g := &globe{t: t, rng: rand.New(rand.NewPCG(seed, 11)), cut: map[[2]int]bool{}}
	g.maxDelay = []time.Duration{10, 80, 300}[g.rng.IntN(3)] * time.Millisecond
	for i := range uint64(3) {
		w := newWorld(t, 3*seed+i)
		w.noClients, w.alongside = true, func() { g.step(w) }
		w.oracle.anyKey()
		for range 1 + g.rng.IntN(3) {
			w.add()
		}
		g.worlds = append(g.worlds, w)
	}
	return g
}

// step follows each step of whichever world is having an episode.
func (g *globe) step(stepped *world) {
	if g.stepping {
		return
	}
	g.stepping = true
	for _, w := range g.worlds {
		if w != stepped {
			w.step()
		}
	}
	g.stepping = false
	g.links = slices.DeleteFunc(g.links, g.deliver)
	if stepped.now%region.TickInterval == 0 {
		g.tick()
	}
	if !g.quiet && g.rng.IntN(4) == 0 {
		g.hit(g.worlds[g.rng.IntN(len(g.worlds))], g.rng.IntN(simPartitions))
	}
}

func (g *globe) awake(n *globeNode) bool          { return n.alive() && g.worlds[n.region].awake(n.at) }
func (g *globe) clock(n *globeNode) time.Duration { return g.worlds[n.region].clock(n.at) }

func (g *globe) tick() {
	g.nodes = slices.DeleteFunc(g.nodes, func(n *globeNode) bool { return !n.alive() })
	for i, w := range g.worlds {
		for _, at := range w.nodes {
			if at.m != nil && !slices.ContainsFunc(g.nodes, func(n *globeNode) bool { return n.custody == at.m }) {
				g.start(i, at)
			}
		}
	}
	for _, n := range g.nodes {
		if g.awake(n) {
			n.Tick(g.clock(n))
			g.dial(n, g.nodes[g.rng.IntN(len(g.nodes))])
		}
	}
}

func (g *globe) start(index int, at *simNode) {
	n := &globeNode{at: at, custody: at.m, region: index, dialed: map[*globeNode]bool{}}
	peers := slices.Delete([]string{"0", "1", "2"}, index, index+1)
	n.Machine = region.New(region.Config{Table: at.m.Table, Peers: peers, Tenure: at.m.Tenure}, g.clock(n))
	n.SetScope(g.clock(n), ringbuf.Scope{Policies: []string{globalPolicy}})
	g.nodes = append(g.nodes, n)
}

func (g *globe) passes(from, to *globeNode) bool {
	return g.awake(to) && !g.cut[[2]int{from.region, to.region}]
}

func (g *globe) dial(from, to *globeNode) {
	if from.region == to.region || from.dialed[to] || !g.passes(from, to) || !g.passes(to, from) {
		return
	}
	l, w := &globeLink{from: from, to: to}, g.worlds[0]
	into := func(queue *[]parcel) func([]byte) {
		return func(frame []byte) {
			*queue = append(*queue, parcel{at: w.now + w.upTo(g.maxDelay), frame: slices.Clone(frame)})
		}
	}
	l.out, l.in = from.OpenOutlet(strconv.Itoa(to.region), into(&l.counts)), to.OpenInlet(strconv.Itoa(from.region), into(&l.news))
	from.dialed[to], g.links = true, append(g.links, l)
}

// deliver reports whether the link has ended. It times out sooner than a real one, so that short cuts end some too.
func (g *globe) deliver(l *globeLink) (ended bool) {
	w := g.worlds[0]
	for len(l.counts) > 0 && l.counts[0].at <= w.now && g.passes(l.from, l.to) {
		w.check(l.to.ReceiveCounts(g.clock(l.to), l.in, l.counts[0].frame))
		l.counts = l.counts[1:]
	}
	for len(l.news) > 0 && l.news[0].at <= w.now && g.passes(l.to, l.from) {
		w.check(l.from.ReceiveNews(l.out, l.news[0].frame))
		l.news = l.news[1:]
	}
	if l.stalledAt == 0 || g.passes(l.from, l.to) && g.passes(l.to, l.from) {
		l.stalledAt = w.now
	}
	if l.from.alive() && l.to.alive() && w.now < l.stalledAt+2*time.Second {
		return false
	}
	l.from.CloseOutlet(l.out)
	l.to.CloseInlet(l.in)
	delete(l.from.dialed, l.to)
	return true
}

// act does something to a partition's global key at a region's primary, and returns the count after it.
func (g *globe) act(w *world, n *simNode, partition int, action limit.Action) (count int64, e *write) {
	w.withShard(n, partition, func(s *ringbuf.Shard) {
		e = &write{dot: s.Writing(), at: w.now}
		pair := limit.Pair{Key: globalKey(s), Limits: []limit.Limit{[]limit.Limit{hourly, yearly}[partition%2]}, Cost: 1, ByRule: true}
		var d limit.Decision
		w.check(limittest.Decide(s, action, []limit.Pair{pair}, &d))
		count = d.Limit - d.Remaining
	})
	return count, e
}

func globalKey(s *ringbuf.Shard) ringbuf.Key {
	return s.Table().Key(ringbuf.Policy, []byte("user"), []byte(globalPolicy))
}

// hit has its own region's oracle follow the write, which so learns whether a crash may have lost it.
func (g *globe) hit(w *world, partition int) {
	n, c := w.decider(partition), &g.counts[partition]
	if n == nil {
		return
	}
	count, e := g.act(w, n, partition, limit.Take)
	c.hits, w.oracle.partitions[partition].writes = append(c.hits, e), append(w.oracle.partitions[partition].writes, e)
	if most := c.settled + c.doubt + int64(len(c.hits)); count > most {
		w.fail(partition, "%s counts %d of %d global hits", n.name, count, most)
	}
}

func (g *globe) totals(partition int) (totals []int64) {
	for _, w := range g.worlds {
		count, _ := g.act(w, w.decider(partition), partition, limit.Peek)
		totals = append(totals, count)
	}
	return totals
}

// converged wants every region to have the same count, with every hit that was not lost in a crash.
func (g *globe) converged() {
	clear(g.cut)
	g.quiet = true
	for _, w := range g.worlds {
		w.oracle.converged()
	}
	w := g.worlds[0]
	w.until("the regions are in step", g.inStep)
	w.run(2 * (g.maxDelay + region.TickInterval))
	w.until("the regions are in step", g.inStep)
	for partition := range g.counts {
		c, totals := &g.counts[partition], g.totals(partition)
		least, most := c.settled, c.settled+c.doubt+int64(len(c.hits))
		for _, e := range c.hits {
			least += int64(bit(!e.lost))
		}
		if slices.Min(totals) != slices.Max(totals) || totals[0] < least || totals[0] > most {
			w.fail(partition, "the regions count %v, want %d to %d", totals, least, most)
		}
		*c = globalCount{settled: totals[0], doubt: most - totals[0]}
	}
}

// inStep goes by the lag that the nodes report, so it tests that too.
func (g *globe) inStep() bool {
	running := 0
	for _, w := range g.worlds {
		running += len(w.running())
	}
	return running == len(g.nodes) && !slices.ContainsFunc(g.nodes, func(n *globeNode) bool {
		return slices.ContainsFunc(n.Status(g.clock(n)), func(s region.Status) bool {
			return s.Behind || s.LagMs > region.TickInterval.Milliseconds()+2*g.maxDelay.Milliseconds()
		})
	})
}

// giveBack refunds or resets a count in one region. It must reach the others.
func (g *globe) giveBack(w *world, partition int) {
	n, c := w.decider(partition), &g.counts[partition]
	if c.doubt > 0 {
		return
	}
	if g.rng.IntN(2) == 0 {
		g.act(w, n, partition, limit.Refund)
		c.settled = max(c.settled-1, 0)
	} else {
		w.withShard(n, partition, func(s *ringbuf.Shard) { limit.Reset(s, new(globalKey(s))) })
		c.settled = 0
	}
	w.run(g.maxDelay + 100*time.Millisecond)
	if totals := g.totals(partition); slices.Max(totals) != c.settled {
		w.fail(partition, "after giving back, the regions count %v, want %d", totals, c.settled)
	}
}

// returnEmpty replaces a region by one that has nothing.
func (g *globe) returnEmpty(w *world) {
	w.crash(w.running()...)
	for i := range w.oracle.partitions {
		w.oracle.partitions[i].writes = nil
	}
	for _, n := range w.nodes {
		n.disk, n.known = simDisk{}, nil
		w.start(n)
	}
}

func (g *globe) episode(w *world) {
	for range g.rng.IntN(3) {
		g.cut[[2]int{g.rng.IntN(3), g.rng.IntN(3)}] = true
	}
	w.logf("cuts between regions: %v", g.cut)
	episodes := []func(){w.gracefulEpisode, w.faultEpisode, w.splitEpisode, w.blackoutEpisode, func() {
		if n := w.pick(1); n != nil {
			w.fault(n, 1)
		}
	}}
	w.pause(time.Second)
	episodes[g.rng.IntN(len(episodes))]()
	w.pause(time.Second)
}

// TestRegions runs a tenth as many schedules as TestSchedules, and replays in the same way with -schedules 10.
func TestRegions(t *testing.T) {
	runSeeds(t, *schedules/10, func(t *testing.T, seed uint64) {
		g := newGlobe(t, seed)
		anyWorld := func() *world { return g.worlds[g.rng.IntN(len(g.worlds))] }
		g.converged()
		for range 2 {
			g.giveBack(anyWorld(), g.rng.IntN(simPartitions))
			if g.rng.IntN(4) == 0 {
				g.returnEmpty(anyWorld())
				g.converged()
			}
			g.quiet = false
			g.episode(anyWorld())
			g.converged()
		}
	})
}

// A flush begins an origin, which a hand-off must pass on in place of the one that other regions still have hits of.
func TestRegionsKeepTheirHitsThroughAFlushAndAHandOff(t *testing.T) {
	g := newGlobe(t, 1)
	g.converged()
	w := g.worlds[0]
	hitAll := func() {
		for partition := range simPartitions {
			g.act(w, w.decider(partition), partition, limit.Take)
		}
		w.run(2 * (g.maxDelay + region.TickInterval))
		w.until("the regions are in step", g.inStep)
	}
	hitAll()
	for partition := range simPartitions {
		w.withShard(w.decider(partition), partition, (*ringbuf.Shard).Flush)
	}
	w.add()
	w.oracle.converged()
	hitAll()
	for partition := range simPartitions {
		if totals := g.totals(partition); !slices.Equal(totals, []int64{1, 2, 2}) {
			t.Errorf("partition %d: the regions count %v", partition, totals)
		}
	}
}
