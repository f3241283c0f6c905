package limit

import (
	"errors"
	"strconv"
)

const dayMs = 24 * 60 * 60 * 1000

// Errors of this file read on from the argument's name.
var (
	errCount       = errors.New("must be a whole number from 0 to 4000000000")
	errWindowForm  = errors.New("must be seconds (10) or have units (500ms, 10s, 1m30s, 1h, 1d)")
	errWindowRange = errors.New("must be from 1ms to 31d; a bare number is seconds, so write 500ms, 10s or 1h")
	errWindowMonth = errors.New("has the ambiguous unit M; write m for minutes or 30d for a month")
)

// windowUnits runs from the largest unit to the smallest, the order in which a window names them.
var windowUnits = [...]struct {
	name string
	ms   int64
}{{"w", 7 * dayMs}, {"d", dayMs}, {"h", 3_600_000}, {"m", 60_000}, {"s", 1000}, {"ms", 1}}

// ParseCount reads a cost or a window's limit. The error reads on from the argument's name.
func ParseCount[T string | []byte](text T) (uint32, error) {
	n, rest := cutNumber(text, MaxCount+1)
	if len(text) == 0 || len(rest) > 0 || n > MaxCount {
		return 0, errCount
	}
	return uint32(n), nil
}

// ParseWindow reads bare seconds or a duration such as 1m30s, and returns milliseconds.
// The error reads on from the argument's name.
func ParseWindow[T string | []byte](text T) (uint32, error) {
	ms, err := parseMs(text)
	if err != nil {
		return 0, err
	}
	if ms < 1 || ms > MaxWindowMs {
		return 0, errWindowRange
	}
	return uint32(ms), nil
}

func parseMs[T string | []byte](text T) (int64, error) {
	var ms int64
	for next := 0; ; {
		n, rest := cutNumber(text, MaxWindowMs+1)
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
		text, next = rest[size:], unit+1
		if len(text) == 0 {
			return ms, nil
		}
	}
}

// leadingUnit finds the longest unit that text starts with, in any letter case. The index is -1 if there is none.
func leadingUnit[T string | []byte](text T) (index, size int) {
	const ms, lowerCase = len(windowUnits) - 1, 0x20
	if len(text) >= 2 && text[0]|lowerCase == 'm' && text[1]|lowerCase == 's' {
		return ms, 2
	}
	for i := ms - 1; i >= 0 && len(text) > 0; i-- {
		if text[0]|lowerCase == windowUnits[i].name[0] {
			return i, 1
		}
	}
	return -1, 0
}

// cutNumber reads leading digits. The number stops growing at most, so that it cannot wrap.
func cutNumber[T string | []byte](text T, most int64) (n int64, rest T) {
	i := 0
	for ; i < len(text) && text[i]-'0' <= 9; i++ {
		n = min(n*10+int64(text[i]-'0'), most)
	}
	return n, text[i:]
}

// FormatWindow is the inverse of ParseWindow. It writes weeks as days.
func FormatWindow(windowMs uint32) string {
	var text []byte
	left := int64(windowMs)
	for _, unit := range windowUnits[1:] {
		if left >= unit.ms {
			text = append(strconv.AppendInt(text, left/unit.ms, 10), unit.name...)
			left %= unit.ms
		}
	}
	return string(text)
}
