package custody

import (
	"slices"
	"time"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/op"
)

const (
	// lossWindow is how recent a write must be for a crash to be allowed to lose it.
	lossWindow = 100 * time.Millisecond
	// splitNotice is how long a split takes to be noticed everywhere.
	splitNotice = 2500 * time.Millisecond
)

// An oracle knows every write. At each call it checks two things: that the deciding copy has seen the writes that it
// has been promised (here), and that the key holds just what the writes which it has seen make (in key_test.go).
type oracle struct {
	w          *world
	partitions []partitionRecord
	split      bool          // sides may differ, so a copy owes only the writes made for the same entry node
	tangled    bool          // so many single links are cut that a node may change sides
	calmAt     time.Duration // before this, a split is still being noticed
	flooded    bool          // memory may be short
	evicted    map[Boot]uint64
}

type partitionRecord struct {
	keys    []*simKey
	writes  []*write
	byEntry map[Boot]*write // in a split, the last that was made for each entry node
}

// A write is one change of a partition.
type write struct {
	dot  op.Dot
	at   time.Duration
	owed bool // whoever decides must have seen it
	lost bool // it need not be there even when the cluster has converged
	// A copy that has seen the write may yet lack it: for good after an eviction, or while a log with gaps is in use.
	evicted, inGap bool
	leftOut        bool // the cluster has converged on a log with gaps, so a later, whole log may lack it too
}

func (e *write) doubtful() bool { return e.evicted || e.inGap }

func (n *simNode) sees(partition int, e *write) bool {
	p := &n.m.parts[partition]
	return p.role != none && p.shard.HasSeen(e.dot)
}

func (o *oracle) anyKey() *simKey {
	if o.partitions == nil {
		o.partitions = make([]partitionRecord, o.w.partitions)
		for i := range o.partitions {
			o.partitions[i].keys = newKeys(i)
		}
	}
	keys := o.partitions[o.w.rng.IntN(len(o.partitions))].keys
	return keys[o.w.rng.IntN(len(keys))]
}

func (o *oracle) decide(n *simNode, c *simCall) {
	w, partition := o.w, c.key.partition
	p, shard := &o.partitions[partition], n.m.Table.Shard(partition)
	n.m.Table.MakeRoom(w.clock(n).Milliseconds())
	o.noteEvictions()
	o.checkOwed(n, partition)
	watched := o.split && !o.tangled && c.job.startedAt > o.calmAt
	if last := p.byEntry[c.job.entry]; watched && last != nil && !n.sees(partition, last) {
		w.fail(partition, "%s lacks the write at %v, which was made for the same entry node", n.name, last.at)
	}
	shard.Lock(w.clock(n).Milliseconds())
	defer shard.Unlock()
	e := &write{dot: shard.Writing(), at: w.now, owed: !o.split}
	if wrote := (copyAt{w, n, shard, partition}).run(c.key, c.action, e); !wrote {
		return
	}
	p.writes = append(p.writes, e)
	if watched {
		p.byEntry[c.job.entry] = e
	}
}

func (o *oracle) checkOwed(n *simNode, partition int) {
	for _, e := range o.partitions[partition].writes {
		if e.owed && !n.sees(partition, e) {
			o.w.fail(partition, "%s lacks the write at %v", n.name, e.at)
		}
	}
}

func (o *oracle) eachWrite(visit func(partition int, e *write)) {
	for i := range o.partitions {
		for _, e := range o.partitions[i].writes {
			visit(i, e)
		}
	}
}

// noteEvictions allows none until there has been a flood.
func (o *oracle) noteEvictions() {
	for _, n := range o.w.nodes {
		if n.m == nil {
			continue
		}
		evicted := n.m.Table.Stats().Evicted
		if evicted == o.evicted[n.m.Self.Boot] {
			continue
		}
		if !o.flooded {
			o.w.t.Fatalf("%s has evicted %d live keys", n.name, evicted)
		}
		o.evicted[n.m.Self.Boot] = evicted
		o.eachWrite(func(_ int, e *write) { e.evicted = true })
	}
}

func (o *oracle) beginFlood() {
	if !o.flooded {
		o.flooded, o.evicted = true, map[Boot]uint64{}
	}
}

// started notes what a node has loaded: the cluster must come to have all of it.
func (o *oracle) started(n *simNode) {
	o.eachWrite(func(partition int, e *write) {
		switch {
		case !n.sees(partition, e):
		case n.m.parts[partition].log.intact:
			e.lost = e.leftOut
		default:
			e.inGap = true
		}
	})
}

// silence notes that nodes are about to crash or freeze. A partition's deciders still owe all its writes if its primary
// stays, all but the last few if a replica does, and otherwise none until the cluster has converged.
func (o *oracle) silence(victims ...*simNode) {
	o.w.replaced = true
	best := make([]role, len(o.partitions))
	for _, n := range o.w.nodes {
		for i := range best {
			if o.w.awake(n) && !slices.Contains(victims, n) && o.current(n, i) {
				best[i] = max(best[i], n.m.parts[i].role)
			}
		}
	}
	o.eachWrite(func(partition int, e *write) {
		e.owed = e.owed && (best[partition] == primary || best[partition] >= replica && e.at <= o.w.now-lossWindow)
	})
}

// current is false for a replica whose primary has already left it behind.
func (o *oracle) current(n *simNode, partition int) bool {
	p := &n.m.parts[partition]
	if p.role != replica {
		return true
	}
	source := n.links[p.source.Boot]
	return !source.back.closed && source.from.m.parts[partition].confirmedBy(source.from.m.peer(n.m.Self.Boot))
}

// crash gives up the writes that no other node is sure to keep. Those that a log brings back count again.
func (o *oracle) crash(victims ...*simNode) {
	o.silence(victims...)
	o.eachWrite(func(partition int, e *write) { e.lost = e.lost || !e.owed && !o.survives(partition, e, victims...) })
}

func (o *oracle) survives(partition int, e *write, victims ...*simNode) bool {
	return !e.inGap && slices.ContainsFunc(o.w.nodes, func(n *simNode) bool {
		// A node that is short of memory drops a stale copy to make room for a new one, which may never arrive.
		keeps := n.m != nil && n.drainedAt == 0 && (!o.flooded || n.m.parts[partition].role != holder)
		return keeps && !slices.Contains(victims, n) && n.sees(partition, e)
	})
}

// exitApart is for a node that has left while it could not reach the others. What only it had is in its folder.
func (o *oracle) exitApart(n *simNode) {
	o.eachWrite(func(partition int, e *write) {
		if n.sees(partition, e) && !o.survives(partition, e, n) {
			e.owed, e.lost = false, true
		}
	})
}

func (o *oracle) beginSplit() {
	o.split, o.calmAt, o.w.replaced = true, o.w.now+splitNotice, true
	o.eachWrite(func(_ int, e *write) { e.owed = false })
	for i := range o.partitions {
		o.partitions[i].byEntry = map[Boot]*write{}
	}
}

// converged requires a quiet cluster to have the right number of copies, each with every write that was not lost.
func (o *oracle) converged() {
	w := o.w
	w.t.Helper()
	w.idle = true
	w.until("every call has ended", func() bool {
		return !slices.ContainsFunc(w.nodes, func(n *simNode) bool { return len(n.jobs) > 0 || w.now < n.stuckUntil })
	})
	w.settle()
	w.run(150 * time.Millisecond)
	w.until("the cluster settles, and agrees on its targets", func() bool { return w.settled() && w.targetsAgree() })
	o.noteEvictions()
	o.eachWrite(func(_ int, e *write) {
		e.owed, e.inGap = !e.lost, e.inGap && e.lost
		e.leftOut = e.inGap
	})
	for partition := range o.partitions {
		o.checkCopies(partition)
	}
	o.split, w.replaced, w.idle = false, false, false
}

func (o *oracle) checkCopies(partition int) {
	w := o.w
	nodes := slices.DeleteFunc(w.running(), func(n *simNode) bool { return n.m.parts[partition].role == none })
	full := slices.ContainsFunc(w.running(), func(n *simNode) bool { return n.m.parts[partition].declinedBy(n.m.self) })
	if want := min(w.replicas+1, len(w.running())); len(nodes) > want || len(nodes) < want && !full || len(nodes) == 0 {
		w.fail(partition, "%d copies", len(nodes))
	}
	for _, n := range nodes {
		o.checkOwed(n, partition)
	}
	for _, key := range o.partitions[partition].keys {
		var found []int64
		for _, n := range nodes {
			w.withShard(n, partition, func(s *ringbuf.Shard) { found = append(found, copyAt{w, n, s, partition}.check(key)) })
		}
		if key.kind != brief && !o.flooded && slices.Min(found) != slices.Max(found) {
			w.fail(partition, "the copies of its %s key hold %v", key.kind, found)
		}
	}
}

func (w *world) withShard(n *simNode, partition int, use func(*ringbuf.Shard)) {
	shard := n.m.Table.Shard(partition)
	shard.Lock(w.clock(n).Milliseconds())
	defer shard.Unlock()
	use(shard)
}
