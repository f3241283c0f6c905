package ringbuf

import "github.com/ringlimit/ringlimit/ringbuf/op"

// Add gives the record a touched entry that it does not have yet, with a payload as Resize leaves it.
// The entry has expired until the caller sets its deadline.
func (r *Record) Add(t op.Type, id uint32, least, most int) *Entry {
	e := r.append(t, id, least, most)
	r.Touch(e)
	return e
}

func (r *Record) append(t op.Type, id uint32, least, most int) *Entry {
	s, size := r.shard, least
	if least > sizeMask {
		size = handleBytes
	}
	var e *Entry
	spare := 0
	if r.block == nil {
		keyBytes := len(r.key.User) + len(r.key.Service)
		r.block = s.insert(r.key, min(keyBytes+entryBytes+size, maxBodyBytes))
		e, spare = r.block.head(), r.block.bodyBytes()-keyBytes-entryBytes
	} else {
		e = r.extend(entryBytes + size)
	}
	*e = Entry{word: uint64(t) << typeShift, id: id}
	s.countKey(r.block, e, 1)
	if least <= min(spare, sizeMask) { // the usual new key
		e.setSize(min(most, spare, sizeMask))
		return e
	}
	return r.Resize(e, least, most)
}

// extend drops what has expired, and returns a place of some size after the entries that are left.
func (r *Record) extend(bytes int) *Entry {
	last := r.shard.dropExpired(r.block)
	if last == nil {
		return entryAt(r.reserve(bytes), 0)
	}
	lastAt := offsetOf(r.shard.room(r.block), last)
	end := lastAt + entryBytes + last.size()
	room := r.reserve(end + bytes)
	entryAt(room, lastAt).word |= moreBit
	return entryAt(room, end)
}

// Resize gives an entry a payload of least to most bytes, as many as the block has to spare, and returns where the
// entry is now. The payload keeps its first bytes, and any new ones hold nothing in particular.
func (r *Record) Resize(e *Entry, least, most int) *Entry {
	if size := len(r.Data(e)); least <= size && size <= most {
		return e
	}
	if !e.onHeap() && least <= sizeMask {
		return r.resizeInline(e, least, most)
	}
	e = r.moveToHeap(e)
	r.shard.heap.resize(r.shard.arena, e, least)
	return e
}

func (r *Record) resizeInline(e *Entry, least, most int) *Entry {
	room := r.shard.room(r.block)
	at, oldSize := offsetOf(room, e), e.size()
	end, entries := endOf(room)
	need := end - oldSize + least
	room = r.reserve(need)
	size := min(least+(len(room)-need)/entries, most, sizeMask)
	payloadAt := at + entryBytes
	copy(room[payloadAt+size:], room[payloadAt+oldSize:end])
	e = entryAt(room, at)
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
	if !e.onHeap() && (!alone || len(r.shard.room(r.block)) <= entryBytes+spareBytes) {
		return false
	}
	r.remove(e)
	return true
}

// dropExpired closes up a block's live entries, and returns the last. If there is none, the caller must add one
// or remove the block.
func (s *Shard) dropExpired(b *block) (last *Entry) {
	for e := s.first(b); e != nil; e = e.Next() {
		if e.DeadlineMs() <= s.now && s.release(b, e) {
			s.expired++
		}
	}
	room, to := s.room(b), 0
	for e := s.first(b); e != nil; {
		next, from, size := e.Next(), offsetOf(room, e), entryBytes+e.size()
		if e.DeadlineMs() > s.now {
			copy(room[to:], room[from:from+size])
			last, to = entryAt(room, to), to+size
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
