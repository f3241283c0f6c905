package limit

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/ringlimit/ringlimit/ringbuf/period"
)

// maxTextBytes is several times the longest limit that makes sense.
const maxTextBytes = 256

const digits = "0123456789"

// Errors of this file read on from the limit's text.
var (
	errForm     = errors.New("must be a count and a window, such as 1000/10s")
	errComma    = errors.New("must be a count and a window, such as 1000/10s. A comma ends a limit, so write 10000, not 10,000")
	errWhole    = errors.New("must have a count that is a whole number, which may end in k, M or G")
	errFrom     = errors.New("can have from only after calendar month, with a day from 1 to 31 or, in a rule, an attribute")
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
//	<count> [calls | <unit>] / <window> [burst <count>] [lockout <window>] [soft]
//	<count> [calls | <unit>] / calendar (day | week | month [from (<day> | <attribute>)] | year) [in <zone>] [soft]
//	<count> [calls | <unit>] total [soft]
//	<count> concurrent [soft]
//
// A count may end in k, M or G.
func Parse(text string) (Limit, error) { return parse(text, true) }

// ParseGiven is Parse for a limit that comes with a call, which can give its own first day. So callers cannot use up
// the calendars that a process has room for.
func ParseGiven(text string) (Limit, error) { return parse(text, false) }

// A parser reads one limit.
type parser struct {
	Limit
	ofRule bool
}

func parse(text string, ofRule bool) (Limit, error) {
	text = strings.TrimSpace(text)
	l := parser{ofRule: ofRule}
	err := l.parse(text)
	if err == nil {
		err = l.check()
	}
	if err != nil {
		return Limit{}, fmt.Errorf("limit %.60q %w", text, err)
	}
	return l.Limit, nil
}

func (l *parser) parse(text string) error {
	if len(text) > maxTextBytes {
		return fmt.Errorf("is longer than %d bytes", maxTextBytes)
	}
	text, l.Soft = cutLastWord(text, "soft")
	amount, span, hasSpan := strings.Cut(text, "/")
	unit, found := "", false
	if l.Max, unit, found = cutCount(amount); found && (strings.HasPrefix(unit, ",") || unit == "" && !hasSpan) {
		return errComma
	}
	unit, isTotal := cutLastWord(unit, "total")
	switch {
	case found && !hasSpan && strings.EqualFold(strings.TrimSpace(unit), "concurrent") && !isTotal:
		l.Kind = Concurrent
		return nil
	case hasSpan == isTotal:
		return errForm
	case !found:
		return errWhole
	case isTotal:
		return cmp.Or(l.parseUnit(unit), l.setCalendar(period.Name{Unit: period.Forever, FirstDay: 1, Zone: "UTC"}))
	}
	return cmp.Or(l.parseUnit(unit), l.parseSpan(strings.Fields(span)))
}

// cutLastWord takes a word off the end of a text, if it is there after a space.
func cutLastWord(text, word string) (rest string, found bool) {
	at := len(text) - len(word)
	if at < 1 || !strings.EqualFold(text[at:], word) || !unicode.IsSpace(rune(text[at-1])) {
		return text, false
	}
	return strings.TrimRightFunc(text[:at], unicode.IsSpace), true
}

var multiples = map[string]int64{"k": 1e3, "M": 1e6, "G": 1e9}

// cutCount parts "200k input" into 200000 and " input".
func cutCount(text string) (n int64, rest string, found bool) {
	text = strings.TrimSpace(text)
	n, rest = cutNumber(text, MaxPeriodCount+1)
	found = len(rest) < len(text)
	suffix := rest[:strings.IndexFunc(rest+" ", unicode.IsSpace)]
	if multiple, ok := multiples[suffix]; ok {
		return min(n, MaxPeriodCount/multiple+1) * multiple, rest[len(suffix):], found
	}
	return n, rest, found
}

// parseUnit reads what follows a count. Only "calls" may do so with no space, or 5K would be 5 of the unit k.
func (l *parser) parseUnit(text string) error {
	switch name := strings.ToLower(strings.TrimSpace(text)); {
	case name == "calls" || name == "call":
		l.Calls = true
	case name == "":
	case !unicode.IsSpace(rune(text[0])) || !unicode.IsLetter(rune(name[0])):
		return errWhole
	default:
		if err := CheckUnitName(name); err != nil {
			return fmt.Errorf("has a unit that %w", err)
		}
		l.Unit = UnitOf(name)
	}
	return nil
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
func (l *parser) parseSpan(words []string) error {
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

func (l *parser) parseWindow(text string) (err error) {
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

func (l *parser) parseBurst(text string) error {
	if text == "" {
		return nil
	}
	l.Kind = Bucket
	burst, rest, found := cutCount(text)
	if !found || rest != "" || burst > MaxBurst {
		return fmt.Errorf("must have a burst that is a whole number from 1 to %d", MaxBurst)
	}
	l.Burst = uint32(burst)
	return nil
}

func (l *parser) parseLockout(text string) (err error) {
	if text == "" {
		return nil
	}
	if l.LockoutMs, err = ParseWindow(plainWindow(text)); err != nil {
		return fmt.Errorf("has a lockout that %w", err)
	}
	return nil
}

func (l *parser) parseCalendar(unitName, from, zone string) error {
	unit := slices.Index(period.UnitNames[:period.Forever], unitName)
	if unit < 1 {
		return errCalendar
	}
	name := period.Name{Unit: period.Unit(unit), FirstDay: 1, Zone: zone}
	if zone == "" || strings.EqualFold(zone, "UTC") {
		name.Zone = "UTC"
	}
	firstDay, err := ParseCount(cmp.Or(from, "1"))
	switch from = strings.ToLower(from); {
	case from != "" && name.Unit != period.Month:
		return errFrom
	case err == nil && firstDay >= 1 && firstDay <= 31:
		name.FirstDay = int(firstDay)
	case l.ofRule && CheckUnitName(from) == nil:
		name.From = from
	default:
		return errFrom
	}
	return l.setCalendar(name)
}

func (l *parser) setCalendar(name period.Name) (err error) {
	l.Kind = Period
	l.Calendar, err = period.New(name)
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
