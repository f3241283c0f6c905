package decide

import (
	"errors"
	"slices"

	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/node/tally"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

var actions = [verbs]limit.Action{Take: limit.Take, Peek: limit.Peek, Refund: limit.Refund, force: limit.Denied, undo: limit.Peek}

// A runner runs steps, and keeps its buffers.
type runner struct {
	tally *tally.Tally
	call  limit.Call
	text  []byte
	key   ringbuf.Key
}

// run leaves the result in the step. The shard is locked. lateMs is as for limit.ID.
func (r *runner) run(shard *ringbuf.Shard, s *step, lateMs int64) {
	if s.resetResult(); s.hasID() {
		s.id.LateMs = max(s.id.LateMs, lateMs)
	}
	switch s.verb {
	case Settle:
		r.settle(shard, s)
	case settleElsewhere:
		note := r.call.SettleElsewhere(shard, &s.id, &s.settlement, s.bills)
		if s.ok = true; len(note) == 0 || hasShadows(note) {
			r.call.ID = r.shadowID(shard.Table(), &s.id)
			r.call.SettleElsewhere(shard, &r.call.ID, &s.settlement, nil)
		}
	case undo:
		r.undo(shard, s)
	case locate:
		s.note = append(s.note, r.call.NoteOf(shard, &s.id.Key)...)
	case Reset:
		r.reset(shard, s)
	default:
		r.decide(shard, s)
		s.keepRows(r.call.Rows)
		if len(s.shadows) > 0 && s.err == nil && !s.repeat && s.verb != Peek {
			r.decideShadows(shard, s)
		}
	}
}

// undo gives a step's charges back, and then looks. A count with Force keeps its charge, and had fitted, so its row is
// for a next call of cost 1.
func (r *runner) undo(shard *ringbuf.Shard, s *step) {
	c := &r.call
	if len(s.charges) > 0 {
		c.Undo(shard, s.counts, s.charges)
	}
	if len(s.shadowCharges) > 0 {
		c.Undo(shard, s.shadows, s.shadowCharges)
	}
	r.text = append(r.text[:0], s.charges...)
	s.forgetCharges()
	for i := range s.counts {
		if count := &s.counts[i]; count.Force {
			count.Cost, count.Unforced, count.Calls, count.AgeMs = 1, 0, 1, 0
		}
	}
	r.decide(shard, s)
	for i := range c.Rows {
		if row := &c.Rows[i]; s.counts[row.Pair].Force {
			row.Forced(true)
		}
	}
	c.Amend(shard, r.text, c.Rows)
	s.keepRows(c.Rows)
}

func (s *step) keepRows(rows []limit.Row) {
	if s.detail {
		s.rows = append(s.rows, rows...)
	} else if most := limit.Binding(rows); most != nil {
		s.rows = append(s.rows, *most)
	}
}

var errUnknownID = errors.New("ERR unavailable: unknown id, whose receipt may be on a node that is out of reach; try again later")

func (r *runner) settle(shard *ringbuf.Shard, s *step) {
	found := r.call.Settle(shard, &s.id, s.settlement.Final)
	s.ok, s.note, found.Note = found.Found, append(s.note, found.Note...), nil
	found.Final.Named = append(s.named[:0], found.Final.Named...) // which was the receipt's
	s.settlement, s.named = found, found.Final.Named
	switch {
	case !s.ok && shard.Doubt() != ringbuf.Whole:
		s.err = errUnknownID
	case hasShadows(s.note):
		r.call.ID = r.shadowID(shard.Table(), &s.id)
		r.call.Settle(shard, &r.call.ID, found.Final)
	}
}

// decide leaves the rows in r.call.
func (r *runner) decide(shard *ringbuf.Shard, s *step) {
	c := &r.call
	c.Action, c.Pairs, c.DelayMs, c.Undoable, c.KeepsBilled = actions[s.verb], s.counts, s.delayMs, s.undoable, s.asker.keepsCalendars
	if c.ID.Key.Kind = ringbuf.Counted; s.hasID() {
		c.ID = s.id
	}
	if err := c.Run(shard); err != nil {
		c.Rows, s.err = c.Rows[:0], refusal(err)
		return
	}
	s.ok, s.repeat, s.recalled, s.unheld = c.Decision.Allowed, c.Repeat, c.Recalled, c.Unheld
	if s.charges = append(s.charges[:0], c.Charges...); s.repeat {
		s.note = append(s.note, c.Note...)
	}
}

// decideShadows counts as enforcing the shadow rules would: whatever the rules that they would replace have said,
// but not if another policy has denied the call.
func (r *runner) decideShadows(shard *ringbuf.Shard, s *step) {
	c := &r.call
	c.Pairs, c.ID = s.shadows, limit.ID{}
	if s.verb == Take && s.deniedOutsideShadows(c.Rows) {
		c.Action = limit.Denied
	}
	if s.hasID() && (s.ok || s.id.Forced) {
		c.ID = r.shadowID(shard.Table(), &s.id)
	}
	switch err := c.Run(shard); {
	case err != nil || c.Action != limit.Take:
	case !c.Decision.Allowed:
		s.shadowDenied, s.shadowRow = true, *limit.Binding(c.Rows)
	case s.undoable && s.ok:
		s.shadowCharges = append(s.shadowCharges, c.Charges...)
	}
}

func (s *step) deniedOutsideShadows(rows []limit.Row) bool {
	return slices.ContainsFunc(rows, func(row limit.Row) bool {
		key := s.keyOf(&row)
		return !row.Allowed && !slices.ContainsFunc(s.shadows, func(shadow limit.Pair) bool {
			return shadow.Key.Kind == attr.ShadowKind(key.Kind) && sameNames(&shadow.Key, key)
		})
	})
}
