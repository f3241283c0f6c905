package ringbuf

import (
	"math"
	"slices"

	"github.com/ringlimit/ringlimit/ringbuf/op"
)

// A shortDot is a dot in four bytes: the number of a row of its shard, and the low bits of the batch.
// In farRow, the low bits are instead a place in the shard's list of far dots.
type shortDot uint32

const (
	batchBits = 24
	batchMask = 1<<batchBits - 1
	farRow    = 1<<(32-batchBits) - 1
	// keptRows leaves half of the rows free after a collection.
	keptRows = farRow / 2
	// spareFarDots is how many far dots are added, at least, between two collections.
	spareFarDots = 4096
)

func (d shortDot) row() int { return int(d >> batchBits) }

// dots are what a shard's short dots stand for.
type dots struct {
	// rows hold origins and the high bits of batches, oldest first. An origin that never pauses takes a new row
	// every 18 hours. Row 0 is the zero dot's.
	rows []op.Dot
	// far holds whole dots that have no row, so that no number of origins costs a count.
	far      []op.Dot
	farAfter int // its length after the last collection
}

func (t *dots) expand(d shortDot) op.Dot {
	if d.row() == farRow {
		return t.far[d&batchMask]
	}
	dot := t.rows[d.row()]
	dot.Batch |= uint64(d & batchMask)
	return dot
}

// inRow is false if the dot has no row, and none is free.
func (t *dots) inRow(dot op.Dot) (d shortDot, ok bool) {
	if len(t.rows) == 0 {
		t.rows = []op.Dot{{}}
	}
	want := op.Dot{Origin: dot.Origin, Batch: dot.Batch &^ batchMask}
	row := len(t.rows) - 1
	for row >= 0 && t.rows[row] != want {
		row--
	}
	if row < 0 && len(t.rows) < farRow {
		row, t.rows = len(t.rows), append(t.rows, want)
	}
	return shortDot(row)<<batchBits | shortDot(dot.Batch&batchMask), row >= 0
}

func (t *dots) addFar(dot op.Dot) shortDot {
	t.far = append(t.far, dot)
	return farRow<<batchBits | shortDot(len(t.far)-1)
}

func (s *Shard) shorten(dot op.Dot) shortDot {
	if d, ok := s.dots.inRow(dot); ok {
		return d
	}
	if dot != s.writing && len(s.dots.far) < min(2*s.dots.farAfter+spareFarDots, batchMask) {
		return s.dots.addFar(dot)
	}
	s.collectDots()
	return s.shorten(dot)
}

// collectDots frees the older rows, whose entries get far dots, and drops the far dots that no entry has.
func (s *Shard) collectDots() {
	old, first := s.dots, len(s.dots.rows)-keptRows
	s.dots = dots{rows: slices.Concat(old.rows[:1], old.rows[first:])}
	far := map[op.Dot]shortDot{}
	s.Walk(&Cursor{}, math.MaxInt, func(r *Record) bool {
		for e := r.First(); e != nil; e = e.Next() {
			if row := e.dot.row(); row >= first && row != farRow {
				e.dot -= shortDot(first-1) << batchBits
				continue
			}
			dot := old.expand(e.dot)
			if len(far) > batchMask/2 {
				dot.Batch = 1 // the list must not fill, and only its origin says what an entry counts
			}
			if far[dot] == 0 {
				far[dot] = s.dots.addFar(dot)
			}
			e.dot = far[dot]
		}
		return true
	})
	s.dots.farAfter = len(s.dots.far)
	s.dot = s.shorten(s.writing)
}
