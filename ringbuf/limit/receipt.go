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
	Note        []byte // kept for the caller
}

func (id *ID) holdID() uint64 {
	return (31*xxhash.Sum64(id.Key.User) + xxhash.Sum64(id.Key.Service)) | 1
}

// details are the part of a receipt that this package fills in. Of a settled one, only the note is left.
type details struct {
	note         []byte
	fingerprint  uint64
	rows, ledger []byte
}

func readDetails(data []byte) details {
	fields := wire.NewReader(data)
	return details{note: fields.Bytes(), fingerprint: fields.Uint(), rows: fields.Bytes(), ledger: fields.Rest()}
}

func (c *Call) leaveReceipt(s *ringbuf.Shard, ledger []byte) {
	rows, worth := c.scratch[:0], ringbuf.Busy
	for i := range c.Rows {
		if rows = c.Rows[i].AppendBinary(rows); c.Rows[i].Limit.Kind == Concurrent {
			worth = ringbuf.Vital
		}
	}
	c.details = wire.Append(wire.AppendBytes(c.details[:0], c.ID.Note), c.ID.Fingerprint)
	c.details, c.scratch = append(wire.AppendBytes(c.details, rows), ledger...), rows
	c.record = s.Open(&c.ID.Key)
	hold.PutReceipt(&c.record, hold.Receipt{ChargedAtMs: s.Now(), UntilMs: c.charge.untilMs, Details: c.details}, worth)
}

// loadReceipt opens a receipt, and copies its details out of the shard.
func (c *Call) loadReceipt(s *ringbuf.Shard, key *ringbuf.Key) (hold.Receipt, bool) {
	c.record = s.Open(key)
	receipt, found := hold.GetReceipt(&c.record)
	c.details = append(c.details[:0], receipt.Details...)
	receipt.Details = c.details
	return receipt, found
}

// repeat answers a call that has an open receipt, and renews that.
func (c *Call) repeat(s *ringbuf.Shard) (answered bool, err error) {
	receipt, found := c.loadReceipt(s, &c.ID.Key)
	if !found || receipt.Settled {
		return false, nil
	}
	first := readDetails(receipt.Details)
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
	if untilMs <= receipt.UntilMs {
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

// Settle ends the call that has a receipt, and unless cost is -1, makes that the cost of each of its pairs.
// Only the first settlement has an effect. It returns the ID's Note, good until c is used again.
func (c *Call) Settle(s *ringbuf.Shard, key *ringbuf.Key, cost int64) (found bool, note []byte) {
	receipt, found := c.loadReceipt(s, key)
	first := readDetails(receipt.Details)
	if !found || receipt.Settled {
		return found, first.note
	}
	c.scratch = wire.AppendBytes(c.scratch[:0], first.note)
	receipt.Settled, receipt.Details = true, c.scratch
	hold.PutReceipt(&c.record, receipt, ringbuf.Light)
	c.walk.each(s, first.ledger, receipt.ChargedAtMs, func(l *Limit) { c.walk.settle(l, cost) })
	return true, first.note
}

// Settle is Call.Settle for a caller that keeps no Call.
func Settle(s *ringbuf.Shard, key *ringbuf.Key, cost int64) (found bool, note []byte) {
	c := calls.Get().(*Call)
	defer calls.Put(c)
	found, note = c.Settle(s, key, cost)
	return found, slices.Clone(note)
}

func (w *ledgerWalk) settle(l *Limit, cost int64) {
	ch := w.charge
	switch charged := ch.amount; {
	case l.Kind == Concurrent || cost == 0:
		w.undo(l)
	case cost < 0 || l.Calls:
	case cost < charged:
		ch.amount = charged - cost
		counters[l.Kind].giveBack(&w.record, l, ch)
	case cost > charged:
		counters[l.Kind].read(&w.record, l, 0, &w.row)
		ch.amount = cost - charged
		ch.worth = ringbuf.WorthOf(l.Capacity()-w.row.Remaining+ch.amount, l.Capacity())
		counters[l.Kind].charge(&w.record, l, ch)
	}
}
