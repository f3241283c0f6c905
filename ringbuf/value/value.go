// Package value holds Redis values: one for each key, with a deadline.
//
// A string is journaled whole. A collection (see Collection) journals its changes. It is packed into its entry while it
// is small, and is a B-tree on the heap once it is large.
//
// A value has no parts. A copy that has seen another's last write replaces it, and a deletion leaves a mark so that
// this holds for it too. Of two copies that were both written, the greater is kept.
package value

import (
	"bytes"
	"encoding/binary"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/op"
)

const (
	// MaxBytes bounds a string, and each name and value in a collection.
	MaxBytes = 4 << 20
	// busyUses is how many uses make a value Busy. A counter's limit is known only to its client,
	// and a caller who is being throttled is one who keeps coming back.
	busyUses = 16
	// copyLagMs is more than a healthy copy is behind.
	copyLagMs = 1000
	// maxMarkMs is the longest that a deletion is remembered.
	maxMarkMs = 7 * 24 * 60 * 60 * 1000
)

// A Kind says how to read a value's bytes. The numbers are stored.
type Kind uint8

// The kinds.
const (
	String   Kind = iota
	Throttle      // the bucket of CL.THROTTLE
	Hash
	SortedSet
	List
	PlainSet
	kinds
)

// IsCollection reports whether a Collection reads the value.
func (k Kind) IsCollection() bool { return k >= Hash }

// String is Redis's name for the type.
func (k Kind) String() string {
	return [kinds]string{"string", "string", "hash", "zset", "list", "set"}[k]
}

// A payload is a header and then the value's bytes. The body of a Put is the kind and those bytes.
//
//	| kind | uses | second of the last use | bytes
//	   1      1              4
const (
	usesAt      = 1
	lastUseAt   = 2
	headerBytes = 6
)

// A Value is what a key holds.
type Value struct {
	Kind       Kind
	Data       []byte // of a string; good until the shard next changes
	DeadlineMs int64
}

func valueOf(r *ringbuf.Record, e *ringbuf.Entry) Value {
	payload := r.Data(e)
	return Value{Kind(payload[0]), payload[headerBytes:], e.DeadlineMs()}
}

// Peek returns a record's live value.
func Peek(r *ringbuf.Record) (Value, bool) {
	if e := r.Find(op.Value, 0); e != nil {
		return valueOf(r, e), true
	}
	return Value{}, false
}

// Get is Peek on behalf of a client. A value that is in use holds out longer at the memory cap.
func Get(r *ringbuf.Record) (Value, bool) {
	e := r.Find(op.Value, 0)
	if e == nil {
		return Value{}, false
	}
	markUsed(r, e)
	return valueOf(r, e), true
}

func markUsed(r *ringbuf.Record, e *ringbuf.Entry) Kind {
	payload := r.Data(e)
	noteUse(payload, r.Now())
	if payload[usesAt] < busyUses {
		payload[usesAt]++
	} else {
		r.Raise(e, ringbuf.Busy)
	}
	return Kind(payload[0])
}

func noteUse(payload []byte, nowMs int64) {
	binary.LittleEndian.PutUint32(payload[lastUseAt:], uint32(nowMs/1000))
}

// Set stores a string until a deadline that lies ahead, up to Never. Its bytes must not borrow from the shard.
func Set(r *ringbuf.Record, v Value) {
	size := headerBytes + len(v.Data)
	e, fresh := r.Write(op.Value, 0, size, size)
	r.SetDeadline(e, v.DeadlineMs)
	e = r.SetObject(e, nil)
	fill(r, e, v.Kind, v.Data, fresh)
	r.NotePut(e)
}

func fill(r *ringbuf.Record, e *ringbuf.Entry, kind Kind, data []byte, fresh bool) {
	payload := r.Data(e)
	payload[0] = byte(kind)
	if fresh {
		payload[usesAt] = 1
	}
	noteUse(payload, r.Now())
	copy(payload[headerBytes:], data)
}

// Expire gives a value that exists a deadline that lies ahead, up to Never.
func Expire(r *ringbuf.Record, deadlineMs int64) {
	e := r.Find(op.Value, 0)
	if e.DeadlineMs() == deadlineMs {
		return
	}
	// A copy may drop a value that is about to expire before it hears of this. Sending it whole then costs little over
	// time, as it happens once in half a lifetime at most.
	nearlyGone := e.DeadlineMs()-r.Now() < min(copyLagMs, (deadlineMs-r.Now())/2)
	r.SetDeadline(e, deadlineMs)
	r.Touch(e)
	if payload := r.Data(e); nearlyGone || !Kind(payload[0]).IsCollection() {
		r.NotePut(e)
	} else if r.Journals(false) {
		r.NoteChange(e, payload[:1], false)
	}
}

// Rename moves a value that exists to another key of the shard, in place of any there. It is journaled whole.
func Rename(s *ringbuf.Shard, from, to *ringbuf.Key) {
	r := s.Open(from)
	e := r.Find(op.Value, 0)
	payload, object, deadlineMs, worth := bytes.Clone(r.Data(e)), r.Object(e), e.DeadlineMs(), e.Worth()
	Delete(&r)
	r = s.Open(to)
	e, _ = r.Write(op.Value, 0, len(payload), len(payload))
	r.SetDeadline(e, deadlineMs)
	e.SetWorth(worth)
	copy(r.Data(e), payload)
	r.NotePut(r.SetObject(e, object))
}

// Delete forgets a value, and reports whether there was one.
func Delete(r *ringbuf.Record) bool {
	e := r.Find(op.Value, 0)
	if e != nil {
		r.Erase(e, min(e.DeadlineMs(), r.Now()+maxMarkMs), ringbuf.Light)
	}
	return e != nil
}

// Deny notes that a value has refused a call, so that it is evicted last.
func Deny(r *ringbuf.Record) {
	if e := r.Find(op.Value, 0); e != nil {
		r.Raise(e, ringbuf.Vital)
	}
}
