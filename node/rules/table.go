package rules

import (
	"bytes"
	"iter"
	"maps"
	"math"
	"slices"
)

// Shards is the number of parts of a Table. Peers compare and fetch tables by shard, so it and shardOf are part of
// the peer protocol.
const Shards = 256

// A Table is an immutable collection of entries with distinct keys. The zero Table is empty.
type Table struct {
	shards    [Shards]shard
	summaries [Shards]shardSummary // apart from the shards, which look-ups keep in cache
	total     summary
}

// Get returns the live entry of a key.
func (t *Table) Get(k Key) (Entry, bool) {
	key := BatchOf(Entry{Key: k}).first()
	if h := t.shards[shardOf(nameOf(key.subject()).hash)].findLike(key); h.found() && !h.record().deleted() {
		return h.entry(), true
	}
	return Entry{}, false
}

// NewTable builds a table from nothing.
func NewTable(entries Batch) *Table { return new(Table).with(entries, func(record) {}) }

// With returns the table after a change, and the part of the change that had an effect. Of two stamped entries with
// one key the newer stays, in whichever order they come; an unstamped entry replaces what came before it.
func (t *Table) With(change Batch) (next *Table, applied Batch) {
	applied = Grow(applied, len(change))
	next = t.with(change, func(r record) { applied = append(applied, r...) })
	if len(applied) == 0 {
		return t, nil
	}
	return next, applied
}

func (t *Table) with(change Batch, took func(record)) *Table {
	var byShard [Shards][]int
	at := 0
	for r := range change.records() {
		i := shardOf(nameOf(r.subject()).hash)
		byShard[i], at = append(byShard[i], at), at+len(r)
	}
	next := *t
	next.total.policies = maps.Clone(t.total.policies)
	var incoming []record
	for i, offsets := range &byShard {
		incoming = incoming[:0]
		for _, at := range offsets {
			incoming = append(incoming, change[at:].first())
		}
		if len(incoming) > 0 {
			next.take(t, i, incoming, took)
		}
	}
	return &next
}

// take works records into one shard of a table that is being made from another.
func (t *Table) take(from *Table, i int, incoming []record, took func(record)) {
	s := &t.shards[i]
	slices.SortStableFunc(incoming, record.compareKey)
	if s.takesLayer(incoming) {
		s.addLayer(incoming, took)
	} else if data, changed := merge(s.whole(), incoming, took); changed {
		*s = indexShard(data)
		t.summaries[i].nextUntilMs = firstEnd(data)
	}
	for r := range distinct(incoming) {
		t.count(from, i, from.shards[i].findLike(r), -1)
		t.count(from, i, s.findLike(r), 1)
	}
}

// distinct yields one record for each key of a sorted list.
func distinct(sorted []record) iter.Seq[record] {
	return func(yield func(record) bool) {
		for i, r := range sorted {
			if (i == 0 || r.compareKey(sorted[i-1]) != 0) && !yield(r) {
				return
			}
		}
	}
}

func firstEnd(data Batch) int64 {
	untilMs := int64(math.MaxInt64)
	for r := range data.records() {
		if r.temporary() && !r.deleted() {
			untilMs = min(untilMs, r.untilMs())
		}
	}
	return untilMs
}

// merge returns old with the sorted incoming records worked in, and calls took for those that had an effect.
func merge(old Batch, incoming []record, took func(record)) (out Batch, changed bool) {
	size := len(old)
	for _, r := range incoming {
		size += len(r)
	}
	out = make(Batch, 0, size)
	for len(incoming) > 0 {
		key := incoming[0]
		var before Batch
		var held record
		before, held, old = cutAt(old, key)
		for ; len(incoming) > 0 && key.compareKey(incoming[0]) == 0; incoming = incoming[1:] {
			if r := incoming[0]; r.replaces(held) {
				took(r)
				changed = true
				held = r
				if r.erased() {
					held = nil
				}
			}
		}
		out = append(Append(out, before), held...)
	}
	if out = Append(out, old); len(out) < size/4*3 {
		out = Append(Batch(nil), out) // lets go of the room that replaced and dropped records took
	}
	return out, changed
}

// cutAt splits sorted records around the one with the given key, which is nil if there is none.
func cutAt(sorted Batch, key record) (before Batch, found record, after Batch) {
	at := 0
	for r := range sorted.records() {
		switch c := r.compareKey(key); {
		case c == 0:
			return sorted[:at], r, sorted[at+len(r):]
		case c > 0:
			return sorted[:at], nil, sorted[at:]
		}
		at += len(r)
	}
	return sorted, nil, nil
}

// Count returns the number of live entries of a kind.
func (t *Table) Count(k Kind) int { return int(t.total.live[k]) }

// Bytes returns the size of the table's encoding.
func (t *Table) Bytes() int { return t.total.bytes }

// OutOfReach returns how many rules fail CheckReach, and why the latest to be written does.
func (t *Table) OutOfReach() (rules int, reason error) {
	return t.total.outOfReach, t.total.latestReason
}

// Digest is equal for tables with the same entries, stamps and deletions.
func (t *Table) Digest() uint64 { return t.total.digest }

// Shard returns the entries of one shard, which the caller must not change.
func (t *Table) Shard(i int) Batch { return t.shards[i].whole() }

// ShardDigest is Digest for one shard.
func (t *Table) ShardDigest(i int) uint64 { return t.summaries[i].digest }

// Encode returns the whole table.
func (t *Table) Encode() Batch {
	all := Grow(Batch(nil), t.Bytes())
	for i := range t.shards {
		all = Append(all, t.Shard(i))
	}
	return all
}

// All yields the live entries of the given kinds, in no useful order.
func (t *Table) All(wanted ...Kind) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		for h := range t.live(wanted) {
			if !yield(h.entry()) {
				return
			}
		}
	}
}

// live yields the live records of some kinds, shard by shard.
func (t *Table) live(wanted []Kind) iter.Seq2[hit, record] {
	return func(yield func(hit, record) bool) {
		for i := range t.shards {
			has := func(k Kind) bool { return t.summaries[i].live[k] > 0 }
			if slices.ContainsFunc(wanted, has) && !t.shards[i].live(wanted, yield) {
				return
			}
		}
	}
}

// NextExpiry returns the end of the override that ends first.
func (t *Table) NextExpiry() (untilMs int64, ok bool) {
	untilMs = math.MaxInt64
	for i := range t.summaries {
		if t.HasOverridesIn(i) {
			untilMs = min(untilMs, t.summaries[i].nextUntilMs)
		}
	}
	return untilMs, t.Count(Override) > 0
}

// Expired returns the change that deletes the overrides which have ended.
func (t *Table) Expired(nowMs int64) Batch {
	var change Batch
	for i := range t.shards {
		if sum := &t.summaries[i]; sum.live[Override] == 0 || sum.nextUntilMs > nowMs {
			continue
		}
		for r := range t.shards[i].data.records() {
			if r.temporary() && !r.deleted() && r.untilMs() <= nowMs {
				change = append(change, r...)
				change[len(change)-len(r)+deletedAt] = 1
			}
		}
	}
	return change
}

// Diff returns the unstamped change that gives t the entries of some kinds that want has. The rest are left alone.
func (t *Table) Diff(want *Table, wanted ...Kind) Batch {
	return t.diff(want, func(r record) bool { return slices.Contains(wanted, r.kind()) })
}

// DiffRules is Diff for the rules and shadow rules of some policies.
func (t *Table) DiffRules(want *Table, wanted func(policy string) bool) Batch {
	return t.diff(want, func(r record) bool { return r.kind() <= Shadow && wanted(string(r.policy())) })
}

func (t *Table) diff(want *Table, wanted func(record) bool) Batch {
	counts := func(r record) bool { return r != nil && !r.deleted() && wanted(r) }
	var change Batch
	for i := range t.shards {
		if t.summaries[i].digest == want.summaries[i].digest {
			continue
		}
		for held, r := range t.shards[i].pairsWith(&want.shards[i]) {
			switch {
			case counts(r) && (!counts(held) || !bytes.Equal(held.value(), r.value())):
				change = Append(change, r)
			case counts(held) && !counts(r):
				change.addDeletion(held)
			}
		}
	}
	change.Stamp(Stamp{})
	return change
}

// pairs yields the record of each key from two sorted lists. One of the two is nil if its list lacks the key.
func pairs(left, right Batch) iter.Seq2[record, record] {
	return func(yield func(record, record) bool) {
		for len(left)+len(right) > 0 {
			l, r := left.first(), right.first()
			if l != nil && r != nil {
				if order := l.compareKey(r); order < 0 {
					r = nil
				} else if order > 0 {
					l = nil
				}
			}
			if !yield(l, r) {
				return
			}
			left, right = left[len(l):], right[len(r):]
		}
	}
}
