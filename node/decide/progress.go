package decide

import (
	"errors"
	"slices"

	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// A state is how far a step has got.
//
//	idle ──► ready ──► (sent ──►) answered ──► ready again, to be undone
//
// A take makes its steps ready one by one. When one denies, the steps before it give their charges back, and those
// after it only look, for the reply. A settle starts at home, to learn of the other slots. Any other call's steps
// are all ready at once.
type state uint8

const (
	idle state = iota
	ready
	sent
	answered
)

func (p *plan) start() {
	for i, s := range p.steps {
		s.undoable = p.Verb == Take && i < len(p.steps)-1
		if p.err == nil && (i == 0 || p.Verb != Take) {
			s.state = ready
		}
	}
}

func (p *plan) done() bool {
	return !slices.ContainsFunc(p.steps, func(s *step) bool { return s.state == ready || s.state == sent })
}

// crosses reports whether the call needs, or may need, a slot other than its first user's.
func (p *plan) crosses() bool {
	return p.Staged || p.err == nil && (p.Verb == Settle || len(p.steps) > 1 || p.steps[0].slot != p.home)
}

// advance takes note of a step's result.
func (p *plan) advance(s *step) {
	s.state = answered
	others := p.readNote(s)
	for i := range s.rows {
		if s.rows[i].Pair >= len(s.sources) {
			s.fail(errUnreadableStep)
			break
		}
	}
	if s.err != nil && s.isForShadows(p) {
		s.ok, s.err = true, nil // a rule on trial never fails a call
	}
	switch {
	case p.stopped:
		p.afterStop(s)
	case s.err != nil:
		p.err = s.err
		p.stop(false)
	case p.Verb == Take && !s.ok:
		if s == p.steps[0] && s.recalled {
			p.follow(others)
		}
		p.stop(true)
	case p.Verb == Take:
		p.chargeNext(s, others)
	case p.Verb == Settle && s == p.steps[0]:
		p.follow(others)
		for _, other := range p.steps[1:] {
			other.state, other.verb, other.settlement = ready, settleElsewhere, s.settlement
		}
	}
}

func (s *step) isForShadows(p *plan) bool {
	return len(s.counts) == 0 && len(s.shadows) > 0 && s.slot != p.home
}

func (s *step) forces() bool {
	return slices.ContainsFunc(s.counts, func(count limit.Pair) bool { return count.Force })
}

func (p *plan) chargeNext(s *step, others []byte) {
	if s == p.steps[0] && s.repeat {
		p.follow(others)
	}
	if next := slices.Index(p.steps, s) + 1; next < len(p.steps) {
		p.steps[next].state = ready
	}
}

// stop has what was charged given back. After a denial, it also has the steps that are left looked at.
func (p *plan) stop(wasDenied bool) {
	p.stopped = true
	for _, s := range p.steps {
		switch {
		case s.hasCharged():
			s.prepareUndo()
			p.undone = true
		case s.state == idle && wasDenied:
			s.state, s.verb, s.undoable = ready, force, false
			if !s.id.Forced && !p.steps[0].recalled { // whose charges need their receipts
				s.forgetID()
			}
		}
	}
}

// prepareUndo makes a step give its charges back and then look.
func (s *step) prepareUndo() {
	if s.recalled {
		s.sources, s.ownSources = s.ownSources, s.sources
	}
	s.state, s.verb, s.undoable = ready, undo, false
	s.forgetID()
}

// afterStop takes note of a step that ran once the call was denied or had failed. That answer changes only if a
// FORCE is lost, or the undoing of a call with an id, whose caller can then settle it.
func (p *plan) afterStop(s *step) {
	if s.err != nil && (s.verb == force && s.forces() || s.verb == undo && p.ID != nil) {
		p.err = s.err
	}
}

var (
	errScriptSlots = errors.New("CROSSSLOT the call has counts in other slots, which a script cannot reach")
	errHalfSettled = errors.New("CROSSSLOT the call is settled only in this slot; send the SETTLE again, outside a script or MULTI")
)

// runAlone runs a plan that has not run in stages, under the lock of its home slot.
//
// A peer forwards a call only if its own rules keep it to that slot. If this node's do not, they are changing, and
// the call goes by those of its counts that are here.
func (b *Batch) runAlone(p *plan, at Place) error {
	if p.done() {
		return nil
	}
	isElsewhere := func(s *step) bool { return s.slot != p.home }
	if at.Confined && slices.ContainsFunc(p.steps, func(s *step) bool { return isElsewhere(s) && !s.isForShadows(p) }) {
		return errScriptSlots
	}
	p.steps = slices.DeleteFunc(p.steps, isElsewhere)
	s := p.stepAt(p.home)
	s.undoable = false
	b.runner.run(at.Shard, s, at.LateMs)
	others := p.readNote(s)
	s.state, p.err, p.stopped = answered, s.err, p.Verb == Take && !s.ok
	if p.Verb == Settle && len(others) > 0 {
		return errHalfSettled
	}
	return nil
}
