package decide

import "slices"

// A transaction's commands of one slot must run together, which calls in stages do not. So it stages only the calls of
// the slots that a call across slots reaches.

// A reach is the slots of those of a transaction's calls that cross slots.
type reach struct {
	calls int // looked at so far; always 0 in a pipeline
	slots map[int]bool
}

// extendReach takes in the first so many calls.
func (b *Batch) extendReach(host Host, calls int) {
	all := &b.reach
	if all.calls == 0 {
		*all = reach{slots: map[int]bool{}}
	}
	b.locateSettles(host, b.calls[all.calls:calls])
	for ; all.calls < calls; all.calls++ {
		if p := b.crossingPlan(all.calls); p != nil {
			all.slots[p.home] = true
			for _, s := range p.steps {
				all.slots[s.slot] = true
			}
		}
	}
}

// locateSettles resolves some calls, and gives each settle a step for every slot that its receipt names.
func (b *Batch) locateSettles(host Host, calls []call) {
	for i := range calls {
		c := &calls[i]
		if !c.resolved {
			b.resolve(c)
		}
		if c.verb != Settle {
			continue
		}
		home := c.plan.steps[0]
		home.verb = locate
		if b.runOrSend(host, c.plan, home) {
			c.plan.located(home)
		}
	}
	b.stages.orders.exchange(host, nil, (*plan).located)
}

func (p *plan) located(home *step) {
	home.verb = Settle
	p.follow(p.readNote(home))
}

// crossingPlan is nil for a call that keeps to its first user's slot. locateSettles has seen the call.
func (b *Batch) crossingPlan(index int) *plan {
	c := &b.calls[index]
	if c.direct || !c.plan.crosses() || c.verb == Settle && len(c.plan.steps) == 1 {
		return nil
	}
	return c.plan
}

// StageAsTransaction narrows what RunStages will run.
func (b *Batch) StageAsTransaction(host Host) { b.extendReach(host, len(b.calls)) }

// IsStaged reports whether RunStages is for a call.
func (b *Batch) IsStaged(index int) bool {
	return b.reach.calls == 0 || b.reach.slots[int(b.calls[index].slot)]
}

// DropIfStagedIn forgets a transaction's last call if it might run in stages in one of some slots, and reports that.
func (b *Batch) DropIfStagedIn(host Host, slots map[int]bool) (dropped bool) {
	last := len(b.calls) - 1
	b.extendReach(host, last)
	b.locateSettles(host, b.calls[last:])
	home := int(b.calls[last].slot)
	if p := b.crossingPlan(last); p == nil {
		dropped = slots[home] && b.reach.slots[home]
	} else {
		dropped = slots[home] || slices.ContainsFunc(p.steps, func(s *step) bool { return slots[s.slot] })
	}
	if dropped {
		b.calls = b.calls[:last]
	}
	return dropped
}
