package limits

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
	b.locateSettles(host, b.requests[all.calls:calls])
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
func (b *Batch) locateSettles(host Host, requests []request) {
	var sent []*plan
	for i := range requests {
		r := &requests[i]
		if !r.resolved {
			b.resolve(r)
		}
		if r.verb != settle {
			continue
		}
		home := r.plan.steps[0]
		home.verb = locate
		if b.runOrSend(host, r.plan, home) {
			r.plan.follow(r.plan.readNote(home))
		} else {
			sent = append(sent, r.plan)
		}
		home.verb = settle
	}
	for i, reply := range host.Await() {
		p := sent[i]
		p.steps[0].readResult(reply)
		p.follow(p.readNote(p.steps[0]))
	}
}

// crossingPlan is nil for a call that keeps to its first user's slot. locateSettles has seen the call.
func (b *Batch) crossingPlan(call int) *plan {
	r := &b.requests[call]
	if r.plan == nil || !r.plan.crosses() || r.verb == settle && len(r.plan.steps) == 1 {
		return nil
	}
	return r.plan
}

// StageAsTransaction narrows what RunStages will run.
func (b *Batch) StageAsTransaction(host Host) { b.extendReach(host, len(b.requests)) }

// IsStaged reports whether RunStages is for a call.
func (b *Batch) IsStaged(call int) bool {
	return b.reach.calls == 0 || b.reach.slots[int(b.requests[call].slot)]
}

// DropIfStagedIn forgets a transaction's last call if it might run in stages in one of some slots, and reports that.
func (b *Batch) DropIfStagedIn(host Host, slots map[int]bool) (dropped bool) {
	last := len(b.requests) - 1
	b.extendReach(host, last)
	b.locateSettles(host, b.requests[last:])
	home := int(b.requests[last].slot)
	if p := b.crossingPlan(last); p == nil {
		dropped = slots[home] && b.reach.slots[home]
	} else {
		dropped = slots[home] || slices.ContainsFunc(p.steps, func(s *step) bool { return slots[s.slot] })
	}
	if dropped {
		b.requests = b.requests[:last]
	}
	return dropped
}
