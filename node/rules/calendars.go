package rules

import (
	"slices"

	"github.com/ringlimit/ringlimit/ringbuf/limit"
	"github.com/ringlimit/ringlimit/ringbuf/period"
)

// A Calendar is one of the calendar counts that a subject can have. Another zone or start day carries the same count on.
type Calendar struct {
	Length period.Unit
	Calls  bool
	Unit   string // empty for the plain cost
}

func calendarOf(l limit.Limit) Calendar { return Calendar{l.Calendar.Unit(), l.Calls, l.Unit.String()} }

// String is a limit's text without its number, such as "input/calendar month".
func (c Calendar) String() string {
	unit, mark, length := c.Unit, " ", "total"
	if c.Calls {
		unit = "calls"
	}
	if c.Length != period.Forever {
		mark, length = "/", "calendar "+period.UnitNames[c.Length]
	}
	if unit == "" {
		return length
	}
	return unit + mark + length
}

// text has a byte for the length, one for Calls, and then the unit.
func (c Calendar) text() string {
	return string([]byte{byte(c.Length), byte(compareBool(c.Calls, false))}) + c.Unit
}

// Calendars is a list of counts, in which one may be repeated.
type Calendars []Calendar

// CalendarsOf returns the counts that some limits use.
func CalendarsOf(limits []limit.Limit) (all Calendars) {
	for _, l := range limits {
		if l.IsBilled() {
			all = append(all, calendarOf(l))
		}
	}
	return all
}

// Without returns those that are not among some others.
func (c Calendars) Without(others Calendars) Calendars {
	return slices.DeleteFunc(slices.Clone(c), func(one Calendar) bool { return slices.Contains(others, one) })
}

// Calendars returns the counts that any enforced rule of a policy uses.
func (t *Table) Calendars(policy string) (all Calendars) {
	for _, text := range t.usage(policy).names(hasCalendar, Enforced) {
		all = append(all, Calendar{period.Unit(text[0]), text[1] != 0, text[2:]})
	}
	return all
}

// Date gives a limit whose months start on the day in an attribute that day of a call's. Anything but a day means 1.
func (p *Policy) Date(l *limit.Limit, q *Query) {
	if l.From() == "" {
		return
	}
	day, err := limit.ParseCount(p.Value(q, l.From()))
	if err != nil || day < 1 || day > 31 {
		day = 1
	}
	l.Calendar = l.Calendar.On(int(day))
}
