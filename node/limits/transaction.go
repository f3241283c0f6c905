package limits

import "slices"

// A transaction's commands of one slot must run together, which calls in stages do not. So it stages only the calls of
// the slots that a call across slots reaches.

// A reach is the slots of those of a transaction's calls that cross slots.
type reach struct {
	calls      int  // looked at so far; always 0 in a pipeline
	everywhere bool // a settle learns its slots only as it runs
	slots      map[int]bool
}

func (r *reach) has(slot int) bool { return r.everywhere || r.slots[slot] }

// extendReach takes in the first so many calls.
func (b *Batch) extendReach(calls int) {
	all := &b.reach
	if all.calls == 0 {
		*all = reach{slots: map[int]bool{}}
	}
	for ; all.calls < calls; all.calls++ {
		if p := b.crossingPlan(all.calls); p != nil {
			all.everywhere, all.slots[p.home] = all.everywhere || p.verb == settle, true
			for _, s := range p.steps {
				all.slots[s.slot] = true
			}
		}
	}
}

// crossingPlan is nil for a call that keeps to its first user's slot.
func (b *Batch) crossingPlan(call int) *plan {
	r := &b.requests[call]
	if !r.resolved {
		b.resolve(r)
	}
	if r.plan == nil || !r.plan.crosses() {
		return nil
	}
	return r.plan
}

// StageAsTransaction narrows what RunStages will run.
func (b *Batch) StageAsTransaction() { b.extendReach(len(b.requests)) }

// IsStaged reports whether RunStages is for a call.
func (b *Batch) IsStaged(call int) bool {
	return b.reach.calls == 0 || b.reach.has(int(b.requests[call].slot))
}

// DropIfStagedIn forgets a transaction's last call if it might run in stages in one of some slots, and reports that.
func (b *Batch) DropIfStagedIn(slots map[int]bool) (dropped bool) {
	last := len(b.requests) - 1
	b.extendReach(last)
	home := int(b.requests[last].slot)
	if p := b.crossingPlan(last); p == nil {
		dropped = slots[home] && b.reach.has(home)
	} else {
		dropped = slots[home] || p.verb == settle || slices.ContainsFunc(p.steps, func(s *step) bool { return slots[s.slot] })
	}
	if dropped {
		b.requests = b.requests[:last]
	}
	return dropped
}
