package window

import "github.com/ringlimit/ringlimit/ringbuf"

// OwnerOf says who chose the window of a part.
func OwnerOf(r *ringbuf.Record, e *ringbuf.Entry) Owner { return stateOf(r, e).owner() }

// SetOwner changes that for every part of the count.
func (c Count) SetOwner(r *ringbuf.Record, owner Owner) {
	for e := r.First(); e != nil; e = e.Next() {
		if c.has(r, e) && OwnerOf(r, e) != owner {
			stateOf(r, e).setOwner(owner)
			r.NotePut(e)
		}
	}
}

// Inherit gives the count the hits of the one that it replaces, where they are later than its own and still fit in
// its window. Each goes to the part of its own origin, so that two copies which both inherit do not double it.
func (c Count) Inherit(r *ringbuf.Record, replaced Count) {
	var origins [4]uint64
	for _, origin := range replaced.origins(origins[:0], r) {
		if from := r.Part(replaced.Type, replaced.WindowMs, origin); from != nil {
			c.inheritPart(r, from)
		}
	}
}

func (c Count) inheritPart(r *ringbuf.Record, from *ringbuf.Entry) {
	var mine, theirs room
	var joined [2 * Slots]Hit
	dot, worth, offered := r.Dot(from), from.Worth(), load(r, from, &theirs)
	p, lastMs := part{blurred: offered.blurred}, r.Now()-int64(c.WindowMs)
	e := r.Part(c.Type, c.WindowMs, dot.Origin)
	if e != nil {
		p, lastMs = load(r, e, &mine), e.DeadlineMs()-int64(c.WindowMs)
	}
	gained := weightAfter(offered.hits, lastMs)
	if gained == 0 {
		return
	}
	p.hits = append(append(joined[:0], p.hits...), newest(offered.hits, gained)...)
	p.charged, p.owner = p.charged+gained, Rule
	r.NotePut(p.put(r, c, dot, lastTime(p.hits)+int64(c.WindowMs), min(worth, ringbuf.Heavy)))
}

// PassRefund comes before Refund. It gives a window that the count has replaced its share, in case that comes back:
// whatever does not fall on hits that only the count has.
func (c Count) PassRefund(r *ringbuf.Record, replaced Count, weight, ageMs int64) {
	lastMs := int64(0)
	for e := range r.Entries() {
		if replaced.has(r, e) {
			lastMs = max(lastMs, e.DeadlineMs()-int64(replaced.WindowMs))
		}
	}
	hits := c.Hits(nil, r)
	own := max(weightAfter(hits, lastMs)-weightAfter(hits, r.Now()-ageMs), 0)
	if weight > own {
		replaced.Refund(r, weight-own, ageMs)
	}
}

// Delete drops every part of the count, without a mark.
func (c Count) Delete(r *ringbuf.Record) {
	var origins [4]uint64
	for _, origin := range c.origins(origins[:0], r) {
		r.Delete(r.Part(c.Type, c.WindowMs, origin))
	}
}
