package ringbuf

import (
	"slices"
)

const (
	// One round takes at most 1/evictShare of the records, and 1/groupShare of those that are alike.
	evictShare = 16
	groupShare = 4
	// floorShare: short records go last while they take under 1/floorShare of the bytes, and long ones last of the ordinary.
	// Kept records leave as much of the cap for them.
	floorShare = 16
	// lookShare: near the cap, the table is sampled whenever it has grown by 1/lookShare of that.
	lookShare = 256
	// evictBytes is how far below the cap a round goes, so that its sample serves many calls.
	evictBytes = 48 * pageBytes
	// evictRecords is the most records looked at on the strength of one sample.
	evictRecords = 256 * stepRecords
)

// An eviction is one round: what goes, as judged from one sample.
type eviction struct {
	cutoff                rank
	spareShort, spareLong bool
}

func (v *eviction) adjust(r rank) rank {
	switch {
	case r != 0 && r.isShort() && v.spareShort:
		return r | floorTier
	case r.isLong() && v.spareLong:
		return r | underFloorBit
	}
	return r
}

func (v *eviction) takes(r rank) bool { return v.adjust(r) <= v.cutoff }

// MakeRoom brings the table back under its cap, as far as it can without taking a kept record. Expired keys go first,
// and then live ones by their rank. Call it before each batch of writes, holding no shard's lock.
func (t *Table) MakeRoom(nowMs int64) {
	if t.Room() < t.lookAt.Load() {
		t.evict(nowMs)
	}
}

// Crowded reports whether records that never go have taken all that they may, so that no more should be made.
func (t *Table) Crowded() bool { return t.crowded.Load() }

// Full reports whether the table is over its cap with nothing left that can go.
func (t *Table) Full() bool { return t.lookAt.Load() < 0 && t.Room() < 0 }

// Overrun reports whether half the room past the cap is used. A caller that can write without bound
// between two MakeRooms must stop then.
func (t *Table) Overrun() bool { return -2*t.Room() > int64(len(t.arena.mem))-t.arena.maxBytes }

func (t *Table) floorBytes() int64 { return t.arena.maxBytes / floorShare }

func (t *Table) evict(nowMs int64) {
	t.upkeep.Lock()
	defer t.upkeep.Unlock()
	if t.Room() < t.lookAt.Load() { // or another goroutine has seen to it
		t.lookAndEvict(nowMs)
	}
}

// lookAndEvict needs the upkeep lock. It leaves lookAt below 0 if the table is full.
func (t *Table) lookAndEvict(nowMs int64) {
	step := t.arena.maxBytes / lookShare
	for {
		t.takeSample(nowMs)
		keptShare := float64(t.sample.keptBytes) / float64(max(t.sample.bytes, 1))
		t.crowded.Store(keptShare*float64(t.arena.usedBytes()) >= float64(t.arena.maxBytes-t.floorBytes()))
		if t.Room() >= 0 {
			break
		}
		before, round := t.records(), t.sample.plan()
		if t.run(&round, nowMs); t.Room() >= 0 {
			break
		}
		if round.cutoff == keptTier-1 && t.records() >= before {
			t.lookAt.Store(min(t.Room()-step, -1))
			return
		}
	}
	t.lookAt.Store(max(t.Room()-step, 0))
}

// relook follows keys that have gone by themselves, and those that have become kept in place. It needs the upkeep lock.
func (t *Table) relook(nowMs int64) {
	if t.Room() < t.floorBytes() {
		t.lookAndEvict(nowMs)
		return
	}
	t.crowded.Store(false)
	t.lookAt.Store(t.floorBytes())
}

func (t *Table) run(round *eviction, nowMs int64) {
	slack, c := min(evictBytes, t.arena.maxBytes/64), &t.evictAt
	for budget, shards := evictRecords, len(t.shards); budget > 0 && shards >= 0 && t.Room() < slack; budget-- {
		s := &t.shards[c.shard]
		s.Lock(nowMs)
		looked, done := s.drop(&c.Cursor, round)
		s.reportCounts()
		s.Unlock()
		budget -= looked
		if done {
			c.nextShard(len(t.shards))
			shards--
		}
	}
}

func (m *sample) plan() (round eviction) {
	all := len(m.ranks)
	samples := slices.DeleteFunc(m.ranks, func(r rank) bool { return r == 0 })
	if expired := all - len(samples); expired > 0 && expired*4*evictShare >= all {
		return round
	}
	round.spareLong, round.spareShort = m.longBytes*floorShare < m.bytes, m.shortBytes*floorShare < m.bytes
	for i, r := range samples {
		samples[i] = round.adjust(r)
	}
	slices.Sort(samples)
	alike := 1
	for alike < len(samples) && samples[alike].group() == samples[0].group() {
		alike++
	}
	round.cutoff = keptTier - 1
	if len(samples) > 0 {
		at := min(len(samples)/evictShare, max(alike/groupShare, min(alike-1, evictSamples/128)))
		round.cutoff = min(round.cutoff, samples[at])
	}
	return round
}

// evict releases the live entries of a block that is about to be removed.
func (s *Shard) evict(b *block) {
	r := Record{shard: s, block: b}
	for e := s.first(b); e != nil; e = e.Next() {
		if endMs := r.use(e).EndMs; endMs != 0 {
			s.noteEvicted(gap{endMs, endMs, min(e.DeadlineMs()-s.now+s.WallMs(), Never), PolicySetOf(b.policy())})
		}
		if s.release(b, e) {
			s.table.evicted.Add(1)
			s.history.lose(e.Type(), r.Dot(e))
		}
	}
}

// Evicted counts the live keys that have been dropped to make room.
func (t *Table) Evicted() uint64 { return t.evicted.Load() }
