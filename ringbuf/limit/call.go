package limit

import (
	"slices"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// A Call is a question to the limits of some keys of one shard. It can be run again, and keeps its buffers.
type Call struct {
	Action   Action
	Pairs    []Pair // with distinct keys
	DelayMs  uint32 // how far ahead the call may take a bucket's tokens
	ID       ID
	Undoable bool // fill in Charges

	// The answer, good until the next Run.
	Decision Decision
	Rows     []Row  // one for each limit, in order
	Charges  []byte // for Undo; empty if the call charged nothing that can be undone
	Repeat   bool   // the answer is that of an earlier call with this ID
	Note     []byte // of that earlier call
	Unheld   bool   // a concurrent limit was checked, but the call has no ID to hold a place with

	record  ringbuf.Record
	open    int // the pair whose record that is
	charge  charge
	scratch []byte
	details []byte
	walk    ledgerWalk

	overtaken   bool // by its settlement, which takes effect once the call is charged
	settledCost int64
}

// Run answers the call on a locked shard: it checks every limit, and then charges all of them or none.
// After an error nothing is charged.
func (c *Call) Run(s *ringbuf.Shard) error {
	c.Rows, c.Charges, c.Repeat, c.Unheld = c.Rows[:0], c.Charges[:0], false, false
	if c.hasID() {
		if answered, err := c.repeat(s); answered || err != nil {
			return err
		}
	}
	fits, err := c.check(s)
	if err != nil {
		return err
	}
	switch {
	case c.Action == Take && fits:
		c.admit(s)
	case c.Action == Take || c.Action == Denied:
		c.deny(s)
	}
	c.Decision.Describe(fits, Binding(c.Rows))
	return nil
}

func (c *Call) hasID() bool { return c.Action == Take && c.ID.Key.Kind == ringbuf.Receipt }

// reopen points record at a pair. The last one opened needs no second look-up, as no other has changed since.
func (c *Call) reopen(s *ringbuf.Shard, pair int) *ringbuf.Record {
	if c.open != pair {
		c.record, c.open = s.Open(&c.Pairs[pair].Key), pair
	}
	return &c.record
}

// check makes the rows. A refund is made first, and its rows are for a next call of cost 1.
func (c *Call) check(s *ringbuf.Shard) (fits bool, err error) {
	fits, c.open = true, -1
	for i := range c.Pairs {
		p := &c.Pairs[i]
		if len(p.Limits) == 0 {
			continue
		}
		r, cost := c.reopen(s, i), p.Cost
		if err := fitWindows(r, p, c.Action); err != nil {
			return false, err
		}
		if c.Action == Refund {
			refund(r, p)
			cost = 1
		}
		for j := range p.Limits {
			if l := &p.Limits[j]; !l.lifted() {
				c.Rows = slices.Grow(c.Rows, 1)[:len(c.Rows)+1]
				row := &c.Rows[len(c.Rows)-1]
				row.Pair, row.Limit = i, *l
				c.read(r, cost, row)
				fits = fits && row.Allowed
			}
		}
	}
	return fits, nil
}

func refund(r *ringbuf.Record, p *Pair) {
	if p.ByRule {
		refundRetired(r, p)
	}
	for i := range p.Limits {
		if l := &p.Limits[i]; p.Cost > 0 && !l.countsCalls() && !sharesCount(p.Limits, i) {
			counters[l.Kind].refund(r, l, int64(p.Cost), int64(p.AgeMs))
		}
	}
}

// sharesCount reports whether a limit has the same count as the one before, as two buckets of one period have.
func sharesCount(limits []Limit, i int) bool {
	return i > 0 && limits[i].Kind == Bucket && compareCounts(limits[i-1], limits[i]) == 0
}

// read fills in what a row's limit says of a cost.
func (c *Call) read(r *ringbuf.Record, cost uint32, row *Row) {
	l := &row.Limit
	amount := l.amount(cost)
	row.Capacity, row.Delayed = l.Capacity(), false
	if amount > row.Capacity {
		counters[l.Kind].read(r, l, 0, row)
		row.RetryMs = -1
	} else {
		row.RetryMs = counters[l.Kind].read(r, l, amount, row)
	}
	row.Allowed = row.RetryMs == 0
	if l.Kind == Bucket && row.RetryMs > 0 {
		row.allowDelay(int64(c.DelayMs))
	}
	if l.LockoutMs > 0 {
		row.lockOut(l.lockout(r).LeftMs(r))
	}
}

func (r *Row) allowDelay(delayMs int64) {
	if r.RetryMs <= delayMs {
		r.Allowed, r.Delayed = true, true
	} else {
		r.RetryMs -= delayMs
	}
}

func (r *Row) lockOut(leftMs int64) {
	if leftMs == 0 {
		return
	}
	switch {
	case r.Allowed:
		r.RetryMs = leftMs
	case r.RetryMs > 0:
		r.RetryMs = max(r.RetryMs, leftMs)
	}
	r.Allowed, r.Delayed, r.Remaining, r.ResetMs = false, false, 0, max(r.ResetMs, leftMs)
}

// rowsOf cuts the rows of one pair off the front of a list.
func rowsOf(pair int, rows []Row) (own, rest []Row) {
	n := 0
	for n < len(rows) && rows[n].Pair == pair {
		n++
	}
	return rows[:n], rows[n:]
}

// admit charges a call that fits.
func (c *Call) admit(s *ringbuf.Shard) {
	c.charge.holdID = 0
	keepLedger := c.Undoable || c.hasID()
	if c.hasID() {
		c.charge.holdID = c.ID.holdID()
		c.Decision.Describe(true, Binding(c.Rows))
		c.charge.untilMs = s.Now() + c.Decision.RetryMs + int64(c.ID.HoldMs)
	}
	if c.Undoable {
		c.Charges = c.appendUndoHead(c.Charges, s.Now())
	}
	ledgerAt := len(c.Charges)
	if keepLedger {
		c.Charges = wire.Append(c.Charges, s.Origin(), c.charge.holdID)
	}
	var own []Row
	for i, rows := 0, c.Rows; i < len(c.Pairs); i++ {
		own, rows = rowsOf(i, rows)
		if p := &c.Pairs[i]; len(p.Limits) > 0 {
			c.chargePair(c.reopen(s, i), p, own, keepLedger)
		}
	}
	if c.hasID() {
		c.leaveReceipt(s, c.Charges[ledgerAt:])
	}
	if !c.Undoable {
		c.Charges = c.Charges[:0]
	}
}

// chargePair charges every limit of a pair, and brings its rows up to date.
func (c *Call) chargePair(r *ringbuf.Record, p *Pair, rows []Row, keepLedger bool) {
	if keepLedger {
		c.Charges = appendPair(c.Charges, p)
	}
	ch, resetMs := &c.charge, int64(0)
	ch.owner = p.owner()
	for i := range p.Limits {
		l := &p.Limits[i]
		ch.amount, ch.worth = l.amount(p.Cost), ringbuf.Heavy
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
			resetMs = counters[l.Kind].charge(r, l, ch)
		}
		if ch.amount > 0 && row != nil {
			row.ResetMs = resetMs
		}
		if keepLedger {
			c.Charges = appendCharge(c.Charges, l, ch)
		}
	}
}

// deny charges the pairs that have Force, whose rows are then for a next call of cost 1. The limits that denied
// start their lockouts, and their counts are kept longest at the memory cap.
func (c *Call) deny(s *ringbuf.Shard) {
	c.charge.holdID = 0
	var own []Row
	for i, rows := 0, c.Rows; i < len(c.Pairs); i++ {
		if own, rows = rowsOf(i, rows); len(c.Pairs[i].Limits) == 0 {
			continue
		}
		p, r := &c.Pairs[i], c.reopen(s, i)
		if p.Force {
			c.chargePair(r, p, own, false)
		}
		for j := range own {
			row := &own[j]
			if !row.Allowed && c.Action == Take {
				noteDenial(r, row)
			}
			if fitted := row.Allowed; p.Force {
				c.read(r, 1, row)
				row.Allowed = fitted
			}
		}
	}
}

func noteDenial(r *ringbuf.Record, row *Row) {
	l := &row.Limit
	if e := r.Find(counters[l.Kind].entry(r, l)); e != nil {
		r.Raise(e, ringbuf.Vital)
	}
	if l.LockoutMs > 0 && row.RetryMs > 0 && l.lockout(r).LeftMs(r) == 0 {
		l.lockout(r).Start(r, l.LockoutMs)
		row.lockOut(int64(l.LockoutMs))
	}
}
