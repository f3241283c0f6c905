package limit

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ringlimit/ringlimit/ringbuf/period"
)

// maxTextBytes is several times the longest limit that makes sense.
const maxTextBytes = 256

const digits = "0123456789"

// Errors of this file read on from the limit's text.
var (
	errForm     = errors.New("must be a count and a window, such as 1000/10s")
	errComma    = errors.New("must be a count and a window, such as 1000/10s. A comma ends a limit, so write 10000, not 10,000")
	errCalendar = errors.New("must name a calendar day, week, month or year")
)

// ParseList reads "unlimited", or limits such as "5/min, 1000 / 1h", and normalizes and checks them.
func ParseList(text string) ([]Limit, error) {
	if strings.EqualFold(strings.TrimSpace(text), Unlimited) {
		return nil, nil
	}
	var limits []Limit
	for part := range strings.SplitSeq(text, ",") {
		l, err := Parse(part)
		if err != nil {
			return nil, err
		}
		limits = append(limits, l)
	}
	limits = Normalize(limits)
	return limits, Check(limits)
}

// Parse reads one limit, in any letter case but for a time zone's name:
//
//	<count> [calls] / <window> [burst <count>] [lockout <window>]
//	<count> [calls] / calendar (day | week | month [from <day>] | year) [in <zone>]
//	<count> concurrent
func Parse(text string) (Limit, error) {
	text = strings.TrimSpace(text)
	var l Limit
	err := l.parse(text)
	if err == nil {
		err = l.check()
	}
	if err != nil {
		return Limit{}, fmt.Errorf("limit %.60q %w", text, err)
	}
	return l, nil
}

func (l *Limit) parse(text string) error {
	if len(text) > maxTextBytes {
		return fmt.Errorf("is longer than %d bytes", maxTextBytes)
	}
	amount, span, hasSpan := strings.Cut(text, "/")
	count, unit := cutDigits(amount)
	l.Max, _ = cutNumber(count, MaxPeriodCount+1)
	l.Calls = strings.EqualFold(unit, "calls") || strings.EqualFold(unit, "call")
	switch {
	case count != "" && (strings.HasPrefix(unit, ",") || unit == "" && !hasSpan):
		return errComma
	case count != "" && !hasSpan && strings.EqualFold(unit, "concurrent"):
		l.Kind = Concurrent
		return nil
	case !hasSpan:
		return errForm
	case count == "" || unit != "" && !l.Calls:
		return errors.New("must have a count that is a whole number")
	}
	return l.parseSpan(strings.Fields(span))
}

// cutDigits parts "10 min" into "10" and "min".
func cutDigits(text string) (number, rest string) {
	text = strings.TrimSpace(text)
	rest = strings.TrimLeft(text, digits)
	return text[:len(text)-len(rest)], strings.TrimSpace(rest)
}

// options are the words that end the clause before them.
var options = []string{"burst", "lockout", "from", "in"}

// cutClause takes the words up to the next option.
func cutClause(words []string) (clause string, rest []string) {
	end := slices.IndexFunc(words, func(word string) bool { return slices.Contains(options, strings.ToLower(word)) })
	if end < 0 {
		end = len(words)
	}
	return strings.Join(words[:end], " "), words[end:]
}

// parseSpan reads what follows the slash.
func (l *Limit) parseSpan(words []string) error {
	span, words := cutClause(words)
	var room [4]string
	given := room[:len(options)]
	for len(words) > 0 {
		option := slices.Index(options, strings.ToLower(words[0]))
		if given[option] != "" {
			return fmt.Errorf("has %s twice", options[option])
		}
		if given[option], words = cutClause(words[1:]); given[option] == "" {
			return fmt.Errorf("needs a value after %s", options[option])
		}
	}
	burst, lockout, from, zone := given[0], given[1], given[2], given[3]
	if unit, ok := strings.CutPrefix(strings.ToLower(span), "calendar"); ok {
		if burst != "" || lockout != "" {
			return errors.New("is a calendar count, which can have no burst or lockout")
		}
		return l.parseCalendar(strings.TrimSpace(unit), from, zone)
	}
	if err := l.parseWindow(span); err != nil {
		return err
	}
	if from != "" || zone != "" {
		return errors.New("is a sliding window, which has no first day or time zone; a calendar limit has, as in 100/calendar day in Europe/Berlin")
	}
	return cmp.Or(l.parseBurst(burst), l.parseLockout(lockout))
}

func (l *Limit) parseWindow(text string) (err error) {
	_, unit := cutDigits(strings.ToLower(text))
	switch strings.TrimSuffix(unit, "s") {
	case "month", "mo":
		return fmt.Errorf("is ambiguous; write %d/calendar month, or %d/30d for a sliding window", l.Max, l.Max)
	case "year", "yr", "y":
		return fmt.Errorf("is ambiguous; write %d/calendar year, as a sliding window has at most 31d", l.Max)
	}
	if l.WindowMs, err = ParseWindow(plainWindow(text)); err != nil {
		return fmt.Errorf("has a window that %w", err)
	}
	return nil
}

func (l *Limit) parseBurst(text string) (err error) {
	if text == "" {
		return nil
	}
	l.Kind = Bucket
	if l.Burst, err = ParseCount(text); err != nil {
		return fmt.Errorf("must have a burst that is a whole number from 1 to %d", MaxBurst)
	}
	return nil
}

func (l *Limit) parseLockout(text string) (err error) {
	if text == "" {
		return nil
	}
	if l.LockoutMs, err = ParseWindow(plainWindow(text)); err != nil {
		return fmt.Errorf("has a lockout that %w", err)
	}
	return nil
}

func (l *Limit) parseCalendar(unitName, from, zone string) (err error) {
	unit := slices.Index(period.UnitNames[:], unitName)
	if unit < 1 {
		return errCalendar
	}
	firstDay, err := ParseCount(cmp.Or(from, "1"))
	if err != nil || firstDay < 1 || firstDay > 31 || from != "" && period.Unit(unit) != period.Month {
		return errors.New("can have from only after calendar month, with a day from 1 to 31")
	}
	if zone == "" || strings.EqualFold(zone, "UTC") {
		zone = "UTC"
	}
	l.Kind = Period
	l.Calendar, err = period.New(period.Unit(unit), int(firstDay), zone)
	return err
}

// unitWords are the spellings of units that a limit accepts beside those of ParseWindow.
var unitWords = map[string]string{
	"msec": "ms", "millisecond": "ms", "milliseconds": "ms",
	"sec": "s", "secs": "s", "second": "s", "seconds": "s",
	"min": "m", "mins": "m", "minute": "m", "minutes": "m",
	"hr": "h", "hrs": "h", "hour": "h", "hours": "h",
	"day": "d", "days": "d", "week": "w", "weeks": "w",
}

// plainWindow rewrites "min" as "1m" and "10 seconds" as "10s", and leaves the rest to ParseWindow.
func plainWindow(text string) string {
	number, unit := cutDigits(text)
	if unit == "" || strings.ContainsAny(unit, digits) {
		return text
	}
	return cmp.Or(number, "1") + cmp.Or(unitWords[strings.ToLower(unit)], unit)
}
