package chaos

import (
	"fmt"
	"math"
	"slices"
	"time"
)

const (
	forever = time.Duration(math.MaxInt64)
	// Nodes keep time in whole milliseconds, so a hit may expire this much sooner than measured here.
	tick = time.Millisecond
	// A hit that moved may expire late by the link's delay.
	linkDelay = 500 * time.Millisecond
	// A call that waited this long for a silent node may have been sent on to another.
	retried = 100 * time.Millisecond
)

// span is a stretch of time, measured from the start of a scenario.
type span struct{ from, to time.Duration }

func (s span) length() time.Duration { return s.to - s.from }

func (s span) overlaps(spans ...span) bool {
	return slices.ContainsFunc(spans, func(o span) bool { return s.from <= o.to && o.from <= s.to })
}

type user struct {
	name   string
	limit  int64
	window time.Duration
}

// lasting reports whether the user's hits outlive every scenario.
func (u *user) lasting() bool { return u.window >= time.Hour }

type outcome string

const (
	admitted outcome = "admitted"
	denied   outcome = "denied"
	peeked   outcome = "peeked"
	refused  outcome = "refused" // failed, and certainly not counted
	unknown  outcome = "unknown" // failed, and perhaps counted
)

type call struct {
	span
	user    *user
	entry   string // the node that the client asked
	outcome outcome
	used    int64 // the user's hits by the reply, with this one if it was admitted
	err     error
}

func (c call) String() string {
	return fmt.Sprintf("%s (%d/%v) at %s from %v to %v: %s, %d used, error %v",
		c.user.name, c.user.limit, c.user.window, c.entry, c.from, c.to, c.outcome, c.used, c.err)
}

// found returns the hits that the call met.
func (c call) found() int64 {
	if c.outcome == admitted {
		return c.used - 1
	}
	return c.used
}

// history is what clients saw, and what the faults excuse.
type history struct {
	calls   []call
	down    map[string][]span // by node: its clients may fail or wait
	lossy   []span            // hits may be lost
	cuts    []span            // hits in flight may count twice
	silence []span            // hits that had to wait may count twice
	splits  []span            // two sides count apart
	cutOff  []string          // nodes that a split may part from every copy of a count
}

// violations returns a line for each broken promise.
func (h *history) violations() []string {
	var lines []string
	byUser := map[*user][]call{}
	for _, c := range h.calls {
		if c.err != nil && !c.overlaps(h.down[c.entry]...) {
			lines = append(lines, fmt.Sprint("error on a healthy node: ", c))
		}
		if c.outcome != refused {
			byUser[c.user] = append(byUser[c.user], c)
		}
	}
	for _, calls := range byUser {
		slices.SortFunc(calls, func(a, b call) int { return int(a.from - b.from) })
		for _, check := range []func([]call) error{h.checkCounts, h.checkLimit, h.checkHealing} {
			if err := check(calls); err != nil {
				lines = append(lines, err.Error())
			}
		}
	}
	slices.Sort(lines)
	return lines
}

// checkCounts holds each reply to one user between the hits that must count and those that may.
func (h *history) checkCounts(calls []call) error {
	for i, c := range calls {
		if c.err != nil {
			continue
		}
		least, most := h.bounds(calls, i)
		switch {
		case c.found() < min(least, c.user.limit) && !h.mayStartAfresh(c):
			return fmt.Errorf("hits were lost, at least %d should have been there: %v%s", least, c, leadUp(calls, i))
		case c.found() > most:
			return fmt.Errorf("hits were doubled, at most %d should have been there: %v%s", most, c, leadUp(calls, i))
		case c.outcome == denied && c.used < c.user.limit:
			return fmt.Errorf("denied below the limit: %v", c)
		}
	}
	return nil
}

// leadUp lists the last calls before calls[i] that may have counted.
func leadUp(calls []call, i int) (lines string) {
	counted := slices.DeleteFunc(slices.Clone(calls[:i]), func(c call) bool { return c.outcome == denied || c.outcome == peeked })
	for _, c := range counted[max(0, len(counted)-10):] {
		lines += fmt.Sprint("\n\tafter ", c)
	}
	return lines
}

// bounds returns the fewest and the most hits that calls[i] may meet.
func (h *history) bounds(calls []call, i int) (least, most int64) {
	c := calls[i]
	lifetime := c.user.window + h.lateness()
	for j, earlier := range calls {
		if earlier.from > c.to {
			break
		}
		if earlier.outcome == peeked || earlier.to+lifetime < c.from {
			continue
		}
		if h.mayRepeat(earlier) {
			most++
		}
		if j == i || earlier.outcome == denied {
			continue
		}
		most++
		if earlier.to < c.from && sameWindow(earlier, c) && h.mustCount(earlier) && !h.apart(earlier, c) {
			least++
		}
	}
	return least, most
}

// apart reports whether two calls may have been decided on different sides. Once a split has healed, all sides count.
func (h *history) apart(earlier, later call) bool {
	return earlier.overlaps(h.splits...) && later.overlaps(h.splits...)
}

// lateness returns how long a hit may outlive its window. A frozen node delays its links.
func (h *history) lateness() time.Duration {
	late := linkDelay
	for _, s := range h.silence {
		late += s.length()
	}
	return late
}

func (h *history) mayRepeat(c call) bool {
	return c.overlaps(h.cuts...) || c.length() >= retried && c.overlaps(h.silence...)
}

func (h *history) mayStartAfresh(c call) bool {
	return slices.Contains(h.cutOff, c.entry) && c.overlaps(h.splits...)
}

func (h *history) mustCount(c call) bool { return c.outcome == admitted && !c.overlaps(h.lossy...) }

// sameWindow reports whether a hit by first was certainly still live when second was decided.
func sameWindow(first, second call) bool { return second.to < first.from+first.user.window-tick }

// checkLimit demands that no window admits more than the limit, once for each side of a split.
func (h *history) checkLimit(calls []call) error {
	calls = slices.DeleteFunc(slices.Clone(calls), func(c call) bool { return !h.mustCount(c) })
	for i, first := range calls {
		allowance, count := first.user.limit, int64(0)
		if (span{first.from, first.from + first.user.window}).overlaps(h.splits...) {
			allowance *= 2
		}
		for _, c := range calls[i:] {
			if sameWindow(first, c) {
				count++
			}
		}
		if count > allowance {
			return fmt.Errorf("one window admitted %d, starting with: %v", count, first)
		}
	}
	return nil
}

// checkHealing demands that once a split has healed, no count is lower than either side had it.
func (h *history) checkHealing(calls []call) error {
	for _, split := range h.splits {
		var highest call
		for _, c := range calls {
			if c.err != nil || !c.user.lasting() {
				continue
			}
			if c.from > split.to && c.found() < highest.used {
				return fmt.Errorf("a count went down from %v\n\tto %v", highest, c)
			}
			if c.to < split.to && c.used > highest.used {
				highest = c
			}
		}
	}
	return nil
}

// longestStall returns the longest that a client of a healthy node waited.
func (h *history) longestStall() (longest time.Duration) {
	for _, c := range h.calls {
		if c.outcome != peeked && !c.overlaps(h.down[c.entry]...) {
			longest = max(longest, c.length())
		}
	}
	return longest
}
