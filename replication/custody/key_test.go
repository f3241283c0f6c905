package custody

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
	"github.com/ringlimit/ringlimit/ringbuf/limit/limittest"
	"github.com/ringlimit/ringlimit/ringbuf/value"
)

// A keyKind says what is done to a key. Each partition has one of each.
type keyKind string

const (
	resettable keyKind = "resettable" // a long window or a calendar count
	refundable keyKind = "refundable" // the same
	brief      keyKind = "brief"      // a window that denies and expires
	register   keyKind = "register"   // a Redis value
)

type action string

const (
	take   action = "take"
	reset  action = "reset"
	refund action = "refund"
	set    action = "set"
	del    action = "del"
	flush  action = "flush"
)

func (a action) once() bool { return a != take && a != set }

const (
	briefMax    = 4
	briefWindow = 2 * time.Second
	// lateness is how long a hit may outlive its window, as frames wait in links that are cut or not being read.
	lateness = 3 * time.Second
)

var (
	hourly  = mustParse("1000000/1h")
	yearly  = mustParse("1000000/calendar year")
	briefly = mustParse(strconv.Itoa(briefMax) + "/" + briefWindow.String())
)

func mustParse(text string) limit.Limit {
	l, err := limit.Parse(text)
	if err != nil {
		panic(err)
	}
	return l
}

// A simKey is the history of one key.
type simKey struct {
	partition int
	kind      keyKind
	limit     limit.Limit
	effects   []*effect
	flushes   []*removal
}

// An effect is a write that counts until another removes it: a hit, a refund, or a value or its deletion.
type effect struct {
	*write
	action   action
	value    int64
	after    *effect // of a refund: the end of the longest line of refunds that it had seen
	depth    int     // of that line
	removals []*removal
}

// A removal is a reset, a flush or a later value.
type removal struct {
	*write
	weak bool // it may have missed the effect, or, for a flush, have met a copy that touched the key meanwhile
}

func newKeys(partition int) []*simKey {
	long := []limit.Limit{hourly, hourly, yearly}[partition%3]
	return []*simKey{
		{partition: partition, kind: resettable, limit: long},
		{partition: partition, kind: refundable, limit: long},
		{partition: partition, kind: brief, limit: briefly},
		{partition: partition, kind: register},
	}
}

func (k *simKey) anyAction(rng *rand.Rand) action {
	switch n := rng.IntN(240); {
	case n == 0:
		return flush
	case k.kind == register && n < 80:
		return del
	case k.kind == register:
		return set
	case k.kind == refundable && n < 70:
		return refund
	case k.kind != refundable && n < 20:
		return reset
	}
	return take
}

// A copyAt is one node's locked copy of a partition.
type copyAt struct {
	w         *world
	n         *simNode
	shard     *ringbuf.Shard
	partition int
}

func (c copyAt) key(name string) ringbuf.Key {
	if name == string(register) {
		return c.shard.Table().Key(ringbuf.Value, []byte(name), nil)
	}
	return c.shard.Table().Key(ringbuf.Counted, []byte(name), nil)
}

func (c copyAt) decide(name string, action limit.Action, l limit.Limit) (d limit.Decision) {
	c.w.check(limittest.Decide(c.shard, action, []limit.Pair{{Key: c.key(name), Limits: []limit.Limit{l}, Cost: 1}}, &d))
	return d
}

// has is true if a write is surely in the copy.
func (c copyAt) has(e *write) bool { return !e.doubtful() && c.n.sees(c.partition, e) }

// mayHave allows for a merge in pieces, which brings writes in before they count as seen.
func (c copyAt) mayHave(e *write) bool { return c.w.mergeKeys < mergeKeys || c.n.sees(c.partition, e) }

// mayReturn is true if a later flush did not hold. It took the marks of the effect's removals with it, or left
// nothing to mark.
func (k *simKey) mayReturn(e *effect) bool {
	return slices.ContainsFunc(k.flushes, func(f *removal) bool { return f.weak && f.at >= e.at })
}

// counts reports whether an effect must be in force here, and whether it may be.
// The mark of a removal outlasts a flood, as it is the last to be evicted. That of a value's deletion does not.
func (c copyAt) counts(k *simKey, e *effect) (must, may bool) {
	must, may = c.has(e.write), c.mayHave(e.write)
	for _, r := range e.removals {
		must = must && !c.mayHave(r.write)
		may = may && (r.weak || r.inGap || r.evicted && k.kind == register || !c.n.sees(c.partition, r.write))
	}
	may = may || c.mayHave(e.write) && k.mayReturn(e)
	if age := c.w.now - e.at; k.kind == brief {
		return must && age < briefWindow-time.Millisecond, may && age < briefWindow+lateness
	}
	return must, may
}

// check holds a key to its history, and returns its count or value.
func (c copyAt) check(k *simKey) int64 {
	if k.kind == register {
		return c.checkValue(k)
	}
	unlimited := k.limit
	unlimited.Max = hourly.Max
	d := c.decide(string(k.kind), limit.Peek, unlimited)
	count := d.Limit - d.Remaining
	least, most, lastHitAt := c.bounds(k)
	if count < least || count > most {
		for _, e := range k.effects {
			must, may := c.counts(k, e)
			c.w.logf("%s %+v: must count %v, may %v", e.action, *e.write, must, may)
		}
		c.w.fail(k.partition, "%s counts %d for the %s key, want %d to %d", c.n.name, count, k.kind, least, most)
	}
	dueMs := int64(k.limit.WindowMs) - (c.w.now - lastHitAt).Milliseconds() - 1
	if least > 0 && k.kind != refundable && d.ResetMs < dueMs {
		c.w.fail(k.partition, "the %s key expires %d ms early at %s", k.kind, dueMs-d.ResetMs, c.n.name)
	}
	return count
}

// bounds sums the hits of all sides. Every refund may count, but of those on different sides only the larger must.
func (c copyAt) bounds(k *simKey) (least, most int64, lastHitAt time.Duration) {
	var lastRefund *effect
	for _, e := range k.effects {
		must, may := c.counts(k, e)
		switch {
		case e.action == take:
			least, most = least+int64(bit(must)), most+int64(bit(may))
			if must {
				lastHitAt = e.at
			}
		case may:
			least--
			if must && (lastRefund == nil || e.depth > lastRefund.depth) {
				lastRefund = e
			}
		}
	}
	for e := lastRefund; e != nil; e = e.after {
		if must, _ := c.counts(k, e); must {
			most--
		}
	}
	return least, most, lastHitAt
}

// checkValue wants a value that no later write has replaced. It is 0 for none.
func (c copyAt) checkValue(k *simKey) (found int64) {
	key := c.key(string(k.kind))
	r := c.shard.Open(&key)
	if v, ok := value.Peek(&r); ok {
		found, _ = strconv.ParseInt(string(v.Data), 10, 64)
	}
	needed := false
	for _, e := range k.effects {
		must, may := c.counts(k, e)
		if may && e.value == found {
			return found
		}
		needed = needed || must
	}
	if found != 0 || needed && len(k.flushes) == 0 {
		c.w.fail(k.partition, "%s has the value %d, which a write that it has seen replaced", c.n.name, found)
	}
	return found
}

// run checks a key, acts on it, and reports whether that was a write.
func (c copyAt) run(k *simKey, a action, e *write) (wrote bool) {
	found, key := c.check(k), c.key(string(k.kind))
	if k.partition == *traced {
		c.w.logf("%s finds %d for the %s key, and does %s as %x", c.n.name, found, k.kind, a, e.dot)
	}
	switch r := c.shard.Open(&key); a {
	case take:
		if allowed := c.decide(string(k.kind), limit.Take, k.limit).Allowed; allowed != (found < k.limit.Max) {
			c.w.fail(k.partition, "with %d counted, %s answers %v", found, c.n.name, allowed)
		}
		if found >= k.limit.Max {
			return false
		}
		c.add(k, &effect{write: e, action: a})
	case refund:
		if c.decide(string(k.kind), limit.Refund, k.limit); found == 0 {
			return false
		}
		c.addRefund(k, &effect{write: e, action: a})
	case reset:
		limit.Reset(c.shard, &key)
		c.remove(k, &removal{write: e})
	case set:
		value.Set(&r, value.Value{Data: strconv.AppendUint(nil, c.w.runs, 10), DeadlineMs: ringbuf.Never})
		c.remove(k, &removal{write: e})
		c.add(k, &effect{write: e, action: a, value: int64(c.w.runs)})
	case del:
		if !value.Delete(&r) {
			return false
		}
		c.remove(k, &removal{write: e})
		c.add(k, &effect{write: e, action: a})
	case flush:
		c.flush(e)
	}
	if a.once() { // these may leave no dot of their own
		e.dot = c.shard.Writing()
		c.decide("witness", limit.Take, yearly)
	}
	return true
}

func (c copyAt) add(k *simKey, e *effect) {
	c.touch(k)
	k.effects = slices.DeleteFunc(k.effects, func(old *effect) bool {
		return k.kind == brief && c.w.now-old.at > briefWindow+lateness
	})
	k.effects = append(k.effects, e)
}

func (c copyAt) addRefund(k *simKey, e *effect) {
	for _, earlier := range k.effects {
		if earlier.action == refund && earlier.depth >= e.depth && c.has(earlier.write) {
			e.after, e.depth = earlier, earlier.depth+1
		}
	}
	c.add(k, e)
}

// touch notes that a key is written by a copy that has missed a flush. What that copy holds may then survive it.
func (c copyAt) touch(k *simKey) {
	for _, f := range k.flushes {
		f.weak = f.weak || !c.has(f.write)
	}
}

// remove applies to the effects that the copy has. It skips one that an earlier removal, which it has, has dealt with.
func (c copyAt) remove(k *simKey, r *removal) {
	c.touch(k)
	for _, e := range k.effects {
		switch _, may := c.counts(k, e); {
		case !may:
		case c.has(e.write):
			e.removals = append(e.removals, r)
		default:
			e.removals = append(e.removals, &removal{write: r.write, weak: true})
		}
	}
}

func (c copyAt) flush(e *write) {
	for _, k := range c.w.oracle.partitions[c.partition].keys {
		f := &removal{write: e}
		for _, earlier := range k.effects {
			f.weak = f.weak || !c.has(earlier.write)
		}
		c.remove(k, f)
		k.flushes = append(k.flushes, f)
	}
	c.shard.Flush()
}
