// Package period has calendar counts: totals that start again each day, week, month or year.
//
// Each period of each calendar is a count of its own, so a step of the wall clock only chooses another count, and
// loses none. A count has a part for each origin. A part names its period on the wall clock, and is never shifted; only
// its deadline is on the table's clock, and lies at the end of the next period.
package period

import (
	"unsafe"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/op"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// maxCharged keeps the sum of a count's parts far from overflowing.
const maxCharged = 1 << 56

// A part is an entry's payload. Its totals only grow, so two copies merge by the maximum.
type part struct {
	charged, givenBack int64
	resetAt            int64 // charged, as of the last reset
	startMs, endMs     int64
	usedAtS            uint32 // on the table's clock; for eviction only
	calls, byRule      bool
}

const partBytes = int(unsafe.Sizeof(part{}))

func partOf(r *ringbuf.Record, e *ringbuf.Entry) *part {
	return (*part)(unsafe.Pointer(unsafe.SliceData(r.Data(e))))
}

func (p *part) used() int64 { return p.charged - p.givenBack }

// A Count names one period's count in a record.
type Count struct {
	*Span
	Calls bool // it counts calls, not their costs
}

// ID is that of the count's entries.
func (c Count) ID() uint32 {
	if c.Calls {
		return ^c.id
	}
	return c.id
}

// Used is the count's total.
func (c Count) Used(r *ringbuf.Record) (used int64) {
	for e := r.First(); e != nil; e = e.Next() {
		if e.Is(op.Period, c.ID()) && r.Live(e) {
			used += partOf(r, e).used()
		}
	}
	return used
}

// Charge adds to the count. It returns the charge's position in the shard's own part.
func (c Count) Charge(r *ringbuf.Record, amount int64, byRule bool, worth ringbuf.Worth) (position int64) {
	e, fresh := r.Write(op.Period, c.ID(), partBytes, partBytes)
	p := partOf(r, e)
	if fresh {
		p.charged, p.givenBack, p.resetAt = 0, 0, 0
		p.startMs, p.endMs, p.calls, p.byRule = c.StartMs, c.EndMs, c.Calls, false
	}
	p.byRule = p.byRule || byRule
	p.charged, p.usedAtS = min(p.charged+amount, maxCharged), uint32(r.Now()/1000)
	e.Rate(worth)
	r.SetDeadline(e, max(e.DeadlineMs(), r.Now()+c.nextEndMs-r.Shard().WallMs()))
	r.NotePut(e)
	return p.charged
}

// Refund gives back up to amount, from the latest parts first.
func (c Count) Refund(r *ringbuf.Record, amount int64) {
	for amount > 0 {
		var latest *ringbuf.Entry
		for e := range r.Entries() {
			if e.Is(op.Period, c.ID()) && !e.IsMark() {
				latest = e
			}
		}
		if latest == nil {
			return
		}
		amount -= giveBack(r, latest, amount)
	}
}

// GiveBack takes up to amount off an earlier charge, unless a reset has done so.
func GiveBack(r *ringbuf.Record, id uint32, origin uint64, position, amount int64) {
	if e := r.Part(op.Period, id, origin); e != nil && position > partOf(r, e).resetAt {
		giveBack(r, e, amount)
	}
}

// Reset empties a part.
func Reset(r *ringbuf.Record, e *ringbuf.Entry) {
	p := partOf(r, e)
	p.resetAt = p.charged
	e.SetWorth(ringbuf.Vital)
	giveBack(r, e, p.used())
}

func giveBack(r *ringbuf.Record, e *ringbuf.Entry, amount int64) (given int64) {
	p := partOf(r, e)
	given = min(amount, p.used())
	p.givenBack += given
	r.SetMark(e, p.used() == 0)
	r.NotePut(e)
	return given
}

// A Total is what one period has counted.
type Total struct {
	ID             uint32
	StartMs, EndMs int64
	Calls          bool
	Used           int64
}

// Totals appends the total of each period that a record holds.
func Totals(totals []Total, r *ringbuf.Record) []Total {
	first := len(totals)
	for e := range r.Entries() {
		if e.Type() != op.Period || e.IsMark() {
			continue
		}
		p, i := partOf(r, e), first
		for i < len(totals) && totals[i].ID != e.ID() {
			i++
		}
		if i == len(totals) {
			totals = append(totals, Total{ID: e.ID(), StartMs: p.startMs, EndMs: p.endMs, Calls: p.calls})
		}
		totals[i].Used += p.used()
	}
	return totals
}

func init() {
	ringbuf.Register(op.Period, ringbuf.Type{
		Parted: true, ByRule: byRule, Valid: valid, Export: export, Apply: apply, Join: join, Use: use,
	})
}

// A Put's body is seven uvarints: charged, given back, reset position, start and length in seconds,
// 1 if it counts calls, and 1 if a rule has charged it.
func export(body []byte, r ringbuf.Record, e *ringbuf.Entry) []byte {
	p := partOf(&r, e)
	body = wire.Append(body, uint64(p.charged), uint64(p.givenBack), uint64(p.resetAt))
	body = wire.Append(body, uint64(p.startMs/1000), uint64((p.endMs-p.startMs)/1000))
	return wire.AppendBool(wire.AppendBool(body, p.calls), p.byRule)
}

func decode(body []byte) (p part, err error) {
	fields := wire.NewReader(body)
	p.charged = fields.UpTo(maxCharged)
	p.givenBack, p.resetAt = fields.UpTo(p.charged), fields.UpTo(p.charged)
	p.startMs = 1000 * fields.UpTo(ringbuf.Never)
	p.endMs = p.startMs + 1000*fields.UpTo(ringbuf.Never)
	p.calls, p.byRule = fields.Bool(), fields.Bool()
	return p, fields.Err()
}

func valid(o *op.Op) bool {
	p, err := decode(o.Body)
	return o.Action == op.Put && err == nil && o.Mark == (p.used() == 0)
}

func apply(r *ringbuf.Record, o *op.Op) {
	theirs, _ := decode(o.Body)
	e, _ := r.Accept(o, partBytes, partBytes)
	p := partOf(r, e)
	p.charged, p.givenBack, p.resetAt, p.byRule = theirs.charged, theirs.givenBack, theirs.resetAt, theirs.byRule
	p.startMs, p.endMs, p.calls, p.usedAtS = theirs.startMs, theirs.endMs, theirs.calls, uint32(r.Now()/1000)
}

func join(r *ringbuf.Record, e *ringbuf.Entry, o *op.Op, _ *ringbuf.History) (changed bool) {
	theirs, _ := decode(o.Body)
	p := partOf(r, e)
	if theirs.charged <= p.charged && theirs.givenBack <= p.givenBack && theirs.resetAt <= p.resetAt {
		return false
	}
	p.charged, p.givenBack = max(p.charged, theirs.charged), max(p.givenBack, theirs.givenBack)
	p.resetAt, p.byRule = max(p.resetAt, theirs.resetAt), p.byRule || theirs.byRule
	r.Absorb(e, o)
	r.SetMark(e, p.used() == 0)
	return true
}

func byRule(r ringbuf.Record, e *ringbuf.Entry) bool { return partOf(&r, e).byRule }

func use(r ringbuf.Record, e *ringbuf.Entry) ringbuf.Use {
	p := partOf(&r, e)
	return ringbuf.Use{LastMs: int64(p.usedAtS) * 1000, SpanMs: p.endMs - p.startMs, Amount: p.used()}
}
