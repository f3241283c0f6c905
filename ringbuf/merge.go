package ringbuf

import (
	"bytes"

	"github.com/ringlimit/ringlimit/ringbuf/op"
)

// Merge joins up to maxKeys more keys of another locked shard into this one, journals what that changes, and reports
// whether it reached the end. This shard may go on changing between calls; the other must not.
//
// It goes key by key. An entry that one side lacks proves nothing, since copies evict and logs leave out, so it is
// kept unless that side has flushed it, or its history vouches that it has ended.
func (s *Shard) Merge(other *Shard, c *Cursor, maxKeys int) (done bool) {
	s.now = max(s.now, other.now)
	other.now = s.now
	s.closeBatch()
	other.closeBatch()
	passes := [...]func(*Shard, *Cursor, int) bool{s.dropEnded, s.joinKeys, s.mend}
	for ; int(c.pass) < len(passes); *c = (Cursor{pass: c.pass + 1}) {
		if !passes[c.pass](other, c, maxKeys) {
			return false
		}
	}
	for _, news := range other.history {
		s.history.add(news)
	}
	s.noteHistory(op.History)
	s.noteEvicted(other.evicted)
	return true
}

func (s *Shard) joinKeys(other *Shard, c *Cursor, maxKeys int) (done bool) {
	var mine Record
	var o op.Op
	return other.Walk(c, maxKeys, func(theirs *Record) bool {
		mine = s.Open(theirs.key)
		for e := theirs.First(); e != nil; e = e.Next() {
			if theirs.Live(e) && !s.hasEnded(theirs, e) {
				theirs.eachPut(e, &o, func() { mine.merge(&o, &other.history) })
			}
		}
		return true
	})
}

// mend comes last, so that an entry which speaks of other records finds them joined. It takes the keys that the other
// copy lacks too, as that is news about them.
func (s *Shard) mend(_ *Shard, c *Cursor, maxKeys int) (done bool) {
	type mending struct {
		kind op.Type
		key  Key
	}
	var due []mending // a walk must not change records
	done = s.Walk(c, maxKeys, func(r *Record) bool {
		for e := range r.Entries() {
			if types[e.Type()].Mend != nil {
				key := *r.key
				key.User, key.Service = bytes.Clone(key.User), bytes.Clone(key.Service)
				due = append(due, mending{e.Type(), key})
			}
		}
		return true
	})
	for i := range due {
		types[due[i].kind].Mend(s, &due[i].key)
	}
	return done
}

// hasEnded reports whether the shard has had an entry of another copy, and has since ended it without a mark.
func (s *Shard) hasEnded(theirs *Record, e *Entry) bool {
	dot := theirs.Dot(e)
	if e.IsMark() || !s.history.vouchesFor(e.Type(), dot) {
		return false
	}
	mine := s.Open(theirs.key)
	return mine.Part(e.Type(), e.id, dot.Origin) == nil
}

// dropEnded deletes the entries that another copy has flushed or ended, and nobody has written since.
func (s *Shard) dropEnded(other *Shard, c *Cursor, maxKeys int) (done bool) {
	return s.Walk(c, maxKeys, func(r *Record) bool {
		for e := r.First(); e != nil; {
			if dot, flushed := r.findPart(e, other.history.hasFlushed); flushed {
				r.deletePart(e, dot)
			} else if other.hasEnded(r, e) {
				r.Delete(e)
			} else {
				e = e.Next()
				continue
			}
			e = r.First()
		}
		return true
	})
}

// merge joins another copy's Put into the record, and journals any change.
func (r *Record) merge(theirs *op.Op, theyHaveSeen *History) {
	if r.shard.history.hasFlushed(theirs.Dot) {
		return
	}
	t, e := &types[theirs.Type], r.Part(theirs.Type, theirs.ID, theirs.Dot.Origin)
	newer := theirsIsNewer
	if e != nil {
		newer = r.compare(e, theirs, theyHaveSeen)
		if t.Lacks != nil && !e.IsMark() && !theirs.Mark && t.Lacks(r, e, theirs, newer == theirsIsNewer) {
			newer = neitherIsNewer
		}
	}
	switch newer {
	case mineIsNewer:
		return
	case bothAreReplaced:
		r.Delete(e)
		return
	case theirsIsNewer:
		r.apply(theirs)
	case neitherIsNewer:
		if !t.Join(r, e, theirs, theyHaveSeen) {
			r.Raise(r.Part(theirs.Type, theirs.ID, theirs.Dot.Origin), Worth(theirs.Worth))
			return
		}
	}
	if e = r.Part(theirs.Type, theirs.ID, theirs.Dot.Origin); e != nil {
		r.NotePut(e)
	}
}

type order uint8

const (
	neitherIsNewer order = iota
	mineIsNewer
	theirsIsNewer
	bothAreReplaced
)

// compare finds the copy that has seen the other's last write of an entry and has written since.
// Failing that, a write beats an erasure, as it is the stricter.
func (r *Record) compare(e *Entry, theirs *op.Op, theyHaveSeen *History) order {
	if t := &types[theirs.Type]; t.Parted || t.Joins && !e.IsMark() && !theirs.Mark {
		return neitherIsNewer // both may have given back to a part, whoever wrote it last
	}
	mine := r.Dot(e)
	iKnowTheirs, theyKnowMine := r.shard.HasSeen(theirs.Dot), theyHaveSeen.HasSeen(mine)
	if mine.Origin == theirs.Dot.Origin {
		iKnowTheirs, theyKnowMine = mine.Batch >= theirs.Dot.Batch, mine.Batch <= theirs.Dot.Batch
	}
	// Among three copies, a write can beat one erasure after another has ended it. Whoever has seen it, and has not
	// lost it, knows that.
	mineIsReplaced := mine.Origin != theirs.Dot.Origin && !e.IsMark() && theyHaveSeen.vouchesFor(e.Type(), mine)
	switch {
	case mineIsReplaced && !theirs.Mark && r.shard.history.vouchesFor(e.Type(), theirs.Dot):
		return bothAreReplaced
	case mineIsReplaced:
		return theirsIsNewer
	case iKnowTheirs && (!theyKnowMine || mine.Origin != theirs.Dot.Origin):
		// If each has seen the other's write and they still differ, theirs came from a log that left mine out.
		return mineIsNewer
	case theyKnowMine && !iKnowTheirs:
		return theirsIsNewer
	case theirs.Mark:
		return mineIsNewer
	case e.IsMark():
		return theirsIsNewer
	}
	return neitherIsNewer
}
