package ringbuf

import (
	"sync"
	"sync/atomic"
	"unsafe"
)

// A Shard holds the keys of one partition. Except for Lock and Keys, its methods need the lock.
type Shard struct {
	// What every look-up needs comes first, and lies in one cache line.
	mu    sync.Mutex
	arena *arena
	now   int64 // the latest time that any holder of the lock has brought
	contents

	changed    bool // since the last TakeJournal
	journaling bool
	journal    []byte
	keys       atomic.Int64
	generation uint64 // counts wholesale replacements, which void cursors
	table      *Table
	index      int
}

var _ = [1]struct{}{}[unsafe.Sizeof(Shard{})%64]

// contents is the part of a shard that Swap exchanges.
type contents struct {
	buckets     uint32
	mask        uint32 // spans the buckets
	bucketPages []ref
	due         int64 // no record expires before this
	classes     [len(classBytes)]class
}

// A class is a dense array of records of one size.
type class struct {
	pages []ref
	count int
}

// Lock takes the shard at a time. Callers read their clocks at different moments, so the shard keeps the latest.
func (s *Shard) Lock(nowMs int64) {
	s.mu.Lock()
	s.now = max(s.now, nowMs)
}

// Unlock releases the shard.
func (s *Shard) Unlock() { s.mu.Unlock() }

// Now is the time at which the shard's methods act.
func (s *Shard) Now() int64 { return s.now }

// Keys counts the records, expired ones included until they are swept.
func (s *Shard) Keys() int { return int(s.keys.Load()) }

// Clear forgets every key.
func (s *Shard) Clear() {
	for i := range s.classes {
		s.freePages(s.classes[i].pages)
	}
	s.freePages(s.bucketPages)
	s.contents = contents{}
	s.keys.Store(0)
	s.note(opClear, &Key{}, 0, 0, 0, 0)
}

// Swap exchanges the keys of two locked shards.
func (s *Shard) Swap(other *Shard) {
	s.contents, other.contents = other.contents, s.contents
	s.keys.Store(other.keys.Swap(s.keys.Load()))
	s.now = max(s.now, other.now)
	other.now = s.now
	s.generation++
	other.generation++
}

func (s *Shard) freePages(pages []ref) {
	for _, page := range pages {
		s.arena.free(page)
	}
}

// find returns the record of a key and window, live or not, or nil.
func (s *Shard) find(key *Key, windowMs uint32) *record {
	for at := s.first(key.short()); at != 0; {
		r := s.arena.record(at)
		if r.window == windowMs && r.has(key) {
			return r
		}
		at = r.next
	}
	return nil
}

// records visits every window of a key. The caller must not add, grow or remove records meanwhile.
func (s *Shard) records(key *Key, visit func(*record)) {
	for at := s.first(key.short()); at != 0; {
		r := s.arena.record(at)
		if r.has(key) {
			visit(r)
		}
		at = r.next
	}
}

// insert adds an empty, expired record with room for dataBytes.
func (s *Shard) insert(key *Key, windowMs uint32, dataBytes int) *record {
	s.growIndex(s.keys.Add(1))
	class := classFor(len(key.User)+len(key.Service), dataBytes)
	at, bucket := s.push(class), s.bucket(key.short())
	r := s.arena.record(at)
	r.stamp, r.next, r.hash, r.window, r.total = makeStamp(0, key), *bucket, key.short(), windowMs, 0
	r.class, r.flags, r.head, r.n = class, uint8(key.Kind), 0, 0
	copy(r.body[copy(r.body[:], key.User):], key.Service)
	*bucket = at
	return r
}

// reserve makes room for dataBytes, and may lose the data that is there. A record never moves
// to a smaller class, so a cursor that goes through the classes in order misses none.
func (s *Shard) reserve(r *record, dataBytes int) *record {
	if dataBytes <= len(r.data()) {
		return r
	}
	class, oldClass, link := classFor(r.keyBytes(), dataBytes), r.class, s.linkTo(r)
	from, to := *link, s.push(class)
	copy(s.arena.bytes(to, classBytes[class]), s.arena.bytes(from, headerBytes+r.keyBytes()))
	*link = to
	r = s.arena.record(to)
	r.class = class
	s.pop(oldClass, from)
	return r
}

func (s *Shard) remove(r *record) {
	link := s.linkTo(r)
	at := *link
	*link = r.next
	s.pop(r.class, at)
	s.shrinkIndex(s.keys.Add(-1))
}

func (s *Shard) setDeadline(r *record, ms int64) {
	r.setDeadline(ms)
	s.due = min(s.due, ms)
}

// nth is the place of record i of a class.
func (s *Shard) nth(class uint8, i int) ref {
	size := uint32(classBytes[class])
	perPage := pageBytes / size
	return s.classes[class].pages[uint32(i)/perPage] + ref(uint32(i)%perPage*size/refBytes)
}

func (s *Shard) push(class uint8) ref {
	c := &s.classes[class]
	if c.count == len(c.pages)*(pageBytes/classBytes[class]) {
		c.pages = append(c.pages, s.arena.take())
	}
	c.count++
	return s.nth(class, c.count-1)
}

// pop fills the hole that an unlinked record left with the last record of its class.
func (s *Shard) pop(class uint8, hole ref) {
	c := &s.classes[class]
	c.count--
	last := s.nth(class, c.count)
	if last != hole {
		s.move(last, hole)
	}
	if last == c.pages[len(c.pages)-1] {
		s.arena.free(last)
		c.pages = c.pages[:len(c.pages)-1]
	}
}

func (s *Shard) move(from, to ref) {
	r := s.arena.record(from)
	size := classBytes[r.class]
	copy(s.arena.bytes(to, size), s.arena.bytes(from, size))
	*s.linkTo(r) = to
}
