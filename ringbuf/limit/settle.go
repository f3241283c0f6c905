package limit

import (
	"slices"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/hold"
	"github.com/ringlimit/ringlimit/ringbuf/window"
)

// A call across slots may still be on its way when it is settled. So its settled receipts keep their ledgers, in case
// a later slot denies it, and a slot that it has yet to reach keeps the settlement for it.

// Settle ends the call that has a receipt, and unless cost is -1, makes that the cost of each of its pairs.
// Only the first settlement has an effect. It returns the Note that the call left, good until c is used again.
// Of id it needs the Key, and the Use if that is known.
func (c *Call) Settle(s *ringbuf.Shard, id *ID, cost int64) (found bool, note []byte) {
	receipt, found := c.loadReceipt(s, &id.Key)
	first := readDetails(receipt.Details)
	if id.Use != 0 && (!found || receipt.Settled && first.use != id.Use) {
		c.putSettled(hold.Receipt{ChargedAtMs: s.Now(), UntilMs: s.Now() + maxUndoMs}, details{use: id.Use, cost: cost})
		return false, nil
	}
	if !found || receipt.Settled {
		return found, first.note
	}
	kept := details{note: first.note}
	if first.use != 0 {
		kept = first
		kept.cost, kept.settledAfterMs = cost, max(s.Now()-receipt.ChargedAtMs, 0)
	}
	c.putSettled(receipt, kept)
	c.walk.each(s, first.ledger, receipt.ChargedAtMs, func(l *Limit) { c.walk.settle(l, cost) })
	return true, first.note
}

// NoteOf returns the Note of the call that has a receipt, good until c is used again.
func (c *Call) NoteOf(s *ringbuf.Shard, key *ringbuf.Key) []byte {
	receipt, _ := c.loadReceipt(s, key)
	return readDetails(receipt.Details).note
}

func (c *Call) putSettled(receipt hold.Receipt, kept details) {
	c.scratch = kept.append(c.scratch[:0])
	receipt.Settled, receipt.Details = true, c.scratch
	hold.PutReceipt(&c.record, receipt, ringbuf.Light)
}

// Settle is Call.Settle for a caller that keeps no Call.
func Settle(s *ringbuf.Shard, key *ringbuf.Key, cost int64) (found bool, note []byte) {
	c := calls.Get().(*Call)
	defer calls.Put(c)
	found, note = c.Settle(s, &ID{Key: *key}, cost)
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
	case cost > charged && ch.owner != window.Retired: // which inherits the rest from its heir, if it comes back
		counters[l.Kind].read(&w.record, l, 0, &w.row)
		ch.amount = cost - charged
		ch.worth = ringbuf.WorthOf(l.Capacity()-w.row.Remaining+ch.amount, l.Capacity())
		counters[l.Kind].charge(&w.record, l, ch)
	}
}

// unsettle gives back what a settlement added ageMs ago, and cuts the charge to what that left of it.
func (w *ledgerWalk) unsettle(l *Limit, cost, ageMs int64) {
	switch ch := w.charge; {
	case l.Kind == Concurrent || cost == 0:
		ch.amount = 0
	case cost < 0 || l.Calls:
	case cost < ch.amount:
		ch.amount = cost
	case cost > ch.amount && ch.owner != window.Retired:
		counters[l.Kind].refund(&w.record, l, cost-ch.amount, ageMs)
	}
}
