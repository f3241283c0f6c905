package rules

import (
	"bytes"
	"math/bits"
	"sync/atomic"

	"github.com/zeebo/xxh3"

	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// A name is a field of a key with its hash, which is zero for an empty one. The hash needs no seed: only operators
// choose what is stored, and keys are compared whole.
type name struct {
	text []byte
	hash uint64
}

var noName name

func nameOf(text []byte) name {
	if len(text) == 0 {
		return name{}
	}
	return name{text, xxh3.Hash(text)}
}

// A probe is a key to look for.
type probe struct {
	shape                    shape
	policy, subject, service *name
}

// hash picks a bucket with its low half and a tag with its top byte. The rotations keep equal names in two fields
// from cancelling out.
func (p probe) hash() uint64 {
	const oddSpread = 0x9e3779b97f4a7c15
	return bits.RotateLeft64(p.subject.hash, 13) ^ p.service.hash ^ bits.RotateLeft64(p.policy.hash, 31) ^
		uint64(p.shape)*oddSpread
}

func (p probe) matches(r record) bool {
	const shapeAndLengths = 1<<48 - 1
	policy, subject, service := p.policy.text, p.subject.text, p.service.text
	want := uint64(p.shape) | uint64(len(policy))<<8 | uint64(len(subject))<<16 | uint64(len(service))<<32
	subjectAt := headerBytes + len(policy)
	return le.Uint64(r)&shapeAndLengths == want &&
		startsWith(r[headerBytes:], policy) && startsWith(r[subjectAt:], subject) && startsWith(r[subjectAt+len(subject):], service)
}

func startsWith(data, name []byte) bool { return len(name) == 0 || bytes.HasPrefix(data, name) }

// shardOf keeps a subject's entries together. Most calls end at a rule with no subject, and those share the first
// shard, so that they stay in the processor's cache.
func shardOf(subjectHash uint64) uint8 { return uint8(subjectHash >> 56) }

// A shard holds records and an index of them.
type shard struct {
	filter  []uint64      // a Bloom filter of live subjects; most users have no entry, and it is small enough to stay cached
	buckets []bucket      // a record is in its home bucket or, if that was full, the next with room
	data    Batch         // sorted by key; includes stamped deletions
	limits  []limit.Limit // each distinct list once
	layers  []shard       // oldest first; the filter has their subjects too
}

// entriesPerWord lets the filter pass about one absent subject in a hundred.
const entriesPerWord = 4

func filterBits(hash uint64) uint64 { return 1<<(hash>>32&63) | 1<<(hash>>38&63) | 1<<(hash>>44&63) }

// pick maps the low half of a hash to one of n places.
func pick(hash uint64, n int) int { return int(uint64(uint32(hash)) * uint64(n) >> 32) }

func (s *shard) filterWord(subjectHash uint64) *uint64 {
	return &s.filter[pick(subjectHash, len(s.filter))]
}

// mayName is false only if no live entry has the subject.
func (t *Table) mayName(subjectHash uint64) bool {
	s, want := &t.shards[shardOf(subjectHash)], filterBits(subjectHash)
	return len(s.filter) > 0 && atomic.LoadUint64(s.filterWord(subjectHash))&want == want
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

func tagOf(hash uint64) uint64 { return hash>>56 | 0x80 }

// matches has the top bit set in the byte of every slot with the hash's tag, and rarely in a used slot after one.
func (b *bucket) matches(hash uint64) uint64 {
	x := b.tags ^ tagOf(hash)*eachSlot
	return (x - eachSlot) &^ x & (eachSlot << 7)
}

func (b *bucket) full() bool { return b.tags>>lastSlotShift != 0 }

func (s *shard) after(i int) int {
	if i++; i == len(s.buckets) {
		return 0
	}
	return i
}

// indexShard takes data, and writes in each record where its limits are.
func indexShard(data Batch) shard {
	s, records := shard{data: data}, 0
	for r := range data.records() {
		clear(r[limitsAt:headerBytes])
		records++
	}
	if records == 0 {
		return s
	}
	s.filter, s.buckets = make([]uint64, records/entriesPerWord+1), make([]bucket, records*2/5+1)
	offset, firstWith := 0, map[string]record{}
	for r := range data.records() {
		s.insert(r, offset)
		if !r.deleted() {
			s.placeLimits(r, firstWith)
		}
		offset += len(r)
	}
	return s
}

func (s *shard) insert(r record, offset int) {
	policy, subject, service := r.names()
	if !r.deleted() {
		*s.filterWord(subject.hash) |= filterBits(subject.hash)
	}
	hash := probe{r.shape(), &policy, &subject, &service}.hash()
	i := pick(hash, len(s.buckets))
	for s.buckets[i].full() {
		i = s.after(i)
	}
	b := &s.buckets[i]
	slot := bits.Len64(b.tags) / 8
	b.tags |= tagOf(hash) << (8 * slot)
	b.offsets[slot] = uint32(offset)
}

// placeLimits parses a record's limits, unless an earlier record has the same.
func (s *shard) placeLimits(r record, firstWith map[string]record) {
	if !r.hasLimits() {
		return
	}
	if same := firstWith[string(r.limitsText())]; same != nil {
		copy(r[limitsAt:headerBytes], same[limitsAt:])
		return
	}
	text := string(r.limitsText())
	limits, err := limit.ParseList(text)
	if err != nil {
		panic("rules: a table was given an entry that is not valid: " + err.Error())
	}
	r[limitsAt] = byte(len(limits))
	le.PutUint32(r[limitsAt+1:], uint32(len(s.limits)))
	s.limits, firstWith[text] = append(s.limits, limits...), r
}

// limitsOf returns those of a live record, which the caller must not change.
func (s *shard) limitsOf(r record) []limit.Limit {
	if r[limitsAt] == 0 {
		return nil
	}
	first := int(le.Uint32(r[limitsAt+1:]))
	end := first + int(r[limitsAt])
	return s.limits[first:end:end]
}

func (s *shard) entry(r record) Entry { return r.entry(s.limitsOf(r)) }

// A hit is a record and its shard or layer. The zero hit is none.
type hit struct {
	shard *shard
	at    uint32
}

func (h hit) found() bool           { return h.shard != nil }
func (h hit) record() record        { return record(h.shard.data[h.at:]) }
func (h hit) limits() []limit.Limit { return h.shard.limitsOf(h.record()) }
func (h hit) entry() Entry          { return h.shard.entry(h.record()) }

// findLike returns the shard's record with the key of another, which may be a stamped deletion.
func (s *shard) findLike(r record) hit {
	policy, subject, service := r.names()
	if h := s.find(probe{r.shape(), &policy, &subject, &service}); h.found() && !h.record().erased() {
		return h
	}
	return hit{}
}

// held is findLike for the record alone, or nil.
func (s *shard) held(like record) record {
	if h := s.findLike(like); h.found() {
		return Batch(h.record()).first()
	}
	return nil
}

// about returns a user's or an account's record of some shape, if it has one.
func (t *Table) about(subject *name, s shape) hit {
	if !t.mayName(subject.hash) {
		return hit{}
	}
	return t.find(probe{s, &noName, subject, &noName})
}

// find returns the live record of a key.
func (t *Table) find(key probe) hit {
	if h := t.shards[shardOf(key.subject.hash)].find(key); h.found() && !h.record().deleted() {
		return h
	}
	return hit{}
}

// find returns the uppermost record of a key, which may be a deletion.
func (s *shard) find(key probe) hit {
	if len(s.layers) > 0 {
		if h := findInLayers(s.layers, key); h.found() {
			return h
		}
	}
	if len(s.buckets) == 0 {
		return hit{}
	}
	hash := key.hash()
	for i := pick(hash, len(s.buckets)); ; i = s.after(i) {
		b := &s.buckets[i]
		for m := b.matches(hash); m != 0; m &= m - 1 {
			if h := (hit{s, b.offsets[bits.TrailingZeros64(m)/8]}); key.matches(h.record()) {
				return h
			}
		}
		if !b.full() {
			return hit{}
		}
	}
}
