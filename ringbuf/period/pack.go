package period

import (
	"bytes"
	"encoding/binary"
	"slices"
	"unsafe"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/op"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// A count's payload is a header, the part that the entry's dot names, and then a row for each other origin.
//
//	| header | part | row | row | ...        row: | origin | batch | part |       part: five uvarints
//	    32                                             8     uvarint
//
// So the usual charge touches only the first two, however many origins there have been.
type header struct {
	used            int64 // the sum of the parts. It is below 0 while a charge that was lowered here is out of reach
	startS, lengthS uint32
	usedAtS         uint32 // on the table's clock; for eviction only
	callCount       uint32 // for eviction only
	cover           uint32 // see Limit
	unit            Unit
	calls, byRule   bool
	listed          bool
}

const (
	headerBytes = int(unsafe.Sizeof(header{}))
	// newBytes is the payload of a count with one empty part.
	newBytes = headerBytes + 5
	// usualBytes is room for most bodies, and for a few parts.
	usualBytes = 96
	// maxCharged keeps the sum of a count's parts far from overflowing.
	maxCharged = 1 << 56
)

func headerOf(r *ringbuf.Record, e *ringbuf.Entry) *header {
	return (*header)(unsafe.Pointer(unsafe.SliceData(r.Data(e))))
}

func (h *header) startMs() int64 { return int64(h.startS) * 1000 }
func (h *header) endMs() int64   { return h.startMs() + int64(h.lengthS)*1000 }

func (h *header) holds(wallMs int64) bool { return h.startMs() <= wallMs && wallMs < h.endMs() }

// A part is what one origin has added to a count. Its totals only grow, so two copies merge by the maximum.
type part struct {
	charged   int64
	givenBack int64 // of charged, by refunds and resets
	resetAt   int64 // charged, as of the last reset
	lowered   int64 // by settlements, whichever part their charges are in
	cleared   int64 // lowered, as of the last reset
}

func (p *part) used() int64 { return p.charged - p.givenBack - (p.lowered - p.cleared) }

func (p *part) append(dst []byte) []byte {
	return wire.Append(dst, uint64(p.charged), uint64(p.givenBack), uint64(p.resetAt), uint64(p.lowered), uint64(p.cleared))
}

// cut reads the part that some packed bytes start with, and returns the rest.
func (p *part) cut(packed []byte) (rest []byte) {
	p.charged, packed = cutTotal(packed)
	p.givenBack, packed = cutTotal(packed)
	p.resetAt, packed = cutTotal(packed)
	p.lowered, packed = cutTotal(packed)
	p.cleared, packed = cutTotal(packed)
	return packed
}

func cutTotal(packed []byte) (total int64, rest []byte) {
	if packed[0] == 0 { // as all but one are in the usual part
		return 0, packed[1:]
	}
	n, size := binary.Uvarint(packed)
	return int64(n), packed[size:]
}

type row struct {
	dot op.Dot
	part
}

func (w *row) append(dst []byte) []byte {
	return w.part.append(wire.Append(wire.AppendWord(dst, w.dot.Origin), w.dot.Batch))
}

// cutRow takes the first of some rows.
func cutRow(rows []byte) (first row, rest []byte) {
	fields := wire.NewReader(rows)
	first.dot = op.Dot{Origin: fields.Word(), Batch: fields.Uint()}
	rest = first.cut(fields.Rest())
	return first, rest
}

// A pack is a count's parts, taken apart as far as the usual charge needs. It is good until the record changes.
type pack struct {
	front row    // the one that the entry's dot names
	rows  []byte // the others
}

func (k *pack) open(r *ringbuf.Record, e *ringbuf.Entry) *pack {
	k.front.dot, k.rows = r.Dot(e), k.front.cut(r.Data(e)[headerBytes:])
	return k
}

func packOf(r *ringbuf.Record, e *ringbuf.Entry) *pack { return new(pack).open(r, e) }

// create fills in a payload of newBytes.
func create(r *ringbuf.Record, e *ringbuf.Entry, h header) {
	clear(r.Data(e))
	*headerOf(r, e) = h
}

// rowsOf appends all of an entry's parts, the one that was written last first.
func rowsOf(all []row, r *ringbuf.Record, e *ringbuf.Entry) []row {
	k := packOf(r, e)
	w, rows := k.front, k.rows
	for all = append(all, w); len(rows) > 0; all = append(all, w) {
		w, rows = cutRow(rows)
	}
	return all
}

// cutOrigin takes an origin's row out of some rows. If there is none, it returns a zero row.
func cutOrigin(rows []byte, origin uint64) (found row, before, after []byte) {
	// Loading a count adds its parts one by one, and must not decode all the others each time.
	if !bytes.Contains(rows, wire.AppendWord(make([]byte, 0, 8), origin)) {
		return row{}, rows, nil
	}
	for after = rows; len(after) > 0; {
		before = rows[:len(rows)-len(after)]
		if found, after = cutRow(after); found.dot.Origin == origin {
			return found, before, after
		}
	}
	return row{}, rows, nil
}

// find returns an origin's row, or zeros.
func (k *pack) find(origin uint64) row {
	if k.front.dot.Origin == origin {
		return k.front
	}
	found, _, _ := cutOrigin(k.rows, origin)
	return found
}

// put makes p an origin's part, at the front, and returns where the entry is now. The caller then sets its dot.
func (k *pack) put(r *ringbuf.Record, e *ringbuf.Entry, origin uint64, p *part) *ringbuf.Entry {
	var room [usualBytes]byte
	packed, used := p.append(room[:0]), headerOf(r, e).used+p.used()
	switch {
	case k.front.dot.Origin != origin:
		old, before, after := cutOrigin(k.rows, origin)
		return store(r, e, append(append(k.front.append(packed), before...), after...), used-old.used())
	case headerBytes+len(packed)+len(k.rows) != len(r.Data(e)):
		return store(r, e, append(packed, k.rows...), used-k.front.used())
	}
	copy(r.Data(e)[headerBytes:], packed) // the rows stay where they are
	setUsed(r, e, used-k.front.used())
	return e
}

func rowsBut(origin uint64, room []row, r *ringbuf.Record, e *ringbuf.Entry) []row {
	return slices.DeleteFunc(rowsOf(room, r, e), func(w row) bool { return w.dot.Origin == origin })
}

func repack(r *ringbuf.Record, e *ringbuf.Entry, front part, others []row) *ringbuf.Entry {
	packed, used := front.append(make([]byte, 0, 256)), front.used()
	for i := range others {
		packed, used = others[i].append(packed), used+others[i].used()
	}
	return store(r, e, packed, used)
}

func store(r *ringbuf.Record, e *ringbuf.Entry, packed []byte, used int64) *ringbuf.Entry {
	e = r.Resize(e, headerBytes+len(packed), headerBytes+len(packed))
	copy(r.Data(e)[headerBytes:], packed)
	setUsed(r, e, used)
	return e
}

func setUsed(r *ringbuf.Record, e *ringbuf.Entry, used int64) {
	headerOf(r, e).used = used
	r.SetMark(e, used == 0)
}

func nextPart(body []byte, r ringbuf.Record, e *ringbuf.Entry, place int) (put []byte, dot op.Dot, next int) {
	rows := packOf(&r, e).rows
	if place == len(rows) {
		return body, op.Dot{}, 0
	}
	w, rest := cutRow(rows[place:])
	if body != nil {
		body = appendBody(body, headerOf(&r, e), &w.part)
	}
	return body, w.dot, len(rows) - len(rest)
}

func dropPart(r *ringbuf.Record, e *ringbuf.Entry, origin uint64) (last bool) {
	left := rowsBut(origin, make([]row, 0, 4), r, e)
	if len(left) > 0 {
		r.SetDot(repack(r, e, left[0].part, left[1:]), left[0].dot)
	}
	return len(left) == 0
}
