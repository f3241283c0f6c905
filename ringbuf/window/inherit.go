package window

import (
	"cmp"
	"slices"

	"github.com/ringlimit/ringlimit/ringbuf"
)

// An Heir is a rule's window, with those that rules gave its record before. Their hits that are later than its own last
// charge count in it too. Until Inherit copies them, each does so for as long as both windows would hold it.
type Heir struct {
	Count
	From []Count // longest first
}

// OwnerOf says who chose the window of a part.
func OwnerOf(r *ringbuf.Record, e *ringbuf.Entry) Owner { return stateOf(r, e).owner() }

// LastChargeMs is no earlier than the start of the window.
func (c Count) LastChargeMs(r *ringbuf.Record) int64 {
	deadlineMs := r.Now()
	for e := r.First(); e != nil; e = e.Next() {
		if c.has(r, e) {
			deadlineMs = max(deadlineMs, e.DeadlineMs())
		}
	}
	return deadlineMs - int64(c.WindowMs)
}

// each visits the windows that have hits for the heir, which are those after a time.
func (h Heir) each(r *ringbuf.Record, visit func(from Count, afterMs int64)) {
	if len(h.From) == 0 {
		return
	}
	afterMs := h.LastChargeMs(r)
	for _, from := range h.From {
		if lastMs := from.LastChargeMs(r); lastMs > afterMs {
			visit(from, afterMs)
			afterMs = lastMs
		}
	}
}

// Hits returns the heir's own hits and those that it would inherit, each as if it lasted for the heir's window.
func (h Heir) Hits(r *ringbuf.Record) []Hit {
	hits := h.Count.Hits(nil, r)
	h.each(r, func(from Count, afterMs int64) {
		for _, hit := range from.Hits(nil, r) {
			if hit.TimeMs > afterMs {
				hits = append(hits, Hit{hit.TimeMs - max(int64(h.WindowMs)-int64(from.WindowMs), 0), hit.Weight})
			}
		}
	})
	slices.SortFunc(hits, func(a, b Hit) int { return cmp.Compare(a.TimeMs, b.TimeMs) })
	return hits
}

// IsDue reports whether there may be hits to inherit.
func (h Heir) IsDue(r *ringbuf.Record) (due bool) {
	h.each(r, func(Count, int64) { due = true })
	return due
}

// ChargedSince returns those of From that were charged at or after a time, in From's memory.
func (h Heir) ChargedSince(r *ringbuf.Record, timeMs int64) []Count {
	charged := h.From[:0]
	for _, from := range h.From {
		if from.LastChargeMs(r) >= timeMs {
			charged = append(charged, from)
		}
	}
	return charged
}

// Inherit copies each hit to the part of its own origin, so that two copies which both inherit do not double it.
func (h Heir) Inherit(r *ringbuf.Record) {
	h.each(r, func(from Count, afterMs int64) {
		var origins [4]uint64
		for _, origin := range from.origins(origins[:0], r) {
			h.inheritPart(r, r.Part(from.Type, from.WindowMs, origin), afterMs)
		}
	})
}

func (c Count) inheritPart(r *ringbuf.Record, from *ringbuf.Entry, afterMs int64) {
	var mine, theirs room
	var joined [2 * Slots]Hit
	dot, worth, offered := r.Dot(from), from.Worth(), load(r, from, &theirs)
	gained, p := weightAfter(offered.hits, afterMs), part{blurred: offered.blurred}
	if gained == 0 {
		return
	}
	if e := r.Part(c.Type, c.WindowMs, dot.Origin); e != nil {
		p = load(r, e, &mine)
	}
	p.hits = append(append(joined[:0], p.hits...), newest(offered.hits, gained)...)
	p.charged, p.owner = p.charged+gained, Rule
	r.NotePut(p.put(r, c, dot, lastTime(p.hits)+int64(c.WindowMs), min(worth, ringbuf.Heavy)))
}

// Sum returns the weight of some live hits, and how long until all of it has expired.
func (c Count) Sum(hits []Hit, nowMs int64) (used, resetMs int64) {
	if len(hits) == 0 {
		return 0, 0
	}
	return totalWeight(hits), lastTime(hits) + int64(c.WindowMs) - nowMs
}
