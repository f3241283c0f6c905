package limit

import (
	"errors"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/hold"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

const (
	// MaxHoldMs is the longest that a receipt lasts, however often it is renewed.
	MaxHoldMs = dayMs
	// NeverReused is the LateMs of an id that is never given to another call.
	NeverReused = 1 << 34
)

// ErrOtherCall refuses a repeat that is not the call which its id first stood for.
var ErrOtherCall = errors.New("this ID belongs to a call with other pairs or costs")

// An ID makes a call safe to repeat, and lets it be settled. The zero ID is none.
type ID struct {
	Key         ringbuf.Key // of kind Receipt
	Fingerprint uint64      // the same for a repeat
	HoldMs      uint32
	// LateMs is how long ago the call may have been sent. If its id was settled since then, it is a repeat and not a new call.
	LateMs int64
	// Reserved says that the call is expected to be settled. While it is not, no denial starts a lockout on its counts.
	Reserved bool
	Note     []byte // kept for the caller

	// The rest is for a call across slots.
	Use     uint32 // the same from its first charge to its settlement, and then another
	Attempt uint32 // differs for each repeat
	Billed  bool   // some slot has a calendar count, so no reply may go before a copy has the receipt
	Forced  bool   // some pair has Force, so the receipt stays open if the call is denied
}

// holdID is 0 if no limit of the call keeps track of calls in flight.
func (c *Call) holdID() uint64 {
	if !c.hasLimit(func(l *Limit) bool { return l.Kind == Concurrent || l.LockoutMs > 0 }) {
		return 0
	}
	return (31*xxhash.Sum64(c.ID.Key.User) + xxhash.Sum64(c.ID.Key.Service)) | 1
}

func (c *Call) hasLimit(is func(*Limit) bool) bool {
	for i := range c.Pairs {
		for j := range c.Pairs[i].Limits {
			if is(&c.Pairs[i].Limits[j]) {
				return true
			}
		}
	}
	return false
}

func (c *Call) hasID() bool {
	return c.ID.Key.Kind == ringbuf.Receipt && (c.Action == Take || c.Action == Denied)
}

func (c *Call) isForced() bool {
	return c.ID.Forced || slices.ContainsFunc(c.Pairs, func(p Pair) bool { return p.Force })
}

// leaveReceipt adds the call's run to the receipt that repeat has loaded.
func (c *Call) leaveReceipt(s *ringbuf.Shard, admit bool) {
	t, state := &c.receipt, forced
	if admit {
		state = admitted
	}
	t.fingerprint, t.untilMs = c.ID.Fingerprint, max(t.untilMs, c.charge.untilMs)
	t.billed = c.ID.Billed || c.hasLimit((*Limit).IsBilled)
	t.askCopy(s)
	u := t.begin(s.Origin(), state)
	u.use, u.chargedAtMs, u.note, u.rows, u.ledger = c.ID.Use, s.Now(), c.ID.Note, c.packRows(c.Rows), c.ledger
	if u.applied.keeps = state; c.Undoable && state == admitted {
		u.attempts = append(u.attempts, c.ID.Attempt)
	}
	if len(t.runs) > 1 { // a settlement may have overtaken the call
		c.reconcile(s, false)
	}
	c.storeReceipt(s, &c.ID.Key)
}

func (c *Call) packRows(rows []Row) []byte {
	c.rowBytes = c.rowBytes[:0]
	for i := range rows {
		c.rowBytes = rows[i].AppendBinary(c.rowBytes)
	}
	return c.rowBytes
}

// repeat answers a call from its receipt, if it can. Otherwise it leaves c.receipt ready for a run.
func (c *Call) repeat(s *ringbuf.Shard) (answered bool, err error) {
	t := &c.receipt
	if !c.loadReceipt(s, &c.ID.Key) {
		return false, nil
	}
	same := t.fingerprint == c.ID.Fingerprint
	isLate := same && s.Now()-t.settledAtMs < c.ID.LateMs
	switch state := t.runs[0].state; {
	case t.settled && !t.hasUse(c.ID.Use) && !isLate:
		t.restart(t.generation + 1)
		return false, nil
	case state == presumed, state == withdrawn && !t.settled:
		return false, nil
	case !same:
		return false, ErrOtherCall
	}
	c.Repeat, c.Note = true, t.runs[0].note
	if !c.blocked(s) {
		c.answerAgain(s, &t.runs[0])
	}
	return true, nil
}

// IsBarredBy reports whether a limit is 0, and the pair needs some of it.
func (p *Pair) IsBarredBy(l Limit) bool { return l.Max == 0 && !l.Soft && l.needs(p) > 0 }

// blocked answers a repeat that a limit of 0 now denies.
func (c *Call) blocked(s *ringbuf.Shard) bool {
	for i := range c.Pairs {
		p := &c.Pairs[i]
		at := slices.IndexFunc(p.Limits, p.IsBarredBy)
		if at >= 0 && c.receipt.runs[0].state == admitted {
			c.Rows = append(c.Rows, Row{Pair: i, Limit: p.Limits[at]})
			c.read(c.reopen(s, i), p, 1, &c.Rows[len(c.Rows)-1])
		}
	}
	c.conclude(s, false)
	return len(c.Rows) > 0
}

// answerAgain gives a run's first reply, and renews its receipt.
func (c *Call) answerAgain(s *ringbuf.Shard, u *run) {
	for fields := wire.NewReader(u.rows); fields.More(); {
		c.Rows = append(c.Rows, ReadRow(&fields))
	}
	c.Recalled = true
	c.receipt.askCopy(s)
	c.Decision.Describe(u.state == admitted, Binding(c.Rows))
	if renewed, relies := c.renew(s, u), c.relyOn(s, u); renewed || relies {
		c.storeReceipt(s, &c.ID.Key)
	}
}

// relyOn keeps a run from being undone for another attempt while this one may be allowed. It reports any change.
func (c *Call) relyOn(s *ringbuf.Shard, u *run) (changed bool) {
	switch {
	case len(u.attempts) == 0 || u.state != admitted:
		return false
	case !c.Undoable || len(u.attempts) == maxAttempts:
		u.attempts = u.attempts[:0]
		return true
	case c.isForced() && !slices.Contains(u.attempts, c.ID.Attempt):
		u.attempts = u.attempts[:0] // the run's own pairs may not have had Force
		return true
	}
	c.Charges = c.appendUndoHead(c.Charges, s, 0)
	u.attempts = union(u.attempts, []uint32{c.ID.Attempt})
	return true
}

// renew extends an open receipt and its holds, and reports whether it did.
func (c *Call) renew(s *ringbuf.Shard, u *run) (renewed bool) {
	t, w := &c.receipt, &c.walk
	untilMs := min(s.Now()+int64(c.ID.HoldMs), u.chargedAtMs+MaxHoldMs)
	if t.settled || untilMs <= t.untilMs {
		return false
	}
	t.untilMs = untilMs
	w.each(s, u, c.owner, func(l *Limit, ch *charge) {
		switch {
		case l.Kind == Concurrent:
			hold.Places.Renew(&w.record, ch.holdID, untilMs)
		case l.LockoutMs > 0 && l.Kind == Window:
			l.pending().Renew(&w.record, ch.holdID, min(untilMs, ch.timeMs-ch.ageMs+int64(l.WindowMs)))
		case l.LockoutMs > 0:
			l.pending().Renew(&w.record, ch.holdID, untilMs)
		}
	})
	return true
}
