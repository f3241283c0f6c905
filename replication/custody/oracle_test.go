package custody

import (
	"slices"
	"strconv"
	"time"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

const (
	simKeys = 2 * simPartitions
	// lossWindow is how recent a hit must be for a crash to be allowed to lose it.
	lossWindow = 100 * time.Millisecond
)

var simLimit = []limit.Limit{{Max: limit.MaxCount, WindowMs: 3_600_000}}

// An oracle sends calls and checks the count in each answer against what has been promised.
type oracle struct {
	w        *world
	idle     bool
	split    bool          // sides may differ, so only each entry node's own answers must grow
	tangled  bool          // so many single links are cut that a node may change sides
	maxStall time.Duration // 0 while faults overlap
	calmAt   time.Duration // before this, a split is still being noticed
	keys     [simKeys]keyRecord
}

type keyRecord struct {
	admitted int64
	answers  []answer       // those that must still count, oldest first
	byEntry  map[Boot]int64 // the last count that each entry node saw
}

type answer struct {
	at    time.Duration
	count int64
}

func (k *keyRecord) floor() answer {
	if len(k.answers) == 0 {
		return answer{}
	}
	return k.answers[len(k.answers)-1]
}

func (o *oracle) offerLoad() {
	w := o.w
	if n := w.nodes[w.rng.IntN(len(w.nodes))]; !o.idle && w.awake(n) && n.m.Phase() >= Active && n.exitAt == 0 {
		n.calls = append(n.calls, &simCall{entry: n, entryBoot: n.m.Self.Boot, key: w.rng.IntN(simKeys), startedAt: w.now})
	}
}

func (o *oracle) ask(n *simNode, key int, action limit.Action) (count, resetMs int64) {
	shard := n.m.Table.Shard(key % o.w.partitions)
	pairs := []limit.Pair{{Key: n.m.Table.Key(ringbuf.Counted, []byte(strconv.Itoa(key)), nil), Limits: simLimit, Cost: 1}}
	var d limit.Decision
	shard.Lock(o.w.clock(n).Milliseconds())
	defer shard.Unlock()
	if err := limit.Decide(shard, action, pairs, &d); err != nil {
		o.w.t.Fatal(err)
	}
	return d.Limit - d.Remaining, d.ResetMs
}

func (o *oracle) decide(n *simNode, c *simCall) {
	w, k := o.w, &o.keys[c.key]
	if !o.split {
		o.check(n, c.key)
	}
	count, _ := o.ask(n, c.key, limit.Take)
	if k.admitted++; count > k.admitted {
		o.fail(c.key, "%s counts %d of key %d's %d hits", n.name, count, c.key, k.admitted)
	}
	if stall := w.now - max(c.startedAt, c.entry.frozenUntil); o.maxStall > 0 && stall > o.maxStall {
		o.fail(c.key, "a call at %s waited %v", c.entry.name, stall)
	}
	switch {
	case !o.split:
		k.answers = append(k.answers, answer{w.now, count})
	case w.now < o.calmAt:
	case count <= k.byEntry[c.entryBoot] && c.startedAt > o.calmAt && !o.tangled:
		o.fail(c.key, "key %d went down from %d to %d for %s, at %s", c.key, k.byEntry[c.entryBoot], count, c.entry.name, n.name)
	default:
		k.byEntry[c.entryBoot] = max(count, k.byEntry[c.entryBoot])
	}
}

func (o *oracle) fail(key int, format string, args ...any) {
	o.w.dump(key % o.w.partitions)
	o.w.t.Fatalf(format, args...)
}

// check holds a copy to the hits that must still count, and to the time for which the last of them must.
func (o *oracle) check(n *simNode, key int) {
	w, floor := o.w, o.keys[key].floor()
	count, resetMs := o.ask(n, key, limit.Peek)
	if count < floor.count {
		o.fail(key, "%s counts %d for key %d, which had %d at %v", n.name, count, key, floor.count, floor.at)
	}
	if dueMs := int64(simLimit[0].WindowMs) - (w.now - floor.at).Milliseconds(); floor.count > 0 && resetMs < dueMs {
		o.fail(key, "key %d expires %d ms early at %s", key, dueMs-resetMs, n.name)
	}
}

// lose notes that nodes are about to crash or freeze. Each key keeps all its hits if its primary stays,
// all but the last few if a copy in sync does, and otherwise has no promise.
func (o *oracle) lose(victims ...*simNode) {
	for key := range o.keys {
		k, best := &o.keys[key], none
		for _, n := range o.w.nodes {
			if p := key % o.w.partitions; o.w.awake(n) && !slices.Contains(victims, n) && o.current(n, p) {
				best = max(best, n.m.parts[p].role)
			}
		}
		k.answers = slices.DeleteFunc(k.answers, func(a answer) bool {
			return best < replica || best < primary && a.at > o.w.now-lossWindow
		})
	}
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

func (o *oracle) beginSplit() {
	o.split, o.calmAt = true, o.w.now+2500*time.Millisecond
	for i := range o.keys {
		o.keys[i].byEntry = map[Boot]int64{}
	}
}

// endSplit is for a cluster that has healed and settled: it must count at least what any side did.
func (o *oracle) endSplit() {
	o.split = false
	for i := range o.keys {
		k := &o.keys[i]
		k.answers = slices.DeleteFunc(k.answers, func(a answer) bool { return a.at > o.calmAt-2500*time.Millisecond-lossWindow })
		most := k.floor()
		for _, count := range k.byEntry {
			most.count = max(most.count, count)
		}
		k.answers = append(k.answers, most)
	}
}

// converged requires a quiet cluster to have the right number of copies of every key, all alike.
func (o *oracle) converged() {
	w := o.w
	w.settle()
	o.idle = true
	w.run(300 * time.Millisecond)
	for key := range o.keys {
		var counts []int64
		for _, n := range w.running() {
			if len(n.calls) > 0 {
				w.t.Fatalf("a call is stuck at %s", n.name)
			}
			if n.m.parts[key%w.partitions].role != none {
				o.check(n, key)
				count, _ := o.ask(n, key, limit.Peek)
				counts = append(counts, count)
			}
		}
		if len(counts) != min(w.replicas+1, len(w.running())) || slices.Min(counts) != slices.Max(counts) {
			w.t.Fatalf("the copies of key %d count %v", key, counts)
		}
	}
	o.idle = false
}
