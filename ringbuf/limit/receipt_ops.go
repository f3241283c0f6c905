package limit

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
	"sync"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/op"
)

func init() {
	ringbuf.Register(op.Receipt, ringbuf.Type{
		Joins: true, Upgrade: upgradeReceipt, Valid: validReceipt, Apply: applyReceipt, Join: joinReceipts, Mend: mend, Use: useReceipt,
		Export: func(body []byte, r ringbuf.Record, e *ringbuf.Entry) []byte { return append(body, r.Data(e)...) },
	})
}

func validReceipt(o *op.Op) bool {
	c := calls.Get().(*Call)
	defer calls.Put(c)
	return o.Action == op.Put && o.ID == receiptID && c.receipt.read(o.Body, o.DeadlineMs)
}

func applyReceipt(r *ringbuf.Record, o *op.Op) {
	e, _ := r.Accept(o, len(o.Body), len(o.Body))
	copy(r.Data(e), o.Body)
}

func joinReceipts(r *ringbuf.Record, e *ringbuf.Entry, o *op.Op, _ *ringbuf.History) (changed bool) {
	if bytes.Equal(r.Data(e), o.Body) {
		return false
	}
	var mine, theirs receipt
	mine.read(r.Data(e), e.DeadlineMs())
	theirs.read(o.Body, o.DeadlineMs)
	if !mine.isSameCall(&theirs) {
		if changed = mine.isBefore(&theirs); changed {
			applyReceipt(r, o)
		}
		return changed
	}
	mine.join(&theirs)
	joined := mine.append(nil)
	if changed = !bytes.Equal(joined, r.Data(e)); changed {
		writeReceipt(r, joined, mine.untilMs)
	}
	return changed
}

func (t *receipt) isSameCall(o *receipt) bool {
	alike := t.fingerprint == o.fingerprint || t.fingerprint == 0 || o.fingerprint == 0
	return alike && (t.generation == o.generation || slices.ContainsFunc(o.runs, func(u run) bool { return t.hasUse(u.use) }))
}

// isBefore orders the receipts of two calls that had one id.
func (t *receipt) isBefore(o *receipt) bool {
	return cmp.Or(cmp.Compare(t.generation, o.generation), cmp.Compare(t.fingerprint, o.fingerprint)) < 0
}

// join takes in another copy. Of two settlements that differ, the dearer holds.
func (t *receipt) join(o *receipt) {
	t.untilMs, t.generation = max(t.untilMs, o.untilMs), max(t.generation, o.generation)
	t.fingerprint, t.billed = max(t.fingerprint, o.fingerprint), t.billed || o.billed
	if o.settled && (!t.settled || t.final.compare(o.final) < 0) {
		t.settled, t.settledAtMs, t.final = true, o.settledAtMs, o.final
	}
	t.undone = union(t.undone, o.undone)
	t.undone = t.undone[max(len(t.undone)-maxAttempts, 0):]
	for _, theirs := range o.runs {
		switch at := t.find(theirs.origin, theirs.state == presumed); {
		case at < 0:
			t.runs = append(t.runs, theirs)
		case t.runs[at].number < theirs.number:
			t.runs[at] = theirs
		case t.runs[at].number == theirs.number:
			t.runs[at].join(&theirs)
		}
	}
	slices.SortFunc(t.runs, compareRuns)
}

func (u *run) join(o *run) {
	u.state, u.lines = max(u.state, o.state), union(u.lines, o.lines)
	if cmp.Or(cmp.Compare(u.applied.keeps, o.applied.keeps), u.applied.final.compare(o.applied.final)) < 0 {
		u.applied = o.applied
	}
	stands := len(u.attempts) == 0 || len(o.attempts) == 0
	if u.attempts = union(u.attempts, o.attempts); stands || len(u.attempts) > maxAttempts {
		u.attempts = nil
	}
}

func union[T comparable](all, more []T) []T {
	for _, item := range more {
		if !slices.Contains(all, item) {
			all = append(all, item)
		}
	}
	return all
}

// mend brings the counts into line with a receipt that a merge may have changed.
func mend(s *ringbuf.Shard, key *ringbuf.Key) {
	c := calls.Get().(*Call)
	defer calls.Put(c)
	if !c.loadReceipt(s, key) {
		return
	}
	c.reconcile(s, true)
	if c.stored = c.receipt.append(c.stored[:0]); !bytes.Equal(c.stored, c.loaded) {
		c.storeReceipt(s, key)
	}
}

func useReceipt(r ringbuf.Record, e *ringbuf.Entry) ringbuf.Use {
	data := r.Data(e)
	lifeMs := int64(binary.LittleEndian.Uint32(data[1:]))
	return ringbuf.Use{LastMs: e.DeadlineMs() - lifeMs, SpanMs: lifeMs, Calls: uint32(data[0] & 1)}
}

var calls = sync.Pool{New: func() any { return new(Call) }}
