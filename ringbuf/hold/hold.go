// Package hold has the calls in flight of a record.
//
// A hold knows the write that opened it. So when two copies meet, a hold that one lacks, although it has seen
// that write, has been settled there, and stays settled. No trace of it is needed.
package hold

import (
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/op"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// MaxOpen bounds the holds of one record. Past it, which only a merge or FORCE can reach, a call holds nothing.
const MaxOpen = 150_000

// A Group is one set of a record's holds.
type Group uint32

// Places is the group that concurrent limits count.
const Places Group = 0

// Open returns how many holds a record has, a wait before which none will lapse, and one after which all will have.
func (g Group) Open(r *ringbuf.Record) (open, firstMs, lastMs int64) {
	e := r.Find(op.Holds, uint32(g))
	if e == nil {
		return 0, 0, 0
	}
	s := setOf(r, e)
	s.sweep(r.Now())
	if s.open == 0 {
		return 0, 0, 0
	}
	return s.open, max(min(s.sweepMs, s.lastMs)-r.Now(), 1), max(s.lastMs-r.Now(), 1)
}

// Take opens a hold until a time. The id is random and not 0.
func (g Group) Take(r *ringbuf.Record, id uint64, untilMs int64) {
	e := r.Find(op.Holds, uint32(g))
	if e == nil {
		e, _ = r.Write(op.Holds, uint32(g), payloadBytes(1), payloadBytes(1))
		setOf(r, e).clear()
	}
	change(r, e, slot{id, untilMs, r.Shard().Writing()})
}

// Renew keeps a hold open until a later time, if it is open now.
func (g Group) Renew(r *ringbuf.Record, id uint64, untilMs int64) {
	if e, hold := g.find(r, id); e != nil {
		hold.untilMs = max(hold.untilMs, untilMs)
		change(r, e, hold)
	}
}

// Release ends a hold.
func (g Group) Release(r *ringbuf.Record, id uint64) {
	if e, _ := g.find(r, id); e != nil {
		change(r, e, slot{id: id})
	}
}

func (g Group) find(r *ringbuf.Record, id uint64) (*ringbuf.Entry, slot) {
	if e := r.Find(op.Holds, uint32(g)); e != nil {
		s := setOf(r, e)
		if hold := s.slots[s.find(id)]; hold.id != 0 && hold.untilMs > r.Now() {
			return e, hold
		}
	}
	return nil, slot{}
}

// change opens, extends or ends a hold, and journals that.
func change(r *ringbuf.Record, e *ringbuf.Entry, hold slot) {
	r.SetDeadline(e, max(e.DeadlineMs(), hold.untilMs))
	e = store(r, e, hold)
	r.Touch(e)
	if r.Journals(false) {
		var body [48]byte
		r.NoteChange(e, appendHold(body[:0], hold, e.DeadlineMs()), false)
	}
}

// store takes a hold that has lapsed to mean that it has ended. It returns where the entry is now.
func store(r *ringbuf.Record, e *ringbuf.Entry, hold slot) *ringbuf.Entry {
	s := setOf(r, e)
	s.sweep(r.Now())
	switch at := s.find(hold.id); {
	case s.slots[at].id != 0 && hold.untilMs <= r.Now():
		s.release(at)
	case s.slots[at].id != 0:
		s.put(hold)
	case hold.untilMs > r.Now() && s.open < MaxOpen:
		e = grow(r, e, int(s.open)+1)
		s = setOf(r, e)
		s.put(hold)
	}
	e.SetWorth(ringbuf.Light)
	if s.open > 0 {
		e.SetWorth(ringbuf.Vital)
	}
	return e
}

func init() {
	ringbuf.Register(op.Holds, ringbuf.Type{Valid: valid, Export: export, Apply: apply, Join: join, Use: use})
}

// A body is holds, each as four uvarints: its id, how long before the deadline it lapses, and its origin and batch.
// A Put has all that are open. A Change has one, which has lapsed if the change ends it.
func appendHold(body []byte, hold slot, deadlineMs int64) []byte {
	return wire.Append(body, hold.id, uint64(deadlineMs-hold.untilMs), hold.dot.Origin, hold.dot.Batch)
}

func readHold(fields *wire.Reader, deadlineMs int64) slot {
	return slot{
		id:      fields.Uint(),
		untilMs: deadlineMs - fields.UpTo(ringbuf.Never),
		dot:     op.Dot{Origin: fields.Uint(), Batch: fields.Uint()},
	}
}

func export(body []byte, r ringbuf.Record, e *ringbuf.Entry) []byte {
	for _, hold := range setOf(&r, e).slots {
		if hold.id != 0 {
			body = appendHold(body, hold, e.DeadlineMs())
		}
	}
	return body
}

func valid(o *op.Op) bool {
	fields := wire.NewReader(o.Body)
	for fields.More() {
		if readHold(&fields, 0).id == 0 {
			return false
		}
	}
	return fields.Err() == nil
}

func apply(r *ringbuf.Record, o *op.Op) {
	e := r.Find(op.Holds, o.ID)
	if e == nil || o.Action == op.Put {
		e, _ = r.Accept(o, payloadBytes(1), payloadBytes(1))
		setOf(r, e).clear()
	} else {
		o.DeadlineMs = max(o.DeadlineMs, e.DeadlineMs())
		r.Stamp(e, o)
	}
	for fields := wire.NewReader(o.Body); fields.More(); {
		e = store(r, e, readHold(&fields, o.DeadlineMs))
	}
}

func join(r *ringbuf.Record, e *ringbuf.Entry, o *op.Op, theyHaveSeen *ringbuf.History) (changed bool) {
	sameWrite := r.Dot(e) == o.Dot
	r.Absorb(e, o)
	theirs := map[uint64]bool{}
	for fields := wire.NewReader(o.Body); fields.More(); {
		hold := readHold(&fields, o.DeadlineMs)
		theirs[hold.id] = true
		if mine, _ := Group(o.ID).find(r, hold.id); mine != nil || sameWrite || !r.Shard().HasSeen(hold.dot) {
			e = store(r, e, hold)
		}
	}
	if !sameWrite {
		setOf(r, e).removeIf(func(hold *slot) bool { return !theirs[hold.id] && theyHaveSeen.HasSeen(hold.dot) })
		r.Touch(e) // the set is now neither copy's
	}
	return true
}

func use(r ringbuf.Record, e *ringbuf.Entry) ringbuf.Use {
	return ringbuf.Use{LastMs: r.Now(), SpanMs: e.DeadlineMs() - r.Now(), Amount: setOf(&r, e).open}
}
