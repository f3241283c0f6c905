package window

import (
	"math/bits"
	"unsafe"

	"github.com/ringlimit/ringlimit/ringbuf"
)

// Slots is the size of a full ring.
const Slots = 100

// A ring's payload is a state, then totals unless its format is plain, then as many slots as fit, up to 100.
//
//	| state | totals | slot | slot | ...        slot: | weight - 1 | low bits of the time |
//	    4       32     2, 4 or 8 each
//
// A slot keeps enough of its time to span the window. The rest follows from the entry's deadline,
// which is one window after the last charge.
type format uint8

const (
	plain  format = iota // every slot weighs 1 and is all time: 2 bytes if they span the window, else 4
	narrow               // 4 bytes
	wide                 // 8 bytes
)

// A state's bits, from the top: a plain ring's total charged (13), blurred, format (2), owner (2), head (7), slots in use (7).
type state uint32

const (
	countMask    = 1<<7 - 1
	headShift    = 7
	ownerShift   = 14
	formatShift  = 16
	blurredBit   = 1 << 18
	chargedShift = 19
	// maxPlainCharged is the most that a ring can have been charged, in all its life, and still be plain.
	maxPlainCharged = 1<<(32-chargedShift) - 1

	stateBytes  = 4
	totalsBytes = int(unsafe.Sizeof(totals{}))
	// maxWeightBits keeps the sum of a count's slots far from overflowing.
	maxWeightBits = 48
)

func (s state) owner() Owner   { return Owner(s >> ownerShift & 0b11) }
func (s state) format() format { return format(s >> formatShift & 0b11) }

func (s *state) setOwner(o Owner) { *s = *s&^(0b11<<ownerShift) | state(o)<<ownerShift }

// totals count weight over a part's whole life. All but used only grow.
type totals struct {
	used      int64 // in the slots now
	charged   int64
	givenBack int64
	resetAt   int64 // charged, as of the last reset
}

// A layout is the shape of a format's slots for one window.
type layout struct {
	slotShift uint8 // a slot has 1<<slotShift bytes
	timeBits  uint8
}

func layoutOf(f format, windowMs uint32) layout {
	switch {
	case f != plain:
		return layout{slotShift: 1 + uint8(f), timeBits: uint8(bits.Len32(windowMs))}
	case windowMs <= 1<<16:
		return layout{slotShift: 1, timeBits: 16}
	}
	return layout{slotShift: 2, timeBits: 32}
}

func (l layout) timeMask() int64 { return 1<<(l.timeBits&63) - 1 }

func (l layout) maxWeight() int64 {
	slotBits := uint8(8) << l.slotShift
	return 1 << min(slotBits-l.timeBits, maxWeightBits)
}

// payloadBytes is the size of a ring with so many slots.
func payloadBytes(f format, windowMs uint32, slots int) int {
	size := stateBytes + slots<<layoutOf(f, windowMs).slotShift
	if f != plain {
		size += totalsBytes
	}
	return size
}

// A ring is a view of one part's payload. Changes to n and head reach the payload through save.
type ring struct {
	layout
	state             *state
	totals            *totals // nil if plain
	slots             unsafe.Pointer
	n, head, capacity int
	windowMs          int64
	lastMs            int64 // of the last charge; no hit is later
}

func (g *ring) view(r *ringbuf.Record, e *ringbuf.Entry) {
	data := r.Data(e)
	start := unsafe.Pointer(unsafe.SliceData(data))
	g.state, g.totals = (*state)(start), nil
	s, headerBytes := *g.state, stateBytes
	if s.format() != plain {
		g.totals, headerBytes = (*totals)(unsafe.Add(start, stateBytes)), stateBytes+totalsBytes
	}
	g.layout, g.slots = layoutOf(s.format(), e.ID()), unsafe.Add(start, headerBytes)
	g.n, g.head = int(s&countMask), int(s>>headShift&countMask)
	g.capacity = min((len(data)-headerBytes)>>(g.slotShift&3), Slots)
	g.windowMs = int64(e.ID())
	g.lastMs = e.DeadlineMs() - g.windowMs
}

// clear makes a payload an empty plain ring, and views it.
func (g *ring) clear(r *ringbuf.Record, e *ringbuf.Entry, owner Owner) {
	*stateOf(r, e) = state(owner) << ownerShift
	g.view(r, e)
}

func stateOf(r *ringbuf.Record, e *ringbuf.Entry) *state {
	return (*state)(unsafe.Pointer(unsafe.SliceData(r.Data(e))))
}

// open is view, with the hits that no longer count dropped.
func (g *ring) open(r *ringbuf.Record, e *ringbuf.Entry) {
	g.view(r, e)
	for expiredMs := r.Now() - g.windowMs; g.n > 0; {
		oldest := g.decode(g.slot(g.head))
		if oldest.TimeMs > expiredMs {
			return
		}
		g.dropOldest(oldest.Weight)
	}
}

func (g *ring) save() { *g.state = *g.state&^(1<<ownerShift-1) | state(g.head<<headShift|g.n) }

func (g *ring) dropOldest(weight int64) {
	g.head, g.n = g.place(1), g.n-1
	if g.totals != nil {
		g.totals.used -= weight
	}
	g.save()
}

func (g *ring) used() int64 {
	if g.totals == nil {
		return int64(g.n)
	}
	return g.totals.used
}

func (g *ring) charged() int64 {
	if g.totals == nil {
		return int64(*g.state >> chargedShift)
	}
	return g.totals.charged
}

func (g *ring) givenBack() int64 {
	if g.totals == nil {
		return 0
	}
	return g.totals.givenBack
}

// place is the position of the ith oldest slot.
func (g *ring) place(i int) int {
	i += g.head
	if i >= g.capacity {
		i -= g.capacity
	}
	return i
}

func (g *ring) slot(at int) uint64 {
	switch g.slotShift {
	case 1:
		return uint64(*(*uint16)(unsafe.Add(g.slots, at*2)))
	case 2:
		return uint64(*(*uint32)(unsafe.Add(g.slots, at*4)))
	}
	return *(*uint64)(unsafe.Add(g.slots, at*8))
}

func (g *ring) setSlot(at int, slot uint64) {
	switch g.slotShift {
	case 1:
		*(*uint16)(unsafe.Add(g.slots, at*2)) = uint16(slot)
	case 2:
		*(*uint32)(unsafe.Add(g.slots, at*4)) = uint32(slot)
	default:
		*(*uint64)(unsafe.Add(g.slots, at*8)) = slot
	}
}

func (g *ring) decode(slot uint64) Hit {
	ageMs := (g.lastMs - int64(slot)) & g.timeMask()
	return Hit{TimeMs: g.lastMs - ageMs, Weight: int64(slot>>(g.timeBits&63)) + 1}
}

func (g *ring) encode(h Hit) uint64 {
	return uint64(h.Weight-1)<<(g.timeBits&63) | uint64(h.TimeMs&g.timeMask())
}

// hit is the ith oldest.
func (g *ring) hit(i int) Hit { return g.decode(g.slot(g.place(i))) }

// hits appends the slots to an empty list.
func (g *ring) hits(dst []Hit) []Hit {
	for i := range g.n {
		dst = appendHit(dst, g.hit(i))
	}
	return dst
}

// expiryOf is when at least weight will have expired. The ring holds that much.
func (g *ring) expiryOf(weight int64) int64 {
	if g.totals == nil {
		return g.hit(int(weight)-1).TimeMs + g.windowMs
	}
	for i := 0; ; i++ {
		h := g.hit(i)
		weight -= h.Weight
		if weight <= 0 {
			return h.TimeMs + g.windowMs
		}
	}
}

// endMs is when the last hit expires, or 0.
func (g *ring) endMs() int64 {
	switch {
	case g.n == 0:
		return 0
	case g.totals == nil:
		return g.lastMs + g.windowMs
	}
	return g.hit(g.n-1).TimeMs + g.windowMs
}

// tryAdd records a hit no older than the last charge, if that needs no more room and no other format.
// The caller moves the entry's deadline.
func (g *ring) tryAdd(h Hit, charged int64) bool {
	if g.totals != nil {
		return g.tryAddWeighted(h, charged)
	}
	if h.Weight > int64(g.capacity-g.n) || charged > maxPlainCharged {
		return false
	}
	for range h.Weight {
		g.setSlot(g.place(g.n), uint64(h.TimeMs))
		g.n++
	}
	*g.state = *g.state&(1<<chargedShift-1)&^countMask | state(charged)<<chargedShift | state(g.n)
	return true
}

func (g *ring) tryAddWeighted(h Hit, charged int64) bool {
	at, used, blurred := g.n, g.totals.used+h.Weight, state(0)
	if at > 0 {
		last := g.hit(at - 1)
		if at == Slots && last.TimeMs < h.TimeMs && h.TimeMs < cellEnd(last.TimeMs, uint32(g.windowMs)) {
			last.TimeMs, blurred = h.TimeMs, blurredBit
		}
		if last.TimeMs == h.TimeMs {
			at, h.Weight = at-1, h.Weight+last.Weight
		}
	}
	if at == g.capacity || h.Weight > g.maxWeight() {
		return false
	}
	g.setSlot(g.place(at), g.encode(h))
	g.n, g.totals.used, g.totals.charged = at+1, used, charged
	*g.state |= blurred
	g.save()
	return true
}
