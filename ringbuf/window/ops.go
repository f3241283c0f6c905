package window

import (
	"encoding/binary"
	"math"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/op"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// The bodies of ops are uvarints. An op's deadline is one window after the part's last charge.
//
//	Change   a hit at that time: its weight, the totals charged and in use with it, the owner
//	Put      the totals charged and given back, the reset position, the owner; then for each hit, oldest first,
//	         how long before the last charge it lies, and its weight
const (
	hitBodyBytes = 4 * binary.MaxVarintLen64
	// briefMs is the longest window whose hits a log under pressure may leave out.
	briefMs  = 10_000
	maxTotal = math.MaxInt64 / 4
)

func init() {
	definition := ringbuf.Type{
		Parted: true, ByRule: byRule, Valid: valid, Export: export, Apply: apply, Join: join, WasReset: wasReset, Use: use,
	}
	ringbuf.Register(op.Window, definition)
	ringbuf.Register(op.CallWindow, definition)
}

type hitBody struct {
	weight, charged, used int64
	owner                 Owner
}

func (h *hitBody) append(body []byte) []byte {
	return wire.Append(body, uint64(h.weight), uint64(h.charged), uint64(h.used), uint64(h.owner))
}

// absorbLast makes one hit of this and the journal's last, if that is the part's hit before, at the same time.
func (h *hitBody) absorbLast(r *ringbuf.Record, e *ringbuf.Entry) {
	r.Retract(e, func(action op.Action, deadlineMs int64, body []byte) bool {
		var last hitBody
		follows := action == op.Change && deadlineMs == e.DeadlineMs() && last.decode(body) && last.charged+h.weight == h.charged
		if !follows || last.weight+h.weight > min(h.used, saturated(e.ID())) {
			return false
		}
		h.weight += last.weight
		return true
	})
}

func (h *hitBody) decode(body []byte) (ok bool) {
	fields := wire.NewReader(body)
	h.weight, h.charged = fields.UpTo(1<<maxWeightBits), fields.UpTo(maxTotal)
	h.used, h.owner = fields.UpTo(h.charged), Owner(fields.Below(int(owners)))
	return fields.Err() == nil && h.weight > 0 && h.weight <= h.used
}

func export(body []byte, r ringbuf.Record, e *ringbuf.Entry) []byte {
	var g ring
	g.open(&r, e)
	resetAt := int64(0)
	if g.totals != nil {
		resetAt = g.totals.resetAt
	}
	body = wire.Append(body, uint64(g.charged()), uint64(g.givenBack()), uint64(resetAt), uint64(g.state.owner()))
	for i := range g.n {
		h := g.hit(i)
		body = wire.Append(body, uint64(g.lastMs-h.TimeMs), uint64(h.Weight))
	}
	return body
}

// decodePart reads a Put. It leaves out the hits that have expired by nowMs, and lets none be later than that.
func decodePart(o *op.Op, nowMs int64, room *room) (p part, ok bool) {
	fields, windowMs := wire.NewReader(o.Body), int64(o.ID)
	p.charged = fields.UpTo(maxTotal)
	p.givenBack, p.resetAt = fields.UpTo(p.charged), fields.UpTo(p.charged)
	p.owner, p.blurred, p.hits = Owner(fields.Below(int(owners))), true, room[:0]
	left := p.charged
	for slots, ageMs := 0, windowMs-1; fields.More(); slots++ {
		ageMs = fields.UpTo(ageMs)
		weight := fields.UpTo(min(saturated(o.ID), left))
		if slots == Slots || weight == 0 {
			return p, false
		}
		left -= weight
		if expiryMs := o.DeadlineMs - ageMs; expiryMs > nowMs {
			p.hits = appendHit(p.hits, Hit{min(expiryMs-windowMs, nowMs), weight})
		}
	}
	return p, fields.Err() == nil
}

func valid(o *op.Op) bool {
	if o.ID < 1 || o.ID > MaxMs {
		return false
	}
	if o.Action == op.Change {
		var h hitBody
		return h.decode(o.Body) && !o.Mark
	}
	return validPut(o)
}

func validPut(o *op.Op) bool {
	var room room
	_, ok := decodePart(o, ringbuf.Never, &room)
	return ok
}

func apply(r *ringbuf.Record, o *op.Op) {
	o.DeadlineMs = min(o.DeadlineMs, r.Now()+int64(o.ID))
	if o.Action == op.Change {
		applyHit(r, o)
	} else {
		applyPut(r, o)
	}
}

func applyPut(r *ringbuf.Record, o *op.Op) {
	var room room
	p, _ := decodePart(o, r.Now(), &room)
	p.put(r, Count{o.Type, o.ID}, o.Dot, o.DeadlineMs, ringbuf.Worth(o.Worth))
}

// put makes p the part of an origin, whether or not the record has one.
func (p *part) put(r *ringbuf.Record, c Count, dot op.Dot, deadlineMs int64, worth ringbuf.Worth) *ringbuf.Entry {
	f, slots := p.shape(c.WindowMs)
	least, most := sizes(f, c.WindowMs, slots, false)
	e, _ := r.Accept(&op.Op{Type: c.Type, ID: c.WindowMs, Dot: dot, DeadlineMs: deadlineMs, Worth: uint8(worth)}, least, most)
	p.write(r, e, f)
	return e
}

func applyHit(r *ringbuf.Record, o *op.Op) {
	var h hitBody
	h.decode(o.Body)
	var g ring
	e := r.Part(o.Type, o.ID, o.Dot.Origin)
	if e != nil {
		g.open(r, e)
	}
	if e != nil && g.charged() <= h.charged-h.weight && g.givenBack() <= h.charged-h.used {
		o.DeadlineMs = max(o.DeadlineMs, e.DeadlineMs())
		r.Stamp(e, o)
	} else { // for the writer this is a new part, though we may still hold its last one
		least, most := sizes(plain, o.ID, 1, false)
		e, _ = r.Accept(o, least, most)
		g.clear(r, e, h.owner)
	}
	// Hits reach us late, so we may still hold some that had expired for the writer. They would overfill the ring.
	for g.n > 0 && g.used()-g.hit(0).Weight >= h.used-h.weight {
		g.dropOldest(g.hit(0).Weight)
	}
	g.state.setOwner(h.owner)
	*g.state |= blurredBit
	add(r, e, &g, Hit{o.DeadlineMs - g.windowMs, h.weight}, h.charged)
}

func wasReset(r ringbuf.Record, e *ringbuf.Entry, o *op.Op) bool {
	var mine, theirs room
	p, _ := decodePart(o, r.Now(), &theirs)
	return len(p.hits) > 0 && load(&r, e, &mine).resetAt > p.resetAt
}

func byRule(r ringbuf.Record, e *ringbuf.Entry) bool { return OwnerOf(&r, e) != Caller }

func use(r ringbuf.Record, e *ringbuf.Entry) ringbuf.Use {
	var g ring
	g.view(&r, e)
	return ringbuf.Use{LastMs: g.lastMs, SpanMs: g.windowMs, Amount: g.used()}
}
