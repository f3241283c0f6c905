package ringbuf

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/ringlimit/ringlimit/ringbuf/op"
)

// A Shard holds the keys of one partition. Except for Lock, Keys, KeysApart and Lasting, its methods need the lock.
type Shard struct {
	shardState
	_ [64 - unsafe.Sizeof(shardState{})%64]byte // each shard starts a cache line
}

type shardState struct {
	// What journaling needs lies in the first cache line.
	table   *Table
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
	copyAsked  bool
	doubt      Doubt
	contents

	keys       atomic.Int64
	records    atomic.Int64
	apart      atomic.Int64    // see KeysApart
	lasting    [2]atomic.Int64 // see Lasting
	expired    uint64          // entries, since the table's total last got them
	generation uint64          // counts wholesale replacements, which void cursors
	nonces     uint64
	sharing    *sharing // nil unless it has a scope
	index      int
}

// contents is the part of a shard that Swap exchanges, beside its directory and counts.
type contents struct {
	buckets uint32
	due     int64 // no entry expires before this
	classes [len(classBytes)]class
	dots    dots
	history History
	evicted gap
	heap    heap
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

// Nonce returns a number that looks random, and is the same in every run of a simulation.
func (s *Shard) Nonce() uint32 {
	s.nonces++
	return uint32(rand.NewPCG(uint64(s.now)^s.writing.Origin, s.nonces).Uint64())
}

// Table is the shard's table.
func (s *Shard) Table() *Table { return s.table }

// Keys is the number of counts and values, expired ones included until they are swept.
func (s *Shard) Keys() int { return int(s.keys.Load()) }

// KeysApart is how many of Keys are values of a database other than 0.
func (s *Shard) KeysApart() int { return int(s.apart.Load()) }

// Lasting is how many values have no deadline, in database 0 and apart from it.
func (s *Shard) Lasting() (own, apart int) { return int(s.lasting[0].Load()), int(s.lasting[1].Load()) }

func (s *Shard) countLasting(b *block, change int64) {
	switch {
	case b.kind() != Value:
	case IsApart(b.service()):
		s.lasting[1].Add(change)
	default:
		s.lasting[0].Add(change)
	}
}

// countKey notes that a block has gained or lost an entry that is no mark. The parts of a count are one key.
func (s *Shard) countKey(b *block, e *Entry, change int64) {
	if e.DeadlineMs() == Never {
		s.countLasting(b, change)
	}
	for other := s.first(b); other != nil; other = other.Next() {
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
	s.lasting[0].Store(0)
	s.lasting[1].Store(0)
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
	for i := range s.lasting {
		s.lasting[i].Store(other.lasting[i].Swap(s.lasting[i].Load()))
	}
	s.records.Store(other.records.Swap(s.records.Load()))
	nowMs := max(s.now, other.now)
	for _, each := range [...]*Shard{s, other} {
		each.now = nowMs
		each.dot = each.shorten(each.writing)
		each.generation++
	}
}
