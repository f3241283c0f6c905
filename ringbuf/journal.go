package ringbuf

import (
	"bytes"
	"math/bits"
	"slices"

	"github.com/ringlimit/ringlimit/ringbuf/op"
)

const (
	// keptJournalBytes is the largest buffer that a shard keeps between journals.
	keptJournalBytes = 4 << 10
	usualBodyBytes   = 128
	// maxJournalBytes is where a journal that nobody takes is given up.
	maxJournalBytes = 7 << 20
)

// OnDirty sets what is called, under a shard's lock, when a journal stops being empty. Set it before any other use.
func (t *Table) OnDirty(wake func()) { t.onDirty = wake }

// TakeDirty appends the indexes of the shards whose journals have filled since the last call.
func (t *Table) TakeDirty(dst []int) []int {
	for i := range t.dirty {
		if t.dirty[i].Load() == 0 {
			continue
		}
		for word := t.dirty[i].Swap(0); word != 0; word &= word - 1 {
			dst = append(dst, i*64+bits.TrailingZeros64(word))
		}
	}
	return dst
}

// SetJournaling says whether a live shard writes its changes down.
func (s *Shard) SetJournaling(on bool) { s.journaling = on }

// Journaling is false once switched off, or once the journal has overflowed and lost changes.
func (s *Shard) Journaling() bool { return s.journaling }

// SkipBrief says whether the journal goes without brief ops.
func (s *Shard) SkipBrief(on bool) { s.skipBrief = on }

// TakeJournal returns the ops since the last call, good until the shard is unlocked, and reports whether
// anything changed, journaled or not. Expiry and eviction are not changes: each copy does its own.
func (s *Shard) TakeJournal() (ops []byte, changed bool) {
	s.closeBatch()
	ops, changed = s.journal, s.changed
	// A busy shard keeps its large buffer for as long as it fills a fair part of it.
	if cap(s.journal) > max(keptJournalBytes, 16*len(s.journal)) {
		s.journal = nil
	}
	s.journal, s.writer, s.filling, s.changed = s.journal[:0], op.Writer{}, false, false
	return ops, changed
}

// Journals notes that the record has changed, and reports whether to go on to NoteChange.
// A brief change is one that matters for ten seconds at most.
func (r *Record) Journals(brief bool) bool {
	s := r.shard
	s.changed = true
	if r.inScope() {
		return true
	}
	if brief && s.skipBrief {
		s.skipped++
		return false
	}
	return s.journaling
}

// NoteChange journals a change that the entry has just had. Its type's Apply reads the body.
func (r *Record) NoteChange(e *Entry, body []byte, brief bool) {
	if r.shard.shares {
		r.listChange(e)
	}
	var o op.Op
	r.describe(&o, op.Change, e)
	o.Body, o.Brief = body, brief
	r.shard.write(&o)
}

// NotePut journals the whole of an entry.
func (r *Record) NotePut(e *Entry) {
	var body []byte
	if r.Journals(false) {
		// The body is built in the journal's spare room, past where the op's head will end.
		s, headBytes := r.shard, op.MaxHeadBytes+len(r.key.User)+len(r.key.Service)
		s.journal = slices.Grow(s.journal, headBytes+usualBodyBytes)
		body = r.appendBody(s.journal[:cap(s.journal)][len(s.journal)+headBytes:][:0], e)
	}
	r.NotePutOf(e, body)
}

// NotePutOf is NotePut for a caller that has the body at hand.
func (r *Record) NotePutOf(e *Entry, body []byte) {
	if r.shard.shares {
		r.listChange(e)
	}
	r.note(op.Put, e, body)
}

// IsInBatch reports whether the shard's open batch has written an entry, so that Retract is worth a try.
func (r *Record) IsInBatch(e *Entry) bool { return e.dot == r.shard.dot }

// Retract takes the journal's last op back if the open batch wrote it for this entry, and the op that the caller is about
// to journal covers it. So a busy count has one op for many hits.
func (r *Record) Retract(e *Entry, covers func(action op.Action, deadlineMs int64, body []byte) bool) {
	var o op.Op
	s := r.shard
	before, ok := s.writer.Last(s.journal, &o)
	isEntry := ok && e.Is(o.Type, o.ID) && Kind(o.Kind) == r.key.Kind && bytes.Equal(o.User, r.key.User) && bytes.Equal(o.Service, r.key.Service)
	if isEntry && s.journaling && o.Dot == s.writing && covers(o.Action, o.DeadlineMs, o.Body) {
		s.journal = before
	}
}

func (r *Record) note(action op.Action, e *Entry, body []byte) {
	if r.Journals(false) {
		var o op.Op
		r.describe(&o, action, e)
		o.Body = body
		r.shard.write(&o)
	}
}

func (s *Shard) noteHistory(action op.Action) {
	s.changed = true
	s.write(&op.Op{Action: action, Body: s.history.append(nil)})
}

func (s *Shard) write(o *op.Op) {
	if !s.journaling {
		return
	}
	if !s.filling {
		s.filling = true
		s.table.dirty[s.index/64].Or(1 << (s.index % 64))
		s.table.onDirty()
	}
	if len(s.journal) >= maxJournalBytes {
		s.journaling = false
		return
	}
	s.journal = s.writer.Append(s.journal, o)
}

// describe leaves the body to the caller, so that one on the stack can stay there.
func (r *Record) describe(o *op.Op, action op.Action, e *Entry) {
	o.Action, o.Type, o.ID = action, e.Type(), e.id
	o.Kind, o.User, o.Service = uint8(r.key.Kind), r.key.User, r.key.Service
	o.DeadlineMs, o.Worth, o.Mark = e.DeadlineMs(), uint8(e.Worth()), e.IsMark()
	o.Fresh, o.Dot = e.dot == r.shard.dot, r.shard.writing
	if !o.Fresh {
		o.Dot = r.Dot(e)
	}
}

// appendBody appends that of a Put of the entry.
func (r *Record) appendBody(body []byte, e *Entry) []byte {
	if e.erased() {
		return body
	}
	return types[e.Type()].Export(body, *r, e)
}
