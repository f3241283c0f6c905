package hold

import (
	"math/bits"
	"unsafe"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/op"
)

// A set is a view of an entry's payload: a header, then a hash table of holds with linear probing.
type set struct {
	*header
	slots []slot // a power of two, and never all taken
}

type header struct {
	open int64
	// sweepMs is when to look for holds that have lapsed. None lapses earlier, unless the set is so large that it paces its sweeps.
	sweepMs int64
	// lastMs is when the last hold lapses. In a large set it may be that of one which has ended.
	lastMs int64
}

// A slot is a hold, or empty if its id is 0.
type slot struct {
	id      uint64
	untilMs int64
	dot     op.Dot // of the write that opened it
}

const (
	headerBytes = int(unsafe.Sizeof(header{}))
	slotBytes   = int(unsafe.Sizeof(slot{}))
	// slotsPerMs is how many slots a set may sweep for each millisecond that passes.
	slotsPerMs = 1024
	// exactSlots is the largest set that is searched when a hold ends.
	exactSlots = 64
)

func setOf(r *ringbuf.Record, e *ringbuf.Entry) set {
	data := r.Data(e)
	start := unsafe.Pointer(unsafe.SliceData(data))
	return set{(*header)(start), unsafe.Slice((*slot)(unsafe.Add(start, headerBytes)), (len(data)-headerBytes)/slotBytes)}
}

// payloadBytes is the size of a set that holds so many and is at most three quarters full.
func payloadBytes(holds int) int { return headerBytes + slotBytes<<bits.Len(uint(max(holds, 1)*4/3)) }

func (s set) clear() {
	*s.header = header{sweepMs: ringbuf.Never}
	clear(s.slots)
}

// find returns the place of a hold, or the empty one where it would go.
func (s set) find(id uint64) int {
	mask := len(s.slots) - 1
	i := int(id>>32) & mask
	for s.slots[i].id != id && s.slots[i].id != 0 {
		i = (i + 1) & mask
	}
	return i
}

// put adds a hold, for which there is room, or extends it.
func (s set) put(hold slot) {
	place := &s.slots[s.find(hold.id)]
	if place.id == 0 {
		*place = hold
		s.open++
	}
	place.untilMs = max(place.untilMs, hold.untilMs)
	s.sweepMs, s.lastMs = min(s.sweepMs, hold.untilMs), max(s.lastMs, hold.untilMs)
}

// release is removeAt for a hold that has not lapsed, which may have been the first or the last to.
func (s set) release(i int) {
	untilMs := s.slots[i].untilMs
	s.removeAt(i)
	if s.open > 0 && (len(s.slots) > exactSlots || untilMs != s.lastMs && untilMs != s.sweepMs) {
		return
	}
	s.sweepMs, s.lastMs = ringbuf.Never, 0
	for i := 0; i < len(s.slots) && s.open > 0; i++ {
		if hold := &s.slots[i]; hold.id != 0 {
			s.sweepMs, s.lastMs = min(s.sweepMs, hold.untilMs), max(s.lastMs, hold.untilMs)
		}
	}
}

// removeAt empties a place, and puts back the holds after it, which may have been pushed past it.
func (s set) removeAt(i int) {
	s.slots[i].id = 0
	s.open--
	for mask := len(s.slots) - 1; s.slots[(i+1)&mask].id != 0; {
		i = (i + 1) & mask
		moved := s.slots[i]
		s.slots[i].id = 0
		s.slots[s.find(moved.id)] = moved
	}
}

func (s set) removeIf(doomed func(*slot) bool) {
	for i := range s.slots {
		for s.slots[i].id != 0 && doomed(&s.slots[i]) {
			s.removeAt(i)
		}
	}
}

// sweep drops the holds that have lapsed, if any may have.
func (s set) sweep(nowMs int64) {
	if nowMs < s.sweepMs {
		return
	}
	next := int64(ringbuf.Never)
	s.removeIf(func(hold *slot) bool {
		if hold.untilMs > nowMs {
			next = min(next, hold.untilMs)
		}
		return hold.untilMs <= nowMs
	})
	s.sweepMs = max(next, nowMs+int64(len(s.slots)/slotsPerMs))
}

func (s set) holds(dst []slot) []slot {
	for _, hold := range s.slots {
		if hold.id != 0 {
			dst = append(dst, hold)
		}
	}
	return dst
}

// grow makes room for so many holds in all, and returns where the entry is now.
func grow(r *ringbuf.Record, e *ringbuf.Entry, holds int) *ringbuf.Entry {
	size := payloadBytes(holds)
	if size <= len(r.Data(e)) {
		return e
	}
	var room [8]slot
	old := setOf(r, e).holds(room[:0])
	e = r.Resize(e, size, size)
	s := setOf(r, e)
	s.clear()
	for _, hold := range old {
		s.put(hold)
	}
	return e
}
