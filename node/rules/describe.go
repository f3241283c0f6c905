package rules

import (
	"fmt"
	"slices"

	"github.com/ringlimit/ringlimit/node/rules/attr"
)

// A Difference is a change as people read it.
type Difference struct {
	Lines                         []string // for the first entries that have an effect, with their old and new values
	Summary                       string   // of all
	RulesRemoved, ProfilesRemoved int
	// Abandoning is a line that takes a calendar limit from many subjects at once, or is empty.
	Abandoning string
}

// Describe says what a change would do to t.
func (t *Table) Describe(change Batch, maxLines int) Difference {
	return t.Draft().Describe(change, maxLines)
}

// Describe says what a further change would do.
func (d *Draft) Describe(change Batch, maxLines int) (diff Difference) {
	var added, changed, removed int
	var shown []*Entry
	for e := range change.All() {
		old, existed := d.Get(e.Key)
		switch {
		case e.Deleted && existed:
			removed++
		case !e.Deleted && !existed:
			added++
		case !e.Deleted && (e.Kind == Override || old.stored() != e.stored()):
			changed++
		default:
			continue // it has no effect
		}
		if e.Deleted && (e.Kind == Enforced || e.Kind == Shadow) {
			diff.RulesRemoved++
		} else if e.Deleted && e.Kind.isProfile() {
			diff.ProfilesRemoved++
		}
		if existed && diff.Abandoning == "" && d.abandons(old, e) {
			diff.Abandoning = d.describeEdit(e)
		}
		if len(shown) < maxLines {
			shown = append(shown, new(e))
		}
	}
	slices.SortFunc(shown, func(a, b *Entry) int { return a.Compare(b.Key) })
	for _, e := range shown {
		diff.Lines = append(diff.Lines, d.describeEdit(*e))
	}
	if hidden := added + changed + removed - len(shown); hidden > 0 {
		diff.Lines = append(diff.Lines, fmt.Sprintf("and %d more", hidden))
	}
	diff.Summary = fmt.Sprintf("%d added, %d changed, %d removed", added, changed, removed)
	return diff
}

// abandons passes over the rules of single users and accounts, which a backend changes all day.
func (d *Draft) abandons(old, e Entry) bool {
	if e.Kind == Definition {
		return e.Policy != "" && (e.Deleted || e.Per != old.Per) && len(d.table.Calendars(e.Policy)) > 0
	}
	single := e.User+e.With.Get(attr.User)+e.With.Get(attr.Account) != ""
	return e.Kind == Enforced && !single && len(CalendarsOf(old.Limits).Without(CalendarsOf(e.Limits))) > 0
}

func (d *Draft) describeEdit(e Entry) string {
	switch old, existed := d.Get(e.Key); {
	case e.Deleted:
		return "- " + old.String()
	case existed:
		return "~ " + old.String() + " -> " + e.Value()
	}
	return "+ " + e.String()
}
