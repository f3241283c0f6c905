package ringbuf

import (
	"encoding/binary"
	"unsafe"
)

// A record's entries lie side by side in its room, which is the rest of its block. Those that outgrow the largest
// block are spilled: the room is then a heap cell, and the block holds only an entry of no type that names the cell.

// spillPadBytes keeps the address just past the last entry inside the cell.
const spillPadBytes = 1

func (b *block) isSpilled() bool { return b.head().word&typeMask == 0 }

func (s *Shard) room(b *block) []byte {
	if b.isSpilled() {
		data := s.heap.cell(b.head()).data
		return data[:len(data)-spillPadBytes]
	}
	return b.body[b.keyBytes():b.bodyBytes()]
}

func (s *Shard) first(b *block) *Entry {
	e := b.head()
	if e.word&typeMask == 0 {
		handle := *(*uint32)(unsafe.Add(unsafe.Pointer(e), entryBytes))
		return (*Entry)(unsafe.Pointer(unsafe.SliceData(s.heap.cells[handle].data)))
	}
	return e
}

// entryAt may not be aligned, which amd64 and arm64 allow.
func entryAt(room []byte, offset int) *Entry { return (*Entry)(unsafe.Pointer(&room[offset])) }

func offsetOf(room []byte, e *Entry) int {
	return int(uintptr(unsafe.Pointer(e)) - uintptr(unsafe.Pointer(unsafe.SliceData(room))))
}

// endOf returns how much of a room is in use, and the number of entries.
func endOf(room []byte) (offset, entries int) {
	for e := entryAt(room, 0); e != nil; e = e.Next() {
		offset, entries = offsetOf(room, e)+entryBytes+e.size(), entries+1
	}
	return offset, entries
}

// reserve makes the record's room at least so large, and returns it.
func (r *Record) reserve(bytes int) []byte {
	s, keyBytes := r.shard, r.block.keyBytes()
	switch room := s.room(r.block); {
	case bytes <= len(room):
		return room
	case !r.block.isSpilled() && keyBytes+bytes <= maxBodyBytes:
		r.block = s.reserve(r.block, r.key, keyBytes+bytes)
	case !r.block.isSpilled():
		r.spill()
		fallthrough
	default:
		s.heap.resize(s.arena, r.block.head(), bytes+bytes/4+spillPadBytes)
	}
	return s.room(r.block)
}

func (r *Record) spill() {
	s := r.shard
	handle := s.heap.add(append([]byte(nil), s.room(r.block)...))
	r.block = s.reserve(r.block, r.key, r.block.keyBytes()+entryBytes+handleBytes)
	stub := r.block.head()
	*stub = Entry{word: onHeapBit}
	stub.setSize(handleBytes)
	binary.LittleEndian.PutUint32(stub.inline(), handle)
}
