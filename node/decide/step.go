package decide

import (
	"slices"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// A step is the part of a call that lies in one slot. Thousands wait for their round trips, far more than the
// processor's cache holds, so the usual one is a single short stretch of memory.
type step struct {
	// The order, which is all that the slot's owner needs.
	slot     int
	verb     Verb
	undoable bool
	detail   bool // the result has every row, and not only the one that binds most
	counts   []limit.Pair

	// The result.
	ok       bool // the call was allowed, or a settle or a reset found something
	repeat   bool
	recalled bool // the rows are those of the repeat's first call
	unheld   bool
	rows     []limit.Row
	charges  []byte // which an undo gives back
	err      error

	// The rest stays on the node that the client asked.
	state   state
	noted   bool // the home receipt names it
	rank    int32
	sources []Source // of the counts
	marks   []mark

	*extras // noExtras until extend
	own     *extras

	// The lists start out here.
	first struct {
		marks   [2]mark
		sources [1]Source
		counts  [1]limit.Pair
		rows    [1]limit.Row
		charges [48]byte
	}
}

// extras are what only a step with an id, shadow rules or a rare option has.
type extras struct {
	delayMs uint32
	asker   asker
	id      limit.ID
	// settlement has a settle's Final. Its first step fills in the rest, for the others.
	settlement limit.Settlement
	named      []byte   // the settlement's own copy of its named costs
	bills      []byte   // for settleElsewhere
	note       []byte   // of the receipt that a repeat or a settle found
	ownSources []Source // of the counts, while sources are those of a repeat's first call

	shadows       []limit.Pair
	shadowSources []Source
	shadowCharges []byte
	shadowDenied  bool      // a shadow would have denied the call
	shadowRow     limit.Row // by this limit
}

// noExtras is only ever read.
var noExtras extras

// extend comes before any change to a step's extras.
func (s *step) extend() {
	if s.isExtended() {
		return
	}
	if s.own == nil || cap(s.own.shadows) > keptRows {
		s.own = new(extras)
	}
	s.extras = s.own
	s.delayMs, s.asker, s.id.Key.Kind, s.id.Forced, s.shadowDenied = 0, asker{}, ringbuf.Counted, false, false
	s.bills, s.note, s.shadows, s.shadowSources = s.bills[:0], s.note[:0], s.shadows[:0], s.shadowSources[:0]
	s.shadowCharges = s.shadowCharges[:0]
}

func (s *step) isExtended() bool { return s.extras != &noExtras }

// keptRows is the room for rows or counts past which a step lets its lists go before the next call.
const keptRows = 16

func (s *step) startLists() {
	*s = step{}
	s.marks, s.sources, s.counts = s.first.marks[:0], s.first.sources[:0], s.first.counts[:0]
	s.rows, s.charges = s.first.rows[:0], s.first.charges[:0]
}

func (s *step) reset(slot int, v Verb) {
	if s.counts == nil || max(cap(s.counts), cap(s.rows)) > keptRows {
		s.startLists()
	}
	s.slot, s.verb, s.undoable, s.counts, s.charges, s.extras = slot, v, false, s.counts[:0], s.charges[:0], &noExtras
	s.state, s.rank, s.noted, s.sources, s.marks = idle, lastRank, false, s.sources[:0], s.marks[:0]
	s.resetResult()
}

func (s *step) resetResult() {
	s.ok, s.repeat, s.recalled, s.unheld, s.rows, s.err = false, false, false, false, s.rows[:0], nil
	if s.isExtended() {
		s.note, s.shadowDenied = s.note[:0], false
	}
}

func (s *step) forgetCharges() {
	if s.charges = s.charges[:0]; s.isExtended() {
		s.shadowCharges = s.shadowCharges[:0]
	}
}

func (s *step) forgetID() {
	if s.isExtended() {
		s.id = limit.ID{}
	}
}

// takesShared reports whether the step is no more than a take of shared counts, which many calls of a batch have alike.
func (s *step) takesShared() bool { return s.rank >= sharedRank && s.verb == Take && !s.isExtended() }

func (s *step) hasID() bool { return s.id.Key.Kind == ringbuf.Receipt }

func (s *step) hasCharged() bool { return len(s.charges)+len(s.shadowCharges) > 0 }

// keyOf returns the key of a row's count, or of the count that it is a share of.
func (s *step) keyOf(row *limit.Row) *ringbuf.Key {
	for i := range s.counts {
		if s.counts[row.Pair].IsShareOf(&s.counts[i]) {
			return &s.counts[i].Key
		}
	}
	return &s.counts[row.Pair].Key
}

func (s *step) deniesAll() bool {
	return slices.ContainsFunc(s.counts, func(count limit.Pair) bool {
		return count.AgeMs == 0 && slices.ContainsFunc(count.Limits, count.IsBarredBy) // a call with an age came before the limit
	})
}

func (s *step) warm(shard *ringbuf.Shard, warmer *ringbuf.Warmer) {
	for i := range s.counts {
		warmer.Add(shard, &s.counts[i].Key)
	}
	if s.hasID() {
		warmer.Add(shard, &s.id.Key)
	}
}
