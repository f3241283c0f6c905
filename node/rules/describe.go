package rules

import (
	"fmt"
	"slices"
)

// Describe gives a line for each of the first entries of a change to t, with its old and new value, and a summary of all.
func (t *Table) Describe(change Batch, maxLines int) (lines []string, summary string) {
	var added, changed, removed int
	var shown []*Entry
	for e := range change.All() {
		switch old, existed := t.Get(e.Key); {
		case e.Deleted && existed:
			removed++
		case !e.Deleted && !existed:
			added++
		case !e.Deleted && (e.Kind == Override || old.Text() != e.Text()):
			changed++
		default:
			continue // it has no effect
		}
		if len(shown) < maxLines {
			shown = append(shown, new(e))
		}
	}
	slices.SortFunc(shown, func(a, b *Entry) int { return a.Compare(b.Key) })
	for _, e := range shown {
		lines = append(lines, t.describeEdit(e))
	}
	if hidden := added + changed + removed - len(lines); hidden > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", hidden))
	}
	return lines, fmt.Sprintf("%d added, %d changed, %d removed", added, changed, removed)
}

func (t *Table) describeEdit(e *Entry) string {
	switch old, existed := t.Get(e.Key); {
	case e.Deleted:
		return "- " + old.String()
	case existed:
		return "~ " + old.String() + " -> " + e.Value()
	}
	return "+ " + e.String()
}
