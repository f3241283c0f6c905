package value

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"strconv"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/op"
)

func init() {
	ringbuf.Register(op.Value, ringbuf.Type{
		Revives: true, Valid: valid, Export: export, Apply: apply, Join: join, Lacks: lacksItems, Use: use,
	})
}

func valid(o *op.Op) bool {
	switch {
	case len(o.Body) == 0 || kindOf(o.Body) >= kinds:
		return false
	case kindOf(o.Body).IsCollection():
		return readSteps(o, func(step) {}) == nil
	}
	return o.Action == op.Put && len(o.Body)-1 <= MaxBytes
}

func export(body []byte, r ringbuf.Record, e *ringbuf.Entry) []byte {
	v := valueOf(&r, e)
	if v.Kind.IsCollection() {
		return exportCollection(body, &r, e, v.Kind)
	}
	return append(append(body, byte(v.Kind)), v.Data...)
}

func apply(r *ringbuf.Record, o *op.Op) {
	if kindOf(o.Body).IsCollection() {
		applyCollection(r, o)
		return
	}
	size := headerBytes + len(o.Body) - 1
	e, fresh := r.Accept(o, size, size)
	fill(r, r.SetObject(e, nil), kindOf(o.Body), o.Body[1:], fresh)
}

// join keeps the greater value, with the later deadline.
func join(r *ringbuf.Record, e *ringbuf.Entry, o *op.Op, _ *ringbuf.History) (changed bool) {
	myDeadlineMs := e.DeadlineMs()
	o.DeadlineMs = max(o.DeadlineMs, myDeadlineMs)
	if compare(o.Body, export(nil, *r, e)) > 0 {
		o.Worth = max(o.Worth, uint8(e.Worth()))
		apply(r, o)
		return true
	}
	r.Absorb(e, o)
	return o.DeadlineMs > myDeadlineMs
}

// compare orders the bodies of two Puts. The greater collection has more items, or else the first greater one.
func compare(a, b []byte) int {
	if kindOf(a) != kindOf(b) || !kindOf(a).IsCollection() {
		return cmp.Or(cmp.Compare(kindOf(a), kindOf(b)), compareText(a[1:], b[1:]))
	}
	mine, theirs := itemsOf(a), itemsOf(b)
	return cmp.Or(cmp.Compare(len(mine), len(theirs)), slices.CompareFunc(mine, theirs, func(a, b Item) int {
		return cmp.Or(cmp.Compare(a.Score, b.Score), compareText(a.Name, b.Name), compareText(a.Value, b.Value))
	}))
}

func itemsOf(body []byte) (items []Item) {
	_ = readSteps(&op.Op{Action: op.Put, Body: body}, func(s step) { items = append(items, s.item) }) // it is valid
	return items
}

// compareText orders numbers by size, so that a counter never goes down, and above other text.
func compareText(a, b []byte) int {
	if bytes.Equal(a, b) {
		return 0
	}
	return cmp.Or(cmp.Compare(asNumber(a), asNumber(b)), cmp.Compare(asInteger(a), asInteger(b)), bytes.Compare(a, b))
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
