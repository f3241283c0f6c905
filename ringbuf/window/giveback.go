package window

import "github.com/ringlimit/ringlimit/ringbuf"

// Refund takes up to weight off the newest hits that are at least ageMs old.
func (c Count) Refund(r *ringbuf.Record, weight, ageMs int64) {
	var origins [4]uint64
	var room room
	for _, origin := range c.origins(origins[:0], r) {
		e := r.Part(c.Type, c.WindowMs, origin)
		p := load(r, e, &room)
		if given := p.takeOff(weightAfter(p.hits, r.Now()-ageMs), weight, c.WindowMs); given > 0 {
			r.NotePut(p.store(r, e, false))
			weight -= given
		}
	}
}

// GiveBack takes up to weight off the charge that an origin made at a position and time, if that still counts.
// A charge that the count has inherited has no position, and is looked for at its very time. It reports whether it gave any.
func (c Count) GiveBack(r *ringbuf.Record, origin uint64, at Position, timeMs, weight int64) (gave bool) {
	e := r.Part(c.Type, c.WindowMs, origin)
	if e == nil || timeMs+int64(c.WindowMs) <= r.Now() {
		return false
	}
	var room room
	p := load(r, e, &room)
	if at != (Position{}) && (at.Charged <= p.resetAt || at.Charged > p.charged) {
		return false
	}
	skip, weight := p.locate(at, timeMs, weight)
	if gave = p.takeOff(skip, weight, c.WindowMs) > 0; gave {
		r.NotePut(p.store(r, e, false))
	}
	return gave
}

// locate returns how much weight is newer than a charge, and how much of weight can come off it.
func (p *part) locate(at Position, timeMs, weight int64) (skip, found int64) {
	newer := weightAfter(p.hits, timeMs)
	if !p.blurred || at == (Position{}) {
		return newer, min(weight, weightAfter(p.hits, timeMs-1)-newer)
	}
	// The time is only a hint. All that was charged since is newer, but for whatever has been given back since.
	most := p.charged - at.Charged
	least := max(most-(p.givenBack-at.GivenBack), 0)
	return max(min(newer, most, totalWeight(p.hits)-weight), least), weight
}

// Reset empties a part, and leaves a mark of how far it had got.
func Reset(r *ringbuf.Record, e *ringbuf.Entry) {
	var room room
	p := load(r, e, &room)
	p.hits, p.givenBack, p.resetAt = nil, p.givenBack+totalWeight(p.hits), p.charged
	e.SetWorth(ringbuf.Vital)
	r.NotePut(p.store(r, e, false))
}
