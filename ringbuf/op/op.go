// Package op is the form in which changes and whole keys leave a table, for peers and for the disk. It does not depend
// on how a table lays them out in memory.
//
// A list is ops, one after another. Lists can be concatenated. An op on an entry is:
//
//	code     1 byte   bits 0-2 the action, 3-4 the worth, 5 mark, 6 fresh, 7 brief
//	names    1 byte   the entry's type in the high four bits, the key's kind in the low
//	stamp    8 bytes  deadline (44 bits), user length (10), service length (10)
//	id       4 bytes
//	batch    uvarint
//	length   uvarint  of the body
//	user, service, body
//
// Its origin is that of the last origin op before it, which is a code and eight bytes. History, Flush and Evicted have
// the same form with no key. Numbers are little-endian. The deadline is on the writer's clock, and a body gives any time on that
// clock as a distance from the deadline, so a reader translates one number.
package op

import (
	"encoding/binary"
	"errors"
	"slices"
)

const (
	// MaxKeyBytes bounds a user, and a service.
	MaxKeyBytes = 1<<lengthBits - 1
	// MaxBodyBytes bounds a body.
	MaxBodyBytes = 8 << 20
	// MaxHeadBytes bounds what Append writes before an op's key.
	MaxHeadBytes = originBytes + headBytes + 2*binary.MaxVarintLen64
	// Never is the deadline of an entry that does not expire. Every time is below it.
	Never = 1<<(64-2*lengthBits) - 1

	lengthBits  = 10
	headBytes   = 14
	originBytes = 9
)

// ErrMalformed refuses ops that no table could have written.
var ErrMalformed = errors.New("malformed key data")

// A Type says which package owns an entry, and so how to read its bodies. The numbers are stored: add to the end.
type Type uint8

// The types.
const (
	Window Type = iota + 1
	CallWindow
	Period
	Bucket
	CallBucket
	Lockout
	Holds
	Receipt
	Value
	Roster
	// Types is more than any type's number.
	Types = 16
)

// An Action is what an op does. The numbers are stored.
type Action uint8

// The actions.
const (
	setOrigin Action = iota
	Put              // replace the entry
	Change           // change it, as its type reads the body
	Delete           // drop it, and leave no mark
	Raise            // set its worth
	History          // the writes that the shard has seen, and those that it has flushed
	Flush            // forget every key, then as History
	Evicted          // the calendar periods that have lost counts
	actions
)

// A Dot names a write: the origin that made it, and the number of its batch there.
type Dot struct{ Origin, Batch uint64 }

// An Op is one change, or one whole entry. Its slices borrow.
type Op struct {
	User, Service, Body []byte
	Dot                 Dot // of the entry's last write
	DeadlineMs          int64
	ID                  uint32
	Action              Action
	Type                Type
	Kind, Worth         uint8
	Mark                bool // the entry counts nothing, and is kept so that an older copy cannot bring its count back
	Fresh               bool // this op is the write that Dot names, and no write of that origin before it is missing
	Brief               bool // it matters for ten seconds at most, so a log under pressure may leave it out
}

// The bits of a code.
const (
	actionMask = 0b111
	worthShift = 3
	markBit    = 1 << 5
	freshBit   = 1 << 6
	briefBit   = 1 << 7
)

func bitIf(on bool, bit byte) byte {
	if on {
		return bit
	}
	return 0
}

// A Writer appends ops to one list. The zero Writer starts a list.
type Writer struct {
	origin  uint64
	lastAt  uint32 // where the last op starts
	started bool
}

// Append adds o to the list.
func (w *Writer) Append(list []byte, o *Op) []byte {
	le, at := binary.LittleEndian, len(list)
	list = slices.Grow(list, MaxHeadBytes+len(o.User)+len(o.Service)+len(o.Body))
	list = list[:cap(list)]
	if !w.started || w.origin != o.Dot.Origin {
		w.started, w.origin = true, o.Dot.Origin
		list[at] = byte(setOrigin)
		le.PutUint64(list[at+1:], w.origin)
		at += originBytes
	}
	w.lastAt = uint32(at)
	head := (*[headBytes]byte)(list[at:])
	head[0] = byte(o.Action) | o.Worth<<worthShift | bitIf(o.Mark, markBit) | bitIf(o.Fresh, freshBit) | bitIf(o.Brief, briefBit)
	stamp := uint64(o.DeadlineMs)<<(2*lengthBits) | uint64(len(o.User))<<lengthBits | uint64(len(o.Service))
	head[1] = byte(o.Type)<<4 | o.Kind
	le.PutUint64(head[2:], stamp)
	le.PutUint32(head[10:], o.ID)
	at += headBytes
	at += binary.PutUvarint(list[at:], o.Dot.Batch)
	at += binary.PutUvarint(list[at:], uint64(len(o.Body)))
	at += copy(list[at:], o.User)
	at += copy(list[at:], o.Service)
	at += copy(list[at:], o.Body)
	return list[:at]
}

// Last reads the op that was appended last, if any, and returns the list without it. The caller may append to that instead.
func (w *Writer) Last(list []byte, o *Op) (before []byte, ok bool) {
	r := Reader{rest: list[w.lastAt:], origin: w.origin}
	return list[:w.lastAt], r.Next(o) == nil
}

// A Reader takes a list apart.
type Reader struct {
	rest   []byte
	origin uint64
}

// NewReader reads from list, which the ops borrow.
func NewReader(list []byte) Reader { return Reader{rest: list} }

// More reports whether there is another op.
func (r *Reader) More() bool { return len(r.rest) > 0 }

// Next reads an op. It checks the form that all ops share, but not the body.
func (r *Reader) Next(o *Op) error {
	le, rest := binary.LittleEndian, r.rest
	if len(rest) >= originBytes && Action(rest[0]) == setOrigin {
		r.origin, rest = le.Uint64(rest[1:]), rest[originBytes:]
	}
	if len(rest) < headBytes {
		return ErrMalformed
	}
	code, stamp := rest[0], le.Uint64(rest[2:])
	o.Action, o.Worth = Action(code&actionMask), code>>worthShift&0b11
	o.Mark, o.Fresh, o.Brief = code&markBit != 0, code&freshBit != 0, code&briefBit != 0
	o.Type, o.Kind = Type(rest[1]>>4), rest[1]&0b1111
	o.DeadlineMs, o.ID = int64(stamp>>(2*lengthBits)), le.Uint32(rest[10:])

	batch, batchBytes := binary.Uvarint(rest[headBytes:])
	rest = rest[headBytes+max(batchBytes, 0):]
	bodyBytes, lengthBytes := binary.Uvarint(rest)
	rest = rest[max(lengthBytes, 0):]
	userEnd := int(stamp >> lengthBits & MaxKeyBytes)
	serviceEnd := userEnd + int(stamp&MaxKeyBytes)
	bodyEnd := serviceEnd + int(min(bodyBytes, MaxBodyBytes))
	known := o.Action != setOrigin && o.Action < actions
	whole := batchBytes > 0 && lengthBytes > 0 && bodyBytes <= MaxBodyBytes && bodyEnd <= len(rest)
	if !known || !whole {
		return ErrMalformed
	}
	o.Dot = Dot{r.origin, batch}
	o.User, o.Service, o.Body = rest[:userEnd], rest[userEnd:serviceEnd], rest[serviceEnd:bodyEnd]
	r.rest = rest[bodyEnd:]
	return nil
}

// DropBrief appends to dst the ops of a well-formed list that are not brief.
func DropBrief(dst, list []byte) []byte {
	var w Writer
	var o Op
	for r := NewReader(list); r.More() && r.Next(&o) == nil; {
		if !o.Brief {
			dst = w.Append(dst, &o)
		}
	}
	return dst
}
