package custody

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/replication/forward"
	"github.com/ringlimit/ringlimit/ringbuf"
)

const (
	simPartitions = 8
	simStep       = 5 * time.Millisecond
	simJoinWait   = 6 * time.Second
	simMaxBytes   = 1 << 20
	// simEpoch is the wall clock at the start: the middle of 2027.
	simEpoch = 504_000 * time.Hour
)

// A world runs real Machines, of custody and of forwarding, over simulated links, clocks and disks.
type world struct {
	t          testing.TB
	rng        *rand.Rand
	now        time.Duration
	partitions int
	replicas   int
	mergeKeys  int
	maxBytes   int64 // of the nodes added from now on
	nodes      []*simNode
	gone       map[string]bool // those that left with nothing, or that an operator has forgotten
	network
	traffic
	ledger
	oracle    oracle
	alongside func() // follows each step, if it is set
	lastTrace string
	history   []string
}

// A simNode is a place in the cluster, which outlasts its boots.
type simNode struct {
	index      int
	name, zone string
	maxBytes   int64
	known      []string
	disk       simDisk
	simBoot
}

type simBoot struct {
	m           *Machine // nil while down
	calls       *forward.Machine
	revision    uint64 // of the routes that calls has
	skew        time.Duration
	lastTick    time.Duration
	frozenUntil time.Duration
	stuckUntil  time.Duration // its links and custody live, but it runs no call
	drainedAt   time.Duration // from then on it takes no client's call
	exitAt      time.Duration // once stopped, when it closes its links
	links       map[Boot]*simLink
	dialAt      map[int]time.Duration
	jobs        map[*forward.Job]*simJob // of its clients
	unread      []*billCall              // in its sockets
	served      []*forward.Job           // run, but yet to be handed back
}

func newWorld(t testing.TB, seed uint64) *world {
	w := &world{t: t, rng: rand.New(rand.NewPCG(seed, 7)), partitions: simPartitions, replicas: 1, maxBytes: simMaxBytes}
	w.maxDelay = []time.Duration{1, 10, 30}[w.rng.IntN(3)] * time.Millisecond
	w.mergeKeys = []int{mergeKeys, mergeKeys, 1}[w.rng.IntN(3)]
	w.mixed = seed%4 == 3
	w.cut, w.gone, w.oracle.w = map[[2]int]bool{}, map[string]bool{}, w
	t.Cleanup(func() {
		for _, n := range w.running() {
			_ = n.m.Table.Close()
		}
		for _, n := range w.nodes {
			n.disk.removeOldest(len(n.disk.files))
		}
		if t.Failed() {
			t.Logf("what happened:\n%s", strings.Join(w.history, "\n"))
		}
	})
	return w
}

func (w *world) check(err error) {
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) logf(format string, args ...any) {
	w.history = append(w.history, fmt.Sprintf("%8v ", w.now)+fmt.Sprintf(format, args...))
}

var traced = flag.Int("trace", -1, "a partition whose every write, and change of role or route, a failing schedule prints")

func (w *world) trace() {
	if *traced < 0 {
		return
	}
	var state []string
	for _, n := range w.running() {
		state = append(state, n.describe(*traced))
	}
	if line := strings.Join(state, " | "); line != w.lastTrace {
		w.lastTrace = line
		w.logf("%s", line)
	}
}

func (n *simNode) describe(partition int) string {
	p, route := &n.m.parts[partition], "nowhere"
	if p.route != nil {
		route = p.route.Name
	}
	role := [roles]string{"none", "holder", "replica", "passing", "primary"}[p.role]
	return fmt.Sprintf("%s: %s, to %s, %d links", n.name, role, route, len(n.links))
}

// fail ends the test, with each node's part in a partition.
func (w *world) fail(partition int, format string, args ...any) {
	for _, n := range w.running() {
		w.logf("%s, %v, version %v", n.describe(partition), n.m.Phase(), n.m.parts[partition].version)
	}
	w.t.Fatalf("partition %d: %s", partition, fmt.Sprintf(format, args...))
}

func (w *world) clock(n *simNode) time.Duration { return simEpoch + w.now + n.skew }

func (w *world) upTo(most time.Duration) time.Duration {
	return time.Duration(w.rng.Int64N(int64(most)))
}

func (w *world) running() []*simNode {
	return slices.DeleteFunc(slices.Clone(w.nodes), func(n *simNode) bool { return n.m == nil })
}

func (w *world) awake(n *simNode) bool { return n.m != nil && w.now >= n.frozenUntil }

func (w *world) add() *simNode {
	i := len(w.nodes)
	n := &simNode{index: i, name: fmt.Sprint("n", i), zone: string(rune('a' + i%3)), maxBytes: w.maxBytes}
	w.nodes = append(w.nodes, n)
	w.start(n)
	return n
}

func (w *world) start(n *simNode) {
	table, err := ringbuf.New(w.partitions, n.maxBytes)
	w.check(err)
	n.simBoot = simBoot{
		skew: w.upTo(48 * time.Hour), lastTick: w.now,
		links: map[Boot]*simLink{}, dialAt: map[int]time.Duration{}, jobs: map[*forward.Job]*simJob{},
	}
	table.SetWallStep(-n.skew.Milliseconds())
	self := Member{Name: n.name, Zone: n.zone, Boot: Boot(w.rng.Uint64() | 1), Replicas: w.replicas}
	n.m = New(Config{
		Self: self, Table: table, Known: slices.Clone(n.known), JoinWait: simJoinWait, Log: &n.disk,
		Send: func(to Boot, frame []byte) { w.post(n.links[to].back, parcel{frame: slices.Clone(frame)}) },
	}, w.clock(n))
	n.m.mergeKeys = w.mergeKeys
	n.calls = forward.NewMachine(forward.Config{
		Self: forward.Boot(self.Boot), Partitions: w.partitions,
		Wake: func(to forward.Boot) { n.links[Boot(to)].back.hasCalls = true },
		Done: func(job *forward.Job) { w.finished(n, job) },
	})
	w.logf("%s starts as %x", n.name, self.Boot)
	w.load(n)
	delete(w.gone, n.name)
	w.oracle.started(n)
}

// kill ends a boot. What it had sent still arrives, and then its connections reset.
func (w *world) kill(n *simNode) {
	w.oracle.noteEvictions()
	for _, l := range w.links {
		if l.to == n {
			w.close(l)
		}
	}
	_ = n.m.Table.Close()
	n.simBoot = simBoot{}
}

func (w *world) run(d time.Duration) {
	for end := w.now + d; w.now < end; {
		w.step()
	}
}

func (w *world) step() {
	w.now += simStep
	for _, n := range w.nodes {
		if w.awake(n) && w.now-n.lastTick >= TickInterval {
			w.tick(n)
		}
	}
	w.deliver()
	w.offerLoad()
	w.offerBills()
	w.trace()
	for _, n := range w.nodes {
		if w.awake(n) {
			n.m.MergeSome(w.clock(n))
			w.serve(n)
			n.m.Flush(w.clock(n))
			w.write(n)
		}
	}
	if w.alongside != nil {
		w.alongside()
	}
}

func (w *world) tick(n *simNode) {
	if w.now-n.lastTick > Lease {
		n.m.Woke(w.clock(n))
		for _, l := range w.links {
			if l.to == n && !l.closed {
				w.hangUp(l)
			}
		}
	}
	n.lastTick = w.now
	w.dial(n)
	n.m.SetLost(w.lostBy(n))
	n.m.TryJoin(w.clock(n), len(w.nodes) == 1)
	n.m.Tick(w.clock(n))
	n.calls.Tick(w.clock(n))
	if w.oracle.flooded {
		n.m.Table.Sweep(w.clock(n).Milliseconds())
	}
	w.windDown(n)
}

// lostBy names the members that a node knows and does not hear, but for those that have handed everything on.
func (w *world) lostBy(n *simNode) []string {
	return slices.DeleteFunc(slices.Clone(n.known), func(name string) bool {
		linked := slices.ContainsFunc(n.m.peers, func(p *peer) bool { return p.Name == name })
		return w.gone[name] || n.m.hearsName(name) || linked && !slices.Contains(n.m.self.lost, name)
	})
}

// windDown takes a leaving node through the steps of a real one: it drains, lingers for calls, stops, saves and exits.
func (w *world) windDown(n *simNode) {
	switch {
	case n.drainedAt == 0:
		if n.m.Phase() == Leaving && n.m.Drained() {
			n.drainedAt = w.now
		}
	case n.exitAt == 0:
		if len(n.jobs) == 0 && n.calls.QuietSince(w.clock(n)-100*time.Millisecond) || w.now >= n.drainedAt+time.Second {
			n.m.Stop(w.clock(n))
			w.save(n)
			n.exitAt = w.now + 100*time.Millisecond
		}
	case w.now >= n.exitAt && !n.m.Saving():
		w.logf("%s exits", n.name)
		if slices.ContainsFunc(w.running(), func(o *simNode) bool { return o.m.Phase() == Active && !n.linkedTo(o) }) {
			w.oracle.exitApart(n)
		}
		w.gone[n.name], n.disk.origins = !n.m.Holds(), n.m.Origins()
		w.kill(n)
	}
}

func (w *world) settled() bool {
	running := 0
	for _, n := range w.nodes {
		running += int(bit(n.m != nil))
	}
	return !slices.ContainsFunc(w.nodes, func(n *simNode) bool {
		return n.m != nil && (!w.awake(n) || len(n.links) != running-1 || !n.m.Status(w.clock(n)).Settled)
	})
}

// targetsAgree is false while news of a node's room is on its way. Each node may be settled by its own lights meanwhile.
func (w *world) targetsAgree() bool {
	nodes, sameBoot := w.running(), func(a, b *peer) bool { return a.Boot == b.Boot }
	for _, n := range nodes {
		for i := range n.m.parts {
			if !slices.EqualFunc(n.m.parts[i].targets, nodes[0].m.parts[i].targets, sameBoot) {
				return false
			}
		}
	}
	return true
}

func (w *world) settle() {
	w.t.Helper()
	w.until("the cluster settles", w.settled)
}

func (w *world) until(what string, done func() bool) {
	w.t.Helper()
	for end := w.now + 20*time.Second; !done(); w.step() {
		if w.now > end {
			for _, n := range w.running() {
				w.logf("%s: %+v", n.name, n.m.Status(w.clock(n)))
			}
			w.t.Fatalf("gave up waiting until %s", what)
		}
	}
}
