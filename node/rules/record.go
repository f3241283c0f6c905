package rules

import (
	"bytes"
	"cmp"
	"encoding/binary"

	"github.com/cespare/xxhash/v2"

	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

var le = binary.LittleEndian

// A record is one encoded entry. Its methods also work on a longer slice that starts with the record.
//
//	shape:1 deleted:1 len(subject):2 len(service):2 len(value):2
//	subject   the user or the group
//	service
//	value     max:4 window:4 for each limit, or a member's group
//	stamp     time:8 origin:4
//	until:8   overrides only
type record []byte

const (
	headerBytes = 8
	limitBytes  = 8
	stampBytes  = 12
	untilBytes  = 8
)

// A Stamp orders the writes to one key across nodes. The zero Stamp marks an entry whose source is the only
// authority, so that it replaces whatever is there and its deletion leaves no trace.
type Stamp struct {
	Time   uint64 // of a hybrid logical clock
	Origin uint32 // breaks ties
}

func (r record) shape() shape    { return shape(r[0]) }
func (r record) deleted() bool   { return r[1] != 0 }
func (r record) serviceAt() int  { return headerBytes + int(le.Uint16(r[2:])) }
func (r record) valueAt() int    { return r.serviceAt() + int(le.Uint16(r[4:])) }
func (r record) stampAt() int    { return r.valueAt() + int(le.Uint16(r[6:])) }
func (r record) untilAt() int    { return r.stampAt() + stampBytes }
func (r record) subject() []byte { return r[headerBytes:r.serviceAt()] }
func (r record) service() []byte { return r[r.serviceAt():r.valueAt()] }
func (r record) value() []byte   { return r[r.valueAt():r.stampAt()] }
func (r record) temporary() bool { return r.shape().kind() == Override }
func (r record) untilMs() int64  { return int64(le.Uint64(r[r.untilAt():])) }

func (r record) size() int {
	if r.temporary() {
		return r.untilAt() + untilBytes
	}
	return r.untilAt()
}

func (r record) stamp() Stamp {
	at := r.stampAt()
	return Stamp{le.Uint64(r[at:]), le.Uint32(r[at+8:])}
}

func (r record) hash() uint64 {
	return keyHash(r.shape(), nameHash(r.subject()), nameHash(r.service()))
}

// digest leaves out an override's end, which each node holds on its own clock.
func (r record) digest() uint64 { return xxhash.Sum64(r[:r.untilAt()]) }

func (r record) compareKey(o record) int {
	if r[0] != o[0] {
		return cmp.Compare(r[0], o[0])
	}
	if c := bytes.Compare(r.subject(), o.subject()); c != 0 {
		return c
	}
	return bytes.Compare(r.service(), o.service())
}

// replaces reports whether r takes the place of old, which has its key or is nil. An override that has
// expired is a deletion with the stamp of the override.
func (r record) replaces(old record) bool {
	stamp := r.stamp()
	switch {
	case old == nil:
		return stamp != Stamp{} || !r.deleted()
	case stamp == Stamp{}:
		return r.deleted() || !bytes.Equal(r.value(), old.value())
	}
	was := old.stamp()
	return cmp.Or(cmp.Compare(stamp.Time, was.Time), cmp.Compare(stamp.Origin, was.Origin), cmp.Compare(r[1], old[1])) > 0
}

func (r record) appendLimits(limits []limit.Limit) []limit.Limit {
	for v := r.value(); len(v) >= limitBytes; v = v[limitBytes:] {
		limits = append(limits, limit.Limit{Max: int64(le.Uint32(v)), WindowMs: le.Uint32(v[4:])})
	}
	return limits
}

func (r record) entry() Entry {
	e := Entry{Key: Key{Kind: r.shape().kind(), Service: string(r.service())}, Deleted: r.deleted()}
	if r.shape().scope() <= userOnly {
		e.User = string(r.subject())
	} else {
		e.Group = string(r.subject())
	}
	if e.Kind == Member {
		e.MemberOf = string(r.value())
	} else {
		e.Limits = r.appendLimits(nil)
	}
	if r.temporary() {
		e.UntilMs = r.untilMs()
	}
	return e
}
