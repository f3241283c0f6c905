package laws

import (
	"slices"

	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// Law 1. A shadow rule only watches, so it is left out with the reads.
func readingChangesNothing(t *trial) *breach {
	return twin(t, "reads and shadow rules", func(e *event) bool { return e.verb == peek || e.verb == look || e.rule.shadow })
}

// Law 2. A look-up may tell of a denial, so it is left out too.
func denialChangesNothing(t *trial) *breach {
	return twin(t, "denied calls", func(e *event) bool {
		return e.verb == look || e.verb == take && (e.reply.failed() || e.reply.denied() && !t.books.mayHaveWritten(e))
	})
}

// mayHaveWritten reports whether a denied call may have recorded a FORCEd cost, started a lockout, or renewed a receipt.
// One that a later slot denies has also decided what its windows and calendar counts take over, as an admitted call does.
// One that reached a fair share may have marked its tenant as hungry, or as present.
func (b *books) mayHaveWritten(e *event) bool {
	return e.forces() || slices.ContainsFunc(e.reply.rows, b.isShare) ||
		slices.ContainsFunc(e.reply.rows, row.mayStartLockout) || b.repeatedBy(e) != nil ||
		slices.ContainsFunc(b.facts, func(f fact) bool {
			return f.event == e && f.allowed && (b.meetsOtherWindow(f) || b.hasTwoCalendars(f.holder))
		})
}

// meetsOtherWindow reports whether a call at about the same time had another window in place of this one.
func (b *books) meetsOtherWindow(f fact) bool {
	return f.limit.Kind == limit.Window && slices.ContainsFunc(b.facts, func(other fact) bool {
		if other.holder != f.holder || other.limit.Kind != limit.Window || !sameUnit(other.limit, f.limit) {
			return false
		}
		apartMs := max(other.event.atMs-f.event.atMs, f.event.atMs-other.event.atMs)
		return apartMs < int64(max(f.limit.WindowMs, other.limit.WindowMs)) &&
			!slices.ContainsFunc(other.event.reply.rows, func(r row) bool { return r.policy == f.policy && sameCount(r.limit, f.limit) })
	})
}

// hasTwoCalendars reports whether calls gave one of a holder's counts different zones or start days.
func (b *books) hasTwoCalendars(h *holder) bool {
	var seen []limit.Limit
	for _, f := range b.facts {
		if f.holder != h || f.limit.Kind != limit.Period {
			continue
		}
		if slices.ContainsFunc(seen, func(l limit.Limit) bool { return sameCount(l, f.limit) && l.Calendar != f.limit.Calendar }) {
			return true
		}
		seen = append(seen, f.limit)
	}
	return false
}

// twin runs a history again without some of its events. The others must get the same replies.
func twin(t *trial, what string, leaveOut func(*event) bool) *breach {
	if !slices.ContainsFunc(t.history, leaveOut) {
		return nil
	}
	s := t.store
	s.restart(t.history[0].atMs)
	for _, e := range t.history {
		if leaveOut(e) {
			continue
		}
		s.pass(e.atMs - s.wallMs)
		if got := s.send(e.node, e.String()); got != e.reply.text && !t.mayLackRows(e) {
			return breachAt(e, "without the %s, the reply is %s", what, got)
		}
	}
	return nil
}
