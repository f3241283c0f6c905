package ringbuf

import (
	"slices"

	"github.com/ringlimit/ringlimit/ringbuf/op"
)

// A shortDot is a dot in four bytes: the number of a row of its shard, and the low bits of the batch.
type shortDot uint32

const (
	batchBits = 24
	batchMask = 1<<batchBits - 1
	maxRows   = 1 << (32 - batchBits)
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
		}
		row, s.rows = len(s.rows), append(s.rows, want)
	}
	return shortDot(row)<<batchBits | shortDot(dot.Batch&batchMask)
}

// collectRows drops the rows that no entry names. If that is not enough, as when values without a deadline have been
// written for half a year, the entries of the oldest rows get the zero dot, which every copy has seen.
func (s *Shard) collectRows() {
	var used [maxRows]bool
	s.eachEntry(func(e *Entry) { used[e.dot.row()] = true })
	used[0], used[s.dot.row()] = false, true
	var keep []int
	for row := 1; row < len(s.rows); row++ {
		if used[row] {
			keep = append(keep, row)
		}
	}
	for len(keep) > maxRows*3/4 {
		oldest := slices.IndexFunc(keep, func(row int) bool { return row != s.dot.row() })
		keep = slices.Delete(keep, oldest, oldest+1)
	}
	var newRow [maxRows]shortDot
	for i, row := range keep {
		newRow[row], s.rows[i+1] = shortDot(i+1), s.rows[row]
	}
	s.rows = s.rows[:len(keep)+1]
	renumber := func(d shortDot) shortDot {
		if d.row() != 0 && newRow[d.row()] == 0 {
			return 0
		}
		return newRow[d.row()]<<batchBits | d&batchMask
	}
	s.dot = renumber(s.dot)
	s.eachEntry(func(e *Entry) { e.dot = renumber(e.dot) })
}

func (s *Shard) eachEntry(visit func(*Entry)) {
	var c Cursor
	for b := s.next(&c); b != nil; b = s.next(&c) {
		for e := b.first(); e != nil; e = e.Next() {
			visit(e)
		}
	}
}
