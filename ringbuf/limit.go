package ringbuf

import (
	"errors"
	"slices"
	"strconv"
)

// Bounds of the contract.
const (
	MaxNameBytes = 512           // a user or a service
	MaxCount     = 4_000_000_000 // a limit or a cost
	MaxWindowMs  = 31 * dayMs
	MaxWindows   = 8 // live windows of one pair
	MaxPairs     = 8 // pairs of one call
)

const dayMs = 24 * 60 * 60 * 1000

// A Limit admits Max hits in any span of WindowMs.
type Limit struct {
	Max      uint32
	WindowMs uint32
}

// String gives the form that rules use, such as "100/10s".
func (l Limit) String() string {
	return strconv.FormatUint(uint64(l.Max), 10) + "/" + FormatWindow(l.WindowMs)
}

// Normalize sorts limits by window and keeps the lowest for each, in place.
func Normalize(limits []Limit) []Limit {
	if len(limits) < 2 {
		return limits
	}
	slices.SortFunc(limits, func(a, b Limit) int {
		if a.WindowMs != b.WindowMs {
			return int(a.WindowMs) - int(b.WindowMs)
		}
		return int(a.Max) - int(b.Max)
	})
	return slices.CompactFunc(limits, func(a, b Limit) bool { return a.WindowMs == b.WindowMs })
}

var (
	errCount       = errors.New("must be a whole number from 0 to 4000000000")
	errWindowForm  = errors.New("must be seconds (10) or have units (500ms, 10s, 1m30s, 1h, 1d)")
	errWindowRange = errors.New("must be from 1ms to 31d; a bare number is seconds, so write 500ms, 10s or 1h")
	errWindowMonth = errors.New("has the ambiguous unit M; write m for minutes or 30d for a month")
)

// windowUnits runs from the largest unit to the smallest, the order in which a window names them.
var windowUnits = [...]struct {
	name string
	ms   uint64
}{{"d", dayMs}, {"h", 3_600_000}, {"m", 60_000}, {"s", 1000}, {"ms", 1}}

// ParseCount reads a limit or a cost. The error reads on from the argument's name.
func ParseCount(text []byte) (uint32, error) {
	n, rest := cutNumber(text)
	if len(text) == 0 || len(rest) > 0 || n > MaxCount {
		return 0, errCount
	}
	return uint32(n), nil
}

// ParseWindow reads bare seconds or a duration such as 1m30s, and returns milliseconds.
// The error reads on from the argument's name.
func ParseWindow(text []byte) (uint32, error) {
	ms, err := parseMs(text)
	if err != nil {
		return 0, err
	}
	if ms < 1 || ms > MaxWindowMs {
		return 0, errWindowRange
	}
	return uint32(ms), nil
}

func parseMs(text []byte) (uint64, error) {
	var ms uint64
	for next := 0; ; {
		n, rest := cutNumber(text)
		if len(rest) == len(text) {
			return 0, errWindowForm
		}
		if len(rest) == 0 && next == 0 {
			return n * 1000, nil
		}
		unit, size := leadingUnit(rest)
		if unit < next {
			return 0, errWindowForm
		}
		if size == 1 && rest[0] == 'M' {
			return 0, errWindowMonth
		}
		ms += n * windowUnits[unit].ms
		if text, next = rest[size:], unit+1; len(text) == 0 {
			return ms, nil
		}
	}
}

// leadingUnit finds the longest unit that text starts with, in any letter case. The index is -1 if there is none.
func leadingUnit(text []byte) (index, size int) {
	const ms = len(windowUnits) - 1
	if len(text) >= 2 && IsKeyword(text[:2], "ms") {
		return ms, 2
	}
	for i := ms - 1; i >= 0 && len(text) > 0; i-- {
		if text[0]|0x20 == windowUnits[i].name[0] {
			return i, 1
		}
	}
	return -1, 0
}

// IsKeyword reports whether text spells keyword, which is lower case, in any ASCII letter case.
func IsKeyword(text []byte, keyword string) bool {
	if len(text) != len(keyword) {
		return false
	}
	for i, c := range text {
		if c-'A' < 26 {
			c |= 0x20
		}
		if c != keyword[i] {
			return false
		}
	}
	return true
}

// cutNumber reads leading digits. The number saturates above every bound, so sums of them cannot wrap.
func cutNumber(text []byte) (n uint64, rest []byte) {
	for i, c := range text {
		if c-'0' > 9 {
			return n, text[i:]
		}
		n = min(n*10+uint64(c-'0'), 1<<33)
	}
	return n, nil
}

// FormatWindow is the inverse of ParseWindow.
func FormatWindow(windowMs uint32) string {
	var text []byte
	left := uint64(windowMs)
	for _, unit := range windowUnits {
		if left >= unit.ms {
			text = append(strconv.AppendUint(text, left/unit.ms, 10), unit.name...)
			left %= unit.ms
		}
	}
	return string(text)
}
