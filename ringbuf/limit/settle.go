package limit

import (
	"slices"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// A Settlement is what settling found. Its Note is good until the Call is used again.
type Settlement struct {
	Found bool
	Note  []byte // that the call left
	// The rest is for the call's other slots.
	Final            Final // that of the first settlement
	Admitted, Billed bool
	AgeMs, LeftMs    int64 // of the receipt
}

// Settle ends the call that has a receipt. Only the first settlement has an effect. Of id it needs the Key.
func (c *Call) Settle(s *ringbuf.Shard, id *ID, final Final) Settlement {
	t := &c.receipt
	if !c.loadReceipt(s, &id.Key) || !t.settled && !t.isOpen() {
		return Settlement{Found: t.generation > 0} // then an earlier call with this id is settled
	}
	c.close(s, &id.Key, final)
	u := &t.runs[0]
	return Settlement{
		Found: true, Note: u.note, Final: t.final, Admitted: u.state == admitted, Billed: t.billed,
		AgeMs: max(s.Now()-u.chargedAtMs, 0), LeftMs: t.untilMs - s.Now(),
	}
}

// SettleElsewhere carries a settlement from the call's first slot to another. Of id it needs the Key and the Use.
//
// If the call has left nothing here, it is on its way, or was charged in a copy that is out of reach. The settlement
// waits for it. A shard that started empty may not meet that copy in time, so it corrects the bills at once. It
// takes that back if it meets the copy, and finds no charge there.
func (c *Call) SettleElsewhere(s *ringbuf.Shard, id *ID, home *Settlement, bills []byte) (note []byte) {
	t := &c.receipt
	c.loadReceipt(s, &id.Key)
	if !t.isOpen() && !t.hasUse(id.Use) {
		if t.settled {
			t.restart(t.generation + 1)
		}
		t.runs, t.billed = t.runs[:0], home.Billed
		u := t.begin(s.Origin(), presumed)
		u.use, u.chargedAtMs = id.Use, s.Now()-home.AgeMs
		lifeMs := max(home.LeftMs, maxUndoMs)
		if home.Admitted && s.Doubt() == ringbuf.StartedEmpty && len(bills) > 0 {
			u.ledger, lifeMs = bills, home.LeftMs // if it outlived the charge's receipt, it would take that for none
		}
		t.untilMs = max(t.untilMs, s.Now()+lifeMs)
	}
	c.close(s, &id.Key, home.Final)
	return t.runs[0].note
}

// close settles the loaded receipt, unless that has been done.
func (c *Call) close(s *ringbuf.Shard, key *ringbuf.Key, final Final) {
	t := &c.receipt
	if t.askCopy(s); t.settled {
		return
	}
	t.settled, t.settledAtMs, t.final = true, s.Now(), final
	c.reconcile(s, false)
	c.storeReceipt(s, key)
}

// NoteOf returns the Note of the call that has a receipt, good until c is used again.
func (c *Call) NoteOf(s *ringbuf.Shard, key *ringbuf.Key) []byte {
	if !c.loadReceipt(s, key) {
		return nil
	}
	return c.receipt.runs[0].note
}

// maxUndoMs is the longest that an Undo can follow its call. The call's time may be another node's, so it is not trusted further.
const maxUndoMs = 15_000

// An undoHead comes before the places in Charges.
type undoHead struct {
	timeMs         int64
	origin, holdID uint64
	// These are for a call with an id, whose key follows them.
	hasID, isForced bool
	attempt         uint32
}

func (c *Call) appendUndoHead(dst []byte, s *ringbuf.Shard, holdID uint64) []byte {
	dst = wire.AppendWord(wire.AppendWord(dst, uint64(s.Now())), s.Origin())
	if dst = wire.AppendBool(dst, c.hasID()); c.hasID() {
		dst = AppendKey(wire.AppendBool(wire.Append(dst, holdID, uint64(c.ID.Attempt)), c.isForced()), &c.ID.Key)
	}
	return dst
}

// readUndoHead leaves the receipt's key in c.key.
func (c *Call) readUndoHead(s *ringbuf.Shard, charges []byte) (h undoHead, places []byte) {
	fields := wire.NewReader(charges)
	if h.timeMs, h.origin, h.hasID = int64(fields.Word()), fields.Word(), fields.Bool(); h.hasID {
		h.holdID, h.attempt, h.isForced, c.key = fields.Uint(), uint32(fields.Uint()), fields.Bool(), ReadKey(&fields, s.Table())
	}
	if h.timeMs > s.Now() || h.timeMs < s.Now()-maxUndoMs {
		h.timeMs = s.Now()
	}
	return h, fields.Rest()
}

// Undo takes back an allowed call, given its pairs and Charges, because a limit elsewhere has denied it.
// Its pairs that have Force keep their costs.
//
// A call with an ID and its repeats share one charge, and any of them may yet be allowed elsewhere. So only the last
// of them to be undone gives it back, as any settlement has left it. That is safe to do twice.
func (c *Call) Undo(s *ringbuf.Shard, pairs []Pair, charges []byte) {
	t := &c.receipt
	switch h, places := c.readUndoHead(s, charges); {
	case h.hasID && c.loadReceipt(s, &c.key):
		t.askCopy(s)
		t.undo(h.attempt, h.isForced)
		c.reconcile(s, false)
		c.storeReceipt(s, &c.key)
	case len(places) > 0:
		t.restart(0)
		u := t.begin(h.origin, forced)
		c.ledger = appendLedger(c.ledger[:0], h.holdID, places, pairs, true, nil)
		u.chargedAtMs, u.ledger = h.timeMs, c.ledger
		c.revise(s, u, terms{forced, Unchanged}, true, false)
	}
}

// Amend gives a call with Force, which has been undone as far as that goes, the rows that its repeats are to get.
func (c *Call) Amend(s *ringbuf.Shard, charges []byte, rows []Row) {
	if h, _ := c.readUndoHead(s, charges); h.hasID && c.loadReceipt(s, &c.key) && c.receipt.runs[0].state == forced {
		c.receipt.runs[0].rows = c.packRows(rows)
		c.storeReceipt(s, &c.key)
	}
}

// undo notes that an attempt was denied.
func (t *receipt) undo(attempt uint32, isForced bool) {
	if isForced {
		for i := range t.runs {
			if u := &t.runs[i]; u.state == admitted && slices.Equal(u.attempts, []uint32{attempt}) {
				u.state = forced
			}
		}
		return
	}
	if len(t.undone) == maxAttempts {
		t.undone = slices.Delete(t.undone, 0, 1)
	}
	t.undone = union(t.undone, []uint32{attempt})
}
