// Package costs tells a fixed price from spent tokens, by the other costs that Envoy sends for the same rule.
//
// Both come as a cost above 1. Tokens must be recorded even when they do not fit. A refused price must not be, or
// steady demand would keep a sliding window full for ever.
//
//	The rule gets                        A refused cost above 1
//	only this cost, for a whole window   is a price, and is not recorded
//	checks of 0                          is recorded now, or with the newest hit of a window that is spent
//	anything else                        is recorded with the newest hit of a window that it does not fit
//
// Costs that join the newest hit expire with it, so the window empties.
package costs

import (
	"sync"
	"time"
)

// memory is how long other costs are remembered. It outlasts the time from a check to its report.
const memory = time.Hour

// A History sums up the costs of one rule or route. The zero value has seen none.
type History struct {
	mu           sync.Mutex // guards the rest
	cost         int64      // the latest
	steadyFrom   time.Time  // from when no other cost is remembered
	checkedUntil time.Time
}

// Note takes a cost that has come.
func (h *History) Note(cost int64, now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.steadyFrom.IsZero() {
		h.steadyFrom = now
	} else if cost != h.cost {
		h.steadyFrom = now.Add(memory)
	}
	if cost == 0 {
		h.checkedUntil = now.Add(memory)
	}
	h.cost = cost
}

// IsPrice reports whether the cost last noted is a fixed price, under a limit with this window.
func (h *History) IsPrice(window time.Duration, now time.Time) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return now.Sub(h.steadyFrom) >= min(max(window, time.Second), memory)
}

// HasChecks reports whether costs of 0 come.
func (h *History) HasChecks(now time.Time) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return now.Before(h.checkedUntil)
}
