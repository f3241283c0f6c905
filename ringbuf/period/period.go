// Package period has calendar counts: totals that start again each day, week, month or year.
//
// Each period is a count of its own, so a step of the wall clock only chooses another count, and loses none. A count
// keeps the span that it began with, on the wall clock, and is never shifted; only its deadline is on the table's
// clock, and lies at the end of the next period.
//
// A count is one entry. It packs a part for each origin that has written to it, and keeps their sum.
package period

import (
	"math"
	"slices"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/op"
)

// A Charge is an amount for a count, and what eviction and regions need to know of it.
type Charge struct {
	Amount int64
	Calls  uint32 // that it stands for
	Listed bool   // a rule or a group names the count's subject
	Worth  ringbuf.Worth
}

// A Position is where a charge lies: in which count, in whose part, and how far into that.
type Position struct {
	ID      uint32
	Origin  uint64
	Charged int64
}

// Charge adds to the shard's own part of the count, which it makes if there is none.
// It charges nothing, and returns the zero Position, if the count is no longer kept.
func (c *Count) Charge(r *ringbuf.Record, ch Charge) Position {
	if c.keepUntilMs <= r.Shard().WallMs() {
		return Position{}
	}
	e := r.Own(op.Period, c.ID)
	if e == nil {
		e = r.Add(op.Period, c.ID, newBytes, newBytes)
		c.header.startS, c.header.lengthS = uint32(c.StartMs/1000), uint32((c.EndMs-c.StartMs)/1000)
		create(r, e, c.header)
	}
	h := headerOf(r, e)
	h.listed, h.byRule = ch.Listed, h.byRule || c.header.byRule
	h.callCount, h.usedAtS = uint32(min(int64(h.callCount)+int64(ch.Calls), math.MaxUint32)), uint32(r.Now()/1000)
	e.Rate(ch.Worth)
	if c.Endless() {
		r.SetDeadline(e, ringbuf.Never)
	} else {
		r.SetDeadline(e, max(e.DeadlineMs(), r.Now()+c.keepUntilMs-r.Shard().WallMs()))
	}
	return Position{c.ID, r.Shard().Origin(), add(r, e, ch.Amount)}
}

// add puts a signed amount in the shard's own part, and returns what that has been charged.
func add(r *ringbuf.Record, e *ringbuf.Entry, amount int64) (charged int64) {
	k := packOf(r, e)
	p := k.find(r.Shard().Origin()).part
	if amount >= 0 {
		p.charged = min(p.charged+amount, maxCharged)
	} else {
		p.lowered = min(p.lowered-amount, maxCharged)
	}
	again := r.IsInBatch(e)
	e = k.put(r, e, r.Shard().Origin(), &p)
	r.Touch(e)
	if !r.Journals(false) {
		return p.charged
	}
	if again {
		r.Retract(e, func(action op.Action, _ int64, _ []byte) bool { return action == op.Put })
	}
	var room [usualBytes]byte
	r.NotePutOf(e, appendBody(room[:0], headerOf(r, e), &p))
	return p.charged
}

// Holds reports whether the record has a charge, and no reset has taken it away.
func Holds(r *ringbuf.Record, at Position) bool {
	e := r.Own(op.Period, at.ID)
	if e == nil {
		return false
	}
	p := packOf(r, e).find(at.Origin)
	return p.resetAt < at.Charged && at.Charged <= p.charged
}

// Adjust corrects a count that the record has by a signed amount, in the shard's own part. Totals that are given back
// merge by the maximum, so two copies that did that to another origin's part would hide each other's.
//
// A refund or a reset may have taken the charge off already. Then the count stops at 0, or it would hide later hits,
// unless the record may lack parts. Without one it must not stop: its sum is only too low for a while, as when both
// sides of a split in another region have settled one call.
func Adjust(r *ringbuf.Record, id uint32, amount int64, mayLackParts bool) {
	e := r.Own(op.Period, id)
	if e == nil {
		return
	}
	if least := -max(headerOf(r, e).used, 0); amount < least && !mayLackParts && hasGivenBack(r, e) {
		amount = least
	}
	add(r, e, amount)
}

func hasGivenBack(r *ringbuf.Record, e *ringbuf.Entry) bool {
	var room [4]row
	return slices.ContainsFunc(rowsOf(room[:0], r, e), func(w row) bool { return w.givenBack > 0 })
}

// Refund gives back up to amount, from the parts that were written last. Of refunds that two copies make from one
// part, only the larger counts, so none frees a hit twice.
func (c *Count) Refund(r *ringbuf.Record, amount int64) {
	e := r.Find(op.Period, c.ID)
	if e == nil {
		return
	}
	amount = min(amount, headerOf(r, e).used)
	changeParts(r, e, func(p part) part {
		given := max(min(amount, p.charged-p.givenBack), 0)
		p.givenBack, amount = p.givenBack+given, amount-given
		return p
	})
}

// Reset empties a count, and leaves a mark of how far each part had got.
func Reset(r *ringbuf.Record, e *ringbuf.Entry) {
	e.SetWorth(ringbuf.Vital)
	changeParts(r, e, func(p part) part {
		p.givenBack, p.resetAt, p.cleared = p.charged, p.charged, p.lowered
		return p
	})
}

// ResetEmpty resets the counts that are empty for some other reason, so that no settlement of their charges takes off later ones.
func ResetEmpty(r *ringbuf.Record) {
	var ids []uint32
	for e := range r.Entries() {
		if e.Type() == op.Period && e.IsMark() {
			ids = append(ids, e.ID())
		}
	}
	for _, id := range ids {
		Reset(r, r.Own(op.Period, id))
	}
}

// changeParts journals each part that a function changes.
func changeParts(r *ringbuf.Record, e *ringbuf.Entry, change func(part) part) {
	var room [4]row
	for _, old := range rowsOf(room[:0], r, e) {
		if p := change(old.part); p != old.part {
			e = packOf(r, e).put(r, e, old.dot.Origin, &p)
			r.SetDot(e, old.dot)
			r.NotePut(e)
		}
	}
}

// A Total is what one period has counted.
type Total struct {
	ID uint32
	Bounds
	Unit  Unit
	Calls bool
	Used  int64
}

// Totals appends the total of each period that has counted anything in a record.
func Totals(totals []Total, r *ringbuf.Record) []Total {
	for e := range r.Entries() {
		if e.Type() != op.Period {
			continue
		}
		if h := headerOf(r, e); h.used > 0 {
			totals = append(totals, Total{e.ID(), Bounds{h.startMs(), h.endMs()}, h.unit, h.calls, h.used})
		}
	}
	return totals
}
