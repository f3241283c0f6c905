package rules

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"net/netip"

	"github.com/zeebo/xxh3"

	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

var le = binary.LittleEndian

// A record is one encoded entry. Its methods also work on a longer slice that starts with the record.
//
//	shape:1 len(policy):1 len(subject):2 len(service):2 len(value):2 deleted:1
//	limits    count:1 first:4, their place among the shard's parsed limits; meaningless outside a shard
//	policy
//	subject   the user, the group, or the address:4|16 and its prefix length:1
//	service
//	value     as text: the limits, a member's group, or a policy's per
//	stamp     time:8 origin:4
//	until:8   overrides only
type record []byte

const (
	deletedAt   = 8
	limitsAt    = 9
	headerBytes = 14
	stampBytes  = 12
	untilBytes  = 8
)

// A Stamp orders the writes to one key across nodes. The zero Stamp marks an entry whose source is the only
// authority, so that it replaces whatever is there and its deletion leaves no trace.
type Stamp struct {
	Time   uint64 // of a hybrid logical clock
	Origin uint32 // the run of a node that wrote it
}

func (r record) shape() shape    { return shape(r[0]) }
func (r record) kind() Kind      { return r.shape().kind() }
func (r record) deleted() bool   { return r[deletedAt] != 0 }
func (r record) subjectAt() int  { return headerBytes + int(r[1]) }
func (r record) serviceAt() int  { return r.subjectAt() + int(le.Uint16(r[2:])) }
func (r record) valueAt() int    { return r.serviceAt() + int(le.Uint16(r[4:])) }
func (r record) stampAt() int    { return r.valueAt() + int(le.Uint16(r[6:])) }
func (r record) untilAt() int    { return r.stampAt() + stampBytes }
func (r record) policy() []byte  { return r[headerBytes:r.subjectAt()] }
func (r record) subject() []byte { return r[r.subjectAt():r.serviceAt()] }
func (r record) service() []byte { return r[r.serviceAt():r.valueAt()] }
func (r record) value() []byte   { return r[r.valueAt():r.stampAt()] }
func (r record) temporary() bool { return r.kind() == Override }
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

func (r record) setStamp(s Stamp) {
	at := r.stampAt()
	le.PutUint64(r[at:], s.Time)
	le.PutUint32(r[at+8:], s.Origin)
}

func (r record) names() (policy, subject, service name) {
	return nameOf(r.policy()), nameOf(r.subject()), nameOf(r.service())
}

// digest leaves out what differs between nodes: the place of the limits, and an override's end.
func (r record) digest() uint64 {
	return xxh3.HashSeed(r[headerBytes:r.untilAt()], xxh3.Hash(r[:limitsAt]))
}

func (r record) compareKey(o record) int {
	if r[0] != o[0] {
		return cmp.Compare(r[0], o[0])
	}
	if c := bytes.Compare(r.subject(), o.subject()); c != 0 {
		return c
	}
	return cmp.Or(bytes.Compare(r.service(), o.service()), bytes.Compare(r.policy(), o.policy()))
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
	return cmp.Or(cmp.Compare(stamp.Time, was.Time), cmp.Compare(stamp.Origin, was.Origin),
		compareBool(r.deleted(), old.deleted()), bytes.Compare(r.value(), old.value())) > 0
}

func (r record) address() (a netip.Prefix) {
	_ = a.UnmarshalBinary(r.subject()) // ParseBatch refuses a record that this leaves without one
	return a
}

func (r record) key() Key {
	k := Key{Kind: r.kind(), Policy: string(r.policy()), Service: string(r.service())}
	switch scope := r.shape().scope(); {
	case addressScopes.has(scope):
		k.Address = r.address()
	case userScopes.has(scope):
		k.User = string(r.subject())
	default:
		k.Group = string(r.subject())
	}
	return k
}

// hasLimits reports whether the value is a list of limits.
func (r record) hasLimits() bool { return r.kind() < ruleKinds && len(r.value()) > 0 }

// entry decodes a record, given what its value means if that is a list of limits.
func (r record) entry(limits []limit.Limit) Entry {
	e := Entry{Key: r.key(), Limits: limits, Deleted: r.deleted()}
	switch e.Kind {
	case Member:
		e.MemberOf = string(r.value())
	case Definition:
		e.Per, e.Global, _ = ParseDefinition(string(r.value())) // ParseBatch refuses a record that this misreads
	case Override:
		e.UntilMs = r.untilMs()
	}
	return e
}

// A decoder reads records that are outside a shard. Neighbours often have the same limits, which it parses once.
type decoder struct {
	text   string
	limits []limit.Limit
}

func (d *decoder) entry(r record) (Entry, error) {
	if !r.hasLimits() {
		return r.entry(nil), nil
	}
	if string(r.value()) != d.text {
		limits, err := limit.ParseList(string(r.value()))
		if err != nil {
			return Entry{}, err
		}
		d.text, d.limits = string(r.value()), limits
	}
	return r.entry(d.limits), nil
}
