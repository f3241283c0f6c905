package ringbuf

import (
	"math"

	"github.com/ringlimit/ringlimit/ringbuf/op"
)

const (
	// MaxEntries bounds a record. One more takes the place of the entry that counts least, as an eviction.
	MaxEntries = 64
	// inlineBytes is how much of a body payloads may fill. The rest of the largest block is enough for
	// any further entries, whose payloads go to the heap.
	inlineBytes = pageBytes - blockBytes - MaxEntries*(entryBytes+handleBytes)
)

// Add gives the record a touched entry that it does not have yet, with a payload as Resize leaves it.
// The entry has expired until the caller sets its deadline.
func (r *Record) Add(t op.Type, id uint32, least, most int) *Entry {
	e := r.append(t, id, least, most)
	r.Touch(e)
	return e
}

func (r *Record) append(t op.Type, id uint32, least, most int) *Entry {
	s, at := r.shard, len(r.key.User)+len(r.key.Service)
	var last *Entry
	if r.block != nil {
		if last = r.makeRoomForEntry(); last != nil {
			at = r.block.offsetOf(last) + entryBytes + last.size()
			last.word |= moreBit
		}
	}
	need := at + entryBytes + least
	if !fitsInline(need, least) {
		need = at + entryBytes + handleBytes
	}
	if r.block == nil {
		r.block = s.insert(r.key, need)
	} else {
		r.block = s.reserve(r.block, r.key, need)
	}
	e := r.block.entryAt(at)
	*e = Entry{word: uint64(t) << typeShift, id: id}
	s.countKey(r.block, e, 1)
	if last == nil && fitsInline(need, most) { // the usual new key
		e.setSize(min(most, r.block.bodyBytes()-at-entryBytes))
		return e
	}
	return r.Resize(e, least, most)
}

// makeRoomForEntry drops what has expired, and one entry more if the record is full. It returns the last entry left, or nil.
func (r *Record) makeRoomForEntry() *Entry {
	if _, entries := r.block.end(); entries == MaxEntries {
		r.evict(r.smallest())
	}
	return r.shard.dropExpired(r.block)
}

// evict ends an entry, and leaves it for the sweep.
func (r *Record) evict(e *Entry) {
	if r.Live(e) && !e.IsMark() {
		r.shard.table.evicted.Add(1)
		r.SetMark(e, true) // so that it is not counted as expired too
	}
	r.SetDeadline(e, 0)
}

func (r *Record) smallest() (smallest *Entry) {
	least := int64(math.MaxInt64)
	for e := r.First(); e != nil; e = e.Next() {
		if !r.Live(e) {
			return e
		}
		if amount := r.use(e).Amount; amount < least {
			smallest, least = e, amount
		}
	}
	return smallest
}

func fitsInline(bodyBytes, payloadBytes int) bool {
	return payloadBytes <= handleBytes || payloadBytes <= sizeMask && bodyBytes <= inlineBytes
}

// Resize gives an entry a payload of least to most bytes, as many as the block has to spare, and returns where the
// entry is now. The payload keeps its first bytes, and any new ones hold nothing in particular.
func (r *Record) Resize(e *Entry, least, most int) *Entry {
	if size := len(r.Data(e)); least <= size && size <= most {
		return e
	}
	end, _ := r.block.end()
	if !e.onHeap() && fitsInline(end-e.size()+least, least) {
		return r.resizeInline(e, least, most)
	}
	e = r.moveToHeap(e)
	r.shard.heap.resize(r.shard.arena, e, least)
	return e
}

func (r *Record) resizeInline(e *Entry, least, most int) *Entry {
	at, oldSize := r.block.offsetOf(e), e.size()
	end, entries := r.block.end()
	need := end - oldSize + least
	r.block = r.shard.reserve(r.block, r.key, need)
	spare := max(min(r.block.bodyBytes(), inlineBytes)-need, 0)
	size := min(least+spare/entries, most, sizeMask)
	payloadAt := at + entryBytes
	copy(r.block.body[payloadAt+size:], r.block.body[payloadAt+oldSize:end])
	e = r.block.entryAt(at)
	e.setSize(size)
	return e
}

func (r *Record) remove(e *Entry) {
	r.SetMark(e, true)
	r.SetDeadline(e, 0)
	if r.shard.dropExpired(r.block) == nil {
		r.shard.remove(r.block, r.key.hash)
		r.block = nil
	}
}

// removeIfLarge comes before an entry turns into a mark. A block does not shrink and a heap cell is not given up, so the
// mark, which may last for days, starts anew. A walk may then miss it, but the journal has it.
func (r *Record) removeIfLarge(e *Entry) (removed bool) {
	const spareBytes = 64
	alone := e == r.First() && e.Next() == nil
	if !e.onHeap() && (!alone || r.block.bodyBytes() <= r.block.keyBytes()+entryBytes+spareBytes) {
		return false
	}
	r.remove(e)
	return true
}

// dropExpired closes up a block's live entries, and returns the last. If there is none, the caller must add one
// or remove the block.
func (s *Shard) dropExpired(b *block) (last *Entry) {
	for e := b.first(); e != nil; e = e.Next() {
		if e.DeadlineMs() <= s.now && s.release(b, e) {
			s.expired++
		}
	}
	to := b.keyBytes()
	for e := b.first(); e != nil; {
		next, from, size := e.Next(), b.offsetOf(e), entryBytes+e.size()
		if e.DeadlineMs() > s.now {
			copy(b.body[to:], b.body[from:from+size])
			last, to = b.entryAt(to), to+size
		}
		e = next
	}
	if last != nil {
		last.word &^= moreBit
	}
	return last
}

// release frees what an entry holds outside its block, and reports whether it was a key rather than a mark.
// It leaves a mark in the block.
func (s *Shard) release(b *block, e *Entry) (wasKey bool) {
	if e.onHeap() {
		s.heap.free(s.arena, e)
	}
	if e.IsMark() {
		return false
	}
	e.word |= markBit
	s.countKey(b, e, -1)
	return true
}
