package tally

import (
	"math/bits"
	"math/rand/v2"
)

const (
	watchBuckets = 128
	watchWays    = 8
	// After freeEntries newcomers in one period, only about one stranger in sampleEvery is let in.
	freeEntries = 512
	sampleEvery = 256
)

// A watch finds the most frequent names of a stream, by "sample and hold": a name that it holds is counted
// exactly, and a newcomer replaces the least frequent of its bucket. In a flood most strangers are passed over
// at the cost of one comparison, and a frequent one still gets in soon.
type watch struct {
	newcomers int
	skip      uint32 // strangers to pass over
	// marks has a byte of the hash of each entry of a bucket.
	marks   [watchBuckets]uint64
	entries [watchBuckets][watchWays]entry
}

type entry struct {
	hash      uint64
	count     uint64 // in this period, since it came in
	denial    Denial
	earlier   uint64 // a fading memory of the periods before
	names     []byte // the user, then the service
	userBytes int
}

func (e *entry) service() []byte { return e.names[e.userBytes:] }

func placeOf(hash uint64) (bucket, mark uint64) { return hash % watchBuckets, hash >> 56 }

// count counts one sighting, and returns the entry if there is one. The hash is seeded and has 64 bits, so it stands
// for the names, and comparing those would only cost a cache miss.
func (w *watch) count(hash uint64, user, service []byte) *entry {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	bucket, mark := placeOf(hash)
	// The high bit is set in each byte that equals mark, and rarely in its neighbour.
	differences := w.marks[bucket] ^ mark*ones
	for matches := (differences - ones) &^ differences & highs; matches != 0; matches &= matches - 1 {
		e := &w.entries[bucket][bits.TrailingZeros64(matches)/8%watchWays]
		if e.hash == hash {
			e.count++
			return e
		}
	}
	if w.skip > 0 {
		w.skip--
		return nil
	}
	return w.enter(hash, user, service)
}

func (w *watch) enter(hash uint64, user, service []byte) *entry {
	bucket, mark := placeOf(hash)
	if w.newcomers++; w.newcomers > freeEntries {
		w.skip = rand.Uint32N(2 * sampleEvery) // at random, or a client's rhythm could hide it
	}
	entries, way := &w.entries[bucket], 0
	for i := range entries {
		if entries[i].count+entries[i].earlier < entries[way].count+entries[way].earlier {
			way = i
		}
	}
	w.marks[bucket] = w.marks[bucket]&^(0xff<<(8*way)) | mark<<(8*way)
	e := &entries[way]
	*e = entry{hash: hash, names: append(append(e.names[:0], user...), service...), userBytes: len(user), count: 1}
	return e
}

// each visits the entries seen in this period.
func (w *watch) each(visit func(*entry)) {
	for bucket := range w.entries {
		for way := range w.entries[bucket] {
			if e := &w.entries[bucket][way]; e.count > 0 {
				visit(e)
			}
		}
	}
}

// restart begins a period. Names stay, so that a steady one is counted from its first sighting.
func (w *watch) restart() {
	w.newcomers, w.skip = 0, 0
	for bucket := range w.entries {
		for way := range w.entries[bucket] {
			e := &w.entries[bucket][way]
			e.count, e.earlier = 0, min(e.count, (e.count+e.earlier)/2)
		}
	}
}
