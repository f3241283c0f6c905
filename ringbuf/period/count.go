package period

import (
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/op"
)

// A Limit is what finding a count needs to know of a calendar limit.
//
// A period that has begun runs to the end that it began with, though the zone's data or the rule's calendar changes.
// So a limit's count is one that its own calendar began. Failing that, a rule's limit carries on with a count of its
// unit that a rule began for the same calls, and that no other limit of the call has.
type Limit struct {
	Calendar Calendar
	Calls    bool // it counts calls, not their costs
	ByRule   bool
	Cover    uint32 // stands for which of the record's calls the rule is for
	// Before and After are the calendars of the call's other limits that have the same unit and Calls.
	Before, After []Calendar
}

// A Count is a limit's count at some moment. The record may not have it yet.
type Count struct {
	ID uint32
	Bounds
	Used int64

	keepUntilMs int64
	header      header // for a new one
}

// stubShare: after a change of calendar, what is left of a period joins the next if it is under 1/stubShare of a whole.
const stubShare = 10

// Find makes a zero Count a limit's, at a time on the wall clock.
func (c *Count) Find(r *ringbuf.Record, l *Limit, wallMs int64) {
	span := l.Calendar.At(wallMs)
	c.keepUntilMs = span.nextEndMs
	c.header.cover, c.header.unit, c.header.calls, c.header.byRule = l.Cover, l.Calendar.Unit(), l.Calls, l.ByRule
	found := l.findOwn(c, r, l.Calendar, span, wallMs)
	if c.Used == 0 && !l.adopt(c, r, wallMs) && !found { // an empty count may be all that a denied call has left
		l.begin(c, r, span, wallMs)
	}
	if c.EndMs >= c.keepUntilMs {
		c.keepUntilMs = c.EndMs + span.EndMs - span.StartMs
	}
	c.Used = max(c.Used, 0)
}

// alike returns the header of a live count that has the limit's unit and Calls, or nil.
func (l *Limit) alike(r *ringbuf.Record, e *ringbuf.Entry) *header {
	if e.Type() != op.Period || !r.Live(e) {
		return nil
	}
	if h := headerOf(r, e); h.calls == l.Calls && h.unit == l.Calendar.Unit() {
		return h
	}
	return nil
}

func (l *Limit) idOf(startID uint32) uint32 {
	if l.Calls {
		return ^startID
	}
	return startID
}

func (l *Limit) isOf(calendar Calendar, e *ringbuf.Entry, h *header) bool {
	return e.ID() == l.idOf(calendar.get().idAt(h.startMs()))
}

// findOwn sums the running counts that a calendar began, and names the one that ends first. There are several only
// where nodes with different zone data have each begun one.
func (l *Limit) findOwn(c *Count, r *ringbuf.Record, calendar Calendar, span *Span, wallMs int64) (found bool) {
	for e := r.First(); e != nil; e = e.Next() {
		h := l.alike(r, e)
		if h == nil || !h.holds(wallMs) || e.ID() != l.idOf(span.id) && !l.isOf(calendar, e, h) {
			continue
		}
		if !found || h.endMs() < c.EndMs {
			c.ID, c.StartMs, c.EndMs = e.ID(), h.startMs(), h.endMs()
		}
		c.Used, found = c.Used+h.used, true
	}
	return found
}

// isOrphan reports whether the limit may carry on with a count that its own calendar did not begin.
func (l *Limit) isOrphan(e *ringbuf.Entry, h *header) bool {
	if !l.ByRule || !h.byRule || h.cover != l.Cover || e.IsMark() {
		return false
	}
	for _, others := range [...][]Calendar{l.Before, l.After} {
		for _, other := range others {
			if l.isOf(other, e, h) {
				return false
			}
		}
	}
	return true
}

// adopt names a running orphan. The limits of a call that have no count of their own take one each, in order.
func (l *Limit) adopt(c *Count, r *ringbuf.Record, wallMs int64) (found bool) {
	taken := 0
	for _, other := range l.Before {
		var own Count
		if l.findOwn(&own, r, other, other.At(wallMs), wallMs); own.Used == 0 {
			taken++
		}
	}
	for e := r.First(); e != nil; e = e.Next() {
		h := l.alike(r, e)
		if h == nil || !h.holds(wallMs) || !l.isOrphan(e, h) || l.isOf(l.Calendar, e, h) {
			continue
		}
		if taken--; taken < 0 {
			c.ID, c.StartMs, c.EndMs, c.Used = e.ID(), h.startMs(), h.endMs(), h.used
			return true
		}
	}
	return false
}

// begin names a new count. It has the calendar's span, less what the counts before and after it have covered.
func (l *Limit) begin(c *Count, r *ringbuf.Record, span *Span, wallMs int64) {
	c.ID, c.StartMs, c.EndMs = l.idOf(span.id), span.StartMs, span.EndMs
	nextMs := span.nextEndMs
	for e := r.First(); e != nil; e = e.Next() {
		h := l.alike(r, e)
		switch {
		case h == nil || h.endMs() <= c.StartMs || h.holds(wallMs) || !l.isOf(l.Calendar, e, h) && !l.isOrphan(e, h):
		case h.endMs() <= wallMs:
			c.StartMs = h.endMs()
			c.ID = l.idOf(l.Calendar.get().idAt(c.StartMs))
		default:
			nextMs = min(nextMs, h.startMs())
		}
	}
	if (c.EndMs-c.StartMs)*stubShare < span.EndMs-span.StartMs {
		c.EndMs = span.nextEndMs
	}
	c.EndMs = min(c.EndMs, nextMs)
}
