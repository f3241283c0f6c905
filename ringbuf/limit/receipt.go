package limit

import (
	"errors"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/hold"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// MaxHoldMs is the longest that a receipt lasts, however often it is renewed.
const MaxHoldMs = dayMs

// ErrOtherCall refuses a repeat that is not the call which its id first stood for.
var ErrOtherCall = errors.New("this ID belongs to a call with other pairs or costs")

// An ID makes a call safe to repeat, and lets it be settled. The zero ID is none.
type ID struct {
	Key         ringbuf.Key // of kind Receipt
	Fingerprint uint64      // the same for a repeat
	HoldMs      uint32
	Use         uint32 // of a call across slots: the same from its first charge to its settlement, and then another
	Note        []byte // kept for the caller
}

func (id *ID) holdID() uint64 {
	return (31*xxhash.Sum64(id.Key.User) + xxhash.Sum64(id.Key.Service)) | 1
}

// details are the part of a receipt that this package fills in. Of a settled one without a use, only the note is left.
// One whose settlement has come before its call has only the use and the cost.
type details struct {
	note                 []byte
	use                  uint32
	cost, settledAfterMs int64 // of the settlement
	fingerprint          uint64
	rows, ledger         []byte
}

func (d *details) append(dst []byte) []byte {
	dst = wire.AppendInt(wire.Append(wire.AppendBytes(dst, d.note), uint64(d.use)), d.cost)
	dst = wire.Append(dst, uint64(d.settledAfterMs), d.fingerprint)
	return append(wire.AppendBytes(dst, d.rows), d.ledger...)
}

func readDetails(data []byte) details {
	fields := wire.NewReader(data)
	return details{
		note: fields.Bytes(), use: uint32(fields.Uint()), cost: fields.Int(), settledAfterMs: int64(fields.Uint()),
		fingerprint: fields.Uint(), rows: fields.Bytes(), ledger: fields.Rest(),
	}
}

func (c *Call) leaveReceipt(s *ringbuf.Shard, ledger []byte) {
	rows, worth := c.scratch[:0], ringbuf.Busy
	for i := range c.Rows {
		if rows = c.Rows[i].AppendBinary(rows); c.Rows[i].Limit.Kind == Concurrent {
			worth = ringbuf.Vital
		}
	}
	left := details{note: c.ID.Note, use: c.ID.Use, fingerprint: c.ID.Fingerprint, rows: rows, ledger: ledger}
	c.details, c.scratch = left.append(c.details[:0]), rows
	c.record = s.Open(&c.ID.Key)
	hold.PutReceipt(&c.record, hold.Receipt{ChargedAtMs: s.Now(), UntilMs: c.charge.untilMs, Details: c.details}, worth)
	if c.overtaken {
		c.Settle(s, &c.ID, c.settledCost)
	}
}

// loadReceipt opens a receipt, and copies its details out of the shard.
func (c *Call) loadReceipt(s *ringbuf.Shard, key *ringbuf.Key) (hold.Receipt, bool) {
	c.record = s.Open(key)
	receipt, found := hold.GetReceipt(&c.record)
	c.details = append(c.details[:0], receipt.Details...)
	receipt.Details = c.details
	return receipt, found
}

// repeat answers a call that has an open receipt, and renews that. It also answers one that a settlement has overtaken.
func (c *Call) repeat(s *ringbuf.Shard) (answered bool, err error) {
	receipt, found := c.loadReceipt(s, &c.ID.Key)
	c.overtaken = false
	if !found {
		return false, nil
	}
	first := readDetails(receipt.Details)
	if receipt.Settled && (first.use == 0 || first.use != c.ID.Use) {
		return false, nil
	}
	if len(first.ledger) == 0 {
		c.overtaken, c.settledCost = true, first.cost
		return false, nil
	}
	if first.fingerprint != c.ID.Fingerprint {
		return false, ErrOtherCall
	}
	c.Repeat, c.Note = true, first.note
	if c.blocked(s) {
		return true, nil
	}
	for fields := wire.NewReader(first.rows); fields.More(); {
		c.Rows = append(c.Rows, ReadRow(&fields))
	}
	c.Decision.Describe(true, Binding(c.Rows))
	c.renew(s, receipt, first.ledger)
	if c.Undoable {
		c.record = s.Open(&c.ID.Key)
		hold.CountRepeat(&c.record, 1)
		c.Charges = c.appendUndoHead(c.Charges, s.Now())
	}
	return true, nil
}

// blocked answers a repeat that a limit of 0 now denies.
func (c *Call) blocked(s *ringbuf.Shard) bool {
	c.open = -1
	for i := range c.Pairs {
		p := &c.Pairs[i]
		if at := slices.IndexFunc(p.Limits, func(l Limit) bool { return l.Max == 0 && l.amount(p.Cost) > 0 }); at >= 0 {
			c.Rows = append(c.Rows, Row{Pair: i, Limit: p.Limits[at]})
			c.read(c.reopen(s, i), p.Cost, &c.Rows[len(c.Rows)-1])
		}
	}
	c.Decision.Describe(false, Binding(c.Rows))
	return len(c.Rows) > 0
}

func (c *Call) renew(s *ringbuf.Shard, receipt hold.Receipt, ledger []byte) {
	untilMs := min(s.Now()+int64(c.ID.HoldMs), receipt.ChargedAtMs+MaxHoldMs)
	if receipt.Settled || untilMs <= receipt.UntilMs {
		return
	}
	w, worth := &c.walk, ringbuf.Busy
	w.each(s, ledger, receipt.ChargedAtMs, func(l *Limit) {
		if l.Kind == Concurrent {
			hold.Renew(&w.record, w.charge.holdID, untilMs)
			worth = ringbuf.Vital
		}
	})
	c.record, receipt.UntilMs = s.Open(&c.ID.Key), untilMs
	hold.PutReceipt(&c.record, receipt, worth)
}
