package rules

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
)

// A Batch is a list of encoded entries: a change to a Table, or the whole of one.
// Bytes from a file or a connection become a Batch through ParseBatch.
type Batch []byte

// Add appends an entry, which the caller has validated.
func (b *Batch) Add(e Entry) {
	valueBytes := len(e.MemberOf) + len(e.Limits)*limitBytes
	out := Grow(*b, headerBytes+len(e.User)+len(e.Group)+len(e.Service)+valueBytes+stampBytes+untilBytes)
	out = append(out, byte(shapeOf(e.Kind, e.scope())), 0)
	if e.Deleted {
		out[len(out)-1] = 1
	}
	out = le.AppendUint16(out, uint16(len(e.User)+len(e.Group)))
	out = le.AppendUint16(out, uint16(len(e.Service)))
	out = le.AppendUint16(out, uint16(valueBytes))
	out = append(append(append(append(out, e.User...), e.Group...), e.Service...), e.MemberOf...)
	for _, l := range e.Limits {
		out = le.AppendUint32(le.AppendUint32(out, uint32(l.Max)), l.WindowMs)
	}
	out = append(out, make([]byte, stampBytes)...)
	if e.Kind == Override {
		out = le.AppendUint64(out, uint64(e.UntilMs))
	}
	*b = out
}

// BatchOf encodes entries, which the caller has validated.
func BatchOf(entries ...Entry) Batch {
	var b Batch
	for _, e := range entries {
		b.Add(e)
	}
	return b
}

var errMalformed = errors.New("malformed rule data")

// ParseBatch checks that data holds whole, valid entries. The Batch shares its memory.
func ParseBatch(data []byte) (Batch, error) {
	var again Batch
	for r := record(data); len(r) > 0; r = r[r.size():] {
		if len(r) < headerBytes || r.shape() >= shapes || len(r) < r.size() {
			return nil, errMalformed
		}
		e := r.entry()
		if err := e.Validate(); err != nil {
			return nil, fmt.Errorf("%w: %w", errMalformed, err)
		}
		again = again[:0]
		if again.Add(e); !bytes.HasPrefix(again, r[:r.stampAt()]) {
			return nil, errMalformed
		}
	}
	return data, nil
}

// first returns the record that b starts with, or nil at the end.
func (b Batch) first() record {
	if len(b) == 0 {
		return nil
	}
	return record(b[:record(b).size()])
}

func (b Batch) records() iter.Seq[record] {
	return func(yield func(record) bool) {
		for rest := b; len(rest) > 0; {
			r := rest.first()
			if !yield(r) {
				return
			}
			rest = rest[len(r):]
		}
	}
}

// All yields the entries in order, deletions included.
func (b Batch) All() iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		for r := range b.records() {
			if !yield(r.entry()) {
				return
			}
		}
	}
}

// Stamp gives every entry the same stamp, in place.
func (b Batch) Stamp(s Stamp) {
	for r := range b.records() {
		le.PutUint64(r[r.stampAt():], s.Time)
		le.PutUint32(r[r.stampAt()+8:], s.Origin)
	}
}

// Newest returns the latest time among the stamps.
func (b Batch) Newest() (time uint64) {
	for r := range b.records() {
		time = max(time, r.stamp().Time)
	}
	return time
}

// Shifted returns a copy with the end of every override moved by ms, which carries it from one clock to another.
func (b Batch) Shifted(ms int64) Batch {
	b = Append(Batch(nil), b)
	for r := range b.records() {
		if r.temporary() {
			le.PutUint64(r[r.untilAt():], uint64(r.untilMs()+ms))
		}
	}
	return b
}
