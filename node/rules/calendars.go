package rules

import (
	"github.com/ringlimit/ringlimit/ringbuf/limit"
	"github.com/ringlimit/ringlimit/ringbuf/period"
)

// Calendars is a set of the calendar counts that one subject can have. They differ in their length, and in whether they
// count calls. Another zone or start day carries the same count on.
type Calendars uint8

// CalendarOf returns the set of one count.
func CalendarOf(length period.Unit, calls bool) Calendars {
	return 1 << (2*int(length-period.Day) + compareBool(calls, false))
}

// CalendarsOf returns the counts that some limits use.
func CalendarsOf(limits []limit.Limit) (set Calendars) {
	for _, l := range limits {
		if l.Kind == limit.Period {
			set |= CalendarOf(l.Calendar.Unit(), l.Calls)
		}
	}
	return set
}

// Calendars returns the counts that any enforced rule of a policy uses. It reads all the rules.
func (t *Table) Calendars(policy string) (set Calendars) {
	for h, r := range t.live([]Kind{Enforced}) {
		if string(r.policy()) == policy {
			set |= CalendarsOf(h.limits())
		}
	}
	return set
}
