package limit

import (
	"errors"
	"slices"

	"github.com/ringlimit/ringlimit/ringbuf"
)

// A Call is a question to the limits of some keys of one shard. It can be run again, and keeps its buffers.
type Call struct {
	Action   Action
	Pairs    []Pair // with distinct keys
	DelayMs  uint32 // how far ahead the call may take a bucket's tokens
	ID       ID
	Undoable bool // fill in Charges
	// KeepsBilled makes a Refund leave calendar counts and totals as they are.
	KeepsBilled bool

	// The answer, good until the next Run.
	Decision Decision
	Rows     []Row  // one for each limit, in order
	Charges  []byte // for Undo; empty if the call charged nothing that can be undone
	Repeat   bool   // an earlier call had this ID
	Recalled bool   // the answer is that call's
	Note     []byte // of that call
	Unheld   bool   // a concurrent limit was checked, but the call has no ID to hold a place with

	record ringbuf.Record
	open   int // the pair whose record that is, or -1
	charge charge

	receipt                          receipt
	owner                            []byte // the user of that
	loaded, stored, rowBytes, ledger []byte
	key                              ringbuf.Key
	walk                             ledgerWalk
	revision                         revision
}

// ErrNoRoom refuses a call that would have to take the place of a count that is never evicted.
var ErrNoRoom = errors.New("memory is full of the calendar counts of listed users and accounts; raise --maxmemory or add nodes")

// Run answers the call on a locked shard: it checks every limit, and then charges all of them or none.
// After an error nothing is charged.
func (c *Call) Run(s *ringbuf.Shard) error {
	c.Rows, c.Charges, c.Repeat, c.Recalled, c.Unheld = c.Rows[:0], c.Charges[:0], false, false, false
	if c.hasID() {
		if answered, err := c.repeat(s); answered || err != nil {
			return err
		}
	}
	fits, err := c.check(s)
	if err != nil {
		return err
	}
	if c.Action == Peek || c.Action == Refund {
		c.conclude(s, fits)
		return nil
	}
	admit := fits && c.Action == Take
	if c.lacksRoom(s, admit) {
		return ErrNoRoom
	}
	c.take(s, admit, fits)
	return nil
}

// lacksRoom reports whether the call would charge a count that the table cannot keep.
func (c *Call) lacksRoom(s *ringbuf.Shard, admit bool) bool {
	table := s.Table()
	if !table.Crowded() && !table.Full() {
		return false
	}
	for i := range c.Pairs {
		if p := &c.Pairs[i]; len(p.Limits) > 0 && (admit || p.Force) {
			r := c.reopen(s, i)
			if table.Full() && (r.First() == nil || table.Overrun()) || needsCalendarCount(r, p) {
				return true
			}
		}
	}
	return false
}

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
		r := c.reopen(s, i)
		if c.Action == Refund {
			c.refund(r, p)
		} else if !p.ByRule && p.Cost > 0 && !hasRoomForWindows(r, p) {
			return false, ErrTooManyWindows
		}
		for j := range p.Limits {
			if l := &p.Limits[j]; !l.lifted() {
				c.Rows = slices.Grow(c.Rows, 1)[:len(c.Rows)+1]
				row := &c.Rows[len(c.Rows)-1]
				row.Pair = i
				row.Limit = *l
				c.read(r, p, c.asked(r, p, l), row)
				fits = fits && row.Allowed
			}
		}
	}
	return fits, nil
}

// asked is the amount that a limit's row is for.
func (c *Call) asked(r *ringbuf.Record, p *Pair, l *Limit) int64 {
	switch {
	case c.Action == Refund:
		return 1
	case p.AgeMs > 0 && !counters[l.Kind].stillHolds(r, p, l):
		return 0
	}
	return l.needs(p)
}

func (c *Call) refund(r *ringbuf.Record, p *Pair) {
	for i := range p.Limits {
		if l := &p.Limits[i]; p.Cost > 0 && !l.countsCalls() && !sharesCount(p.Limits, i) && (!c.KeepsBilled || !l.IsBilled()) {
			counters[l.Kind].refund(r, p, l, l.amount(p), p.AgeMs)
		}
	}
}

// sharesCount reports whether a limit has the same count as the one before, as a soft one after a hard one has.
func sharesCount(limits []Limit, i int) bool {
	return i > 0 && limits[i].Kind == limits[i-1].Kind && compareCounts(limits[i-1], limits[i]) == 0
}

// read fills in what a row's limit says of an amount.
func (c *Call) read(r *ringbuf.Record, p *Pair, amount int64, row *Row) {
	if p.weight > 0 {
		amount = p.share(r.Shard(), row, amount)
	}
	l := &row.Limit
	row.Capacity, row.Delayed = l.Capacity(), false
	if l.Soft {
		amount = 0
	}
	if amount > row.Capacity {
		counters[l.Kind].read(r, p, l, 0, row)
		row.RetryMs = -1
	} else {
		row.RetryMs = counters[l.Kind].read(r, p, l, amount, row)
	}
	row.Allowed = row.RetryMs == 0
	if l.Kind == Bucket && row.RetryMs > 0 {
		row.allowDelay(int64(c.DelayMs))
	}
	if l.LockoutMs > 0 {
		row.lockOut(l.lockout().LeftMs(r))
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

// conclude makes the decision from the rows.
func (c *Call) conclude(s *ringbuf.Shard, allowed bool) {
	for i := 0; i < len(c.Rows) && !allowed; i++ {
		if row := &c.Rows[i]; c.Pairs[row.Pair].LeftMs != 0 && row.RetryMs != 0 && !row.Delayed {
			c.waitPastOverride(s, row)
		}
	}
	c.Decision.Describe(allowed, Binding(c.Rows))
}

// waitPastOverride corrects a wait that would outlast the override that gave it. The limits after that then decide,
// in every unit.
func (c *Call) waitPastOverride(s *ringbuf.Shard, row *Row) {
	leftMs := c.Pairs[row.Pair].LeftMs
	if row.RetryMs > 0 && row.RetryMs < leftMs {
		return
	}
	row.RetryMs = leftMs
	for i := range c.Pairs {
		if c.Pairs[i].LeftMs == leftMs {
			c.waitForAfter(s, i, row)
		}
	}
}

// waitForAfter makes a row's wait at least that of the limits which a pair has after its override.
func (c *Call) waitForAfter(s *ringbuf.Shard, pair int, row *Row) {
	r, p := c.reopen(s, pair), &c.walk.pair
	buffer := p.Limits
	*p = c.Pairs[pair]
	buffer = append(buffer[:0], p.After...)
	p.Limits, p.ByRule = buffer, !p.OverCaller
	for i := range p.Limits {
		l, then := &p.Limits[i], &c.revision.row
		amount := c.asked(r, p, l)
		if p.Force && c.Action != Peek {
			amount = 1
		}
		then.Limit = *l
		if c.read(r, p, amount, then); !then.Allowed && then.Binds(row) {
			row.RetryMs = then.RetryMs
		}
	}
}
