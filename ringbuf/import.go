package ringbuf

import "github.com/ringlimit/ringlimit/ringbuf/op"

// A flushed write that is imported again comes back under an alias of its origin, which differs only in the top byte.
const aliasStep = 1 << 56

// Import joins in a piece of any table's Export, as from a backup, and journals what that changes. It takes all of the
// piece or none. shiftMs turns the writer's times into ours.
//
// Entries keep their origins, so a count that is already here, from an earlier import or because this is the table
// that was exported, is not added again. Unlike Merge, it brings back what was flushed, and flushes nothing.
// keptOut gets each Put that a reset or a deletion here keeps out, wholly or in part.
func (s *Shard) Import(ops []byte, shiftMs int64, keptOut func(*op.Op)) error {
	var o op.Op
	for list := op.NewReader(ops); list.More(); {
		if !readOp(&list, &o) {
			return op.ErrMalformed
		}
	}
	s.closeBatch()
	var key Key
	var r Record
	for list := op.NewReader(ops); list.More() && readOp(&list, &o); {
		if o.DeadlineMs != Never {
			o.DeadlineMs = min(max(o.DeadlineMs+shiftMs, 0), Never-1)
		}
		if o.Action == op.Put && o.DeadlineMs > s.now {
			key.Set(s.table, Kind(o.Kind), o.User, o.Service)
			r = s.Open(&key)
			if r.importPut(&o); r.keepsOut(&o) {
				keptOut(&o)
			}
		}
	}
	s.noteHistory(op.History)
	return nil
}

func (r *Record) importPut(o *op.Op) {
	s, t, unknown := r.shard, &types[o.Type], History(nil)
	r.followAlias(o)
	for aliases := 255; aliases > 0 && s.history.hasFlushed(o.Dot); aliases-- {
		o.Dot.Origin += aliasStep
	}
	o.Fresh = false
	if o.Dot.Origin != s.writing.Origin {
		s.history.see(o.Dot) // so that a later flush covers it
	}
	s.history.add(originHistory{origin: o.Dot.Origin, lost: o.Dot.Batch}) // earlier writes may be in pieces yet to come
	e := r.Part(o.Type, o.ID, o.Dot.Origin)
	switch {
	case e == nil || t.Parted || r.Dot(e).Origin == o.Dot.Origin:
		r.merge(o, &unknown)
	case e.IsMark() || o.Mark: // nothing says which came first, and an import undoes no deletion and makes none
	case t.Join(r, e, o, &unknown):
		r.NotePut(r.Part(o.Type, o.ID, o.Dot.Origin))
	}
}

func (r *Record) keepsOut(o *op.Op) bool {
	e := r.Part(o.Type, o.ID, o.Dot.Origin)
	return e != nil && !o.Mark && (e.erased() || types[o.Type].Parted && types[o.Type].WasReset(*r, e, o))
}

// followAlias gives a part the origin under which the record has it already. Other regions and backups keep a flushed
// part under its first origin, and it must not be added to itself.
func (r *Record) followAlias(o *op.Op) {
	isAlias := func(dot op.Dot) bool { return (dot.Origin-o.Dot.Origin)%aliasStep == 0 }
	for e := range r.Entries() {
		if !e.Is(o.Type, o.ID) || !types[o.Type].Parted {
			continue
		}
		if dot, found := r.findPart(e, isAlias); found {
			o.Dot.Origin = dot.Origin
		}
	}
}
