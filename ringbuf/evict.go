package ringbuf

import (
	"math/rand/v2"
	"slices"
)

const (
	evictSamples = 512
	// evictShare: one round takes from about the least valuable 1/16 of the keys.
	evictShare = 16
	// evictPages is how far below the cap a round goes, so that its sample serves many calls.
	evictPages = 48
	// evictRecords is the most records looked at on the strength of one sample.
	evictRecords = 256 * stepRecords
	// deniedWorth lifts a key that has been denied above all that have not.
	deniedWorth = Never + 1
	// Keys go in one round only if the time left to them is alike: both under nearMs, or within nearFactor.
	nearMs     = 60_000
	nearFactor = 4
)

// MakeRoom brings the table back under its cap: expired keys go first, then those soonest to expire, and last
// those that have been denied. Call it before each batch of writes, holding no shard's lock.
func (t *Table) MakeRoom(nowMs int64) {
	if t.arena.overBy() > 0 {
		t.evict(nowMs)
	}
}

// Overrun reports whether half the room past the cap is used. A caller that can write without bound
// between two MakeRooms must stop then.
func (t *Table) Overrun() bool {
	return 2*t.arena.overBy()*pageBytes > int64(len(t.arena.mem))-t.arena.maxBytes
}

func (t *Table) evict(nowMs int64) {
	t.upkeep.Lock()
	defer t.upkeep.Unlock()
	slack := min(evictPages, t.arena.maxBytes/pageBytes/64)
	for t.arena.overBy() > 0 {
		cutoff, c := t.cutoff(nowMs), &t.evictAt
		for budget := evictRecords; budget > 0 && t.arena.overBy() > -slack; budget-- {
			s := &t.shards[c.shard]
			s.Lock(nowMs)
			looked, done := s.drop(&c.Cursor, cutoff)
			s.Unlock()
			if budget -= looked; done {
				c.nextShard(len(t.shards))
			}
		}
	}
}

// worth orders records for eviction.
func (s *Shard) worth(r *record) int64 {
	if r.flags&flagDenied != 0 && r.deadline() > s.now {
		return r.deadline() + deniedWorth
	}
	return r.deadline()
}

// cutoff is the worth up to which keys go in this round.
func (t *Table) cutoff(nowMs int64) int64 {
	samples := t.sample(nowMs)
	expired, _ := slices.BinarySearch(samples, nowMs+1)
	if expired*4*evictShare >= len(samples) {
		return nowMs
	}
	least := samples[expired]
	leftMs := least%deniedWorth - nowMs
	near := min(least+max(nearMs, nearFactor*leftMs)-leftMs, least|Never)
	return min(samples[max(expired, len(samples)/evictShare)], near)
}

// sample returns the sorted worths of records drawn evenly from the whole table, however uneven its shards.
func (t *Table) sample(nowMs int64) []int64 {
	t.samples = t.samples[:0]
	stride := t.keys()/evictSamples + 1
	skip := rand.IntN(stride)
	for i := range t.shards {
		s := &t.shards[i]
		if keys := s.Keys(); skip >= keys {
			skip -= keys
			continue
		}
		s.Lock(nowMs)
		for class := range s.classes {
			count := s.classes[class].count
			for ; skip < count; skip += stride {
				t.samples = append(t.samples, s.worth(s.arena.record(s.nth(uint8(class), rand.IntN(count)))))
			}
			skip -= count
		}
		s.Unlock()
	}
	slices.Sort(t.samples)
	return t.samples
}
