package rules

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/ringlimit/ringlimit/ringbuf"
)

// Unlimited is the word for a rule without limits.
const Unlimited = "unlimited"

// unitWords are the spellings of units that a rule accepts beside those of a window.
var unitWords = map[string]string{
	"msec": "ms", "millisecond": "ms", "milliseconds": "ms",
	"sec": "s", "secs": "s", "second": "s", "seconds": "s",
	"min": "m", "mins": "m", "minute": "m", "minutes": "m",
	"hr": "h", "hrs": "h", "hour": "h", "hours": "h",
	"day": "d", "days": "d",
}

// ParseLimits reads "unlimited", or limits such as "5/min, 1000 / 1h", into the form that an Entry holds.
func ParseLimits(text string) ([]ringbuf.Limit, error) {
	if strings.EqualFold(strings.TrimSpace(text), Unlimited) {
		return nil, nil
	}
	var limits []ringbuf.Limit
	for part := range strings.SplitSeq(text, ",") {
		limit, err := ParseLimit(part)
		if err != nil {
			return nil, err
		}
		limits = append(limits, limit)
	}
	limits = ringbuf.Normalize(limits)
	return limits, checkLimits(limits)
}

// ParseLimit reads one limit, such as "100/10s", "100/s" or "1000 / 1 hour".
func ParseLimit(text string) (ringbuf.Limit, error) {
	text = strings.TrimSpace(text)
	count, window, found := strings.Cut(text, "/")
	if !found {
		return ringbuf.Limit{}, fmt.Errorf("limit %.40q must be a count and a window, such as 1000/10s", text)
	}
	n, err := ringbuf.ParseCount([]byte(strings.TrimSpace(count)))
	if err != nil {
		return ringbuf.Limit{}, fmt.Errorf("the count of %.40q %w", text, err)
	}
	ms, err := ringbuf.ParseWindow([]byte(plainWindow(strings.TrimSpace(window))))
	if err != nil {
		return ringbuf.Limit{}, fmt.Errorf("the window of %.40q %w", text, err)
	}
	return ringbuf.Limit{Max: n, WindowMs: ms}, nil
}

// plainWindow rewrites "min" as "1m" and "10 seconds" as "10s", and leaves the rest to ParseWindow.
func plainWindow(text string) string {
	unit := strings.TrimLeft(text, "0123456789")
	number := text[:len(text)-len(unit)]
	unit = strings.TrimSpace(unit)
	if unit == "" || strings.ContainsAny(unit, "0123456789") {
		return text
	}
	return cmp.Or(number, "1") + cmp.Or(unitWords[strings.ToLower(unit)], unit)
}

func checkLimits(limits []ringbuf.Limit) error {
	if len(limits) > ringbuf.MaxWindows {
		return fmt.Errorf("a rule has at most %d windows", ringbuf.MaxWindows)
	}
	var shorterMs uint32
	for _, l := range limits {
		if l.WindowMs <= shorterMs || l.WindowMs > ringbuf.MaxWindowMs || l.Max > ringbuf.MaxCount {
			return errors.New("limits are out of range or out of order")
		}
		shorterMs = l.WindowMs
	}
	return nil
}

// FormatLimits is the inverse of ParseLimits.
func FormatLimits(limits []ringbuf.Limit) string {
	if len(limits) == 0 {
		return Unlimited
	}
	text := limits[0].String()
	for _, l := range limits[1:] {
		text += ", " + l.String()
	}
	return text
}
