package laws

import (
	"slices"

	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// Law 3.
func admittedCallsFit(t *trial) *breach {
	return t.judge(func(f fact) *breach {
		if f.givenBack {
			return nil // which is for law 5
		}
		return f.holdsEnough()
	})
}

// Law 4.
func oneIDChargesOnce(t *trial) *breach {
	for _, u := range t.books.uses {
		if found := u.judge(t); found != nil {
			return found
		}
	}
	return t.judge(func(f fact) *breach {
		if !f.repeated {
			return nil // which is for law 6
		}
		return f.holdsNoMore()
	})
}

// Law 5.
func givingBackIsBounded(t *trial) *breach {
	return t.judge(func(f fact) *breach {
		if !f.givenBack {
			return nil
		}
		return f.holdsEnough()
	})
}

// Law 6.
func countsHoldOnlyTheirOwn(t *trial) *breach {
	return t.judge(func(f fact) *breach {
		if f.repeated {
			return nil
		}
		return f.holdsNoMore()
	})
}

func (t *trial) judge(check func(fact) *breach) *breach {
	for _, f := range t.books.facts {
		if found := check(f); found != nil {
			return found
		}
	}
	return nil
}

// remainingAt is what a limit has left at a level.
func remainingAt(l limit.Limit, level int64) int64 {
	return max(l.Capacity()*unit(l)-level, 0) / unit(l)
}

// holdsEnough finds a row that offers more than the calls so far have left.
func (f fact) holdsEnough() *breach {
	e, l, level := f.event, f.limit, f.before[least]
	if l.Kind == limit.Bucket {
		level = f.afterDelay
	}
	needs := f.needs[least]
	if f.holder.policy.whole != nil { // a share has room for half of a call, or holds nothing
		needs = min((needs+1)/2, l.Max)
	}
	isAged := slices.ContainsFunc(e.pairs, func(p pair) bool { return p.ageMs > 0 })
	switch {
	case e.reply.allowed && !isAged && e.verb != refund && !l.Soft && needs > remainingAt(l, level):
		return breachAt(e, "%s of %s had room for only %d", l, f.policy, remainingAt(l, level))
	case f.remaining > remainingAt(l, f.after[least]):
		return breachAt(e, "%s of %s has at most %d left", l, f.policy, remainingAt(l, f.after[least]))
	case f.allowed && f.lockedOut:
		return breachAt(e, "%s of %s should still be locked out", l, f.policy)
	}
	return nil
}

// holdsNoMore finds a row that offers less than the calls so far have left.
func (f fact) holdsNoMore() *breach {
	e, l := f.event, f.limit
	switch {
	case !f.allowed && !f.mayBeLocked && e.verb != refund && (l.Soft || f.needs[most] <= remainingAt(l, f.before[most])):
		return breachAt(e, "%s of %s had room for %d", l, f.policy, remainingAt(l, f.before[most]))
	case !f.mayGetLock && f.remaining < remainingAt(l, f.after[most]):
		return breachAt(e, "%s of %s has at least %d left", l, f.policy, remainingAt(l, f.after[most]))
	}
	return nil
}

func (u use) judge(t *trial) *breach {
	e := u.event
	switch {
	case e.verb == settle:
		if known := u.receipt != nil; known != (e.reply.text == "1") {
			return breachAt(e, "that the id has a receipt is %t", known)
		}
	case u.repeat && !sameCall(e.call, u.receipt.first.call):
		if !e.reply.refusesID() {
			return breachAt(e, "the id belongs to another call")
		}
	case u.repeat:
		if first := u.receipt.first; !t.repeats(first, e) {
			return breachAt(e, "a repeat gets the first reply, %s", first.reply.text)
		}
	case e.reply.refusesID():
		return breachAt(e, "the id is free")
	}
	return nil
}

// repeats reports whether a repeat got the first reply, or was denied by a limit of 0.
func (t *trial) repeats(first, e *event) bool {
	switch {
	case e.reply.denied() && slices.ContainsFunc(e.reply.rows, func(r row) bool { return r.limit.Max == 0 }):
		return true
	case t.mayLackRows(e):
		isNew := func(r row) bool { return !slices.Contains(first.reply.rows, r) }
		return e.reply.allowed == first.reply.allowed && !slices.ContainsFunc(e.reply.rows, isNew)
	}
	return e.reply.text == first.reply.text
}

// mayLackRows is true of a repeat whose rules or attributes have changed, as it has only the slots that it now reaches.
func (t *trial) mayLackRows(repeat *event) bool {
	h, first := t.history, t.books.repeatedBy(repeat)
	if first == nil {
		return false
	}
	return h.overrideEnds("", repeat.index, first.atMs, repeat.atMs) ||
		slices.ContainsFunc(h[first.index:repeat.index], func(e *event) bool { return e.verb == change || e.verb == group }) ||
		!slices.EqualFunc(first.pairs, repeat.pairs, func(a, b pair) bool { return a.attributes() == b.attributes() })
}

func sameCall(a, b call) bool {
	return slices.EqualFunc(a.pairs, b.pairs, func(a, b pair) bool {
		return a.user == b.user && a.service == b.service && a.cost == b.cost && a.calls == b.calls && a.named == b.named
	})
}
