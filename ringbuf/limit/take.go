package limit

import "github.com/ringlimit/ringlimit/ringbuf"

// take charges every pair of a call that is admitted, and otherwise those that have Force.
func (c *Call) take(s *ringbuf.Shard, admit, fits bool) {
	receipted := c.hasID() && (admit || c.isForced())
	undoable, ch := admit && c.Undoable, &c.charge
	ch.holdID, ch.revisable = 0, receipted || undoable
	if receipted {
		ch.holdID, ch.untilMs = c.holdID(), s.Now()+int64(c.ID.HoldMs)
		if row := Binding(c.Rows); admit && row != nil {
			ch.untilMs += row.RetryMs
		}
	}
	if undoable {
		c.Charges = c.appendUndoHead(c.Charges, s, ch.holdID)
	}
	placesAt := len(c.Charges)
	c.takePairs(s, admit)
	c.noteTenants(s, admit)
	c.conclude(s, fits)
	if receipted {
		c.ledger = appendLedger(c.ledger[:0], ch.holdID, c.Charges[placesAt:], c.Pairs, admit, c.ID.Key.User)
		c.leaveReceipt(s, admit)
	}
	if !undoable {
		c.Charges = c.Charges[:0]
	}
}

func (c *Call) takePairs(s *ringbuf.Shard, admit bool) {
	var own []Row
	for i, rows := 0, c.Rows; i < len(c.Pairs); i++ {
		p := &c.Pairs[i]
		if own, rows = rowsOf(i, rows); len(p.Limits) == 0 {
			continue
		}
		r := c.reopen(s, i)
		if admit {
			c.chargePair(r, p, own)
			continue
		}
		if p.Force {
			p.Cost, p.Unforced = p.ForcedCost(), 0
			c.chargePair(r, p, own)
		}
		c.deny(r, p, own)
	}
}

// rowsOf cuts the rows of one pair off the front of a list.
func rowsOf(pair int, rows []Row) (own, rest []Row) {
	n := 0
	for n < len(rows) && rows[n].Pair == pair {
		n++
	}
	return rows[:n], rows[n:]
}

// chargePair charges every limit of a pair, and brings its rows up to date.
func (c *Call) chargePair(r *ringbuf.Record, p *Pair, rows []Row) {
	ch, resetMs := &c.charge, int64(0)
	for i := range p.Limits {
		l := &p.Limits[i]
		ch.amount, ch.worth, ch.ageMs, ch.id = l.amount(p), ringbuf.Heavy, p.AgeMs, 0
		clear(ch.at[:])
		if l.Kind == Concurrent && ch.holdID == 0 {
			ch.amount, c.Unheld = 0, true
		}
		var row *Row
		if !l.lifted() {
			row, rows = &rows[0], rows[1:]
			row.Remaining = max(row.Remaining-ch.amount, 0)
			ch.worth = ringbuf.WorthOf(row.Capacity-row.Remaining, row.Capacity)
		}
		if ch.amount > 0 && !sharesCount(p.Limits, i) {
			resetMs = counters[l.Kind].charge(r, p, l, ch)
		}
		switch {
		case row != nil && p.AgeMs > 0:
			counters[l.Kind].read(r, p, &row.Limit, 0, row)
		case row != nil && ch.amount > 0:
			row.ResetMs = resetMs
		}
		if ch.revisable {
			c.noteCharge(r, l, resetMs)
		}
	}
}

// noteCharge writes down the place of the charge that a limit has just got. It counts for resetMs.
func (c *Call) noteCharge(r *ringbuf.Record, l *Limit, resetMs int64) {
	ch := &c.charge
	ch.lockedOut = l.LockoutMs > 0 && l.lockout().LeftMs(r) > 0
	c.Charges = ch.appendPlace(c.Charges)
	if l.LockoutMs > 0 && ch.holdID != 0 && c.ID.Reserved && ch.amount > 0 && resetMs > 0 {
		l.pending().Take(r, ch.holdID, min(ch.untilMs, r.Now()+resetMs))
	}
}

// deny has the limits that denied start their lockouts, and keeps their counts longest at the memory cap.
// The rows of a pair with Force become those of a next call of cost 1.
func (c *Call) deny(r *ringbuf.Record, p *Pair, rows []Row) {
	for i := range rows {
		row := &rows[i]
		if !row.Allowed && c.Action == Take {
			noteDenial(r, p, row)
		}
		if fitted := row.Allowed; p.Force {
			c.read(r, p, 1, row)
			row.Forced(fitted)
		}
	}
}

func noteDenial(r *ringbuf.Record, p *Pair, row *Row) {
	l := &row.Limit
	if e := r.Find(counters[l.Kind].entry(r, p, l)); e != nil {
		r.Raise(e, ringbuf.Vital)
	}
	if l.LockoutMs == 0 || row.RetryMs < 0 || p.AgeMs > 0 || l.lockout().LeftMs(r) > 0 {
		return
	}
	if open, _, _ := l.pending().Open(r); open == 0 { // or their settlements might end it at once
		l.lockout().Start(r, l.LockoutMs)
		row.lockOut(int64(l.LockoutMs))
	}
}
