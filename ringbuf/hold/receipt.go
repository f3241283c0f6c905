package hold

import (
	"encoding/binary"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/op"
)

// A Receipt is what a call with an id leaves behind, in a record of its own.
//
// Its payload is also the body of a Put: a byte with Repeats above the bit for Settled, how long before its
// deadline the call was charged (four little-endian bytes), and the details.
type Receipt struct {
	Settled     bool
	Repeats     uint8 // that rely on the charge; see CountRepeat
	ChargedAtMs int64
	UntilMs     int64
	Details     []byte // the caller's; those that GetReceipt returns borrow from the shard
}

const (
	receiptHeaderBytes = 5
	settledBit         = 1
	repeatsShift       = 1
	maxRepeats         = 0xff >> repeatsShift
)

// GetReceipt returns a record's receipt, if it has one.
func GetReceipt(r *ringbuf.Record) (Receipt, bool) {
	e := r.Find(op.Receipt, 0)
	if e == nil {
		return Receipt{}, false
	}
	return decodeReceipt(r.Data(e), e.DeadlineMs()), true
}

func decodeReceipt(data []byte, deadlineMs int64) Receipt {
	lifeMs := int64(binary.LittleEndian.Uint32(data[1:]))
	return Receipt{
		Settled: data[0]&settledBit != 0, Repeats: data[0] >> repeatsShift,
		ChargedAtMs: deadlineMs - lifeMs, UntilMs: deadlineMs, Details: data[receiptHeaderBytes:],
	}
}

// PutReceipt replaces a record's receipt. The details must not borrow from the shard.
func PutReceipt(r *ringbuf.Record, receipt Receipt, worth ringbuf.Worth) {
	size := receiptHeaderBytes + len(receipt.Details)
	e, _ := r.Write(op.Receipt, 0, size, size)
	data := r.Data(e)
	data[0] = receipt.Repeats << repeatsShift
	if receipt.Settled {
		data[0] |= settledBit
	}
	binary.LittleEndian.PutUint32(data[1:], uint32(receipt.UntilMs-receipt.ChargedAtMs))
	copy(data[receiptHeaderBytes:], receipt.Details)
	r.SetDeadline(e, receipt.UntilMs)
	e.SetWorth(worth)
	r.NotePut(e)
}

// CountRepeat adds 1 or -1 to a receipt's Repeats. A count that has reached maxRepeats stays there.
func CountRepeat(r *ringbuf.Record, change int8) {
	if e := r.Find(op.Receipt, 0); e != nil && r.Data(e)[0]>>repeatsShift < maxRepeats {
		r.Data(e)[0] += byte(change << repeatsShift)
		r.Touch(e)
		r.NotePut(e)
	}
}

// DropReceipt forgets a record's receipt, as if its call had been denied.
func DropReceipt(r *ringbuf.Record) {
	if e := r.Find(op.Receipt, 0); e != nil {
		r.Erase(e, e.DeadlineMs(), ringbuf.Light)
	}
}

func init() {
	ringbuf.Register(op.Receipt, ringbuf.Type{
		Valid:  func(o *op.Op) bool { return o.Action == op.Put && len(o.Body) >= receiptHeaderBytes },
		Export: func(body []byte, r ringbuf.Record, e *ringbuf.Entry) []byte { return append(body, r.Data(e)...) },
		Apply:  applyReceipt, Join: joinReceipts, Use: useReceipt,
	})
}

func applyReceipt(r *ringbuf.Record, o *op.Op) {
	e, _ := r.Accept(o, len(o.Body), len(o.Body))
	copy(r.Data(e), o.Body)
}

// joinReceipts keeps one that is settled, and otherwise the one that lasts longer.
func joinReceipts(r *ringbuf.Record, e *ringbuf.Entry, o *op.Op, _ *ringbuf.History) (changed bool) {
	mine, theirs := decodeReceipt(r.Data(e), e.DeadlineMs()), decodeReceipt(o.Body, o.DeadlineMs)
	changed = theirs.Settled
	if mine.Settled == theirs.Settled {
		changed = theirs.UntilMs > mine.UntilMs
	}
	if changed {
		applyReceipt(r, o)
	}
	return changed
}

func useReceipt(r ringbuf.Record, e *ringbuf.Entry) ringbuf.Use {
	receipt := decodeReceipt(r.Data(e), e.DeadlineMs())
	return ringbuf.Use{LastMs: receipt.ChargedAtMs, SpanMs: receipt.UntilMs - receipt.ChargedAtMs, Amount: 1}
}
