package limit

import (
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/op"
	"github.com/ringlimit/ringlimit/ringbuf/period"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

type periods struct{}

// maxPeriodAgeMs is longer than any period is kept. Not even a total takes a hit that is older.
const maxPeriodAgeMs = 800 * dayMs

// period makes a zero count a limit's as of so long ago, and returns it.
func (p *Pair) period(count *period.Count, r *ringbuf.Record, l *Limit, ageMs int64) *period.Count {
	var room [MaxLimits]period.Calendar
	others, before := room[:0], 0
	for i := 0; i < len(p.Limits) && len(p.Limits) > 1; i++ {
		switch other := &p.Limits[i]; {
		case other.Kind != Period || other.Calls != l.Calls || sharesCount(p.Limits, i):
		case other.Calendar == l.Calendar:
			before = len(others)
		case other.Calendar.Unit() == l.Calendar.Unit():
			others = append(others, other.Calendar)
		}
	}
	var found period.Limit
	found.Calendar, found.Calls, found.ByRule = l.Calendar, l.Calls, p.ByRule && (!p.OverCaller || !l.lifted())
	found.Cover, found.Before, found.After = p.Cover, others[:before], others[before:]
	count.Find(r, &found, r.Shard().WallMs()-min(ageMs, maxPeriodAgeMs, r.Shard().WallMs()))
	return count
}

func (periods) entry(r *ringbuf.Record, p *Pair, l *Limit) (op.Type, uint32) {
	return op.Period, p.period(new(period.Count), r, l, 0).ID
}

func (periods) read(r *ringbuf.Record, p *Pair, l *Limit, amount int64, row *Row) (waitMs int64) {
	count := p.period(new(period.Count), r, l, 0)
	leftMs := count.LeftMs(r.Shard().WallMs())
	row.Used, row.Remaining, row.ResetMs, row.WindowMs = count.Used, max(l.Max-count.Used, 0), 0, count.LengthMs()
	if count.Used > 0 {
		row.ResetMs = leftMs
	}
	if amount <= row.Remaining {
		return 0
	}
	return leftMs
}

func (periods) stillHolds(r *ringbuf.Record, p *Pair, l *Limit) bool {
	return p.AgeMs < maxPeriodAgeMs && r.Shard().WallMs()-p.AgeMs >= p.period(new(period.Count), r, l, 0).StartMs
}

func (periods) charge(r *ringbuf.Record, p *Pair, l *Limit, ch *charge) (resetMs int64) {
	if ch.ageMs >= min(maxPeriodAgeMs, r.Shard().WallMs()+1) {
		return 0
	}
	count := p.period(new(period.Count), r, l, ch.ageMs)
	at := count.Charge(r, period.Charge{Amount: ch.amount, Calls: p.calls(), Listed: p.Listed, Worth: ch.worth})
	ch.id, ch.at[0] = at.ID, at.Charged
	return count.LeftMs(r.Shard().WallMs())
}

// refund gives nothing for a charge of the period before.
func (periods) refund(r *ringbuf.Record, p *Pair, l *Limit, amount, ageMs int64) {
	if count := p.period(new(period.Count), r, l, 0); r.Shard().WallMs()-ageMs >= count.StartMs {
		count.Refund(r, amount)
	}
}

// A line is an amount that some origin has added to one of a run's calendar counts since the run charged it.
// Copies of a receipt join their lines, so what is still to be added is the same whoever works it out, and whenever.
type line struct {
	writer uint64
	number int // tells a writer's lines apart
	count  int // which of the ledger's
	id     uint32
	extra  bool // it is of what a settlement has added beyond the charge, which lies in the period of the settlement
	amount int64
}

func (n *line) append(dst []byte, origin uint64) []byte {
	dst = wire.Append(dst, n.writer^origin, uint64(n.number), uint64(n.count), uint64(n.id))
	return wire.AppendInt(wire.AppendBool(dst, n.extra), n.amount)
}

func readLine(fields *wire.Reader, origin uint64) line {
	return line{
		writer: fields.Uint() ^ origin, number: fields.Below(maxListed), count: fields.Below(maxListed), id: uint32(fields.Uint()),
		extra: fields.Bool(), amount: fields.Int(),
	}
}

// sumLines returns what has been added to a count, and to which period last.
func sumLines(lines []line, count int, extra bool) (sum int64, id uint32) {
	for i := range lines {
		if n := &lines[i]; n.count == count && n.extra == extra {
			sum, id = sum+n.amount, n.id
		}
	}
	return sum, id
}

// revise adds what the call should cost, less what has been added so far. That one rule settles a call, undoes it,
// takes back a second run of it, and corrects two copies that have both done any of those.
func (periods) revise(r *ringbuf.Record, p *Pair, l *Limit, ch *charge, v *revision) {
	note := func(id uint32, extra bool, amount int64) {
		v.run.lines = append(v.run.lines, line{r.Shard().Origin(), len(v.run.lines), v.count, id, extra, amount})
	}
	added, id := sumLines(v.run.lines, v.count, false)
	if owed := min(v.to, ch.amount) - ch.amount - added; owed != 0 {
		if id, ok := v.chargedPeriod(r, p, l, ch, id); ok {
			period.Adjust(r, id, owed, v.mayLackParts)
			note(id, false, owed)
		}
	}
	added, id = sumLines(v.run.lines, v.count, true)
	switch owed := max(v.to-ch.amount, 0) - added; {
	case owed > 0:
		note(v.chargeMore(r, p, l, owed), true, owed)
	case owed < 0 && (id != ch.id || period.Holds(r, ch.position())):
		period.Adjust(r, id, owed, v.mayLackParts)
		note(id, true, owed)
	}
}

func (ch *charge) position() period.Position {
	return period.Position{ID: ch.id, Origin: ch.origin, Charged: ch.at[0]}
}

// chargedPeriod names the count that holds a charge. A presumed one is out of reach, so its count is made if need be.
func (v *revision) chargedPeriod(r *ringbuf.Record, p *Pair, l *Limit, ch *charge, noted uint32) (id uint32, ok bool) {
	switch {
	case v.run.state != presumed:
		return ch.id, period.Holds(r, ch.position())
	case noted != 0:
		return noted, true
	}
	nothing := charge{ageMs: p.AgeMs + max(r.Now()-ch.timeMs, 0)}
	periods{}.charge(r, p, l, &nothing)
	return nothing.id, nothing.id != 0
}

// needsCalendarCount reports whether charging a pair would add one to its record.
func needsCalendarCount(r *ringbuf.Record, p *Pair) bool {
	for i := range p.Limits {
		if l := &p.Limits[i]; l.Kind == Period && l.amount(p) > 0 && p.AgeMs < maxPeriodAgeMs {
			if r.Own(op.Period, p.period(new(period.Count), r, l, p.AgeMs).ID) == nil {
				return true
			}
		}
	}
	return false
}
