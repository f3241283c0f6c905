package limits

import (
	"errors"
	"slices"

	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/node/tally"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// A step is the part of a call that lies in one slot.
type step struct {
	order
	result
	// charges are what the step has charged, to its counts and to their shadows. Running it again gives them back first.
	charges [2][]byte

	// The rest stays on the node that the client asked.
	state       state
	rank        int
	sources     []source // of the counts
	ownSources  []source // the same, while sources are those of a repeat's first call
	shadowPairs []int    // which of the call's pairs each shadow is for
	marks       []mark
	noted       bool // the home receipt names it

	// The lists start out here, so that the usual step is one stretch of memory, which the processor fetches ahead.
	first struct {
		marks   [2]mark
		sources [1]source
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
	verb            verb
	undoable        bool
	counts, shadows []limit.Pair
	id              limit.ID
	delayMs         uint32
	// settlement has a settle's Final. Its first step fills in the rest, for the others.
	settlement limit.Settlement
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

// A source is where a count comes from.
type source struct {
	policy string // empty for the default one
	per    attr.Per
	pair   int
	place  int // among the call's counts, by pair and then by policy
}

func (s *step) reset(slot int, v verb) {
	if s.counts == nil || max(cap(s.counts), cap(s.shadows), cap(s.rows)) > keptRows {
		s.startLists()
	}
	s.slot, s.verb, s.undoable, s.id.Key.Kind, s.id.Forced = slot, v, false, ringbuf.Counted, false
	s.counts, s.shadows, s.bills = s.counts[:0], s.shadows[:0], s.bills[:0]
	s.result.reset()
	s.forgetCharges()
	s.sources, s.shadowPairs, s.marks = s.sources[:0], s.shadowPairs[:0], s.marks[:0]
	s.state, s.rank, s.noted = idle, lastRank, false
}

func (r *result) reset() {
	r.ok, r.repeat, r.recalled, r.unheld, r.shadowDenied = false, false, false, false, -1
	r.rows, r.note, r.err = r.rows[:0], r.note[:0], nil
}

func (s *step) forgetCharges() { s.charges[0], s.charges[1] = s.charges[0][:0], s.charges[1][:0] }

func (s *step) hasID() bool { return s.id.Key.Kind == ringbuf.Receipt }

func (s *step) hasCharged() bool { return len(s.charges[0])+len(s.charges[1]) > 0 }

func (s *step) deniesAll() bool {
	isZero := func(l limit.Limit) bool { return l.Max == 0 }
	return slices.ContainsFunc(s.counts, func(count limit.Pair) bool { return slices.ContainsFunc(count.Limits, isZero) })
}

func (s *step) warm(shard *ringbuf.Shard, warmer *ringbuf.Warmer) {
	for i := range s.counts {
		warmer.Add(shard, &s.counts[i].Key)
	}
	if s.hasID() {
		warmer.Add(shard, &s.id.Key)
	}
}

var actions = [verbs]limit.Action{take: limit.Take, peek: limit.Peek, refund: limit.Refund, denied: limit.Denied}

// A runner runs steps, and keeps its buffers.
type runner struct {
	tally    *tally.Tally
	recorder *tally.Recorder
	call     limit.Call
	text     []byte
	key      ringbuf.Key
}

// run leaves the result in the step. The shard is locked. lateMs is as for limit.ID.
func (r *runner) run(shard *ringbuf.Shard, s *step, lateMs int64) {
	s.result.reset()
	s.id.LateMs = max(s.id.LateMs, lateMs)
	for _, charges := range s.charges {
		if len(charges) > 0 {
			r.call.Undo(shard, charges)
		}
	}
	s.forgetCharges()
	switch s.verb {
	case settle:
		r.settle(shard, s)
	case settleElsewhere:
		note := r.call.SettleElsewhere(shard, &s.id, &s.settlement, s.bills)
		if s.ok = true; len(note) == 0 || hasShadows(note) {
			r.call.ID = r.shadowID(shard.Table(), &s.id)
			r.call.SettleElsewhere(shard, &r.call.ID, &s.settlement, nil)
		}
	case locate:
		s.note = append(s.note, r.call.NoteOf(shard, &s.id.Key)...)
	case reset:
		for _, count := range s.counts {
			r.key = count.Key
			r.logReset(shard, &r.key)
			s.ok = limit.Reset(shard, &r.key)
			r.key.Kind = attr.ShadowKind(r.key.Kind)
			limit.Reset(shard, &r.key)
		}
	default:
		r.decide(shard, s)
		if len(s.shadows) > 0 && s.err == nil && !s.repeat && s.verb != peek {
			r.decideShadows(shard, s)
		}
	}
}

var errUnknownID = errors.New("ERR unavailable: unknown id, whose receipt may be on a node that is out of reach; try again later")

func (r *runner) settle(shard *ringbuf.Shard, s *step) {
	found := r.call.Settle(shard, &s.id, s.settlement.Final)
	s.ok, s.note, found.Note = found.Found, append(s.note, found.Note...), nil
	s.settlement = found
	switch {
	case !s.ok && shard.Doubt() != ringbuf.Whole:
		s.err = errUnknownID
	case hasShadows(s.note):
		r.call.ID = r.shadowID(shard.Table(), &s.id)
		r.call.Settle(shard, &r.call.ID, found.Final)
	}
}

func (r *runner) decide(shard *ringbuf.Shard, s *step) {
	c := &r.call
	c.Action, c.Pairs, c.DelayMs, c.Undoable, c.ID = actions[s.verb], s.counts, s.delayMs, s.undoable, s.id
	c.Rows, s.rows = s.rows, c.Rows // it fills the step's buffers, and gets its own back afterwards
	c.Charges, s.charges[0] = s.charges[0], c.Charges
	err := c.Run(shard)
	c.Rows, s.rows = s.rows, c.Rows
	c.Charges, s.charges[0] = s.charges[0], c.Charges
	if err != nil {
		s.rows, s.err = s.rows[:0], refusal(err)
		return
	}
	s.ok, s.repeat, s.recalled, s.unheld = c.Decision.Allowed, c.Repeat, c.Recalled, c.Unheld
	if !s.ok && s.verb == take && len(s.rows) > 0 && !s.recalled {
		row := limit.Binding(s.rows)
		r.recorder.DeniedBy(&s.counts[row.Pair], &row.Limit)
	}
	if s.repeat {
		s.note = append(s.note, c.Note...)
	}
}

// decideShadows counts as enforcing the shadow rules would: whatever the rules that they would replace have said,
// but not if another policy has denied the call.
func (r *runner) decideShadows(shard *ringbuf.Shard, s *step) {
	c := &r.call
	c.Pairs, c.ID = s.shadows, limit.ID{}
	if s.verb == take && s.deniedOutsideShadows() {
		c.Action = limit.Denied
	}
	if s.hasID() && (s.ok || s.id.Forced) {
		c.ID = r.shadowID(shard.Table(), &s.id)
	}
	switch err := c.Run(shard); {
	case err != nil || c.Action != limit.Take:
	case !c.Decision.Allowed:
		s.shadowDenied, s.shadowRow = c.Decision.Pair, *limit.Binding(c.Rows)
	case s.undoable && s.ok:
		s.charges[1] = append(s.charges[1], c.Charges...)
	}
}

func (s *step) deniedOutsideShadows() bool {
	return slices.ContainsFunc(s.rows, func(row limit.Row) bool {
		key := &s.counts[row.Pair].Key
		return !row.Allowed && !slices.ContainsFunc(s.shadows, func(shadow limit.Pair) bool {
			return shadow.Key.Kind == attr.ShadowKind(key.Kind) && hasNames(&shadow.Key, key.User, key.Service)
		})
	})
}
