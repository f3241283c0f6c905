package custody

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/ringbuf"
)

const (
	simPartitions = 8
	simStep       = 5 * time.Millisecond
	simJoinWait   = 6 * time.Second
	simMaxHops    = 3
)

// A world runs real Machines over simulated links, clocks and disks.
type world struct {
	t          testing.TB
	rng        *rand.Rand
	now        time.Duration
	partitions int
	replicas   int
	maxDelay   time.Duration
	nodes      []*simNode
	links      []*simLink
	cut        map[[2]int]bool // from, to
	oracle     oracle
	lastTrace  string
	history    []string
}

// A simNode is a place in the cluster, which outlasts its boots.
type simNode struct {
	index       int
	name, zone  string
	m           *Machine // nil while down
	skew        time.Duration
	frozenUntil time.Duration
	lastTick    time.Duration
	exitAt      time.Duration // once stopped, when it closes its links
	links       map[Boot]*simLink
	dialAt      map[int]time.Duration
	calls       []*simCall
	known       []string
	log         simLog // of this boot
	disk        []byte // its last snapshot
	diskSkew    time.Duration
}

type simLog struct{ records []byte }

func (l *simLog) Add(head, ops []byte) { l.records = append(append(l.records, head...), ops...) }
func (l *simLog) HasRoom() bool        { return true }

// A simLink is one direction of a connection, as its receiver sees it.
type simLink struct {
	from, to  *simNode
	fromBoot  Boot
	back      *simLink
	queue     []parcel
	lastHeard time.Duration
	lastSent  time.Duration
	closed    bool
}

// A parcel is a frame, a forwarded call, the end of the connection, or, if none of these, a heartbeat.
type parcel struct {
	at    time.Duration
	frame []byte
	call  *simCall
	reset bool
}

type simCall struct {
	entry     *simNode
	entryBoot Boot
	key       int
	hops      int
	startedAt time.Duration
	via       *simLink
}

func newWorld(t testing.TB, seed uint64) *world {
	w := &world{t: t, rng: rand.New(rand.NewPCG(seed, 7)), partitions: simPartitions, replicas: 1, cut: map[[2]int]bool{}}
	w.maxDelay = []time.Duration{1, 10, 30}[w.rng.IntN(3)] * time.Millisecond
	w.oracle.w = w
	t.Cleanup(func() {
		for _, n := range w.running() {
			w.kill(n)
		}
		if t.Failed() {
			t.Logf("what happened:\n%s", strings.Join(w.history, "\n"))
		}
	})
	return w
}

func (w *world) logf(format string, args ...any) {
	w.history = append(w.history, fmt.Sprintf("%8v ", w.now)+fmt.Sprintf(format, args...))
}

var traced = flag.Int("trace", -1, "a partition whose every change of role or route a failing schedule prints")

func (w *world) trace() {
	if *traced < 0 {
		return
	}
	var state []string
	for _, n := range w.running() {
		state = append(state, fmt.Sprintf("%s: role %d to %.4s, %d links", n.name, n.m.parts[*traced].role, fmt.Sprintf("%x", n.m.Route(*traced).To), len(n.links)))
	}
	if line := strings.Join(state, " | "); line != w.lastTrace {
		w.lastTrace = line
		w.logf("%s", line)
	}
}

// dump adds each node's part in a partition to the history.
func (w *world) dump(partition int) {
	for _, n := range w.running() {
		p, route := &n.m.parts[partition], "nowhere"
		if p.route != nil {
			route = p.route.Name
		}
		w.logf("%s: %v, role %d, version %v, routes to %s, %d links", n.name, n.m.Phase(), p.role, p.version, route, len(n.links))
	}
}

func (w *world) clock(n *simNode) time.Duration { return w.now + n.skew }

func (w *world) running() []*simNode {
	return slices.DeleteFunc(slices.Clone(w.nodes), func(n *simNode) bool { return n.m == nil })
}

func (w *world) awake(n *simNode) bool { return n.m != nil && w.now >= n.frozenUntil }

func (w *world) add() *simNode {
	i := len(w.nodes)
	n := &simNode{index: i, name: fmt.Sprint("n", i), zone: string(rune('a' + i%3))}
	w.nodes = append(w.nodes, n)
	w.start(n)
	return n
}

func (w *world) start(n *simNode) {
	table, err := ringbuf.New(w.partitions, 1<<20)
	if err != nil {
		w.t.Fatal(err)
	}
	n.skew = 1e6*time.Hour/2 + time.Duration(w.rng.Int64N(int64(48*time.Hour)))
	n.links, n.dialAt, n.calls, n.lastTick, n.frozenUntil, n.exitAt = map[Boot]*simLink{}, map[int]time.Duration{}, nil, w.now, 0, 0
	n.m = New(Config{
		Self:  Member{Name: n.name, Zone: n.zone, Boot: Boot(w.rng.Uint64() | 1), Replicas: w.replicas},
		Table: table, Known: slices.Clone(n.known), JoinWait: simJoinWait, Log: &n.log,
		Send: func(to Boot, frame []byte) { w.post(n.links[to].back, parcel{frame: bytes.Clone(frame)}) },
	}, w.clock(n))
	if err := n.m.Load(w.clock(n), n.disk, (n.skew-n.diskSkew).Milliseconds()+1); err != nil {
		w.t.Fatal(err)
	}
	n.m.EndLoad()
	w.logf("%s starts as %x", n.name, n.m.Self.Boot)
}

func (w *world) save(n *simNode) {
	n.log.records = nil
	for n.m.SaveAll(); n.m.Saving(); {
		n.m.SaveSome(w.clock(n))
	}
	n.disk, n.diskSkew = slices.Clone(n.log.records), n.skew
}

// kill ends a boot. What it had sent still arrives, and then its connections reset.
func (w *world) kill(n *simNode) {
	w.closeLinks(n)
	w.retry(n.calls)
	_ = n.m.Table.Close()
	n.m = nil
}

func (w *world) closeLinks(n *simNode) {
	for _, l := range w.links {
		if l.to == n {
			w.close(l)
		}
	}
}

func (w *world) close(l *simLink) {
	if l.closed {
		return
	}
	l.closed = true
	delete(l.to.links, l.fromBoot)
	w.post(l.back, parcel{reset: true})
	for _, p := range l.queue {
		if p.call != nil {
			w.retry([]*simCall{p.call})
		}
	}
	l.queue = nil
}

func (w *world) post(l *simLink, p parcel) {
	p.at, l.lastSent = w.now+time.Duration(w.rng.Int64N(int64(w.maxDelay))), w.now
	if l.closed && p.call != nil {
		w.retry([]*simCall{p.call})
	} else if !l.closed {
		l.queue = append(l.queue, p)
	}
}

func (w *world) retry(calls []*simCall) {
	for _, c := range slices.Clone(calls) {
		if c.hops > 0 && c.entry.m != nil && c.entry.m.Self.Boot == c.entryBoot {
			c.hops, c.via = 0, nil
			c.entry.calls = append(c.entry.calls, c)
		}
	}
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
	w.links = slices.DeleteFunc(w.links, func(l *simLink) bool { return l.closed })
	for _, l := range w.links {
		w.deliver(l)
	}
	w.oracle.offerLoad()
	w.trace()
	for _, n := range w.nodes {
		if w.awake(n) {
			w.serve(n)
			n.m.MergeSome(w.clock(n))
			n.m.Flush(w.clock(n))
		}
	}
}

func (w *world) tick(n *simNode) {
	if w.now-n.lastTick > Lease {
		w.closeLinks(n)
		n.m.Woke(w.clock(n))
	}
	n.lastTick = w.now
	w.dial(n)
	n.m.TryJoin(w.clock(n), len(w.nodes) == 1)
	n.m.Tick(w.clock(n))
	switch {
	case n.exitAt == 0 && n.m.Phase() == Leaving && n.m.Drained():
		n.m.Stop(w.clock(n))
		w.save(n)
		n.exitAt = w.now + 100*time.Millisecond
	case n.exitAt != 0 && w.now >= n.exitAt:
		w.logf("%s exits", n.name)
		w.kill(n)
	}
}

// dial links two nodes some time after they become able to reach each other, as gossip would.
func (w *world) dial(n *simNode) {
	for _, other := range w.nodes {
		if !w.awake(other) || w.now-other.lastTick > Lease || n.m.Self.Boot >= other.m.Self.Boot || n.links[other.m.Self.Boot] != nil ||
			w.cut[[2]int{n.index, other.index}] || w.cut[[2]int{other.index, n.index}] || n.linkedTo(other) || other.linkedTo(n) {
			delete(n.dialAt, other.index)
			continue
		}
		if at, ok := n.dialAt[other.index]; !ok {
			n.dialAt[other.index] = w.now + time.Duration(w.rng.Int64N(int64(250*time.Millisecond)))
		} else if w.now >= at {
			w.connect(n, other)
		}
	}
}

func (n *simNode) linkedTo(other *simNode) bool {
	for _, l := range n.links {
		if l.from == other {
			return true
		}
	}
	return false
}

func (w *world) connect(a, b *simNode) {
	ab := &simLink{from: a, to: b, fromBoot: a.m.Self.Boot, lastHeard: w.now}
	ba := &simLink{from: b, to: a, fromBoot: b.m.Self.Boot, lastHeard: w.now, back: ab}
	ab.back = ba
	for _, l := range []*simLink{ab, ba} {
		w.links, l.to.links[l.fromBoot] = append(w.links, l), l
		if !slices.Contains(l.to.known, l.from.name) {
			l.to.known = append(l.to.known, l.from.name)
		}
		l.to.m.LinkUp(w.clock(l.to), l.from.m.Self)
	}
}

func (w *world) deliver(l *simLink) {
	if w.awake(l.from) && !l.back.closed && w.now-l.lastSent >= HeartbeatInterval {
		w.post(l, parcel{})
	}
	if l.closed || !w.awake(l.to) {
		return
	}
	down := w.now-l.lastHeard > PeerTimeout
	for !down && len(l.queue) > 0 && l.queue[0].at <= w.now && !w.cut[[2]int{l.from.index, l.to.index}] {
		p := l.queue[0]
		l.queue, l.lastHeard, down = l.queue[1:], w.now, p.reset
		if p.call != nil {
			p.call.via = l
			l.to.calls = append(l.to.calls, p.call)
		} else if p.frame != nil {
			if err := l.to.m.Receive(w.clock(l.to), l.fromBoot, p.frame); err != nil {
				w.t.Fatal(err)
			}
		}
	}
	if down {
		w.hangUp(l)
	}
}

// hangUp takes a link down at its receiver, which then retries the calls that it had sent the other way.
func (w *world) hangUp(l *simLink) {
	w.close(l)
	l.to.m.LinkDown(w.clock(l.to), l.fromBoot)
	l.back.queue = slices.DeleteFunc(l.back.queue, func(p parcel) bool {
		if p.call != nil {
			w.retry([]*simCall{p.call})
		}
		return p.call != nil
	})
}

func (w *world) serve(n *simNode) {
	calls := n.calls
	n.calls = nil
	for _, c := range calls {
		p := &n.m.parts[c.key%w.partitions]
		switch {
		case c.via != nil && (c.via.closed || c.via.back.closed):
			w.retry([]*simCall{c})
		case n.m.Decides(p.index):
			w.oracle.decide(n, c)
		case c.hops >= simMaxHops:
			w.retry([]*simCall{c})
		case p.route == nil || p.route == n.m.self:
			n.calls = append(n.calls, c)
		default:
			c.hops++
			w.post(n.links[p.route.Boot].back, parcel{call: c})
		}
	}
}

func (w *world) settled() bool {
	running := w.running()
	return !slices.ContainsFunc(running, func(n *simNode) bool {
		return !w.awake(n) || len(n.links) != len(running)-1 || !n.m.Status(w.clock(n)).Settled
	})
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
