package rules

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
	"strconv"

	"github.com/zeebo/xxh3"

	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

var le = binary.LittleEndian

// A record is one encoded entry. Its methods also work on a longer slice that starts with the record.
//
//	shape:1 len(policy):1 len(subject):2 len(service):2 len(value):2 deleted:1
//	limits    count:1 first:4, their place among the shard's parsed limits; meaningless outside a shard
//	policy
//	subject   the user, the group, or the address:4|16 and its prefix length:1. In a rule that has a With, it is an
//	          attr.List that starts with that, under an empty name
//	service   or the name that is declared
//	value     the entry's Text, or a profile's attr.List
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

// A shape is a record's kind and the fields of its key: hasWith, plus the kind times 8, plus a place in forms.
type shape uint8

const hasWith shape = 0x80

// A form says which attribute a record's subject is, if it has one, and whether it has a service.
type form struct {
	subject string
	service bool
}

// The order of forms is stored.
var forms = [...]form{
	{attr.Address, true}, {attr.Address, false}, {attr.User, true}, {attr.User, false},
	{attr.Group, true}, {"", true}, {attr.Group, false}, {"", false},
}

func shapeOf(k Kind, f form) shape { return shape(int(k)*len(forms) + slices.Index(forms[:], f)) }
func (s shape) kind() Kind         { return Kind(int(s&^hasWith) / len(forms)) }
func (s shape) form() form         { return forms[int(s)%len(forms)] }

func (k Key) shape() shape {
	f := form{service: k.Service+k.Name != ""}
	switch {
	case k.Address.IsValid():
		f.subject = attr.Address
	case k.User != "":
		f.subject = attr.User
	case k.Group != "":
		f.subject = attr.Group
	}
	if k.With != "" {
		return shapeOf(k.Kind, f) | hasWith
	}
	return shapeOf(k.Kind, f)
}

func (k Key) subject() string {
	subject := k.User + k.Group
	if k.Address.IsValid() {
		address, _ := k.Address.MarshalBinary() // never fails
		subject = string(address)
	}
	if k.With != "" {
		return string(attr.AppendAttr(nil, "", subject)) + string(k.With)
	}
	return subject
}

// stored returns the value of an entry's record.
func (e Entry) stored() string {
	switch {
	case e.Kind.isProfile():
		return string(e.Profile)
	case e.Kind < ruleKinds && len(e.Limits) == 0:
		return "" // unlimited, or deleted
	}
	return e.Text()
}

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

// conditions splits a record's subject into its user, group or address, and the bytes of its With.
func (r record) conditions() (subject, with []byte) {
	if r.shape()&hasWith == 0 {
		return r.subject(), nil
	}
	_, subject, with = attr.Cut(r.subject())
	return subject, with
}

func (r record) key() Key {
	subject, with := r.conditions()
	k := Key{Kind: r.kind(), Policy: string(r.policy()), Service: string(r.service()), With: attr.List(with)}
	switch r.shape().form().subject {
	case attr.Address:
		_ = k.Address.UnmarshalBinary(subject) // ParseBatch refuses a record that this leaves without one
	case attr.User:
		k.User = string(subject)
	case attr.Group:
		k.Group = string(subject)
	}
	if k.Kind.isDeclaration() {
		k.Name, k.Service = k.Service, ""
	}
	return k
}

// hasLimits reports whether the value starts with a list of limits.
func (r record) hasLimits() bool { return r.kind() < ruleKinds && len(r.value()) > 0 }

func (r record) limitsText() []byte {
	limits, _, _ := bytes.Cut(r.value(), []byte(weightMark))
	return limits
}

// weight returns that of a rule, or 0 if it gives none.
func (r record) weight() int {
	_, text, given := bytes.Cut(r.value(), []byte(weightMark))
	if !given {
		return 0
	}
	weight, _ := strconv.Atoi(string(text)) // ParseBatch refuses a record that this misreads
	return weight
}

// entry decodes a record, given its limits.
func (r record) entry(limits []limit.Limit) Entry {
	e := Entry{Key: r.key(), Limits: limits, Deleted: r.deleted()}
	switch {
	case e.Kind < ruleKinds:
		e.Weight = r.weight()
	case e.Kind.isProfile():
		e.Profile = attr.List(r.value())
	default:
		_ = e.SetText(string(r.value())) // ParseBatch refuses a record that this misreads
	}
	if e.Kind == Override {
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
	if string(r.limitsText()) != d.text {
		text := string(r.limitsText())
		limits, err := limit.ParseList(text)
		if err != nil {
			return Entry{}, err
		}
		d.text, d.limits = text, limits
	}
	return r.entry(d.limits), nil
}
