package decide

import (
	"slices"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// A step is the part of a call that lies in one slot.
type step struct {
	order
	result
	// charges are what the step has charged, to its counts and to their shadows. An undo gives them back.
	charges [2][]byte

	// The rest stays on the node that the client asked.
	state         state
	rank          int
	sources       []Source // of the counts
	ownSources    []Source // the same, while sources are those of a repeat's first call
	shadowSources []Source
	marks         []mark
	noted         bool // the home receipt names it

	// The lists start out here, so that the usual step is one stretch of memory, which the processor fetches ahead.
	first struct {
		marks   [2]mark
		sources [1]Source
		counts  [1]limit.Pair
		rows    [1]limit.Row
		charges [96]byte
	}
}

// keptRows is the room for rows or counts past which a step lets its lists go before the next call.
const keptRows = 16

func (s *step) startLists() {
	*s = step{}
	s.marks, s.sources, s.counts = s.first.marks[:0], s.first.sources[:0], s.first.counts[:0]
	s.rows, s.charges[0] = s.first.rows[:0], s.first.charges[:0]
}

// An order is all that a slot's owner needs to run a step.
type order struct {
	slot            int
	verb            Verb
	undoable        bool
	detail          bool // the result has every row, and not only the one that binds most
	counts, shadows []limit.Pair
	id              limit.ID
	delayMs         uint32
	asker           asker
	// settlement has a settle's Final. Its first step fills in the rest, for the others.
	settlement limit.Settlement
	named      []byte // the settlement's own copy of its named costs
	bills      []byte // for settleElsewhere
}

// A result is what came of an order.
type result struct {
	ok           bool // the call was allowed, or a settle or a reset found something
	repeat       bool
	recalled     bool // the rows are those of the repeat's first call
	unheld       bool
	shadowDenied int       // which shadow would have denied the call, or -1
	shadowRow    limit.Row // of the limit by which it would
	rows         []limit.Row
	note         []byte // of the receipt that a repeat or a settle found
	err          error
}

func (s *step) reset(slot int, v Verb) {
	if s.counts == nil || max(cap(s.counts), cap(s.shadows), cap(s.rows)) > keptRows {
		s.startLists()
	}
	s.slot, s.verb, s.undoable, s.id.Key.Kind, s.id.Forced = slot, v, false, ringbuf.Counted, false
	s.counts, s.shadows, s.bills = s.counts[:0], s.shadows[:0], s.bills[:0]
	s.result.reset()
	s.forgetCharges()
	s.sources, s.shadowSources, s.marks = s.sources[:0], s.shadowSources[:0], s.marks[:0]
	s.state, s.rank, s.noted = idle, lastRank, false
}

func (r *result) reset() {
	r.ok, r.repeat, r.recalled, r.unheld, r.shadowDenied = false, false, false, false, -1
	r.rows, r.note, r.err = r.rows[:0], r.note[:0], nil
}

func (s *step) forgetCharges() { s.charges[0], s.charges[1] = s.charges[0][:0], s.charges[1][:0] }

func (s *step) hasID() bool { return s.id.Key.Kind == ringbuf.Receipt }

func (s *step) hasCharged() bool { return len(s.charges[0])+len(s.charges[1]) > 0 }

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
