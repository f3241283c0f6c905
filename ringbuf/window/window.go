// Package window is the exact sliding window: a ring of up to 100 (time, weight) slots.
//
// A count is the sum of its parts, one ring for each origin, and only its origin adds to a part. Nearly every count has
// one. Beside its hits, a part knows the total ever charged to it and the total given back, so a charge or a reset has
// a position in it that no folding or shifting of times can move.
package window

import (
	"cmp"
	"slices"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/op"
)

// MaxMs is the longest window.
const MaxMs = 31 * 24 * 60 * 60 * 1000

// An Owner says who chose a window, which matters when rules change.
type Owner uint8

// The owners.
const (
	Caller Owner = iota
	Rule         // a rule, and perhaps callers too. A window that takes its place inherits its hits
	Narrow       // a rule that covers other calls of the record than the rest of its policy's do
	owners
)

// A Count names one window of a record.
type Count struct {
	Type     op.Type // op.Window or op.CallWindow
	WindowMs uint32
}

// IsWindow reports whether an entry is a part of a window, and of which.
func IsWindow(e *ringbuf.Entry) (Count, bool) {
	return Count{e.Type(), e.ID()}, e.Type() == op.Window || e.Type() == op.CallWindow
}

func (c Count) has(r *ringbuf.Record, e *ringbuf.Entry) bool {
	return e.Is(c.Type, c.WindowMs) && r.Live(e)
}

// Read returns the weight that counts now, and how long until all of it has expired.
func (c Count) Read(r *ringbuf.Record) (used, resetMs int64) {
	var g ring
	for e := r.First(); e != nil; e = e.Next() {
		if c.has(r, e) {
			g.open(r, e)
			used, resetMs = used+g.used(), max(resetMs, g.endMs()-r.Now())
		}
	}
	return used, resetMs
}

// WaitMs is how long until at least weight has expired. The count holds that much.
func (c Count) WaitMs(r *ringbuf.Record, weight int64) int64 {
	var g ring
	parts := 0
	for e := r.First(); e != nil; e = e.Next() {
		if c.has(r, e) && !e.IsMark() {
			g.open(r, e)
			parts++
		}
	}
	if parts == 1 {
		return g.expiryOf(weight) - r.Now()
	}
	var room [2 * Slots]Hit
	return c.ExpiryOf(c.Hits(room[:0], r), weight) - r.Now()
}

// ExpiryOf is when at least weight of some hits will have left the window. They weigh that much.
func (c Count) ExpiryOf(hits []Hit, weight int64) int64 {
	for weight > hits[0].Weight {
		weight, hits = weight-hits[0].Weight, hits[1:]
	}
	return hits[0].TimeMs + int64(c.WindowMs)
}

// Hits appends the live hits of all parts to an empty list.
func (c Count) Hits(dst []Hit, r *ringbuf.Record) []Hit {
	var g ring
	for e := r.First(); e != nil; e = e.Next() {
		if c.has(r, e) {
			g.open(r, e)
			for i := range g.n {
				dst = append(dst, g.hit(i))
			}
		}
	}
	slices.SortFunc(dst, func(a, b Hit) int { return cmp.Compare(a.TimeMs, b.TimeMs) })
	joined := dst[:0]
	for _, h := range dst {
		joined = appendHit(joined, h)
	}
	return joined
}

// A Position is where a charge lies in its part.
type Position struct{ Charged, GivenBack int64 }

// Charge records a hit in the shard's own part. Its time must lie in the window, and is moved up to the part's newest hit.
func (c Count) Charge(r *ringbuf.Record, h *Hit, owner Owner, worth ringbuf.Worth) Position {
	var g ring
	e := r.Own(c.Type, c.WindowMs)
	if e != nil {
		g.open(r, e)
		r.SetMark(e, false)
		h.TimeMs = min(max(h.TimeMs, g.endMs()-g.windowMs), r.Now())
		if h.TimeMs < g.lastMs {
			return chargeEarlier(r, e, &g, *h)
		}
	}
	return c.charge(r, e, &g, *h, owner, worth)
}

// chargeEarlier is for a hit that lies before later ones that were given back. The deadline stays, to keep those away.
func chargeEarlier(r *ringbuf.Record, e *ringbuf.Entry, g *ring, h Hit) Position {
	var room room
	p := g.part(&room)
	p.hits, p.charged = appendHit(p.hits, h), p.charged+h.Weight
	r.Touch(e)
	r.NotePut(p.store(r, e, false))
	return Position{p.charged, p.givenBack}
}

// charge takes the own part, opened, or nil.
func (c Count) charge(r *ringbuf.Record, e *ringbuf.Entry, g *ring, h Hit, owner Owner, worth ringbuf.Worth) Position {
	again := e != nil && g.lastMs == h.TimeMs
	if e == nil {
		e = c.create(r, g, owner)
	}
	at, used := Position{g.charged() + h.Weight, g.givenBack()}, g.used()+h.Weight
	if owner == Caller {
		owner = g.state.owner()
	}
	g.state.setOwner(owner)
	e = add(r, e, g, h, at.Charged)
	e.Rate(worth)
	r.Touch(e)
	if brief := c.WindowMs <= briefMs; r.Journals(brief) {
		var room [hitBodyBytes]byte
		body := hitBody{h.Weight, at.Charged, used, owner}
		if again {
			body.absorbLast(r, e)
		}
		r.NoteChange(e, body.append(room[:0]), brief)
	}
	return at
}

// create adds an empty part and opens it.
func (c Count) create(r *ringbuf.Record, g *ring, owner Owner) *ringbuf.Entry {
	least, most := sizes(plain, c.WindowMs, 1, false)
	e := r.Add(c.Type, c.WindowMs, least, most)
	g.clear(r, e, owner)
	return e
}

// add records a hit in an opened part, and returns where the entry is now.
func add(r *ringbuf.Record, e *ringbuf.Entry, g *ring, h Hit, charged int64) *ringbuf.Entry {
	if g.tryAdd(h, charged) {
		r.SetDeadline(e, h.TimeMs+g.windowMs)
		return e
	}
	return rebuildWith(r, e, g, h, charged)
}

// rebuildWith is apart from add so that only the rare call pays for the large frame.
//
//go:noinline
func rebuildWith(r *ringbuf.Record, e *ringbuf.Entry, g *ring, h Hit, charged int64) *ringbuf.Entry {
	var room room
	p := g.part(&room)
	p.hits, p.charged = appendHit(p.hits, h), charged
	r.SetDeadline(e, h.TimeMs+g.windowMs)
	return p.store(r, e, true)
}

// A Verdict is the answer of Take.
type Verdict struct {
	Used, RetryMs, ResetMs int64
}

// Take is the direct path of the usual call: it charges a weight from 1 to most if the count has room for it.
// It does nothing, and returns false, unless the record is empty or holds only this count's own part.
func (c Count) Take(r *ringbuf.Record, weight, most int64, owner Owner, v *Verdict) (done bool) {
	var g ring
	e, used := r.First(), int64(0)
	switch {
	case e == nil && r.Shard().Table().Full(), e != nil && e.Next() != nil:
		return false
	case e == nil:
	case !r.Live(e):
		e = nil
	case !e.Is(c.Type, c.WindowMs) || e.IsMark() || !r.Owns(e):
		return false
	default:
		g.open(r, e)
		used = g.used()
	}
	if over := used + weight - most; over > 0 {
		r.Raise(e, ringbuf.Vital)
		*v = Verdict{Used: used, RetryMs: g.expiryOf(over) - r.Now(), ResetMs: g.endMs() - r.Now()}
		return true
	}
	c.charge(r, e, &g, Hit{r.Now(), weight}, owner, ringbuf.WorthOf(used+weight, most))
	*v = Verdict{Used: used + weight, ResetMs: int64(c.WindowMs)}
	return true
}

// origins lists the origins of the count's parts, the one that was charged last first.
func (c Count) origins(dst []uint64, r *ringbuf.Record) []uint64 {
	var room [4]*ringbuf.Entry
	parts := room[:0]
	for e := r.First(); e != nil; e = e.Next() {
		if c.has(r, e) {
			parts = append(parts, e)
		}
	}
	slices.SortFunc(parts, func(a, b *ringbuf.Entry) int { return cmp.Compare(b.DeadlineMs(), a.DeadlineMs()) })
	for _, e := range parts {
		dst = append(dst, r.Dot(e).Origin)
	}
	return dst
}
