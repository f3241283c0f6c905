package ringbuf

import "encoding/binary"

const (
	// handleBytes is the inline payload of an entry whose real one is on the heap.
	handleBytes = 4
	// cellBytes is what a cell costs beside its contents.
	cellBytes = 64
)

// An Object is a Go value that an entry owns, such as a large sorted set.
type Object interface {
	// Bytes is about how much memory it holds. It must be quick.
	Bytes() int
}

// A heap holds a shard's objects, and the payloads that are too large for a block. They count towards the cap.
type heap struct {
	cells  []cell
	vacant []uint32
	bytes  int64
}

type cell struct {
	data   []byte
	object Object
	bytes  int64 // as last counted
}

// Object is the value that an entry owns, or nil.
func (r *Record) Object(e *Entry) Object {
	if !e.onHeap() {
		return nil
	}
	return r.shard.heap.cell(e).object
}

// SetObject gives an entry a value, or none, beside its payload, and returns where the entry is now.
// Call it again whenever the value has grown or shrunk.
func (r *Record) SetObject(e *Entry, object Object) *Entry {
	if object == nil && !e.onHeap() {
		return e
	}
	e = r.moveToHeap(e)
	c := r.shard.heap.cell(e)
	c.object = object
	r.shard.heap.recount(r.shard.arena, c)
	return e
}

func (r *Record) moveToHeap(e *Entry) *Entry {
	if e.onHeap() {
		return e
	}
	handle := r.shard.heap.add(append([]byte(nil), e.inline()...))
	e = r.resizeInline(e, handleBytes, handleBytes)
	binary.LittleEndian.PutUint32(e.inline(), handle)
	e.word |= onHeapBit
	return e
}

func (h *heap) cell(e *Entry) *cell { return &h.cells[binary.LittleEndian.Uint32(e.inline())] }

func (h *heap) add(data []byte) (handle uint32) {
	if last := len(h.vacant) - 1; last >= 0 {
		handle, h.vacant = h.vacant[last], h.vacant[:last]
	} else {
		handle, h.cells = uint32(len(h.cells)), append(h.cells, cell{})
	}
	h.cells[handle].data = data
	return handle
}

func (h *heap) resize(a *arena, e *Entry, size int) {
	c := h.cell(e)
	data := make([]byte, size)
	copy(data, c.data)
	c.data = data
	h.recount(a, c)
}

func (h *heap) recount(a *arena, c *cell) {
	bytes := int64(cellBytes + cap(c.data))
	if c.object != nil {
		bytes += int64(c.object.Bytes())
	}
	h.count(a, bytes-c.bytes)
	c.bytes = bytes
}

func (h *heap) count(a *arena, bytes int64) {
	if bytes != 0 {
		h.bytes += bytes
		a.heapBytes.Add(bytes)
	}
}

func (h *heap) free(a *arena, e *Entry) {
	c := h.cell(e)
	h.count(a, -c.bytes)
	*c = cell{}
	h.vacant = append(h.vacant, binary.LittleEndian.Uint32(e.inline()))
	if len(h.vacant) == len(h.cells) {
		*h = heap{}
	}
}
