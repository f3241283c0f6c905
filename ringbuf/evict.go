package ringbuf

import (
	"math/rand/v2"
	"slices"
)

const (
	evictSamples = 512
	// One round takes at most 1/evictShare of the records, and 1/groupShare of those that are alike.
	evictShare = 16
	groupShare = 4
	// floorShare: the short records, or the long ones, go last while they are under 1/floorShare of all.
	floorShare = 16
	// shortMs is the longest span of a short record.
	shortMs = 60 * 60 * 1000
	// evictBytes is how far below the cap a round goes, so that its sample serves many calls.
	evictBytes = 48 * pageBytes
	// evictRecords is the most records looked at on the strength of one sample.
	evictRecords = 256 * stepRecords
)

// A rank orders records for eviction, lowest first. Its bits, from the top:
// under its floor, worth (2), long, time of last use (44). An expired record has rank 0.
type rank uint64

const (
	lastUseBits        = 44
	longBit       rank = 1 << lastUseBits
	rankWorth          = lastUseBits + 1
	underFloorBit rank = 1 << (rankWorth + 2)
)

// group is the same for ranks that differ only in their time of last use.
func (r rank) group() rank { return r >> lastUseBits }

// An eviction is one round: what goes, as judged from one sample.
type eviction struct {
	cutoff                rank
	spareShort, spareLong bool
}

func (v *eviction) adjust(r rank) rank {
	long := r&longBit != 0
	if r != 0 && (long && v.spareLong || !long && v.spareShort) {
		return r | underFloorBit
	}
	return r
}

func (v *eviction) takes(r rank) bool { return v.adjust(r) <= v.cutoff }

// MakeRoom brings the table back under its cap. Expired keys go first. Live ones go by their worth; within one worth,
// short before long, and then the longest idle first. Call it before each batch of writes, holding no shard's lock.
func (t *Table) MakeRoom(nowMs int64) {
	if t.Room() < 0 {
		t.evict(nowMs)
	}
}

// Overrun reports whether half the room past the cap is used. A caller that can write without bound
// between two MakeRooms must stop then.
func (t *Table) Overrun() bool { return -2*t.Room() > int64(len(t.arena.mem))-t.arena.maxBytes }

func (t *Table) evict(nowMs int64) {
	t.upkeep.Lock()
	defer t.upkeep.Unlock()
	slack := min(evictBytes, t.arena.maxBytes/64)
	for t.Room() < 0 {
		round, c := t.plan(nowMs), &t.evictAt
		for budget := evictRecords; budget > 0 && t.Room() < slack; budget-- {
			s := &t.shards[c.shard]
			s.Lock(nowMs)
			looked, done := s.drop(&c.Cursor, &round)
			s.reportCounts()
			s.Unlock()
			budget -= looked
			if done {
				c.nextShard(len(t.shards))
			}
		}
	}
}

// evict releases the live entries of a block that is about to be removed.
func (s *Shard) evict(b *block) {
	for e := b.first(); e != nil; e = e.Next() {
		if s.release(b, e) {
			s.table.evicted.Add(1)
			s.history.lose(e.Type(), s.rows.expand(e.dot))
		}
	}
}

// rankOf is that of the block's most valuable entry.
func (s *Shard) rankOf(b *block) (highest rank) {
	r := Record{shard: s, block: b}
	for e := range r.Entries() {
		use := r.use(e)
		own := rank(e.Worth())<<rankWorth | rank(min(max(use.LastMs, 1), Never))
		if use.SpanMs > shortMs {
			own |= longBit
		}
		highest = max(highest, own)
	}
	return highest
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

func (t *Table) plan(nowMs int64) (round eviction) {
	samples := t.sample(nowMs)
	all := len(samples)
	samples = slices.DeleteFunc(samples, func(r rank) bool { return r == 0 })
	if expired := all - len(samples); expired*4*evictShare >= all {
		return round
	}
	long := 0
	for _, r := range samples {
		long += int(r & longBit >> lastUseBits)
	}
	round.spareLong = long*floorShare < len(samples)
	round.spareShort = (len(samples)-long)*floorShare < len(samples)
	for i, r := range samples {
		samples[i] = round.adjust(r)
	}
	slices.Sort(samples)
	alike := 1
	for alike < len(samples) && samples[alike].group() == samples[0].group() {
		alike++
	}
	round.cutoff = samples[min(len(samples)/evictShare, max(alike/groupShare, min(alike-1, evictSamples/128)))]
	return round
}

// sample returns the ranks of records drawn evenly from the whole table, however uneven its shards.
func (t *Table) sample(nowMs int64) []rank {
	t.samples = t.samples[:0]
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
			count := s.classes[class].count
			for ; skip < count; skip += stride {
				t.samples = append(t.samples, s.rankOf(s.arena.block(s.nth(class, random.IntN(count)))))
			}
			skip -= count
		}
		s.Unlock()
	}
	return t.samples
}

// Evicted counts the live keys that have been dropped to make room.
func (t *Table) Evicted() uint64 { return t.evicted.Load() }
