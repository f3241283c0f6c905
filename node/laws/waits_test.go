package laws

import (
	"math"
	"slices"

	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

const (
	hourMs = 3_600_000
	// longestWaitMs keeps scripts from sitting out whole months.
	longestWaitMs = 50 * hourMs
	// foreverMs outlasts every override.
	foreverMs = 2 * hourMs
)

// retry looks at a denied call a millisecond before its wait ends, and makes it again when that does.
func (h *history) retry(s *store, denied *event) {
	next, waitMs := denied.step, denied.reply.retryMs
	if next.forces() { // the wait is for a call of cost 1
		p := next.pairs[0]
		p.cost, p.calls, p.force, p.ageMs, p.named = 1, 1, false, 0, noneNamed
		next.call = call{pairs: []pair{p}, delayMs: next.delayMs}
	}
	if waitMs > longestWaitMs || len(next.pairs) < len(denied.pairs) {
		return
	}
	if waitMs < 0 {
		waitMs = foreverMs
	}
	if waitMs > 0 {
		s.pass(waitMs - 1)
		next.verb = peek
		denied.early = h.add(s, next)
		s.pass(1)
	}
	next.verb = take
	denied.again = h.add(s, next)
}

// Law 7.
func waitsAreTrue(t *trial) *breach {
	for _, e := range t.history {
		if e.again == nil || e.again.index >= len(t.history) {
			continue
		}
		if found := t.history.judgeWait(e, t.books); found != nil {
			return found
		}
	}
	return t.judge(func(f fact) *breach {
		switch {
		case f.lockedOutInFlight:
			return breachAt(f.event, "%s started a lockout, which settling a call in flight could end", f.limit)
		case f.atReset[least] > 0:
			return breachAt(f.event, "%s of %s is not empty after %s", f.limit, f.policy, ms(f.resetMs))
		case f.atReset[most] == 0 && f.resetMs != 0 && !f.mayGetLock:
			return breachAt(f.event, "%s of %s is empty before %s is over", f.limit, f.policy, ms(f.resetMs))
		}
		return nil
	})
}

func (h history) judgeWait(e *event, b *books) *breach {
	waitMs := e.reply.retryMs
	if waitMs < 0 {
		if e.again.reply.allowed {
			return breachAt(e.again, "it was told that no wait can help")
		}
		return nil
	}
	hints := func(r row) bool { return r.limit.Kind == limit.Concurrent || b.isShare(r) }
	isHint := slices.ContainsFunc(e.reply.rows, func(r row) bool { return hints(r) && r.retryMs == waitMs })
	if e.early != nil && e.early.reply.allowed && !isHint && !h.mayBeCutShort(e) {
		return breachAt(e.early, "it passes before its wait of %s is over", ms(waitMs))
	}
	for _, r := range e.again.reply.rows {
		if !r.allowed && !hints(r) && !h.overridesIntervene(r.policy, e) {
			return breachAt(e.again, "%s still denies it after its wait of %s", r.limit, ms(waitMs))
		}
	}
	return nil
}

// mayBeCutShort reports whether an override ends during a wait that does not look past that: the call is forced, or
// has its own LIMIT or another override beneath.
func (h history) mayBeCutShort(denied *event) bool {
	isSpecial := func(p pair) bool { return p.force || p.limit != "" }
	return h.overrideEnds("", denied.index, denied.atMs, denied.early.atMs) &&
		(slices.ContainsFunc(denied.pairs, isSpecial) || h.overrideEnds("", denied.index, denied.early.atMs, math.MaxInt64))
}

// overridesIntervene reports whether the end of an override, which is a change of rules, may deny a call after its wait.
// Not so if the wait was for that very end, and no other override remains.
func (h history) overridesIntervene(policy string, denied *event) bool {
	ends := func(afterMs, untilMs int64) bool { return h.overrideEnds(policy, denied.index, afterMs, untilMs) }
	endMs := denied.again.atMs
	gaveTheWait := slices.ContainsFunc(denied.reply.rows, func(r row) bool {
		return r.policy == policy && r.retryMs == denied.reply.retryMs
	})
	return ends(denied.atMs, endMs-1) || ends(endMs-1, endMs) && (!gaveTheWait || ends(endMs, math.MaxInt64))
}

// overrideEnds reports whether one that was set before an event ends in a span of time, in a policy or in any.
func (h history) overrideEnds(policy string, before int, afterMs, untilMs int64) bool {
	return slices.ContainsFunc(h[:before], func(e *event) bool {
		endMs := e.atMs + e.rule.forMs
		return e.rule.forMs > 0 && (policy == "" || policy == e.rule.policy) && afterMs < endMs && endMs <= untilMs
	})
}
