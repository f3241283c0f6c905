package ringbuf

import (
	"slices"

	"github.com/ringlimit/ringlimit/ringbuf/op"
)

// A Packing is for a Parted type that keeps all the parts of a count in one entry. The entry's dot names one of them,
// which is the one that Export and NotePut write. Parts still travel one to an op.
type Packing struct {
	// Next reads one of the other parts, starting from place 0, and appends the body of its Put unless body is nil.
	// It returns the place of the one after, or 0 if there was none to read.
	Next func(body []byte, r Record, e *Entry, place int) (put []byte, dot op.Dot, next int)
	// Drop takes an origin's part out, if there is one. It leaves the last part in, and reports that it did.
	Drop func(r *Record, e *Entry, origin uint64) (last bool)
}

// hasOnePart reports whether each entry of the type is one origin's.
func (t *Type) hasOnePart() bool { return t.Parted && t.Packing == nil }

// eachPut describes every part of an entry in o, the one that its dot names last, and visits each.
func (r *Record) eachPut(e *Entry, o *op.Op, visit func()) {
	if packing := types[e.Type()].Packing; packing != nil {
		o.Body = slices.Grow(o.Body, usualBodyBytes)
		for place := 0; ; {
			r.describe(o, op.Put, e)
			if o.Body, o.Dot, place = packing.Next(o.Body[:0], *r, e, place); place == 0 {
				break
			}
			o.Fresh = false
			visit()
		}
	}
	r.describe(o, op.Put, e)
	o.Body = r.appendBody(o.Body[:0], e)
	visit()
}

// findPart returns the dot of the first of an entry's parts that matches.
func (r *Record) findPart(e *Entry, matches func(op.Dot) bool) (dot op.Dot, found bool) {
	packing := types[e.Type()].Packing
	for dot, place := r.Dot(e), 0; ; {
		if matches(dot) {
			return dot, true
		}
		if packing == nil {
			return op.Dot{}, false
		}
		if _, dot, place = packing.Next(nil, *r, e, place); place == 0 {
			return op.Dot{}, false
		}
	}
}

// removePart drops an origin's part of an entry, which may be all of it.
func (r *Record) removePart(e *Entry, origin uint64) {
	if packing := types[e.Type()].Packing; packing == nil || packing.Drop(r, e, origin) {
		r.remove(e)
	}
}

// deletePart is removePart, and journals that.
func (r *Record) deletePart(e *Entry, dot op.Dot) {
	if r.Journals(false) {
		var o op.Op
		r.describe(&o, op.Delete, e)
		o.Dot, o.Fresh = dot, o.Fresh && dot == o.Dot
		r.shard.write(&o)
	}
	r.removePart(e, dot.Origin)
}
