package ringbuf

import "time"

const (
	// stepRecords is the most records looked at under one hold of a lock.
	stepRecords = 256
	// sweepRecords is the most records that one Sweep looks at.
	sweepRecords = 32 * stepRecords
	// sweepPages is the most pages that one Sweep moves.
	sweepPages = 64
	// sweepPeriod is how long a pass over a large table takes.
	sweepPeriod   = 4 * time.Second
	maxSweepPause = 250 * time.Millisecond
	// compactPause is the pause while there is memory to give back.
	compactPause = 2 * time.Millisecond
)

// Sweep takes one short step of reclaiming expired keys and returning their memory to the system.
// It returns the pause before the next step. The caller holds no shard's lock.
func (t *Table) Sweep(nowMs int64) time.Duration {
	t.upkeep.Lock()
	defer t.upkeep.Unlock()
	c, records := &t.sweepAt, t.records()
	for budget, shards := sweepRecords, len(t.shards); budget > 0 && shards > 0; {
		looked, done := t.shards[c.shard].sweepStep(&c.Cursor, nowMs)
		budget -= looked
		if done {
			c.nextShard(len(t.shards))
			shards--
		}
	}
	t.relook(nowMs)
	if t.arena.release() {
		t.compact()
		return compactPause
	}
	if records-t.records() > sweepRecords/2 {
		return compactPause
	}
	return min(maxSweepPause, sweepPeriod*sweepRecords/time.Duration(records+1))
}

func (s *Shard) sweepStep(c *Cursor, nowMs int64) (looked int, done bool) {
	if s.records.Load() == 0 {
		return 0, true
	}
	s.Lock(nowMs)
	defer s.Unlock()
	defer s.reportCounts()
	if c.class == 0 || c.generation != s.generation {
		if s.due > s.now {
			return 0, true
		}
		s.due = Never // the walk lowers it again
	}
	return s.drop(c, nil)
}

// reportCounts adds to the table's totals what the shard counts for itself, to spare calls an atomic write.
func (s *Shard) reportCounts() {
	if s.expired > 0 || s.skipped > 0 {
		s.table.expired.Add(s.expired)
		s.table.skipped.Add(uint64(s.skipped))
		s.expired, s.skipped = 0, 0
	}
}

// drop walks one step. It removes what has expired, and the records that a round of eviction takes, if there is one.
func (s *Shard) drop(c *Cursor, round *eviction) (looked int, done bool) {
	var doomed [stepRecords]*block
	n := 0
	for ; looked < stepRecords; looked++ {
		b := s.next(c)
		if b == nil {
			done = true
			break
		}
		earliest := s.earliest(b)
		switch {
		case earliest <= s.now && s.dropExpired(b) == nil:
		case round != nil && round.takes(s.rankOf(b)):
			s.evict(b)
		case earliest <= s.now:
			s.due = min(s.due, s.earliest(b))
			continue
		default:
			s.due = min(s.due, earliest)
			continue
		}
		doomed[n] = b
		n++
	}
	s.removeAll(doomed[:n])
	return looked, done
}

// earliest is the first deadline of the block's entries.
func (s *Shard) earliest(b *block) int64 {
	deadlineMs := int64(Never)
	for e := s.first(b); e != nil; e = e.Next() {
		deadlineMs = min(deadlineMs, e.DeadlineMs())
	}
	return deadlineMs
}

// removeAll takes blocks in the order of a walk, in which removing one moves none of the rest.
func (s *Shard) removeAll(blocks []*block) {
	if len(blocks) == 0 {
		return
	}
	var hashes [stepRecords]uint64
	var buckets [stepRecords]uintptr
	for i, b := range blocks {
		hashes[i] = s.hashOf(b)
		buckets[i] = addressOf(s.bucket(hashes[i]))
	}
	prefetch(buckets[:len(blocks)])
	for i, b := range blocks {
		s.remove(b, hashes[i])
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
	budget = s.lower(s.bucketPages(), budget, func(_ int, from, to ref) { s.arena.copy(to, from, pageBytes) })
	for class, size := range classBytes {
		perPage := pageBytes / size
		s.classes[class].next = 0
		budget = s.lower(s.classes[class].pages, budget, func(page int, from, to ref) {
			for i := range min(perPage, int(s.classes[class].count)-page*perPage) {
				offset := s.arena.refs(i * size)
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
