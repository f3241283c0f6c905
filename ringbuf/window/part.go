package window

import (
	"github.com/ringlimit/ringlimit/ringbuf"
)

// A part is a ring taken out of its entry, for any change but adding a hit that fits.
type part struct {
	hits                        []Hit
	charged, givenBack, resetAt int64
	owner                       Owner
	// blurred says that hits may lie later than they were charged, because they were folded or came from another copy.
	blurred bool
}

// room holds a part's hits and one more, on the stack.
type room [Slots + 1]Hit

func (g *ring) part(room *room) part {
	p := part{hits: g.hits(room[:0]), charged: g.charged(), owner: g.state.owner(), blurred: *g.state&blurredBit != 0}
	if g.totals != nil {
		p.givenBack, p.resetAt = g.totals.givenBack, g.totals.resetAt
	}
	return p
}

func load(r *ringbuf.Record, e *ringbuf.Entry, room *room) part {
	var g ring
	g.open(r, e)
	return g.part(room)
}

// saturated is the weight at which a slot loses count.
func saturated(windowMs uint32) int64 { return layoutOf(wide, windowMs).maxWeight() }

// keep takes hits that were rewritten in place. Assigning them through the pointer would move their room to the heap.
func (p *part) keep(hits []Hit) { p.hits = p.hits[:len(hits)] }

// takeOff gives weight back, as the function of that name does.
func (p *part) takeOff(skip, weight int64, windowMs uint32) (given int64) {
	before := totalWeight(p.hits)
	p.keep(takeOff(p.hits, skip, weight, saturated(windowMs)))
	given = before - totalWeight(p.hits)
	p.givenBack += given
	return given
}

// shape folds the part if it must, and returns its smallest format and the slots that it takes in that.
func (p *part) shape(windowMs uint32) (f format, slots int) {
	if len(p.hits) > Slots {
		p.keep(fold(p.hits, windowMs))
		p.blurred = true
	}
	f = narrow
	for _, h := range p.hits {
		if h.Weight > layoutOf(narrow, windowMs).maxWeight() {
			f = wide
		}
	}
	used := totalWeight(p.hits)
	mayBePlain := p.givenBack == 0 && p.resetAt == 0 && p.charged <= maxPlainCharged && used <= Slots
	if mayBePlain && payloadBytes(plain, windowMs, int(used)) <= payloadBytes(f, windowMs, len(p.hits)) {
		return plain, int(used)
	}
	return f, len(p.hits)
}

// sizes gives the least and the most payload for a part. A ring that is growing gets half as many slots again.
func sizes(f format, windowMs uint32, slots int, growing bool) (least, most int) {
	if growing {
		slots = min(slots+slots/2, Slots)
	}
	return payloadBytes(f, windowMs, max(slots, 1)), payloadBytes(f, windowMs, Slots)
}

// store rewrites an entry, whose deadline is at least one window after each hit. It returns where the entry is now.
func (p *part) store(r *ringbuf.Record, e *ringbuf.Entry, growing bool) *ringbuf.Entry {
	f, slots := p.shape(e.ID())
	least, most := sizes(f, e.ID(), slots, growing)
	e = r.Resize(e, least, most)
	p.write(r, e, f)
	return e
}

// write fills in a payload that has room for the part in a format.
func (p *part) write(r *ringbuf.Record, e *ringbuf.Entry, f format) {
	s := state(f)<<formatShift | state(p.owner)<<ownerShift
	if p.blurred {
		s |= blurredBit
	}
	if f == plain {
		s |= state(p.charged) << chargedShift
	}
	*stateOf(r, e) = s
	var g ring
	g.view(r, e)
	used := int64(0)
	for _, h := range p.hits {
		slots := int64(1)
		if f == plain {
			slots, h.Weight = h.Weight, 1
		}
		h.Weight = min(h.Weight, g.maxWeight())
		for range slots {
			g.setSlot(g.n, g.encode(h))
			g.n, used = g.n+1, used+h.Weight
		}
	}
	if f != plain {
		*g.totals = totals{used: used, charged: p.charged, givenBack: p.givenBack, resetAt: p.resetAt}
	}
	g.save()
	r.SetMark(e, len(p.hits) == 0)
}
