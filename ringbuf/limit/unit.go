package limit

import (
	"errors"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"unique"
)

// A Unit is what a named cost is counted in. The zero Unit is the plain cost. Units of one name are equal.
type Unit struct{ name unique.Handle[string] }

// UnitOf takes a name in lower case, or none for the plain cost.
func UnitOf(name string) Unit {
	if name == "" {
		return Unit{}
	}
	return Unit{unique.Make(name)}
}

func (u Unit) String() string {
	if u == (Unit{}) {
		return ""
	}
	return u.name.Value()
}

// MaxUnitBytes bounds the name of a unit.
const MaxUnitBytes = 32

var (
	unitName = regexp.MustCompile(`^[a-z][a-z0-9_]*$`)
	// grammarWords would make a limit or a COST ambiguous as the names of units.
	grammarWords = []string{
		"call", "calls", "cost", "concurrent", "total", "soft", "burst", "lockout", "from", "in", "calendar", "with", Unlimited,
	}
)

// CheckUnitName takes a name in lower case. The error reads on from that.
func CheckUnitName(name string) error {
	switch {
	case !unitName.MatchString(name) || len(name) > MaxUnitBytes:
		return fmt.Errorf("must be a letter and then letters, digits or _, up to %d in all", MaxUnitBytes)
	case slices.Contains(grammarWords, name):
		return errors.New("is a word of the grammar of limits")
	}
	return nil
}

// ByUnit cuts a list that Normalize has sorted into those of each unit.
func ByUnit(limits []Limit) iter.Seq[[]Limit] {
	return func(yield func([]Limit) bool) {
		for start, end := 0, 1; start < len(limits); end++ {
			if end < len(limits) && limits[end].Unit == limits[start].Unit {
				continue
			}
			if !yield(limits[start:end:end]) {
				return
			}
			start = end
		}
	}
}
