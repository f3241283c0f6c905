package ringbuf

import "time"

const (
	// stepRecords is the most records looked at under one hold of a lock.
	stepRecords = 256
	// sweepRecords is the most records that one Sweep looks at.
	sweepRecords = 32 * stepRecords
	// sweepPages is the most pages that one Sweep moves.
	sweepPages = 128
	// sweepPeriod is how long a pass over a large table takes.
	sweepPeriod   = 4 * time.Second
	maxSweepPause = 250 * time.Millisecond
	// compactPause is the pause while there is memory to give back.
	compactPause = 2 * time.Millisecond
)

// A Cursor is a place in a walk over a shard's records. The zero Cursor is the start.
type Cursor struct {
	class      int // counted from 1
	left       int
	generation uint64
}

// next returns the record after c, or nil. It takes each class from its end, so the record that
// fills a hole is never one that the walk would then miss.
func (s *Shard) next(c *Cursor) *record {
	if c.generation != s.generation {
		*c = Cursor{generation: s.generation}
	}
	for c.class == 0 || min(c.left, s.classes[c.class-1].count) == 0 {
		if c.class == len(s.classes) {
			c.left = 0
			return nil
		}
		c.class, c.left = c.class+1, s.classes[c.class].count
	}
	c.left = min(c.left, s.classes[c.class-1].count) - 1
	return s.arena.record(s.nth(uint8(c.class-1), c.left))
}

// A tableCursor goes round the shards for ever.
type tableCursor struct {
	Cursor
	shard int
}

func (c *tableCursor) nextShard(shards int) { *c = tableCursor{shard: (c.shard + 1) % shards} }

// Sweep takes one short step of reclaiming expired keys and returning their memory to the system.
// It returns the pause before the next step. The caller holds no shard's lock.
func (t *Table) Sweep(nowMs int64) time.Duration {
	t.upkeep.Lock()
	defer t.upkeep.Unlock()
	c, expired := &t.sweepAt, t.expired.Load()
	for budget, shards := sweepRecords, len(t.shards); budget > 0 && shards > 0; {
		looked, done := t.shards[c.shard].sweepStep(&c.Cursor, nowMs)
		if budget -= looked; done {
			c.nextShard(len(t.shards))
			shards--
		}
	}
	if t.arena.release() {
		t.compact()
		return compactPause
	}
	if t.expired.Load()-expired > sweepRecords/2 {
		return compactPause
	}
	return min(maxSweepPause, sweepPeriod*sweepRecords/time.Duration(t.keys()+1))
}

func (s *Shard) sweepStep(c *Cursor, nowMs int64) (looked int, done bool) {
	if s.Keys() == 0 {
		return 0, true
	}
	s.Lock(nowMs)
	defer s.Unlock()
	if c.class == 0 || c.generation != s.generation {
		if s.due > s.now {
			return 0, true
		}
		s.due = Never // the walk lowers it again
	}
	return s.drop(c, s.now)
}

// drop walks one step, and removes the records that are expired or whose worth is at most cutoff.
func (s *Shard) drop(c *Cursor, cutoff int64) (looked int, done bool) {
	var doomed [stepRecords]*record
	n, expired := 0, 0
	for ; looked < stepRecords; looked++ {
		r := s.next(c)
		if done = r == nil; done {
			break
		}
		if s.worth(r) > max(cutoff, s.now) {
			s.due = min(s.due, r.deadline())
			continue
		}
		if r.deadline() <= s.now {
			expired++
		}
		doomed[n], n = r, n+1
	}
	s.removeAll(doomed[:n])
	s.table.expired.Add(uint64(expired))
	s.table.evicted.Add(uint64(n - expired))
	return looked, done
}

// removeAll takes records in the order of a walk, in which removing one moves none of the rest.
func (s *Shard) removeAll(records []*record) {
	var sink ref
	for _, r := range records {
		sink += *s.bucket(r.hash) // overlap the cache misses of unlinking
	}
	s.table.sink = sink
	for _, r := range records {
		s.remove(r)
	}
}

// compact moves pages from the top of the arena into holes, so that the top can be released.
func (t *Table) compact() {
	budget := sweepPages
	for range t.shards {
		s := &t.shards[t.compactAt]
		s.mu.Lock()
		budget = s.compact(budget)
		s.mu.Unlock()
		if budget == 0 {
			return
		}
		t.compactAt = (t.compactAt + 1) % len(t.shards)
	}
}

func (s *Shard) compact(budget int) (left int) {
	budget = s.lower(s.bucketPages, budget, func(_ int, from, to ref) {
		copy(s.arena.bytes(to, pageBytes), s.arena.bytes(from, pageBytes))
	})
	for class, size := range classBytes {
		perPage := pageBytes / size
		budget = s.lower(s.classes[class].pages, budget, func(page int, from, to ref) {
			for i := range min(perPage, s.classes[class].count-page*perPage) {
				offset := ref(i * size / refBytes)
				s.move(from+offset, to+offset)
			}
		})
	}
	return budget
}

func (s *Shard) lower(pages []ref, budget int, move func(page int, from, to ref)) (left int) {
	for i := len(pages) - 1; i >= 0 && budget > 0; i-- {
		if from := pages[i]; s.arena.stranded(from) {
			to := s.arena.take()
			move(i, from, to)
			pages[i] = to
			s.arena.free(from)
			budget--
		}
	}
	return budget
}
