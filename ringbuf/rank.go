package ringbuf

import (
	"math/bits"
	"math/rand/v2"
)

const (
	evictSamples = 512
	// shortMs is the longest span of a short record.
	shortMs = 60 * 60 * 1000
)

// A rank orders records for eviction, lowest first. An expired record has rank 0. Its bits, from the top:
//
//	| tier (2) | grade (6) | finer grade (12) | time of last use (44) |
//
// An ordinary record's grade is: under its floor, worth (2), long. A billed one's is the order of magnitude of its
// calls, and its finer grade is its calls and then the order of its amount.
type rank uint64

const (
	fineShift  = 44
	gradeShift = fineShift + 12
	tierShift  = gradeShift + 6

	longBit       rank = 1 << gradeShift
	worthAt            = gradeShift + 1
	underFloorBit rank = 1 << (worthAt + 2)
)

// The tiers, from the first to go.
const (
	ordinaryTier rank = iota << tierShift
	billedTier
	floorTier // short records, while they are few
	keptTier  // never goes
)

func (r rank) tier() rank { return r >> tierShift << tierShift }

// group is the same for ranks that are much alike.
func (r rank) group() rank { return r >> gradeShift }

func (r rank) isLong() bool  { return r.tier() == ordinaryTier && r&longBit != 0 }
func (r rank) isShort() bool { return r.tier() == ordinaryTier && r&longBit == 0 }

// rankOf is that of the block's most valuable entry.
func (s *Shard) rankOf(b *block) (highest rank) {
	r := Record{shard: s, block: b}
	for e := range r.Entries() {
		highest = max(highest, r.rankOf(e))
	}
	return highest
}

func (r *Record) rankOf(e *Entry) rank {
	use := r.use(e)
	own := rank(min(max(use.LastMs, 1), Never))
	switch {
	case use.Calls > 0 && use.Kept:
		return keptTier
	case use.Calls > 0:
		fine := rank(min(use.Calls, 63))<<6 | rank(bits.Len64(uint64(max(use.Amount, 0))))
		return own | billedTier | rank(bits.Len32(use.Calls))<<gradeShift | fine<<fineShift
	case use.SpanMs > shortMs:
		own |= longBit
	}
	return own | rank(e.Worth())<<worthAt
}

func (r *Record) use(e *Entry) Use {
	switch {
	case !e.erased():
		return types[e.Type()].Use(*r, e)
	case e.Worth() == Light:
		return Use{}
	}
	return Use{LastMs: r.Now(), SpanMs: e.DeadlineMs() - r.Now()}
}

// A sample is of records drawn evenly from the whole table, however uneven its shards.
type sample struct {
	ranks                                   []rank
	bytes, shortBytes, longBytes, keptBytes int64 // of the live ones
}

func (m *sample) add(r rank, bytes int64) {
	m.ranks = append(m.ranks, r)
	switch {
	case r == 0:
		return
	case r == keptTier:
		m.keptBytes += bytes
	case r.isShort():
		m.shortBytes += bytes
	case r.isLong():
		m.longBytes += bytes
	}
	m.bytes += bytes
}

// takeSample replaces t.sample.
func (t *Table) takeSample(nowMs int64) {
	t.sample = sample{ranks: t.sample.ranks[:0]}
	stride := t.records()/evictSamples + 1
	random := rand.New(&t.sampler)
	skip := random.IntN(stride)
	for i := range t.shards {
		s := &t.shards[i]
		if records := int(s.records.Load()); skip >= records {
			skip -= records
			continue
		}
		s.Lock(nowMs)
		for class := range s.classes {
			count := int(s.classes[class].count)
			for ; skip < count; skip += stride {
				b := s.arena.block(s.nth(class, random.IntN(count)))
				t.sample.add(s.rankOf(b), s.bytesOf(b))
			}
			skip -= count
		}
		s.Unlock()
	}
}

// bytesOf is what a block takes, with all that it has on the heap.
func (s *Shard) bytesOf(b *block) int64 {
	bytes := int64(classBytes[b.class()])
	if b.isSpilled() {
		bytes += s.heap.cell(b.head()).bytes
	}
	for e := s.first(b); e != nil; e = e.Next() {
		if e.onHeap() {
			bytes += s.heap.cell(e).bytes
		}
	}
	return bytes
}
