package ringbuf

import (
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/ringlimit/ringlimit/ringbuf/op"
)

// A Shard holds the keys of one partition. Except for Lock, Keys and KeysApart, its methods need the lock.
type Shard struct {
	shardState
	_ [64 - unsafe.Sizeof(shardState{})%64]byte // each shard starts a cache line
}

type shardState struct {
	// What journaling needs lies in the first cache line.
	sharing *sharing // nil unless it has a scope
	journal []byte
	writer  op.Writer // of journal
	writing op.Dot    // the shard's origin and its open batch

	// What the usual call needs lies in the second.
	mu         sync.Mutex
	arena      *arena
	now        int64 // the latest time that any holder of the lock has brought
	directory  atomic.Pointer[directory]
	dot        shortDot // of writing
	skipped    uint32   // brief ops, since the table's total last got them
	wrote      bool     // some entry has that dot
	changed    bool     // since the last TakeJournal
	journaling bool
	skipBrief  bool
	filling    bool // the journal is not empty
	shares     bool // sharing is not nil
	contents

	keys       atomic.Int64
	records    atomic.Int64
	apart      atomic.Int64 // see KeysApart
	expired    uint64       // entries, since the table's total last got them
	generation uint64       // counts wholesale replacements, which void cursors
	table      *Table
	index      int
}

// contents is the part of a shard that Swap exchanges, beside its directory and counts.
type contents struct {
	buckets uint32
	due     int64 // no entry expires before this
	rows    rows
	history History
	heap    heap
	classes [len(classBytes)]class
}

// A class is a dense array of blocks of one size.
type class struct {
	pages []ref
	count int
}

// Lock takes the shard at a time. Callers read their clocks at different moments, so the shard keeps the latest.
func (s *Shard) Lock(nowMs int64) {
	s.mu.Lock()
	s.now = max(s.now, nowMs)
}

// TryLock is Lock for a caller that would rather come back than wait.
func (s *Shard) TryLock(nowMs int64) bool {
	if !s.mu.TryLock() {
		return false
	}
	s.now = max(s.now, nowMs)
	return true
}

// Unlock releases the shard.
func (s *Shard) Unlock() { s.mu.Unlock() }

// Now is the time at which the shard's methods act.
func (s *Shard) Now() int64 { return s.now }

// WallMs is Now on the wall clock.
func (s *Shard) WallMs() int64 { return s.now + s.table.wallStepMs.Load() }

// Table is the shard's table.
func (s *Shard) Table() *Table { return s.table }

// Keys is the number of counts and values, expired ones included until they are swept.
func (s *Shard) Keys() int { return int(s.keys.Load()) }

// KeysApart is how many of Keys are values of a database other than 0.
func (s *Shard) KeysApart() int { return int(s.apart.Load()) }

// countKey notes that a block has gained or lost an entry that is no mark. The parts of a count are one key.
func (s *Shard) countKey(b *block, e *Entry, change int64) {
	for other := b.first(); other != nil; other = other.Next() {
		if other != e && other.Is(e.Type(), e.id) && !other.IsMark() {
			return
		}
	}
	s.keys.Add(change)
	if b.kind() == Value && IsApart(b.service()) {
		s.apart.Add(change)
	}
}

// Bytes is how much of the cap the shard takes.
func (s *Shard) Bytes() int64 {
	pages := len(s.bucketPages())
	for i := range s.classes {
		pages += len(s.classes[i].pages)
	}
	return int64(pages)*pageBytes + s.heap.bytes
}

// Clear lets go of every key and of the history. It is not journaled.
func (s *Shard) Clear() {
	s.dropRecords()
	s.history, s.wrote = History{}, false
}

func (s *Shard) dropRecords() {
	for i := range s.classes {
		s.arena.freeAll(s.classes[i].pages)
	}
	s.dropIndex()
	s.heap.count(s.arena, -s.heap.bytes)
	s.contents = contents{history: s.history}
	s.dot = s.shorten(s.writing)
	s.keys.Store(0)
	s.apart.Store(0)
	s.records.Store(0)
}

// Swap exchanges the keys and histories of two locked shards.
func (s *Shard) Swap(other *Shard) {
	s.closeBatch()
	other.closeBatch()
	s.contents, other.contents = other.contents, s.contents
	s.directory.Store(other.directory.Swap(s.directory.Load()))
	s.keys.Store(other.keys.Swap(s.keys.Load()))
	s.apart.Store(other.apart.Swap(s.apart.Load()))
	s.records.Store(other.records.Swap(s.records.Load()))
	nowMs := max(s.now, other.now)
	for _, each := range [...]*Shard{s, other} {
		each.now = nowMs
		each.dot = each.shorten(each.writing)
		each.generation++
	}
}

func (s *Shard) find(key *Key) *block {
	if s.buckets == 0 {
		return nil
	}
	label := labelOf(key)
	for at := *s.bucket(key.hash); at != 0; {
		b := s.arena.block(at)
		if b.has(key, label) {
			return b
		}
		at = b.next
	}
	return nil
}

// keyOf borrows from the block.
func (s *Shard) keyOf(b *block) Key { return s.table.Key(b.kind(), b.user(), b.service()) }

func (s *Shard) hashOf(b *block) uint64 { return s.table.hash(b.user(), b.service()) }

// insert adds a block whose body has room for bodyBytes. The caller gives it an entry.
func (s *Shard) insert(key *Key, bodyBytes int) *block {
	s.growIndex(s.records.Add(1))
	class := s.arena.classFor(bodyBytes)
	at, bucket := s.push(class), s.bucket(key.hash)
	b := s.arena.block(at)
	b.next, b.label = *bucket, labelOf(key)|uint32(class)
	copy(b.body[copy(b.body[:], key.User):], key.Service)
	*bucket = at
	return b
}

// reserve moves a block to a class with room for bodyBytes, if it lacks that. A block never moves
// to a smaller class, so a cursor that goes through the classes in order misses none.
func (s *Shard) reserve(b *block, key *Key, bodyBytes int) *block {
	if bodyBytes <= b.bodyBytes() {
		return b
	}
	class, oldClass, link := s.arena.classFor(bodyBytes), b.class(), s.linkTo(b, key.hash)
	from, to := *link, s.push(class)
	s.arena.copy(to, from, classBytes[oldClass])
	*link = to
	b = s.arena.block(to)
	b.label = b.label&^classMask | uint32(class)
	s.pop(oldClass, from)
	return b
}

// remove takes a block whose entries have been released.
func (s *Shard) remove(b *block, hash uint64) {
	link := s.linkTo(b, hash)
	at := *link
	*link = b.next
	s.pop(b.class(), at)
	s.shrinkIndex(s.records.Add(-1))
}

// nth is the place of block i of a class.
func (s *Shard) nth(class, i int) ref {
	size := uint32(classBytes[class])
	perPage := pageBytes / size
	return s.classes[class].pages[uint32(i)/perPage] + s.arena.refs(int(uint32(i)%perPage*size))
}

func (s *Shard) push(class int) ref {
	c := &s.classes[class]
	if c.count == len(c.pages)*(pageBytes/classBytes[class]) {
		c.pages = append(c.pages, s.arena.take())
	}
	c.count++
	at := s.nth(class, c.count-1)
	s.warmBeside(at, classBytes[class])
	return at
}

// warmBeside fetches a block's neighbour, which the next push or pop of its class will need. That comes much later.
func (s *Shard) warmBeside(at ref, distance int) {
	start := s.arena.address(at) + uintptr(distance)
	prefetch([]uintptr{start, start + lineBytes})
}

// pop fills the hole that an unlinked block left with the last block of its class.
func (s *Shard) pop(class int, hole ref) {
	c := &s.classes[class]
	c.count--
	last := s.nth(class, c.count)
	s.warmBeside(last, -classBytes[class])
	if last != hole {
		s.move(last, hole)
	}
	if last == c.pages[len(c.pages)-1] {
		s.arena.free(last)
		c.pages = c.pages[:len(c.pages)-1]
	}
}

func (s *Shard) move(from, to ref) {
	b := s.arena.block(from)
	s.arena.copy(to, from, classBytes[b.class()])
	*s.linkTo(b, s.hashOf(b)) = to
}
