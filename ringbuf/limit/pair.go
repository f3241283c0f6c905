package limit

import (
	"bytes"
	"math"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/fair"
	"github.com/ringlimit/ringlimit/ringbuf/op"
	"github.com/ringlimit/ringlimit/ringbuf/window"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// A Pair is one key of a call, and the limits that it is counted under.
type Pair struct {
	Key    ringbuf.Key
	Limits []Limit // of one unit, as Normalize leaves them; none means unlimited
	Cost   int64   // see SetCost
	Calls  uint32  // how many it stands for; 0 is 1
	Cover  uint32  // stands for which of the key's calls the rule covers; 0 for all

	Force  bool // the cost is recorded whatever the answer
	ByRule bool // the limits are a rule's, which take the place of any that a rule gave the key before
	Narrow bool // the policy's rules do not all cover the same calls of this key, so the windows inherit nothing
	Listed bool // a rule or a group names the key's subject, so its calendar counts are never evicted
	// OverCaller says that After, and so any lifted limit, is the caller's and no rule's.
	OverCaller bool
	gated      bool   // it is denied once nothing remains, even if it costs this count nothing
	weight     uint16 // above 0 for a share

	AgeMs int64 // how long ago a forced hit happened, or the least age of those that a refund takes
	// Unforced is the part of Cost that Force leaves out, where the count is also that of a dearer pair without it.
	Unforced int64
	formula  formula

	// For the limits of an override: how long it goes on, and the limits that then apply.
	LeftMs int64
	After  []Limit
}

// ForcedCost is what the pair records if the call is denied.
func (p *Pair) ForcedCost() int64 {
	if !p.Force {
		return 0
	}
	return p.Cost - p.Unforced
}

func (p *Pair) calls() uint32 { return max(p.Calls, 1) }

func (p *Pair) owner() window.Owner {
	switch {
	case !p.ByRule:
		return window.Caller
	case p.Narrow:
		return window.Narrow
	}
	return window.Rule
}

// AppendKey appends a key's kind and names.
func AppendKey(dst []byte, key *ringbuf.Key) []byte {
	return appendNames(dst, key.Kind, key.User, key.Service)
}

func appendNames(dst []byte, kind ringbuf.Kind, user, service []byte) []byte {
	return wire.AppendBytes(wire.AppendBytes(append(dst, byte(kind)), user), service)
}

// ReadKey is the inverse of AppendKey.
func ReadKey(fields *wire.Reader, table *ringbuf.Table) ringbuf.Key {
	return table.Key(readNames(fields))
}

func readNames(fields *wire.Reader) (kind ringbuf.Kind, user, service []byte) {
	kind, user, service = ringbuf.Kind(fields.Below(int(ringbuf.Tenant)+1)), fields.Bytes(), fields.Bytes()
	if max(len(user), len(service)) > op.MaxKeyBytes {
		fields.Fail()
	}
	return kind, user, service
}

// The bits of a pair's flags.
const (
	forceBit = 1 << iota
	byRuleBit
	narrowBit
	ownedBit
	listedBit
	gatedBit
	formulaBit
	shareBit
	overCallerBit
	unforcedBit
)

// appendHead appends all that a charge needs of a pair, but its limits. It leaves out a user that is the owner.
func (p *Pair) appendHead(dst, owner []byte) []byte {
	user, owned := p.Key.User, len(owner) > 0 && bytes.Equal(p.Key.User, owner)
	if owned {
		user = nil
	}
	flags := wire.Flag(p.Force, forceBit) | wire.Flag(p.ByRule, byRuleBit) | wire.Flag(p.Narrow, narrowBit) | wire.Flag(p.Listed, listedBit)
	flags |= wire.Flag(p.gated, gatedBit) | wire.Flag(len(p.formula) > 0, formulaBit) | wire.Flag(p.weight > 0, shareBit)
	flags |= wire.Flag(p.OverCaller, overCallerBit) | wire.Flag(p.Unforced > 0, unforcedBit) | wire.Flag(owned, ownedBit)
	dst = appendNames(wire.Append(dst, flags), p.Key.Kind, user, p.Key.Service)
	dst = wire.Append(dst, uint64(p.Cost), uint64(p.Calls), uint64(p.AgeMs), uint64(p.Cover))
	if p.Unforced > 0 {
		dst = wire.Append(dst, uint64(p.Unforced))
	}
	if len(p.formula) > 0 {
		dst = wire.AppendBytes(dst, []byte(p.formula))
	}
	if p.weight > 0 {
		dst = wire.Append(dst, uint64(p.weight))
	}
	return dst
}

func (p *Pair) readHead(fields *wire.Reader, table *ringbuf.Table, owner []byte) {
	flags := fields.Uint()
	kind, user, service := readNames(fields)
	if flags&ownedBit != 0 {
		user = owner
	}
	p.Key.Set(table, kind, user, service)
	p.Cost, p.Calls = fields.UpTo(MaxCost), uint32(fields.UpTo(MaxCount))
	p.AgeMs, p.Cover = fields.UpTo(MaxAgeMs), uint32(fields.UpTo(math.MaxUint32))
	p.Force, p.ByRule, p.Narrow, p.Listed = flags&forceBit != 0, flags&byRuleBit != 0, flags&narrowBit != 0, flags&listedBit != 0
	if p.OverCaller, p.Unforced = flags&overCallerBit != 0, 0; flags&unforcedBit != 0 {
		p.Unforced = fields.UpTo(p.Cost)
	}
	if p.gated, p.formula = flags&gatedBit != 0, nil; flags&formulaBit != 0 {
		p.formula = fields.Bytes()
	}
	if p.weight = 0; flags&shareBit != 0 && fair.IsTenant(&p.Key) {
		p.weight = uint16(fields.UpTo(math.MaxUint16))
	}
}

// AppendBinary appends a form of the pair that means the same in every process.
func (p *Pair) AppendBinary(dst []byte) []byte {
	dst = wire.Append(p.appendHead(dst, nil), uint64(p.LeftMs))
	return AppendList(AppendList(dst, p.Limits), p.After)
}

// ReadBinary is the inverse of AppendBinary. The pair's limits are appended to room, which it returns.
func (p *Pair) ReadBinary(fields *wire.Reader, table *ringbuf.Table, room []Limit) []Limit {
	p.readHead(fields, table, nil)
	p.LeftMs = fields.UpTo(ringbuf.Never)
	for _, limits := range [...]*[]Limit{&p.Limits, &p.After} {
		first := len(room)
		room = ReadList(room, fields)
		*limits = room[first:]
	}
	return room
}
