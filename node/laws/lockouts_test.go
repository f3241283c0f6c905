package laws

import (
	"slices"

	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// A lockedOut is a denial that may have started a lockout.
type lockedOut struct {
	limit   limit.Limit
	event   *event
	entries []entry // that led to it
	certain bool    // it did, and nothing that may end it has happened
}

// isLockedOut reports whether a limit's count must be, and whether it may be.
func (h *holder) isLockedOut(l limit.Limit, nowMs int64) (certainly, possibly bool) {
	for _, lock := range h.lockouts {
		if l.LockoutMs > 0 && sameCount(lock.limit, l) && nowMs < lock.event.atMs+int64(lock.limit.LockoutMs) {
			certainly, possibly = certainly || lock.certain, true
		}
	}
	return certainly, possibly
}

// noteDenial notes any lockout that a row starts, and reports whether calls in flight should have kept it from starting.
func (h *holder) noteDenial(f fact) (inFlight bool) {
	if f.event.verb != take || !f.mayStartLockout() {
		return false
	}
	lengthMs, nowMs := int64(f.limit.LockoutMs), f.event.atMs
	lock := &lockedOut{f.limit, f.event, h.entriesOf(f.limit), !f.mayBeLocked && f.resetMs == lengthMs}
	h.lockouts = append(h.lockouts, lock)
	return lock.certain && slices.ContainsFunc(lock.entries, func(e entry) bool {
		return e.holdsOffLockouts(nowMs) && stillCosts(e.receipt, lock.entries, f.limit, nowMs, least)
	})
}

// holdsOffLockouts is true of a charge under a limit with a lockout, while its call is unsettled and within the HOLD
// that it gave, and for no longer than a bucket takes to fill.
func (e entry) holdsOffLockouts(nowMs int64) bool {
	l, r, ageMs := e.limit, e.receipt, nowMs-e.atMs[least]
	return l.LockoutMs > 0 && r != nil && !r.settled && nowMs < r.first.atMs+r.first.holdMs &&
		(l.Kind != limit.Bucket || ageMs*l.Max < l.Capacity()*unit(l))
}
