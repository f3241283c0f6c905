package laws

import (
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
	for i, e := range lock.entries {
		// It holds lockouts off only as long as it would count without later charges.
		if lock.certain && e.holdsOffLockouts(nowMs) && stillCosts(e.receipt, lock.entries, f.limit, nowMs, least) &&
			stillCosts(e.receipt, lock.entries[:i+1], f.limit, nowMs, least) {
			return true
		}
	}
	return false
}

// holdsOffLockouts is true of a charge under a limit with a lockout, while a call that gave HOLD is in flight.
func (e entry) holdsOffLockouts(nowMs int64) bool {
	return e.limit.LockoutMs > 0 && e.receipt != nil && e.receipt.first.holdMs > 0 && e.receipt.isOpen(nowMs, least)
}
