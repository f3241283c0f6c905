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

func readPart(fields *wire.Reader) part {
	return part{int64(fields.Uint()), int64(fields.Uint()), int64(fields.Uint()), int64(fields.Uint()), int64(fields.Uint())}
}

type row struct {
	dot op.Dot
	part
}

func (w *row) append(dst []byte) []byte {
	return w.part.append(wire.Append(binary.LittleEndian.AppendUint64(dst, w.dot.Origin), w.dot.Batch))
}

// cutRow takes the first of some rows.
func cutRow(rows []byte) (first row, rest []byte) {
	fields := wire.NewReader(rows[8:])
	first.dot = op.Dot{Origin: binary.LittleEndian.Uint64(rows), Batch: fields.Uint()}
	first.part = readPart(&fields)
	return first, fields.Rest()
}

// split returns the part that an entry's dot names, and the other rows.
func split(r *ringbuf.Record, e *ringbuf.Entry) (front row, rows []byte) {
	fields := wire.NewReader(r.Data(e)[headerBytes:])
	return row{r.Dot(e), readPart(&fields)}, fields.Rest()
}

// create fills in a payload of newBytes.
func create(r *ringbuf.Record, e *ringbuf.Entry, h header) {
	clear(r.Data(e))
	*headerOf(r, e) = h
}

// rowsOf appends all of an entry's parts, the one that was written last first.
func rowsOf(all []row, r *ringbuf.Record, e *ringbuf.Entry) []row {
	w, rows := split(r, e)
	for all = append(all, w); len(rows) > 0; all = append(all, w) {
		w, rows = cutRow(rows)
	}
	return all
}

// cutOrigin takes an origin's row out of some rows. If there is none, it returns a zero row.
func cutOrigin(rows []byte, origin uint64) (found row, before, after []byte) {
	// Loading a count adds its parts one by one, and must not decode all the others each time.
	if !bytes.Contains(rows, binary.LittleEndian.AppendUint64(make([]byte, 0, 8), origin)) {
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

// find returns an origin's part and the batch of its last write, or zeros.
func find(r *ringbuf.Record, e *ringbuf.Entry, origin uint64) (p part, batch uint64) {
	w, rows := split(r, e)
	if w.dot.Origin != origin {
		w, _, _ = cutOrigin(rows, origin)
	}
	return w.part, w.dot.Batch
}

// put makes p an origin's part, at the front, and returns where the entry is now. The caller then sets its dot.
func put(r *ringbuf.Record, e *ringbuf.Entry, origin uint64, p part) *ringbuf.Entry {
	old, rows := split(r, e)
	var room [256]byte
	packed := p.append(room[:0])
	switch {
	case old.dot.Origin != origin:
		packed = old.append(packed)
		var before, after []byte
		old, before, after = cutOrigin(rows, origin)
		packed = append(append(packed, before...), after...)
	case headerBytes+len(packed)+len(rows) == len(r.Data(e)): // the rows stay where they are
		copy(r.Data(e)[headerBytes:], packed)
		setUsed(r, e, headerOf(r, e).used-old.used()+p.used())
		return e
	default:
		packed = append(packed, rows...)
	}
	return store(r, e, packed, headerOf(r, e).used-old.used()+p.used())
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
	_, rows := split(&r, e)
	if place == len(rows) {
		return body, op.Dot{}, 0
	}
	w, rest := cutRow(rows[place:])
	if body != nil {
		body = appendBody(body, headerOf(&r, e), w.part)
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
