package period

import (
	"math"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/op"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

func init() {
	ringbuf.Register(op.Period, ringbuf.Type{
		Parted: true, Packing: &ringbuf.Packing{Next: nextPart, Drop: dropPart},
		ByRule: byRule, Valid: valid, Export: export, Apply: apply, Join: join, WasReset: wasReset, Use: use,
	})
}

// A Put has one part, and its count's header, as uvarints. Format 2 has only the first line.
//
//	charged, given back, reset position, start and length in seconds, 1 if it counts calls, 1 if a rule has charged it
//	lowered, cleared, the unit, 1 if its subject is listed, its calls, its cover
func appendBody(body []byte, h *header, p *part) []byte {
	body = wire.Append(body, uint64(p.charged), uint64(p.givenBack), uint64(p.resetAt), uint64(h.startS), uint64(h.lengthS))
	body = wire.AppendBool(wire.AppendBool(body, h.calls), h.byRule)
	body = wire.AppendBool(wire.Append(body, uint64(p.lowered), uint64(p.cleared), uint64(h.unit)), h.listed)
	return wire.Append(body, uint64(h.callCount), uint64(h.cover))
}

func decode(body []byte) (h header, p part, err error) {
	fields := wire.NewReader(body)
	p.charged = fields.UpTo(maxCharged)
	p.givenBack, p.resetAt = fields.UpTo(p.charged), fields.UpTo(p.charged)
	h.startS, h.lengthS = uint32(fields.UpTo(math.MaxUint32)), uint32(fields.UpTo(math.MaxUint32))
	h.calls, h.byRule = fields.Bool(), fields.Bool()
	if !fields.More() {
		h.unit, h.callCount = unitOfLength(h.lengthS), uint32(min(p.charged, math.MaxUint32))
		return h, p, fields.Err()
	}
	p.lowered = fields.UpTo(maxCharged)
	p.cleared, h.unit, h.listed = fields.UpTo(p.lowered), Unit(fields.UpTo(int64(Forever))), fields.Bool()
	h.callCount, h.cover = uint32(fields.UpTo(math.MaxUint32)), uint32(fields.UpTo(math.MaxUint32))
	return h, p, fields.Err()
}

// unitOfLength is for a period of format 2, which is never cut short.
func unitOfLength(seconds uint32) Unit {
	switch days := seconds / (24 * 60 * 60); {
	case days < 4:
		return Day
	case days < 14:
		return Week
	case days < 100:
		return Month
	}
	return Year
}

func export(body []byte, r ringbuf.Record, e *ringbuf.Entry) []byte {
	return appendBody(body, headerOf(&r, e), &packOf(&r, e).front.part)
}

func valid(o *op.Op) bool {
	_, _, err := decode(o.Body)
	return o.Action == op.Put && err == nil
}

func apply(r *ringbuf.Record, o *op.Op) {
	theirs, p, _ := decode(o.Body)
	e := r.Own(op.Period, o.ID)
	if e == nil {
		e, _ = r.Accept(o, newBytes, newBytes)
		create(r, e, theirs)
	}
	h := headerOf(r, e)
	theirs.used, theirs.usedAtS, theirs.byRule = h.used, uint32(r.Now()/1000), theirs.byRule || h.byRule
	theirs.callCount = max(theirs.callCount, h.callCount)
	*h = theirs
	e = packOf(r, e).put(r, e, o.Dot.Origin, &p)
	r.SetDot(e, o.Dot)
	e.SetWorth(ringbuf.Worth(o.Worth))
	r.SetDeadline(e, o.DeadlineMs)
}

func join(r *ringbuf.Record, e *ringbuf.Entry, o *op.Op, _ *ringbuf.History) (changed bool) {
	theirs, p, _ := decode(o.Body)
	mine := packOf(r, e).find(o.Dot.Origin)
	p = part{
		max(p.charged, mine.charged), max(p.givenBack, mine.givenBack), max(p.resetAt, mine.resetAt),
		max(p.lowered, mine.lowered), max(p.cleared, mine.cleared),
	}
	if p == mine.part {
		return false
	}
	h := headerOf(r, e)
	h.lengthS, h.callCount = min(h.lengthS, theirs.lengthS), max(h.callCount, theirs.callCount)
	h.byRule, h.listed = h.byRule || theirs.byRule, h.listed || theirs.listed
	e = packOf(r, e).put(r, e, o.Dot.Origin, &p)
	r.SetDot(e, op.Dot{Origin: o.Dot.Origin, Batch: mine.dot.Batch})
	r.Absorb(e, o)
	return true
}

func wasReset(r ringbuf.Record, e *ringbuf.Entry, o *op.Op) bool {
	_, theirs, _ := decode(o.Body)
	mine := packOf(&r, e).find(o.Dot.Origin)
	return mine.resetAt > theirs.resetAt && theirs.charged > theirs.givenBack
}

func byRule(r ringbuf.Record, e *ringbuf.Entry) bool { return headerOf(&r, e).byRule }

func use(r ringbuf.Record, e *ringbuf.Entry) ringbuf.Use {
	h := headerOf(&r, e)
	u := ringbuf.Use{LastMs: int64(h.usedAtS) * 1000, SpanMs: h.endMs() - h.startMs(), Amount: h.used}
	if !e.IsMark() && r.Live(e) && !r.IsShadow() {
		u.Calls, u.Kept, u.EndMs = max(h.callCount, 1), h.listed, h.endMs()
	}
	return u
}
