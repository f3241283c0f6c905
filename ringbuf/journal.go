package ringbuf

import (
	"encoding/binary"
	"math/bits"
)

// Changes and whole keys leave a shard as a list of ops, the same for peers and for the snapshot file:
//
//	code    1 byte   the op in the high four bits; the kind and the denied flag in the low
//	stamp   8 bytes  time, user length, service length
//	window  4 bytes
//	count   4 bytes  a hit's cost, or the length of a put's body
//	total   4 bytes  only in a hit: the ring's weight with it
//	user, service, body
//
// Numbers are little-endian and times are on the writer's clock. A put's time is its deadline. Its body is
// the value, or for each hit, oldest first, two uvarints: how much older it is than the newest, and its weight.
const (
	opHit    = 1 << 4
	opPut    = 2 << 4
	opDenied = 3 << 4
	opDelete = 4 << 4
	opClear  = 5 << 4
	opMask   = 0xf0

	opHeaderBytes = 17
	// keptJournalBytes is the largest buffer that a shard keeps between journals.
	keptJournalBytes = 4 << 10
	// maxJournalBytes is where a journal that nobody takes is given up.
	maxJournalBytes = 8 << 20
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

// TakeJournal returns the ops since the last call, good until the shard is unlocked, and reports whether
// anything changed, journaled or not. Expiry and eviction are not changes: each copy does its own.
func (s *Shard) TakeJournal() (ops []byte, changed bool) {
	ops, changed = s.journal, s.changed
	// A busy shard keeps its large buffer for as long as it fills a fair part of it.
	if cap(s.journal) > max(keptJournalBytes, 16*len(s.journal)) {
		s.journal = nil
	}
	s.journal, s.changed = s.journal[:0], false
	return ops, changed
}

// wantsOp marks the shard changed, and reports whether the change is to be written down.
func (s *Shard) wantsOp() bool {
	s.changed = true
	if s.journaling && len(s.journal) == 0 {
		s.markDirty()
	}
	s.journaling = s.journaling && len(s.journal) < maxJournalBytes
	return s.journaling
}

func (s *Shard) markDirty() {
	s.table.dirty[s.index/64].Or(1 << (s.index % 64))
	s.table.onDirty()
}

func (s *Shard) note(op byte, key *Key, timeMs int64, windowMs, cost, total uint32) {
	if !s.wantsOp() {
		return
	}
	ops := appendOpHeader(s.journal, op|byte(key.Kind), makeStamp(timeMs, key), windowMs, cost)
	if op == opHit {
		ops = binary.LittleEndian.AppendUint32(ops, total)
	}
	s.journal = append(append(ops, key.User...), key.Service...)
}

func (s *Shard) notePut(r *record) {
	if s.wantsOp() {
		s.journal = appendPut(s.journal, r)
	}
}

func appendOpHeader(dst []byte, code byte, stamp uint64, windowMs, count uint32) []byte {
	dst = binary.LittleEndian.AppendUint64(append(dst, code), stamp)
	return binary.LittleEndian.AppendUint64(dst, uint64(count)<<32|uint64(windowMs))
}

func appendPut(dst []byte, r *record) []byte {
	dst = appendOpHeader(dst, opPut|r.flags&(kindMask|flagDenied), r.stamp, r.window, 0)
	countAt := len(dst) - 4
	dst = append(dst, r.body[:r.keyBytes()]...)
	bodyAt := len(dst)
	if r.kind() == Value {
		dst = append(dst, r.value()...)
	} else {
		g := r.ring()
		for i := range int(g.n) {
			h := g.hit(i)
			dst = binary.AppendUvarint(binary.AppendUvarint(dst, uint64(g.newestMs()-h.TimeMs)), uint64(h.Weight))
		}
	}
	binary.LittleEndian.PutUint32(dst[countAt:], uint32(len(dst)-bodyAt))
	return dst
}

// Export appends about maxBytes of puts for the live keys after c, and reports whether it reached the end.
// The shard may change between calls: a key that is there throughout is exported at least once, so the puts,
// interleaved with the journal in the order they were taken, rebuild the shard exactly.
func (s *Shard) Export(dst []byte, c *Cursor, maxBytes int) (ops []byte, done bool) {
	for end, budget := len(dst)+maxBytes, maxBytes/opHeaderBytes; len(dst) < end && budget >= 0; budget-- {
		r := s.next(c)
		if r == nil {
			return dst, true
		}
		if r.deadline() > s.now {
			dst = appendPut(dst, r)
		}
	}
	return dst, false
}

// Merge joins up to maxKeys more keys of another locked shard into this one, so that no count goes down.
// It reports whether it reached the end.
func (s *Shard) Merge(other *Shard, c *Cursor, maxKeys int) (done bool) {
	s.now = max(s.now, other.now)
	other.now = s.now
	var mine, theirs [RingSlots]Hit
	var merged [2 * RingSlots]Hit
	for range maxKeys {
		r := other.next(c)
		if r == nil {
			return true
		}
		switch key := r.key(); {
		case r.deadline() <= s.now:
		case key.Kind == Value:
			s.mergeValue(&key, r)
		default:
			var a, b ring
			s.openRing(&a, &key, r.window)
			other.openRing(&b, &key, r.window)
			if a.record == nil {
				a = s.insert(&key, r.window, 4).ring()
			}
			a.flags |= r.flags & flagDenied
			s.notePut(s.setHits(a.record, mergeHits(merged[:0], a.hits(mine[:0]), b.hits(theirs[:0]))))
		}
	}
	return false
}
