package value

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"strconv"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/op"
)

func init() {
	ringbuf.Register(op.Value, ringbuf.Type{Valid: valid, Export: export, Apply: apply, Join: join, Use: use})
}

func valid(o *op.Op) bool {
	return o.Action == op.Put && len(o.Body) > 0 && Kind(o.Body[0]) < kinds && len(o.Body)-1 <= MaxBytes
}

func export(body []byte, r ringbuf.Record, e *ringbuf.Entry) []byte {
	v := valueOf(&r, e)
	return append(append(body, byte(v.Kind)), v.Data...)
}

func apply(r *ringbuf.Record, o *op.Op) {
	size := headerBytes + len(o.Body) - 1
	e, fresh := r.Accept(o, size, size)
	fill(r, e, Kind(o.Body[0]), o.Body[1:], fresh)
}

// join keeps the greater value, with the later deadline.
func join(r *ringbuf.Record, e *ringbuf.Entry, o *op.Op, _ *ringbuf.History) (changed bool) {
	mine, theirs := valueOf(r, e), Value{Kind(o.Body[0]), o.Body[1:], o.DeadlineMs}
	o.DeadlineMs = max(mine.DeadlineMs, theirs.DeadlineMs)
	if compare(theirs, mine) > 0 {
		o.Worth = max(o.Worth, uint8(e.Worth()))
		apply(r, o)
		return true
	}
	r.Absorb(e, o)
	return o.DeadlineMs > mine.DeadlineMs
}

// compare orders numbers by size, so that a counter never goes down, and above other text.
func compare(a, b Value) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(asNumber(a.Data), asNumber(b.Data)),
		cmp.Compare(asInteger(a.Data), asInteger(b.Data)), bytes.Compare(a.Data, b.Data))
}

// asNumber is NaN, which compares lowest, for text that is not a number.
func asNumber(text []byte) float64 {
	n, err := strconv.ParseFloat(string(text), 64)
	if err != nil {
		return math.NaN()
	}
	return n
}

// asInteger separates large counters that round to one float. It is 0 for other text.
func asInteger(text []byte) int64 {
	n, _ := strconv.ParseInt(string(text), 10, 64)
	return n
}

func use(r ringbuf.Record, e *ringbuf.Entry) ringbuf.Use {
	lastMs := 1000 * int64(binary.LittleEndian.Uint32(r.Data(e)[lastUseAt:]))
	return ringbuf.Use{LastMs: lastMs, SpanMs: e.DeadlineMs() - lastMs}
}
