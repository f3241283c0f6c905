package fair

import (
	"cmp"
	"math"
	"slices"
	"unsafe"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/op"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// A roster lists the tenants of one window. It is an entry's payload, and they follow it in order of id.
//
// Copies get each new tenant, and the whole roster at each division. It holds no hits, and calls rebuild it within a
// window. So a copy may lag by a division, and of two that meet, the later is kept.
type roster struct {
	size          int64
	divisions     uint64
	dividedMs     int64
	scarceUntilMs int64   // shares apply until then
	limit         int64   // that was divided
	nextLimit     int64   // the largest that a call has had since
	level         float64 // the share of a weight of 1

	// What has been denied since a time. A copy starts afresh.
	denied, deniedSinceMs int64
}

type tenant struct {
	id            uint64
	hungryUntilMs int64
	leavesMs      int64
	cost          int64 // of its last call, and at least 1
	share         int64 // if it wanted more at the last division, or else 0
	weight        uint32
	waits         bool // its last call was denied
}

func rosterBytes(tenants int64) int {
	return int(unsafe.Sizeof(roster{})) + int(tenants)*int(unsafe.Sizeof(tenant{}))
}

func rosterOf(r *ringbuf.Record, e *ringbuf.Entry) *roster {
	return (*roster)(unsafe.Pointer(unsafe.SliceData(r.Data(e))))
}

func (l *roster) tenants() []tenant {
	return unsafe.Slice((*tenant)(unsafe.Add(unsafe.Pointer(l), rosterBytes(0))), l.size)
}

func (l *roster) search(id uint64) (at int, found bool) {
	return slices.BinarySearchFunc(l.tenants(), id, func(t tenant, id uint64) int { return cmp.Compare(t.id, id) })
}

func (l *roster) find(id uint64) *tenant {
	if at, found := l.search(id); found {
		return &l.tenants()[at]
	}
	return nil
}

// enrol finds or adds a tenant, and returns where the entry is now. Past MaxTenants it gives one that is not kept.
func enrol(r *ringbuf.Record, e *ringbuf.Entry, id uint64) (_ *ringbuf.Entry, t *tenant, isNew bool) {
	l := rosterOf(r, e)
	at, found := l.search(id)
	switch {
	case found:
		return e, &l.tenants()[at], false
	case l.size == MaxTenants:
		return e, new(tenant), false
	case len(r.Data(e)) < rosterBytes(l.size+1):
		size := rosterBytes(min(2*l.size+1, MaxTenants))
		e = r.Resize(e, size, size)
		l = rosterOf(r, e)
	}
	l.size++
	tenants := l.tenants()
	copy(tenants[at+1:], tenants[at:])
	tenants[at] = tenant{id: id, cost: 1}
	return e, &tenants[at], true
}

func init() {
	ringbuf.Register(op.Roster, ringbuf.Type{Valid: valid, Export: export, Apply: apply, Join: join, Use: use})
}

// The body of a Change is one tenant, and that of a Put the roster and then its tenants. All are varints, in the order
// of the fields. A time is how long before the deadline it lies.

const maxAmount = 1 << 50

func noteTenant(r *ringbuf.Record, e *ringbuf.Entry, t *tenant) {
	if r.Touch(e); r.Journals(false) {
		r.NoteChange(e, t.append(nil, e.DeadlineMs()), false)
	}
}

func appendTime(body []byte, ms, deadlineMs int64) []byte {
	return wire.Append(body, uint64(max(deadlineMs-ms, 0)))
}

func readTime(fields *wire.Reader, deadlineMs int64) int64 {
	return max(deadlineMs-fields.UpTo(ringbuf.Never), 0)
}

func (t *tenant) append(body []byte, deadlineMs int64) []byte {
	body = appendTime(appendTime(wire.Append(body, t.id), t.hungryUntilMs, deadlineMs), t.leavesMs, deadlineMs)
	return wire.AppendBool(wire.Append(body, uint64(t.cost), uint64(t.share), uint64(t.weight)), t.waits)
}

func readTenant(fields *wire.Reader, deadlineMs int64) tenant {
	return tenant{
		id: fields.Uint(), hungryUntilMs: readTime(fields, deadlineMs), leavesMs: readTime(fields, deadlineMs),
		cost: max(fields.UpTo(maxAmount), 1), share: fields.UpTo(maxAmount), weight: uint32(max(fields.UpTo(math.MaxUint16), 1)),
		waits: fields.Bool(),
	}
}

func export(body []byte, r ringbuf.Record, e *ringbuf.Entry) []byte {
	l := rosterOf(&r, e)
	body = appendTime(appendTime(wire.Append(body, l.divisions), l.dividedMs, e.DeadlineMs()), l.scarceUntilMs, e.DeadlineMs())
	body = wire.Append(body, uint64(l.limit), math.Float64bits(l.level))
	for _, t := range l.tenants() {
		body = t.append(body, e.DeadlineMs())
	}
	return body
}

// readRoster returns one with no tenants.
func readRoster(fields *wire.Reader, deadlineMs int64) roster {
	l := roster{divisions: fields.Uint(), dividedMs: readTime(fields, deadlineMs), scarceUntilMs: readTime(fields, deadlineMs)}
	l.limit, l.deniedSinceMs = fields.UpTo(maxAmount), l.dividedMs
	l.level = math.Float64frombits(uint64(fields.UpTo(int64(math.Float64bits(math.MaxUint32))))) // which order as numbers do
	return l
}

func valid(o *op.Op) bool {
	fields := wire.NewReader(o.Body)
	if o.Action == op.Put {
		readRoster(&fields, 0)
	}
	for fields.More() {
		readTenant(&fields, 0)
	}
	return fields.Err() == nil
}

func apply(r *ringbuf.Record, o *op.Op) {
	fields, e := wire.NewReader(o.Body), r.Find(op.Roster, o.ID)
	if e == nil || o.Action == op.Put {
		e, _ = r.Accept(o, rosterBytes(1), rosterBytes(MaxTenants))
		*rosterOf(r, e) = roster{}
	}
	if r.Stamp(e, o); o.Action == op.Put {
		*rosterOf(r, e) = readRoster(&fields, o.DeadlineMs)
	}
	for fields.More() {
		var t *tenant
		read := readTenant(&fields, o.DeadlineMs)
		e, t, _ = enrol(r, e, read.id)
		*t = read
	}
}

func join(r *ringbuf.Record, e *ringbuf.Entry, o *op.Op, _ *ringbuf.History) (changed bool) {
	if changed = cmp.Or(cmp.Compare(o.DeadlineMs, e.DeadlineMs()), cmp.Compare(o.Dot.Origin, r.Dot(e).Origin)) > 0; changed {
		apply(r, o)
	}
	return changed
}

func use(r ringbuf.Record, e *ringbuf.Entry) ringbuf.Use {
	l := rosterOf(&r, e)
	return ringbuf.Use{LastMs: l.dividedMs, SpanMs: (e.DeadlineMs() - l.dividedMs) / 2, Amount: l.size}
}
