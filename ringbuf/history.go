package ringbuf

import (
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/ringlimit/ringlimit/ringbuf/op"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// An origin is one unbroken line of writes to a partition. It outlasts hand-offs, and a new one begins wherever
// some other copy may hold writes that the writer lacks. It numbers its writes by the batch in which they are journaled,
// and every entry keeps the dot of its last write. Two copies can then tell which has seen the other's change of a key.

// maxOrigins bounds a history. A write of an origin that is forgotten counts as unseen, so it is joined, not replaced.
const maxOrigins = 256

// A History says which writes a shard has seen, and which of those it has flushed or may have lost.
// The latest origin comes last.
type History []originHistory

type originHistory struct {
	origin        uint64
	seen, flushed uint64 // batches
	lost          uint64 // values up to this batch may be missing by eviction, a gap in a log or a wrong clock
}

func (h History) of(origin uint64) originHistory {
	if i := h.find(origin); i >= 0 {
		return h[i]
	}
	return originHistory{}
}

func (h History) find(origin uint64) int {
	i := len(h) - 1
	for i >= 0 && h[i].origin != origin {
		i--
	}
	return i
}

// HasSeen reports whether a write has reached the shard.
func (h History) HasSeen(dot op.Dot) bool { return dot.Batch <= h.of(dot.Origin).seen }

func (h History) hasFlushed(dot op.Dot) bool {
	flushed := h.of(dot.Origin).flushed
	return flushed > 0 && dot.Batch <= flushed
}

// vouchesFor reports whether a shard that lacks an entry must have ended it on purpose. Only values need that: a write
// can bring a value's deadline forward, and it then expires with no mark while older copies of it live on.
func (h History) vouchesFor(t op.Type, dot op.Dot) bool {
	if t != op.Value {
		return false
	}
	known := h.of(dot.Origin)
	return known.lost < dot.Batch && dot.Batch <= known.seen
}

// lose notes that an entry is missing for some other reason.
func (h *History) lose(t op.Type, dot op.Dot) {
	if t == op.Value {
		h.add(originHistory{origin: dot.Origin, lost: dot.Batch})
	}
}

// NoteLost says that the record lacks an entry that another copy has just written.
func (r *Record) NoteLost(o *op.Op) { r.shard.history.lose(o.Type, o.Dot) }

// Distrust says that the shard may lack entries that it has seen, as one that was loaded from a disk may.
func (s *Shard) Distrust() {
	for i := range s.history {
		s.history[i].lost = max(s.history[i].lost, s.history[i].seen)
	}
}

func (h *History) add(news originHistory) {
	if i := h.find(news.origin); i >= 0 {
		known := &(*h)[i]
		known.seen, known.flushed = max(known.seen, news.seen), max(known.flushed, news.flushed)
		known.lost = max(known.lost, news.lost)
		return
	}
	if len(*h) == maxOrigins {
		*h = slices.Delete(*h, 0, 1)
	}
	*h = append(*h, news)
}

func (h *History) see(dot op.Dot) { h.add(originHistory{origin: dot.Origin, seen: dot.Batch}) }

func (h History) append(body []byte) []byte {
	for _, o := range h {
		body = wire.Append(body, o.origin, o.seen, o.flushed, o.lost)
	}
	return body
}

// read adds what append wrote.
func (h *History) read(body []byte) error {
	fields := wire.NewReader(body)
	for fields.More() {
		h.add(originHistory{fields.Uint(), fields.Uint(), fields.Uint(), fields.Uint()})
	}
	return fields.Err()
}

// HasSeen reports whether a write has reached the shard.
func (s *Shard) HasSeen(dot op.Dot) bool { return dot == s.writing || s.history.HasSeen(dot) }

// Origin is the origin of the shard's writes.
func (s *Shard) Origin() uint64 { return s.writing.Origin }

// Writing is the dot that a write would get now.
func (s *Shard) Writing() op.Dot { return s.writing }

// SetOrigin begins an origin, or carries on with one whose every write the shard has.
func (s *Shard) SetOrigin(origin uint64) {
	s.closeBatch()
	s.writing = op.Dot{Origin: origin, Batch: s.history.of(origin).seen + 1}
	s.dot = s.shorten(s.writing)
}

// closeBatch comes before anything leaves the shard, so that a copy has all of a batch or none.
func (s *Shard) closeBatch() {
	if s.wrote {
		s.wrote = false
		s.history.see(s.writing)
		s.writing.Batch++
		s.dot = s.shorten(s.writing)
	}
}

// Flush forgets every key, and journals that. The history keeps a floor, so that no older copy brings them back.
func (s *Shard) Flush() {
	s.closeBatch()
	for i := range s.history {
		s.history[i].flushed = s.history[i].seen
	}
	s.dropRecords()
	s.noteHistory(op.Flush)
	if s.Origin() != 0 && s.history.of(s.Origin()).seen > 0 {
		// Backups and other regions keep this origin's parts, and would take one that starts from nothing for a version of those.
		s.SetOrigin(max(xxhash.Sum64(wire.Append(nil, s.writing.Origin, s.writing.Batch)), 2))
	}
}
