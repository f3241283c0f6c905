package decide

import (
	"net/netip"
	"slices"

	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// A denied call is remembered as its caller gave it, without its id, and with the key of the count that denied it.
// A plain call that its own count has denied is only plainMark, its cost and its limits.

// plainMark is no kind of key.
const plainMark = 0x7f

// remember notes a denied call under its first pair, and under the one that was denied.
func (b *Batch) remember(p *plan, denied int, by *ringbuf.Key) {
	start := len(b.denied)
	out := wire.AppendBytes(wire.AppendBytes(wire.Append(b.denied, uint64(by.Kind)), by.User), by.Service)
	out = wire.Append(out, uint64(p.DelayMs), uint64(len(p.Pairs)))
	for i := range p.Pairs {
		given := &p.Pairs[i].Call
		if len(p.given) > 0 {
			given = &p.given[i]
		}
		out = p.Pairs[i].appendOptions(appendAttributes(out, given))
	}
	b.denied, b.lastDenied = out, nil
	b.recorder.Remember(&p.Pairs[0].key, out[start:])
	if denied > 0 {
		b.recorder.RememberAgain(&p.Pairs[denied].key)
	}
}

func (b *Batch) rememberDirect(c *call) {
	switch count, last := &b.counts[c.count], b.lastDenied; {
	case c.plan != nil:
		b.remember(c.plan, 0, &count.Key)
	case last != nil && b.counts[last.count].Cost == count.Cost && isSameList(last.given, c.given):
		b.recorder.RememberAgain(&count.Key)
	default:
		start := len(b.denied)
		b.denied, b.lastDenied = limit.AppendList(wire.Append(b.denied, plainMark, uint64(count.Cost)), c.given), c
		b.recorder.Remember(&count.Key, b.denied[start:])
	}
}

// isSameList is for calls that have got their limits from one Plain, and so need no comparing.
func isSameList(a, b []limit.Limit) bool { return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0]) }

// keepGiven saves the next pair's attributes, which profiles are about to change.
func (p *plan) keepGiven(call *attr.Call) {
	p.given = slices.Grow(p.given, 1)[:len(p.given)+1]
	kept := &p.given[len(p.given)-1]
	room := kept.With[:0]
	*kept = *call
	kept.With = room
	kept.With = append(kept.With, call.With...)
}

func appendAttributes(out []byte, c *attr.Call) []byte {
	var room [16]byte
	address, _ := c.Address.AppendBinary(room[:0]) // never fails
	for _, text := range [...][]byte{c.User, c.Service, c.Account, c.Group, address} {
		out = wire.AppendBytes(out, text)
	}
	out = wire.Append(out, uint64(len(c.With)))
	for _, a := range c.With {
		out = wire.AppendBytes(wire.AppendBytes(out, a.Name), a.Value)
	}
	return out
}

func (p *Pair) appendOptions(out []byte) []byte {
	out = wire.AppendBool(wire.AppendBool(wire.AppendBytes(out, p.Policy), p.Force), p.UnlessListed)
	out = wire.Append(out, uint64(p.AgeMs), uint64(p.costs.Plain), uint64(p.costs.Calls), uint64(len(p.costs.Named)))
	for _, amount := range p.costs.Named {
		out = wire.Append(wire.AppendBytes(out, amount.Name), uint64(amount.N))
	}
	return limit.AppendList(out, p.Limits)
}

// Recall makes an empty request the call that tally.LastDenials has for a pair, and returns the count that denied it.
func (r *Request) Recall(user, service, call []byte) (by attr.Key, err error) {
	fields := wire.NewReader(call)
	kind := fields.Uint()
	if kind == plainMark {
		p := r.push(user, service)
		p.costs.Plain, p.Limits = uint32(fields.Uint()), limit.ReadList(p.Limits, &fields)
		return attr.Key{Kind: ringbuf.Counted, User: user, Service: service}, fields.Err()
	}
	by = attr.Key{Kind: ringbuf.Kind(kind), User: fields.Bytes(), Service: fields.Bytes()}
	r.DelayMs = uint32(fields.Uint())
	for range max(fields.Below(limit.MaxPairs+1), 1) {
		p := r.push(fields.Bytes(), fields.Bytes())
		p.Account, p.Group = fields.Bytes(), fields.Bytes()
		p.Address, _ = netip.AddrFromSlice(fields.Bytes())
		for range fields.Below(attr.MaxWith + 1) {
			p.Put(fields.Bytes(), fields.Bytes())
		}
		p.readOptions(&fields)
	}
	return by, fields.Err()
}

func (p *Pair) readOptions(fields *wire.Reader) {
	if policy := fields.Bytes(); len(policy) > 0 {
		p.Policy = policy
	}
	p.Force, p.UnlessListed, p.AgeMs = fields.Bool(), fields.Bool(), fields.UpTo(limit.MaxAgeMs)
	p.costs.Plain, p.costs.Calls = uint32(fields.Uint()), uint32(fields.Uint())
	for range fields.Below(limit.MaxAmounts + 1) {
		p.costs.Named = append(p.costs.Named, limit.Amount{Name: fields.Bytes(), N: uint32(fields.Uint())})
	}
	p.Limits = limit.ReadList(p.Limits, fields)
}
