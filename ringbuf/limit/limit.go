// Package limit has the one grammar of limits, and decides calls under them: it checks them all, then charges them all.
package limit

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ringlimit/ringlimit/ringbuf/period"
	"github.com/ringlimit/ringlimit/ringbuf/window"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// Bounds of the contract.
const (
	MaxCount       = 4_000_000_000         // a cost, and any limit but a calendar's
	MaxPeriodCount = 1_000_000_000_000_000 // a calendar's limit
	MaxBurst       = 1_000_000_000
	MaxConcurrent  = 100_000
	MaxWindowMs    = window.MaxMs // also a lockout, and the time that a bucket takes to fill
	MaxAgeMs       = 11 * 366 * dayMs
	MaxLimits      = 8 // of one rule, or from one pair's caller
	MaxWindows     = 8 // live windows of one pair
	MaxPairs       = 8 // of one call
)

// Unlimited is the word for a rule without limits.
const Unlimited = "unlimited"

// A Kind is a way of counting.
type Kind uint8

// The kinds of limit.
const (
	Window     Kind = iota // at most Max in any span of WindowMs
	Period                 // at most Max in each period of Calendar
	Bucket                 // holds Burst tokens, and gains Max in each WindowMs
	Concurrent             // at most Max calls in flight
)

// A Limit is comparable. Calendar means something only in this process, so store String.
type Limit struct {
	Max       int64
	Unit      Unit
	WindowMs  uint32
	Burst     uint32
	LockoutMs uint32 // how long the first denial goes on denying
	Calendar  period.Calendar
	Kind      Kind
	Calls     bool // every call counts 1, whatever its cost
	Soft      bool // it counts, and never denies
}

// liftedMax is a count that no limit can have, and above all that they can.
const liftedMax = MaxPeriodCount + 1

// Lifted returns a calendar limit that goes on counting, but denies nothing and has no row.
func Lifted(l Limit) Limit {
	l.Max, l.Soft = liftedMax, false
	return l
}

func (l *Limit) lifted() bool { return l.Max == liftedMax }

// String is the inverse of Parse.
func (l Limit) String() string {
	text := strconv.FormatInt(l.Max, 10)
	if l.Calls {
		text += " calls"
	}
	if l.Unit != (Unit{}) {
		text += " " + l.Unit.String()
	}
	switch {
	case l.Kind == Concurrent:
		text += " concurrent"
	case l.Kind == Period && l.Calendar.Unit() == period.Forever:
		text += " total"
	case l.Kind == Period:
		text += "/" + l.Calendar.String()
	default:
		text += "/" + FormatWindow(l.WindowMs)
	}
	if l.Kind == Bucket {
		text += " burst " + strconv.FormatUint(uint64(l.Burst), 10)
	}
	if l.LockoutMs > 0 {
		text += " lockout " + FormatWindow(l.LockoutMs)
	}
	if l.Soft {
		text += " soft"
	}
	return text
}

// FormatList is the inverse of ParseList.
func FormatList(limits []Limit) string {
	if len(limits) == 0 {
		return Unlimited
	}
	texts := make([]string, len(limits))
	for i, l := range limits {
		texts[i] = l.String()
	}
	return strings.Join(texts, ", ")
}

// compareCounts is 0 for limits that use one count: they have the same kind, period and unit.
func compareCounts(a, b Limit) int {
	switch {
	case a.Unit != b.Unit:
		return cmp.Compare(a.Unit.String(), b.Unit.String())
	case a.Kind != b.Kind:
		return cmp.Compare(a.Kind, b.Kind)
	case a.WindowMs != b.WindowMs:
		return cmp.Compare(a.WindowMs, b.WindowMs)
	case a.Calendar != b.Calendar:
		return cmp.Or(cmp.Compare(a.Calendar.Unit(), b.Calendar.Unit()), cmp.Compare(a.Calendar.String(), b.Calendar.String()))
	}
	return cmp.Compare(wire.Flag(a.Calls, 1), wire.Flag(b.Calls, 1))
}

// compareUses is compareCounts, but a count's soft limit follows its hard one.
func compareUses(a, b Limit) int {
	return cmp.Or(compareCounts(a, b), cmp.Compare(wire.Flag(a.Soft, 1), wire.Flag(b.Soft, 1)))
}

// Normalize sorts limits by unit, kind and period, and keeps the strictest hard and soft one for each count.
// It works in place.
func Normalize(limits []Limit) []Limit {
	if isNormal(limits) {
		return limits
	}
	slices.SortFunc(limits, func(a, b Limit) int {
		strictness := cmp.Or(cmp.Compare(a.Max, b.Max), cmp.Compare(a.Burst, b.Burst), cmp.Compare(b.LockoutMs, a.LockoutMs))
		return cmp.Or(compareUses(a, b), strictness)
	})
	kept := limits[:1]
	for _, l := range limits[1:] {
		// A bucket with the higher rate is still the stricter one if it holds less.
		if last := kept[len(kept)-1]; compareUses(last, l) != 0 || l.Burst < last.Burst {
			kept = append(kept, l)
		}
	}
	return kept
}

// isNormal spares the usual list, of windows that grow longer, the sorting.
func isNormal(limits []Limit) bool {
	for i := 1; i < len(limits); i++ {
		if a, b := &limits[i-1], &limits[i]; a.Unit != b.Unit || a.Kind != b.Kind || a.WindowMs >= b.WindowMs {
			return false
		}
	}
	return true
}

// Check refuses a list that Normalize has not sorted, or that one subject cannot be counted under.
func Check(limits []Limit) error {
	if len(limits) > MaxLimits {
		return fmt.Errorf("there can be at most %d limits in one list", MaxLimits)
	}
	for i, l := range limits {
		if err := l.check(); err != nil {
			return fmt.Errorf("limit %q %w", l, err)
		}
		if i > 0 && compareUses(limits[i-1], l) >= 0 {
			return fmt.Errorf("the limits %q and %q would share one count; give one of them another period", limits[i-1], l)
		}
	}
	return nil
}

// check's error reads on from the limit's text.
func (l Limit) check() error {
	hasWindow := l.Kind == Window || l.Kind == Bucket
	switch {
	case l.Max < 0 || l.Max > MaxPeriodCount:
		return fmt.Errorf("must have a count from 0 to %d", int64(MaxPeriodCount))
	case l.Kind != Period && l.Max > MaxCount:
		return fmt.Errorf("must have a count from 0 to %d; only a calendar limit can have more", int64(MaxCount))
	case l.Kind == Concurrent && l.Max > MaxConcurrent:
		return fmt.Errorf("must have a count from 0 to %d", MaxConcurrent)
	case hasWindow && (l.WindowMs < 1 || l.WindowMs > MaxWindowMs):
		return fmt.Errorf("has a window that %w", errWindowRange)
	case l.LockoutMs > 0 && !hasWindow:
		return errors.New("cannot have a lockout; only a window or a bucket can")
	case l.Soft && (l.LockoutMs > 0 || l.Kind == Bucket):
		return errors.New("is soft, so it can have no burst or lockout")
	case l.Kind != Bucket:
		return nil
	case l.Max == 0 || l.Burst == 0 || l.Burst > MaxBurst:
		return fmt.Errorf("must have a rate of at least 1 and a burst from 1 to %d; to deny every call, write 0/1s", MaxBurst)
	case int64(l.Burst)*int64(l.WindowMs)/l.Max > MaxWindowMs:
		return errors.New("would take over 31d to fill")
	}
	return nil
}

// From names the attribute that gives each call the first day of the limit's months, if there is one.
func (l *Limit) From() string {
	if l.Kind != Period {
		return ""
	}
	return l.Calendar.From()
}
