package rules

import "math/bits"

// warmAboveBytes is the size of a table that the processor's cache does not keep by itself.
const warmAboveBytes = 128 << 10

// A Warmer pulls the users' entries that a batch of look-ups will need into the processor's cache. Each is two
// dependent misses; taking each step for the whole batch lets them overlap.
type Warmer struct {
	probes []probe
	sink   byte // keeps the compiler from dropping the loads
}

// A Hint is what a Warmer learnt about one call in one Set, which spares Lookup from looking again.
// The zero Hint says nothing.
type Hint struct {
	absent uint32 // a bit for each shape that has no entry for the call
}

type probe struct {
	bucket *bucket
	shard  *shard
	hint   *Hint
	hash   uint64
	shape  uint32 // its bit
	offset uint32 // of the record that the bucket leads to
}

// NeedsWarming reports whether the set is large enough for a Warmer to pay.
func (s *Set) NeedsWarming() bool { return s.Stored.total.bytes > warmAboveBytes }

// Add queues a call. Run fills in its hint.
func (w *Warmer) Add(s *Set, user, service []byte, hint *Hint) {
	userHash := nameHash(user)
	for among := s.Stored.shapes & (userScopes * eachKind) &^ overrideShapes; among != 0; among &= among - 1 {
		var serviceHash uint64
		if among&-among&(1<<userService*eachKind) != 0 {
			serviceHash = nameHash(service)
		}
		hash := keyHash(shape(bits.TrailingZeros32(among)), userHash, serviceHash)
		if part := &s.Stored.shards[shardOf(hash)]; len(part.buckets) > 0 {
			w.probes = append(w.probes, probe{})
			p := &w.probes[len(w.probes)-1]
			p.bucket, p.shard, p.hint, p.hash, p.shape = &part.buckets[part.home(hash)], part, hint, hash, among&-among
		}
	}
}

// Run fetches for the queued calls and forgets them. The loops that miss are short, and have no branch that waits.
func (w *Warmer) Run() {
	probes, sink := w.probes, w.sink
	for i := range probes {
		sink += byte(probes[i].bucket.tags)
	}
	found := 0
	for i := range probes {
		p := &probes[i]
		matches := p.bucket.matches(p.hash)
		absent, step := p.shape, 0
		if matches|p.bucket.tags>>lastSlotShift != 0 {
			absent, step = 0, 1
		}
		p.hint.absent |= absent
		probes[found].shard, probes[found].offset = p.shard, p.bucket.offsets[min(bits.TrailingZeros64(matches)/8, bucketSlots-1)]
		found += step
	}
	for i := range probes[:found] {
		const usualBytes = 32 // of a record up to its stamp, which may cross into a second line
		data, at := probes[i].shard.data, int(probes[i].offset)
		sink += data[at] + data[min(at+usualBytes, len(data)-1)]
	}
	clear(probes) // an idle Warmer must not keep an old table alive
	w.probes, w.sink = probes[:0], sink
}
