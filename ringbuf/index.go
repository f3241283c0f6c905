package ringbuf

import (
	"math/bits"
	"unsafe"
)

// The index is linear hashing with chains. Buckets come and go in runs, whose cache misses overlap.
const (
	pageBuckets   = pageBytes / 4 / runBuckets * runBuckets
	minBuckets    = 512
	runBuckets    = 64 // divides minBuckets
	growBuckets   = 2  // at least this many buckets a key
	shrinkBuckets = 8  // and at most this many
)

func (s *Shard) bucketAt(i uint32) *ref { return s.arena.bucket(s.bucketPages[i/pageBuckets], i) }

// bucket is bucket i of a shard, given the page that holds it.
func (a *arena) bucket(page ref, i uint32) *ref {
	return (*ref)(unsafe.Add(a.at(page), i%pageBuckets*4))
}

func (s *Shard) run(i uint32) *[runBuckets]ref {
	return (*[runBuckets]ref)(unsafe.Pointer(s.bucketAt(i)))
}

// bucket needs an index, which a shard has while it has keys.
func (s *Shard) bucket(hash uint32) *ref { return s.bucketAt(s.bucketOf(hash)) }

func (s *Shard) bucketOf(hash uint32) uint32 {
	i := hash & s.mask
	// A bucket that does not exist yet is still part of its lower twin. Arithmetic, since a branch here is a coin toss.
	return i & (s.mask >> ((s.buckets - 1 - i) >> 31))
}

func (s *Shard) setBuckets(n uint32) { s.buckets, s.mask = n, 1<<bits.Len32(n-1)-1 }

func (s *Shard) first(hash uint32) ref {
	if s.buckets == 0 {
		return 0
	}
	return *s.bucket(hash)
}

// linkTo finds the bucket or record that points at r.
func (s *Shard) linkTo(r *record) *ref {
	link := s.bucket(r.hash)
	for s.arena.record(*link) != r {
		if *link == 0 {
			panic("ringbuf: a record is missing from its chain")
		}
		link = &s.arena.record(*link).next
	}
	return link
}

func (s *Shard) growIndex(keys int64) {
	for s.buckets < minBuckets {
		s.addRun()
	}
	if keys*growBuckets > int64(s.buckets) {
		twin := s.buckets - 1<<(bits.Len32(s.buckets)-1)
		s.addRun()
		s.rehash(s.run(twin))
	}
}

func (s *Shard) addRun() {
	if s.buckets%pageBuckets == 0 {
		s.bucketPages = append(s.bucketPages, s.arena.take())
	}
	clear(s.run(s.buckets)[:])
	s.setBuckets(s.buckets + runBuckets)
}

func (s *Shard) shrinkIndex(keys int64) {
	switch {
	case keys == 0:
		s.freePages(s.bucketPages)
		s.contents = contents{}
	case s.buckets > minBuckets && keys*shrinkBuckets < int64(s.buckets):
		s.setBuckets(s.buckets - runBuckets)
		s.rehash(s.run(s.buckets))
		if s.buckets%pageBuckets == 0 {
			last := len(s.bucketPages) - 1
			s.arena.free(s.bucketPages[last])
			s.bucketPages = s.bucketPages[:last]
		}
	}
}

// rehash empties a run of buckets into the buckets where its records now belong.
func (s *Shard) rehash(run *[runBuckets]ref) {
	chains := *run
	clear(run[:])
	var seconds [runBuckets]ref
	for i, at := range chains {
		seconds[i] = s.arena.record(at).next
	}
	for i, at := range chains {
		for next := seconds[i]; at != 0; at, next = next, s.arena.record(next).next {
			r := s.arena.record(at)
			bucket := s.bucket(r.hash)
			r.next, *bucket = *bucket, at
		}
	}
}
