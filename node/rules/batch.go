package rules

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"iter"
)

// A Batch is a list of encoded entries: a change to a Table, or the whole of one.
// Bytes from a file or a connection become a Batch through ParseBatch.
type Batch []byte

// Add appends an entry, which the caller has validated.
func (b *Batch) Add(e Entry) {
	shape, subject, service, value := e.shape(), e.subject(), e.Service+e.Name, e.stored()
	var header [headerBytes]byte
	header[0], header[1] = byte(shape), byte(len(e.Policy))
	le.PutUint16(header[2:], uint16(len(subject)))
	le.PutUint16(header[4:], uint16(len(service)))
	le.PutUint16(header[6:], uint16(len(value)))
	if e.Deleted {
		header[deletedAt] = 1
	}
	out := append(Grow(*b, record(header[:]).size()), header[:]...)
	for _, text := range [...]string{e.Policy, subject, service, value} {
		out = append(out, text...)
	}
	out = append(out, make([]byte, stampBytes)...)
	if e.Kind == Override {
		out = le.AppendUint64(out, uint64(e.UntilMs))
	}
	*b = out
}

// addDeletion appends the unstamped deletion of a record's key.
func (b *Batch) addDeletion(r record) { b.Add(Entry{Key: r.key(), Deleted: true}) }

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
	var d decoder
	for r := record(data); len(r) > 0; r = r[r.size():] {
		if len(r) < headerBytes || r.kind() >= kinds || len(r) < r.size() {
			return nil, errMalformed
		}
		e, err := d.entry(r)
		if err := cmp.Or(err, e.Validate()); err != nil {
			return nil, fmt.Errorf("%w: %w", errMalformed, err)
		}
		again = again[:0]
		again.Add(e)
		if !bytes.HasPrefix(again, r[:limitsAt]) || !bytes.HasPrefix(again[headerBytes:], r[headerBytes:r.stampAt()]) {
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
		var d decoder
		for r := range b.records() {
			e, _ := d.entry(r) // a Batch holds only valid entries
			if !yield(e) {
				return
			}
		}
	}
}

// Stamp gives every entry the same stamp, in place.
func (b Batch) Stamp(s Stamp) {
	for r := range b.records() {
		r.setStamp(s)
	}
}

// Newest returns the latest time among the stamps.
func (b Batch) Newest() (time uint64) {
	for r := range b.records() {
		time = max(time, r.stamp().Time)
	}
	return time
}

// Shift moves the end of every override by ms, in place, which carries it from one clock to another.
func (b Batch) Shift(ms int64) {
	for r := range b.records() {
		if r.temporary() {
			le.PutUint64(r[r.untilAt():], uint64(r.untilMs()+ms))
		}
	}
}

// Shifted is Shift on a copy.
func (b Batch) Shifted(ms int64) Batch {
	b = Append(Batch(nil), b)
	b.Shift(ms)
	return b
}
