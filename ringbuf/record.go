package ringbuf

import (
	"iter"

	"github.com/ringlimit/ringlimit/ringbuf/op"
)

// A Record is the entries of one key, in a locked shard. It may have none.
// It is good until another record of the shard changes.
type Record struct {
	shard *Shard
	key   *Key
	block *block // nil while there is no entry
}

// Open looks a key up. The key must stay unchanged while the record is in use.
func (s *Shard) Open(key *Key) Record { return Record{s, key, s.find(key)} }

// Shard is the record's shard.
func (r *Record) Shard() *Shard { return r.shard }

// Key is the record's key.
func (r *Record) Key() *Key { return r.key }

// IsShadow reports whether the record's counts are those of a rule on trial.
func (r *Record) IsShadow() bool { return r.block.kind() == Shadow || r.block.kind() == PolicyShadow }

// Now is the time at which the record's shard acts.
func (r *Record) Now() int64 { return r.shard.now }

// First is the record's first entry, live or not, or nil.
func (r *Record) First() *Entry {
	if r.block == nil {
		return nil
	}
	return r.shard.first(r.block)
}

// Live reports whether an entry has yet to expire.
func (r *Record) Live(e *Entry) bool { return e.DeadlineMs() > r.shard.now }

// Entries visits the live entries, marks included. The caller must not add, remove or resize any meanwhile.
func (r *Record) Entries() iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		for e := r.First(); e != nil; e = e.Next() {
			if r.Live(e) && !yield(e) {
				return
			}
		}
	}
}

// Find returns a live entry that is not a mark, or nil. Of several parts it returns any.
func (r *Record) Find(t op.Type, id uint32) *Entry {
	for e := r.First(); e != nil; e = e.Next() {
		if e.Is(t, id) && r.Live(e) && !e.IsMark() {
			return e
		}
	}
	return nil
}

// Part returns the live entry that an origin writes to, even if it is a mark, or nil.
func (r *Record) Part(t op.Type, id uint32, origin uint64) *Entry {
	for e := r.First(); e != nil; e = e.Next() {
		if e.Is(t, id) && r.Live(e) && (!types[t].hasOnePart() || r.Dot(e).Origin == origin) {
			return e
		}
	}
	return nil
}

// Own is Part for the shard's own origin.
func (r *Record) Own(t op.Type, id uint32) *Entry {
	for e := r.First(); e != nil; e = e.Next() {
		if e.Is(t, id) && r.Live(e) && (r.Owns(e) || !types[t].hasOnePart()) {
			return e
		}
	}
	return nil
}

// Owns reports whether the shard's own origin wrote an entry last.
func (r *Record) Owns(e *Entry) bool {
	return e.dot.row() == r.shard.dot.row() || r.Dot(e).Origin == r.shard.writing.Origin
}

// Dot names an entry's last write.
func (r *Record) Dot(e *Entry) op.Dot {
	if s := r.shard; e.dot.row() == s.dot.row() { // which spares reading the rows
		return op.Dot{Origin: s.writing.Origin, Batch: s.writing.Batch&^batchMask | uint64(e.dot&batchMask)}
	}
	return r.shard.dots.expand(e.dot)
}

// Data is an entry's payload, good for as long as the entry.
func (r *Record) Data(e *Entry) []byte {
	if e.onHeap() {
		return r.shard.heap.cell(e).data
	}
	return e.inline()
}

// SetDeadline takes a time from 0 to Never.
func (r *Record) SetDeadline(e *Entry, ms int64) {
	if (ms == Never) != (e.DeadlineMs() == Never) && !e.IsMark() {
		change := int64(-1)
		if ms == Never {
			change = 1
		}
		r.shard.countLasting(r.block, change)
	}
	e.word = uint64(ms)<<deadlineShift | e.word&(1<<deadlineShift-1)
	r.shard.due = min(r.shard.due, ms)
}

// SetMark says whether an entry is a mark.
func (r *Record) SetMark(e *Entry, on bool) {
	switch {
	case on == e.IsMark():
	case on:
		e.word |= markBit
		r.shard.countKey(r.block, e, -1)
	default:
		e.word &^= markBit
		r.shard.countKey(r.block, e, 1)
	}
}

// Touch makes the shard's origin the last to have written an entry. Giving back to a part does not touch it.
func (r *Record) Touch(e *Entry) { e.dot, r.shard.wrote = r.shard.dot, true }

// SetDot names the last write of an entry.
func (r *Record) SetDot(e *Entry, dot op.Dot) { e.dot = r.shard.shorten(dot) }

// Write returns the shard's own entry of a type and id, touched and no longer a mark, with a payload as Resize
// leaves it. fresh says that the entry is new or was erased, so the payload holds nothing yet.
// The caller sets the deadline, fills the payload in and journals the change.
func (r *Record) Write(t op.Type, id uint32, least, most int) (e *Entry, fresh bool) {
	if e = r.Own(t, id); e == nil {
		return r.Add(t, id, least, most), true
	}
	if fresh = e.erased(); fresh {
		e.SetWorth(Light)
	}
	r.SetMark(e, false)
	r.Touch(e)
	return r.Resize(e, least, most), fresh
}

// Accept is Write for an op from another copy: the entry takes its deadline, last write and worth from the op.
func (r *Record) Accept(o *op.Op, least, most int) (e *Entry, fresh bool) {
	if e = r.Part(o.Type, o.ID, o.Dot.Origin); e == nil {
		e, fresh = r.append(o.Type, o.ID, least, most), true
	} else {
		fresh = e.erased()
		e = r.Resize(e, least, most)
	}
	r.Stamp(e, o)
	return e, fresh
}

// Stamp gives an entry an op's deadline, last write, worth and mark.
func (r *Record) Stamp(e *Entry, o *op.Op) {
	r.SetDot(e, o.Dot)
	e.SetWorth(Worth(o.Worth))
	r.SetDeadline(e, o.DeadlineMs)
	r.SetMark(e, o.Mark)
}

// Erase turns an entry whose type is not Parted into a mark, and journals that.
func (r *Record) Erase(e *Entry, untilMs int64, worth Worth) {
	t, id := e.Type(), e.id
	if r.removeIfLarge(e) {
		e = r.append(t, id, 0, 0)
	}
	e = r.Resize(e, 0, 0)
	r.SetMark(e, true)
	r.SetDeadline(e, untilMs)
	e.SetWorth(worth)
	r.Touch(e)
	r.NotePut(e)
}

// Raise lifts an entry's worth, and journals that.
func (r *Record) Raise(e *Entry, worth Worth) {
	if e.Worth() < worth {
		e.SetWorth(worth)
		r.note(op.Raise, e, nil)
	}
}

// Delete drops an entry of one part without a mark, and journals that.
func (r *Record) Delete(e *Entry) { r.deletePart(e, r.Dot(e)) }

// Absorb is Stamp for a Join: the entry keeps whichever deadline and worth are greater, and of one origin the later batch.
func (r *Record) Absorb(e *Entry, o *op.Op) {
	if mine := r.Dot(e); mine.Origin == o.Dot.Origin && mine.Batch < o.Dot.Batch {
		r.SetDot(e, o.Dot)
	}
	e.SetWorth(max(e.Worth(), Worth(o.Worth)))
	r.SetDeadline(e, max(e.DeadlineMs(), o.DeadlineMs))
}
