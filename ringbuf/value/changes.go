package value

import (
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/op"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// The body of a collection's Put is its kind and its items. That of a Change is its kind and any number of changes;
// with none, only the deadline has changed.
//
// A copy that has evicted a collection has only what was added since. So a cut says how many items are left, not how
// many go: such a copy then loses none that the primary has, and is whole again once the older ones are gone there too.
// Until then it is a fragment, which the kind of its Put says, and a merge does not let it replace a fuller copy.
const fragmentBit = 0x80

func kindOf(body []byte) Kind { return Kind(body[0] &^ fragmentBit) }

// A change is a byte, and then its arguments. The numbers are stored.
type change uint8

const (
	putChange    change = iota // an item
	insertChange               // a rank and an element
	removeChange               // a name
	cutChange                  // the first rank, and how many items are left
)

// A step is one change, or one item of a Put.
type step struct {
	change
	item       Item
	rank, left int
}

// readSteps passes on the steps of an op, as far as they are well-formed.
func readSteps(o *op.Op, do func(step)) error {
	kind, fields := kindOf(o.Body), wire.NewReader(o.Body[1:])
	for fields.More() {
		s := step{change: putChange, rank: MaxItems}
		if o.Action == op.Change {
			s.change = change(fields.Below(int(cutChange) + 1))
		} else if kind == List {
			s.change = insertChange
		}
		if s.change == cutChange || s.change == insertChange && o.Action == op.Change {
			s.rank = fields.Below(MaxItems + 1)
		}
		switch s.change {
		case cutChange:
			s.left = fields.Below(MaxItems + 1)
		case removeChange:
			s.item.Name = fields.Bytes()
		default:
			kind.cutItem(&fields, &s.item)
		}
		if s.change != cutChange && (s.change == insertChange) != (kind == List) {
			fields.Fail()
		}
		if fields.Err() == nil {
			do(s)
		}
	}
	return fields.Err()
}

func applyCollection(r *ringbuf.Record, o *op.Op) {
	kind, deadlineMs := kindOf(o.Body), o.DeadlineMs
	// The primary had the collection when it changed it. So it has not expired, whatever this copy had last heard.
	for e := r.First(); e != nil && o.Action == op.Change; e = e.Next() {
		r.SetDeadline(e, ringbuf.Never)
	}
	least := itemsAt
	if o.Action == op.Put && len(o.Body) <= maxPackedBytes {
		least += len(o.Body) - 1
	}
	e, fresh := r.Accept(o, least, mostPayload)
	if fresh || o.Action == op.Put || Kind(r.Data(e)[0]) != kind {
		e = empty(r, e, kind, fresh)
		if o.Action == op.Change || o.Body[0]&fragmentBit != 0 {
			r.Data(e)[fragmentAt] = fragmentBit
		}
	}
	noteUse(r.Data(e), r.Now())
	// Nothing may find the entry expired while it is resized.
	r.SetDeadline(e, ringbuf.Never)
	c := Collection{record: *r}
	c.load(e, kind)
	c.changed = true
	_ = readSteps(o, c.take) // valid has checked it
	c.store()
	if c.Len() == 0 {
		deadlineMs = 0
		r.NoteLost(o)
	}
	*r = c.record
	r.SetDeadline(c.entry, deadlineMs)
}

// take carries out another copy's step, as far as it applies to what is here.
func (c *Collection) take(s step) {
	rank := min(s.rank, c.Len())
	switch {
	case s.change == cutChange:
		c.Cut(rank, min(rank+c.Len()-s.left, c.Len()))
		if c.Len() == s.left {
			c.record.Data(c.entry)[fragmentAt] = 0
		}
	case s.change == removeChange:
		c.Remove(s.item.Name)
	case !c.Fits(1, func(int) Item { return s.item }):
	case s.change == insertChange:
		c.Insert(rank, s.item.Name)
	default:
		c.Put(s.item)
	}
}

// lacksItems reports whether the newer of an entry and a Put is a fragment with fewer items than the older.
func lacksItems(r *ringbuf.Record, e *ringbuf.Entry, theirs *op.Op, theirsIsNewer bool) bool {
	kind := kindOf(theirs.Body)
	if !kind.IsCollection() || valueOf(r, e).Kind != kind {
		return false
	}
	mine := Collection{record: *r}
	mine.load(e, kind)
	if theirsIsNewer {
		return theirs.Body[0]&fragmentBit != 0 && len(itemsOf(theirs.Body)) < mine.Len()
	}
	return r.Data(e)[fragmentAt] != 0 && mine.Len() < len(itemsOf(theirs.Body))
}

func exportCollection(body []byte, r *ringbuf.Record, e *ringbuf.Entry, kind Kind) []byte {
	body = append(body, byte(kind)|r.Data(e)[fragmentAt])
	c := Collection{record: *r}
	c.load(e, kind)
	if c.tree == nil {
		return append(body, c.data...)
	}
	body = append(make([]byte, 0, len(body)+c.Bytes()), body...)
	for it := range c.All() {
		body = kind.appendItem(body, &it)
	}
	return body
}
