package rules

import (
	"bytes"
	"iter"
	"math"
	"slices"
)

// Shards is the number of parts of a Table. Peers compare and fetch tables by shard, so it and keyHash are part of
// the peer protocol.
const Shards = 256

// A Table is an immutable collection of entries with distinct keys. The zero Table is empty.
type Table struct {
	shapes    uint32 // a bit for each shape that has a live entry
	shards    [Shards]shard
	summaries [Shards]summary // apart from the shards, which look-ups keep in cache
	total     summary
}

type summary struct {
	shapes      uint32
	live        [kinds]int32
	bytes       int
	digest      uint64
	nextUntilMs int64 // meaningful when there is a live override
}

func (s *summary) add(o summary) {
	if o.live[Override] > 0 && (s.live[Override] == 0 || o.nextUntilMs < s.nextUntilMs) {
		s.nextUntilMs = o.nextUntilMs
	}
	s.shapes |= o.shapes
	for k, n := range o.live {
		s.live[k] += n
	}
	s.bytes += o.bytes
	s.digest += o.digest
}

// Get returns the live entry of a key.
func (t *Table) Get(k Key) (Entry, bool) {
	key := BatchOf(Entry{Key: k}).first()
	if r := t.find(key.shape(), nameHash(key.subject()), nameHash(key.service()), key.subject(), key.service()); r != nil {
		return r.entry(), true
	}
	return Entry{}, false
}

// NewTable builds a table from nothing.
func NewTable(entries Batch) *Table {
	t, _ := new(Table).With(entries)
	return t
}

// With returns the table after a change, and the part of the change that had an effect. Of two stamped entries with
// one key the newer stays, in whichever order they come; an unstamped entry replaces what came before it.
func (t *Table) With(change Batch) (*Table, Batch) {
	var byShard [Shards][]record
	for r := range change.records() {
		i := shardOf(r.hash())
		byShard[i] = append(byShard[i], r)
	}
	next := *t
	next.total = summary{}
	var applied Batch
	for i, incoming := range &byShard {
		if len(incoming) > 0 {
			before := len(applied)
			if data := merge(t.shards[i].data, incoming, &applied); len(applied) > before {
				sum, live := summarize(data)
				next.shards[i], next.summaries[i] = indexShard(data, live), sum
			}
		}
		next.total.add(next.summaries[i])
	}
	if len(applied) == 0 {
		return t, nil
	}
	next.shapes = next.total.shapes
	return &next, applied
}

// merge returns old with the incoming records worked in, and appends to applied those that took effect.
func merge(old Batch, incoming []record, applied *Batch) Batch {
	slices.SortStableFunc(incoming, record.compareKey)
	size := len(old)
	for _, r := range incoming {
		size += len(r)
	}
	out := make(Batch, 0, size)
	for len(incoming) > 0 {
		key := incoming[0]
		var before Batch
		var held record
		before, held, old = cutAt(old, key)
		for ; len(incoming) > 0 && key.compareKey(incoming[0]) == 0; incoming = incoming[1:] {
			if r := incoming[0]; r.replaces(held) {
				*applied = Append(*applied, r)
				if held = r; r.deleted() && r.stamp() == (Stamp{}) {
					held = nil
				}
			}
		}
		out = append(Append(out, before), held...)
	}
	return Append(out, old)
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

func summarize(data Batch) (sum summary, live int) {
	sum = summary{bytes: len(data), nextUntilMs: math.MaxInt64}
	for r := range data.records() {
		sum.digest += r.digest()
		if r.deleted() {
			continue
		}
		live++
		sum.live[r.shape().kind()]++
		sum.shapes |= 1 << r.shape()
		if r.temporary() {
			sum.nextUntilMs = min(sum.nextUntilMs, r.untilMs())
		}
	}
	return sum, live
}

// Count returns the number of live entries of a kind.
func (t *Table) Count(k Kind) int { return int(t.total.live[k]) }

// Bytes returns the size of the table's encoding.
func (t *Table) Bytes() int { return t.total.bytes }

// Digest is equal for tables with the same entries, stamps and deletions.
func (t *Table) Digest() uint64 { return t.total.digest }

// Shard returns the entries of one shard, which the caller must not change, and their digest.
func (t *Table) Shard(i int) (Batch, uint64) { return t.shards[i].data, t.summaries[i].digest }

// Encode returns the whole table.
func (t *Table) Encode() Batch {
	all := make(Batch, 0, t.Bytes())
	for i := range t.shards {
		all = Append(all, t.shards[i].data)
	}
	return all
}

// All yields the live entries of the given kinds, in no useful order.
func (t *Table) All(wanted ...Kind) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		for i := range t.shards {
			if !slices.ContainsFunc(wanted, func(k Kind) bool { return t.summaries[i].live[k] > 0 }) {
				continue
			}
			for r := range t.shards[i].data.records() {
				if !r.deleted() && slices.Contains(wanted, r.shape().kind()) && !yield(r.entry()) {
					return
				}
			}
		}
	}
}

// Sort collects entries in the order of their keys.
func Sort(entries iter.Seq[Entry]) (sorted []*Entry) {
	for e := range entries {
		sorted = append(sorted, &e)
	}
	slices.SortFunc(sorted, func(a, b *Entry) int { return a.Compare(b.Key) })
	return sorted
}

// NextExpiry returns the end of the override that ends first.
func (t *Table) NextExpiry() (untilMs int64, ok bool) {
	return t.total.nextUntilMs, t.Count(Override) > 0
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
				change[len(change)-len(r)+1] = 1
			}
		}
	}
	return change
}

// Diff returns the unstamped change that gives t the rules and memberships of want. Overrides are left alone.
func (t *Table) Diff(want *Table) Batch {
	var change Batch
	remove := func(records Batch) {
		for r := range records.records() {
			if !r.deleted() && !r.temporary() {
				change.Add(Entry{Key: r.entry().Key, Deleted: true})
			}
		}
	}
	for i := range t.shards {
		have := t.shards[i].data
		for r := range want.shards[i].data.records() {
			if r.deleted() || r.temporary() {
				continue
			}
			before, held, after := cutAt(have, r)
			remove(before)
			if held == nil || held.deleted() || !bytes.Equal(held.value(), r.value()) {
				change = Append(change, r)
			}
			have = after
		}
		remove(have)
	}
	change.Stamp(Stamp{})
	return change
}
