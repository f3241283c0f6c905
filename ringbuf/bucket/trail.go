package bucket

import (
	"math"
	"unsafe"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// A charge still costs a bucket the least that the bucket has lacked since. A trail gives that, rounding towards less.
// A bucket has one from its first charge that may be given back.
//
// Charges are numbered. Debt only falls between them, so the lowest points are just before each. A low is one of those
// that no later one has undercut, so the lows rise from oldest to newest.
type trail struct {
	first, last uint32 // serials
	refunded    uint32 // the last serial before a refund, which may have been of any charge
	fastest     uint32 // of the rates that it has had
	count       uint32
	serials     [maxLows]uint32
	debts       [maxLows]int64
}

const (
	maxLows      = 6
	trailedBytes = levelBytes + int(unsafe.Sizeof(trail{}))
)

func trailOf(r *ringbuf.Record, e *ringbuf.Entry) *trail {
	if data := r.Data(e); len(data) == trailedBytes {
		return (*trail)(unsafe.Pointer(&data[levelBytes]))
	}
	return nil
}

// startTrail returns where the entry is now. Serials start anywhere, so that none of an earlier trail is taken for one of this.
func startTrail(r *ringbuf.Record, e *ringbuf.Entry) *ringbuf.Entry {
	e = r.Resize(e, trailedBytes, trailedBytes)
	start := r.Shard().Nonce()
	*trailOf(r, e) = trail{first: start, last: start, refunded: start}
	return e
}

func (t *trail) has(serial uint32) bool { return serial-t.first-1 < t.last-t.first }

func (t *trail) isAfter(low, serial uint32) bool {
	return serial == 0 || t.serials[low]-t.first > serial-t.first
}

func (t *trail) refundedAfter(serial uint32) bool { return t.refunded-t.first > serial-t.first }

// next takes a serial, as every change to the bucket does.
func (t *trail) next() {
	if t.last++; t.last == 0 {
		t.last++
	}
}

// note numbers a charge that meets a debt.
func (t *trail) note(debt, rate int64) (serial uint32) {
	t.next()
	if t.last-t.first > math.MaxInt32 { // forget the oldest half, before the serials come round
		t.first, t.refunded, t.count, debt = t.last-math.MaxInt32/2, t.last, 0, 0
	}
	for t.count > 0 && t.debts[t.count-1] >= debt {
		t.count--
	}
	if t.count == maxLows {
		t.thin()
	}
	t.serials[t.count], t.debts[t.count] = t.last, debt
	t.count, t.fastest = t.count+1, max(t.fastest, uint32(rate))
	return t.last
}

// thin joins the two neighbours that differ least, as the later serial with the lower debt.
func (t *trail) thin() {
	at := 0
	for i := range maxLows - 1 {
		if t.debts[i+1]-t.debts[i] < t.debts[at+1]-t.debts[at] {
			at = i
		}
	}
	t.debts[at] = min(t.debts[at], t.debts[at+1])
	copy(t.serials[at:], t.serials[at+1:])
	copy(t.debts[at+1:], t.debts[at+2:])
	t.count--
}

// lowestAfter is the least debt that a later charge has met.
func (t *trail) lowestAfter(serial uint32) int64 {
	lowest := int64(maxDebt)
	for i := range t.count {
		if t.isAfter(i, serial) {
			lowest = min(lowest, t.debts[i])
		}
	}
	return lowest
}

// lowerAfter makes the lows what they would have been without some of a charge. A serial of 0 is before all.
func (t *trail) lowerAfter(serial uint32, units int64) {
	if t.next(); serial == 0 {
		t.refunded = t.last
	}
	for i := range t.count {
		if t.isAfter(i, serial) {
			t.debts[i] = max(t.debts[i]-units, 0)
		}
	}
}

func (t *trail) append(body []byte) []byte {
	body = wire.Append(body, uint64(t.first), uint64(t.last-t.first), uint64(t.last-t.refunded), uint64(t.fastest), uint64(t.count))
	for i := range t.count {
		body = wire.Append(body, uint64(t.last-t.serials[i]), uint64(t.debts[i]))
	}
	return body
}

func readTrail(fields *wire.Reader) (t trail) {
	t.first = uint32(fields.Uint())
	t.last = t.first + uint32(fields.Uint())
	t.refunded, t.fastest, t.count = t.last-uint32(fields.Uint()), uint32(fields.Uint()), uint32(fields.UpTo(maxLows))
	for i := range t.count {
		t.serials[i], t.debts[i] = t.last-uint32(fields.Uint()), fields.UpTo(maxDebt)
	}
	return t
}
