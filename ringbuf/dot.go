package ringbuf

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/ringlimit/ringlimit/ringbuf/op"
)

// A shortDot is a dot in four bytes: the number of a row of its shard, and the low bits of the batch.
type shortDot uint32

const (
	batchBits = 24
	batchMask = 1<<batchBits - 1
	maxRows   = 1 << (32 - batchBits)
	// keptRows and keptOrigins leave a fair part of the rows free after a collection.
	keptRows    = 48
	keptOrigins = 160
)

func (d shortDot) row() int { return int(d >> batchBits) }

// rows hold the origins and the high bits of the batches that a shard's entries name, oldest first.
// An origin that never pauses takes a new row every 18 hours. Row 0 is the zero dot's.
type rows []op.Dot

func (r rows) expand(d shortDot) op.Dot {
	dot := r[d.row()]
	dot.Batch |= uint64(d & batchMask)
	return dot
}

func (s *Shard) shorten(dot op.Dot) shortDot {
	if len(s.rows) == 0 {
		s.rows = rows{{}}
	}
	want := op.Dot{Origin: dot.Origin, Batch: dot.Batch &^ batchMask}
	row := len(s.rows) - 1
	for row >= 0 && s.rows[row] != want {
		row--
	}
	if row < 0 {
		if len(s.rows) == maxRows {
			s.collectRows()
			return s.shorten(dot)
		}
		row, s.rows = len(s.rows), append(s.rows, want)
	}
	return shortDot(row)<<batchBits | shortDot(dot.Batch&batchMask)
}

// collectRows makes room among the rows, which takes half a year of writes or some 250 takeovers. The latest rows stay.
// Entries of the others count as their origin's first write, so that each origin needs one row. Of too many origins,
// those whose parts count least are forgotten, and their parts are evicted.
func (s *Shard) collectRows() {
	kept, old := s.originsToKeep(), s.rows
	s.rows = rows{{}}
	var newRow [maxRows]shortDot
	for row, dot := range old {
		if row < len(old)-keptRows {
			dot.Batch = 0
		}
		if slices.Contains(kept, dot.Origin) {
			newRow[row] = s.shorten(dot)
		}
	}
	s.eachEntry(func(r *Record, e *Entry) {
		switch row := e.dot.row(); {
		case row >= len(old)-keptRows && newRow[row] != 0:
			e.dot = newRow[row] | e.dot&batchMask
		case newRow[row] != 0 || old[row].Origin == 0 || !types[e.Type()].Parted:
			e.dot = newRow[row] | 1
		default:
			r.evict(e)
			e.dot = 0
		}
	})
	s.dot = s.shorten(s.writing)
}

func (s *Shard) originsToKeep() []uint64 {
	amounts := map[uint64]int64{}
	s.eachEntry(func(r *Record, e *Entry) {
		amounts[r.Dot(e).Origin]++
		if types[e.Type()].Parted && r.Live(e) {
			const outranksOthers, most = 1 << 20, 1 << 30
			amounts[r.Dot(e).Origin] += outranksOthers + min(r.use(e).Amount, most)
		}
	})
	amounts[s.writing.Origin] = math.MaxInt64
	origins := slices.SortedFunc(maps.Keys(amounts), func(a, b uint64) int {
		return cmp.Or(cmp.Compare(amounts[b], amounts[a]), cmp.Compare(a, b))
	})
	return origins[:min(len(origins), keptOrigins)]
}

func (s *Shard) eachEntry(visit func(*Record, *Entry)) {
	s.Walk(&Cursor{}, math.MaxInt, func(r *Record) bool {
		for e := r.First(); e != nil; e = e.Next() {
			visit(r, e)
		}
		return true
	})
}
