package rules

import (
	"math/bits"

	"github.com/ringlimit/ringlimit/ringbuf"
)

// nameHash is a multiply-and-fold hash. It is on the path of every decision, where a call to xxhash costs twice as
// much for names of the usual length. It needs no seed: only operators choose what is stored, and keys are compared
// whole.
func nameHash(name []byte) uint64 {
	n := len(name)
	h := uint64(n)
	switch {
	case n >= 8:
		for rest := name; len(rest) > 16; rest = rest[16:] {
			h = fold(le.Uint64(rest), le.Uint64(rest[8:])^h)
		}
		return fold(le.Uint64(name[max(n-16, 0):]), le.Uint64(name[n-8:])^h) + h
	case n >= 4:
		return fold(uint64(le.Uint32(name))<<8|h, uint64(le.Uint32(name[n-4:])))
	case n > 0:
		return fold(uint64(name[0])<<16|uint64(name[n/2])<<8|uint64(name[n-1]), h)
	}
	return 0
}

func fold(a, b uint64) uint64 {
	high, low := bits.Mul64(a^0xa0761d6478bd642f, b^0xe7037ed1a0b428db)
	return high ^ low
}

// keyHash picks a shard with its top byte, a bucket with its low half, and a tag with the bits between.
// Most calls end at a rule with no user or group. Those share the first shard, so that they stay in the cache.
func keyHash(s shape, subjectHash, serviceHash uint64) uint64 {
	hash := fold(subjectHash+uint64(s), serviceHash)
	if subjectHash == 0 {
		return hash << 8 >> 8
	}
	return hash
}

func shardOf(hash uint64) uint8 { return uint8(hash >> 56) }
func tagOf(hash uint64) uint64  { return hash>>40&0x7f | 0x80 }

// A shard holds records and an index of the live ones.
type shard struct {
	buckets []bucket // a record is in its home bucket or, if that was full, the next with room
	data    Batch    // sorted by key; includes stamped deletions
}

// A bucket is half a cache line. Its tags are all compared at once, so a look-up has no branch that is hard to predict.
type bucket struct {
	tags    uint64 // a byte for each slot; zero while it is free
	offsets [bucketSlots]uint32
}

const (
	bucketSlots   = 6
	lastSlotShift = 8 * (bucketSlots - 1)
	eachSlot      = 0x010101010101
)

// matches has the top bit set in the byte of every slot with the hash's tag, and rarely in a used slot after one.
func (b *bucket) matches(hash uint64) uint64 {
	x := b.tags ^ tagOf(hash)*eachSlot
	return (x - eachSlot) &^ x & (eachSlot << 7)
}

func (b *bucket) full() bool { return b.tags>>lastSlotShift != 0 }

func (s *shard) home(hash uint64) int {
	return int(uint64(uint32(hash)) * uint64(len(s.buckets)) >> 32)
}

func (s *shard) after(i int) int {
	if i++; i == len(s.buckets) {
		return 0
	}
	return i
}

func indexShard(data Batch, live int) shard {
	s := shard{data: data}
	if live == 0 {
		return s
	}
	s.buckets = make([]bucket, live*2/5+1)
	offset := 0
	for r := range data.records() {
		if !r.deleted() {
			s.insert(r.hash(), offset)
		}
		offset += len(r)
	}
	return s
}

func (s *shard) insert(hash uint64, offset int) {
	i := s.home(hash)
	for s.buckets[i].full() {
		i = s.after(i)
	}
	b := &s.buckets[i]
	slot := bits.Len64(b.tags) / 8
	b.tags |= tagOf(hash) << (8 * slot)
	b.offsets[slot] = uint32(offset)
}

// find returns a slice that starts with the live record of a key, or nil.
func (t *Table) find(sh shape, subjectHash, serviceHash uint64, subject, service []byte) record {
	hash := keyHash(sh, subjectHash, serviceHash)
	s := &t.shards[shardOf(hash)]
	if len(s.buckets) == 0 {
		return nil
	}
	for i := s.home(hash); ; i = s.after(i) {
		b := &s.buckets[i]
		for m := b.matches(hash); m != 0; m &= m - 1 {
			r := record(s.data[b.offsets[bits.TrailingZeros64(m)/8]:])
			if le.Uint64(r)<<16>>16 == uint64(sh)|uint64(len(subject))<<16|uint64(len(service))<<32 &&
				(len(subject) == 0 || ringbuf.StartsWith(r[headerBytes:], subject)) &&
				(len(service) == 0 || ringbuf.StartsWith(r[headerBytes+len(subject):], service)) {
				return r
			}
		}
		if !b.full() {
			return nil
		}
	}
}
