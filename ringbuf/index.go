package ringbuf

import (
	"math/bits"
	"slices"
	"unsafe"
)

// The index is linear hashing with chains. Buckets come and go in runs, whose cache misses overlap.
const (
	pageBuckets   = pageBytes / 4 / runBuckets * runBuckets
	minBuckets    = 512
	runBuckets    = 64 // divides minBuckets
	shrinkBuckets = 8  // at most this many buckets a record
)

// wantsBuckets reports whether there are fewer than three buckets for every two records.
func wantsBuckets(records int64, buckets uint32) bool { return 3*records > 2*int64(buckets) }

// A directory lists the pages of a shard's buckets, and then zeros. The Warmer reads it without the lock,
// so its length never changes: a larger one takes its place.
type directory struct {
	pages []ref
	small [10]ref // the pages of a shard of the usual size, in the same cache line
}

var noDirectory = &directory{pages: make([]ref, 1)}

func (s *Shard) bucketPages() []ref {
	return s.directory.Load().pages[:(s.buckets+pageBuckets-1)/pageBuckets]
}

func (s *Shard) bucketAt(i uint32) *ref {
	return s.arena.bucket(s.directory.Load().pages[i/pageBuckets], i)
}

// bucket is bucket i of a shard, given the page that holds it.
func (a *arena) bucket(page ref, i uint32) *ref {
	return (*ref)(unsafe.Add(a.at(page), i%pageBuckets*4))
}

func (s *Shard) run(i uint32) *[runBuckets]ref {
	return (*[runBuckets]ref)(unsafe.Pointer(s.bucketAt(i)))
}

// bucket needs an index, which a shard has while it has records.
func (s *Shard) bucket(hash uint64) *ref { return s.bucketAt(bucketOf(hash, s.buckets)) }

func bucketOf(hash uint64, buckets uint32) uint32 {
	mask := uint32(uint64(1)<<bits.Len32(buckets-1) - 1)
	i := uint32(hash) & mask
	// A bucket that does not exist yet is still part of its lower twin. Arithmetic, since a branch here is a coin toss.
	missing := (buckets - 1 - i) >> 31
	return i & (mask >> missing)
}

// linkTo finds the bucket or block that points at b.
func (s *Shard) linkTo(b *block, hash uint64) *ref {
	link := s.bucket(hash)
	for s.arena.block(*link) != b {
		if *link == 0 {
			panic("ringbuf: a record is missing from its chain")
		}
		link = &s.arena.block(*link).next
	}
	return link
}

func (s *Shard) growIndex(records int64) {
	for s.buckets < minBuckets {
		s.addRun()
	}
	if wantsBuckets(records, s.buckets) {
		twin := s.buckets - 1<<(bits.Len32(s.buckets)-1)
		s.addRun()
		s.rehash(s.run(twin))
	}
}

func (s *Shard) addRun() {
	if s.buckets%pageBuckets == 0 {
		s.addBucketPage()
	}
	clear(s.run(s.buckets)[:])
	s.buckets += runBuckets
}

func (s *Shard) addBucketPage() {
	d, used := s.directory.Load(), s.bucketPages()
	if d == noDirectory || len(used) == len(d.pages) {
		d = &directory{}
		d.pages = d.small[:]
		if len(used) > 0 {
			d.pages = make([]ref, 2*len(used))
		}
		copy(d.pages, used)
		s.directory.Store(d)
	}
	d.pages[len(used)] = s.arena.take()
}

func (s *Shard) dropIndex() {
	s.arena.freeAll(s.bucketPages())
	s.directory.Store(noDirectory)
	s.buckets = 0
}

func (s *Shard) shrinkIndex(records int64) {
	switch {
	case records == 0:
		s.dropIndex()
		s.classes = [len(classBytes)]class{}
	case s.buckets > minBuckets && records*shrinkBuckets < int64(s.buckets):
		s.buckets -= runBuckets
		s.rehash(s.run(s.buckets))
		if s.buckets%pageBuckets == 0 {
			s.arena.free(s.directory.Load().pages[s.buckets/pageBuckets])
		}
	}
}

// rehash empties a run of buckets into the buckets where its blocks now belong. It takes one block of each chain at a
// time, so that their cache misses overlap.
func (s *Shard) rehash(run *[runBuckets]ref) {
	all := *run
	clear(run[:])
	const usualKeyEnd = 47 // which may lie in a second cache line
	var addresses [2 * runBuckets]uintptr
	for chains := all[:]; len(chains) > 0; {
		chains = slices.DeleteFunc(chains, func(at ref) bool { return at == 0 })
		for i, at := range chains {
			start := s.arena.address(at)
			addresses[2*i], addresses[2*i+1] = start, start+usualKeyEnd
		}
		prefetch(addresses[:2*len(chains)])
		for i, at := range chains {
			b := s.arena.block(at)
			bucket := s.bucket(s.hashOf(b))
			chains[i], b.next, *bucket = b.next, *bucket, at
		}
	}
}
