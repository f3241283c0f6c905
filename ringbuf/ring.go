package ringbuf

import (
	"encoding/binary"
	"math"
	"math/bits"
)

// RingSlots is the size of a full ring.
const RingSlots = 100

// smallRingSlots is the one step between the few slots beside a key and the full ring.
const smallRingSlots = 16

// A ring is a view of a record's slots. A slot keeps just enough low bits of its time to span
// the window, and its weight in the bits above them.
type ring struct {
	*record
	offset   int // of the slots in the body
	timeBits uint
	capacity int
	used     int64 // the summed weight of the slots; 0 if there is no record
}

func (r *record) ring() (g ring) {
	g.view(r)
	return g
}

func (g *ring) view(r *record) {
	g.record, g.offset, g.timeBits = r, r.keyBytes(), uint(bits.Len32(r.window))
	g.capacity = min((classBytes[r.class]-headerBytes-g.offset)>>r.slotShift(), RingSlots)
	if g.used = int64(r.total); r.total == math.MaxUint32 {
		g.used = g.sum()
	}
}

func (r *record) slotShift() uint { return 2 + uint(r.flags&flagWide)>>3 }

func (r *record) newestMs() int64 { return r.deadline() - int64(r.window) }

// place is the position of the ith oldest slot.
func (g *ring) place(i int) int {
	if i += int(g.head); i >= g.capacity {
		i -= g.capacity
	}
	return i
}

func (g *ring) hit(i int) Hit {
	var slot uint64
	if at := g.place(i); g.flags&flagWide == 0 {
		slot = uint64(binary.LittleEndian.Uint32(g.body[g.offset+at*4:]))
	} else {
		slot = binary.LittleEndian.Uint64(g.body[g.offset+at*8:])
	}
	newest := g.newestMs()
	return Hit{TimeMs: newest - (newest-int64(slot))&(1<<(g.timeBits&63)-1), Weight: int64(slot >> (g.timeBits & 63))}
}

func (g *ring) setHit(i int, h Hit) {
	slot := uint64(h.Weight)<<(g.timeBits&63) | uint64(h.TimeMs)&(1<<(g.timeBits&63)-1)
	if at := g.place(i); g.flags&flagWide == 0 {
		binary.LittleEndian.PutUint32(g.body[g.offset+at*4:], uint32(slot))
	} else {
		binary.LittleEndian.PutUint64(g.body[g.offset+at*8:], slot)
	}
}

func maxWeight(windowMs uint32, slotShift uint) int64 {
	return 1<<(min(8<<slotShift-bits.Len32(windowMs), 52)&63) - 1
}

func (g *ring) sum() (total int64) {
	for i := range int(g.n) {
		total += g.hit(i).Weight
	}
	return total
}

func (g *ring) setUsed(used int64) { g.used, g.total = used, uint32(min(used, math.MaxUint32)) }

// expire drops the hits that no longer count, and those beyond the newest keepWeight.
func (g *ring) expire(nowMs, keepWeight int64) {
	if g.deadline() <= nowMs {
		g.head, g.n, g.total, g.used = 0, 0, 0, 0
		g.flags &^= flagDenied
		return
	}
	for g.n > 0 {
		oldest := g.hit(0)
		if oldest.TimeMs+int64(g.window) > nowMs && g.used-oldest.Weight < keepWeight {
			return
		}
		g.head, g.n = uint8(g.place(1)), g.n-1
		g.setUsed(g.used - oldest.Weight)
	}
}

// waitMs is how long until at least weight has expired. The ring holds that much.
func (g *ring) waitMs(nowMs, weight int64) int64 {
	for i := 0; ; i++ {
		h := g.hit(i)
		if weight -= h.Weight; weight <= 0 {
			return h.TimeMs + int64(g.window) - nowMs
		}
	}
}

// tryAdd records a hit no older than the newest, if that needs no more room and no wider slots.
func (g *ring) tryAdd(h Hit) bool {
	at, total := int(g.n), g.used+h.Weight
	if at > 0 && (g.newestMs() == h.TimeMs || at == RingSlots && h.TimeMs < cellEnd(g.newestMs(), g.window)) {
		at--
		h.Weight += g.hit(at).Weight
	}
	if at == g.capacity || h.Weight > maxWeight(g.window, g.slotShift()) {
		return false
	}
	g.setHit(at, h)
	g.n = uint8(at + 1)
	g.setUsed(total)
	return true
}

// hits appends the slots to dst, oldest first.
func (g *ring) hits(dst []Hit) []Hit {
	for i := range int(g.n) {
		dst = append(dst, g.hit(i))
	}
	return dst
}

// openRing points g at the ring of a key and window, with expired hits dropped. g.record is nil if there is none.
func (s *Shard) openRing(g *ring, key *Key, windowMs uint32) {
	if g.record, g.used = s.find(key, windowMs), 0; g.record != nil {
		g.view(g.record)
		g.expire(s.now, math.MaxInt64)
	}
}

// add records a hit in an opened ring, which it creates or moves as needed.
func (s *Shard) add(g *ring, key *Key, windowMs uint32, h Hit) {
	if g.record == nil {
		g.view(s.insert(key, windowMs, 4))
	}
	if g.tryAdd(h) {
		s.setDeadline(g.record, h.TimeMs+int64(windowMs))
		return
	}
	s.rebuildWith(g, h)
}

// rebuildWith is apart from add so that only the rare call pays for the large frame.
//
//go:noinline
func (s *Shard) rebuildWith(g *ring, h Hit) {
	var room [RingSlots + 1]Hit
	g.view(s.setHits(g.record, appendHit(g.hits(room[:0]), h)))
}

// setHits rewrites a ring from live hits in order of time. It may fold them, in place.
func (s *Shard) setHits(r *record, hits []Hit) *record {
	if len(hits) > RingSlots {
		hits = fold(hits, r.window)
	}
	r.flags &^= flagWide
	for _, h := range hits {
		if h.Weight > maxWeight(r.window, 2) {
			r.flags |= flagWide
		}
	}
	if len(hits)<<r.slotShift() > len(r.data()) {
		r = s.reserve(r, roomFor(len(hits))<<r.slotShift())
	}
	r.head, r.n, r.total = 0, uint8(len(hits)), 0
	g, total, deadline := r.ring(), int64(0), int64(0)
	for i, h := range hits {
		h.Weight = min(h.Weight, maxWeight(r.window, 3))
		g.setHit(i, h)
		total, deadline = total+h.Weight, h.TimeMs+int64(r.window)
	}
	g.setUsed(total)
	s.setDeadline(r, deadline)
	return r
}

func roomFor(slots int) int {
	switch {
	case slots <= 2:
		return 2
	case slots <= smallRingSlots:
		return smallRingSlots
	}
	return RingSlots
}
