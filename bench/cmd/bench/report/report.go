// Package report turns samples into medians, verdicts, Markdown tables and a chart.
//
// It measures nothing. A target whose figures are missing is reported as not run, never as met.
package report

import (
	"fmt"
	"slices"
)

// A Row holds the samples of one question.
type Row struct {
	Name     string
	Lines    []Line
	Targets  []Target
	Headline bool
}

// A Line holds the samples of one entry.
type Line struct {
	Name    string
	Samples []Sample
	Skipped string // why it did not run
	Err     error  // why its samples are void
}

// values gives a metric's samples in ascending order.
func (l Line) values(m Metric) []float64 {
	var values []float64
	for _, s := range l.Samples {
		if v, ok := s[m]; ok && l.Err == nil {
			values = append(values, v)
		}
	}
	slices.Sort(values)
	return values
}

func (l Line) median(m Metric) (float64, bool) {
	v := l.values(m)
	if len(v) == 0 {
		return 0, false
	}
	return (v[(len(v)-1)/2] + v[len(v)/2]) / 2, true
}

func (r Row) line(name string) Line {
	if i := slices.IndexFunc(r.Lines, func(l Line) bool { return l.Name == name }); i >= 0 {
		return r.Lines[i]
	}
	return Line{}
}

// ratio divides one line's median by another's.
func (r Row) ratio(m Metric, over, under string) (float64, bool) {
	a, okA := r.line(over).median(m)
	b, okB := r.line(under).median(m)
	return a / b, okA && okB
}

// A Target bounds a line's median, or its ratio to that of another line.
type Target struct {
	Metric  Metric
	Of      string // a line's name
	Over    string // the line to divide by; empty for none
	Bound   float64
	AtLeast bool // rather than at most
}

// The verdicts on a target.
const (
	met    = "met"
	missed = "**missed**"
	notRun = "not run"
)

// judge gives the verdict on a target, and a sentence with its figures.
func (r Row) judge(t Target) (verdict, text string) {
	value, ok := r.line(t.Of).median(t.Metric)
	what, format := t.Metric.String(), t.Metric.format
	if t.Metric == Errors || t.Metric == Freed { // one bad round is not outvoted
		value = slices.Max(append(r.line(t.Of).values(t.Metric), 0))
	}
	if t.Over != "" {
		value, ok = r.ratio(t.Metric, t.Of, t.Over)
		what, format = fmt.Sprintf("%s over %s", t.Metric, t.Over), times
	}
	relation, holds := "≤", value <= t.Bound
	if t.AtLeast {
		relation, holds = "≥", value >= t.Bound
	}
	text = fmt.Sprintf("%s %s %s", what, relation, format(t.Bound))
	switch {
	case !ok:
		return notRun, text
	case holds:
		return met, fmt.Sprintf("%s (%s)", text, format(value))
	default:
		return missed, fmt.Sprintf("%s (%s)", text, format(value))
	}
}

// Summary counts the verdicts of all rows.
func Summary(rows []Row) string {
	tally := map[string]int{}
	for _, r := range rows {
		for _, t := range r.Targets {
			verdict, _ := r.judge(t)
			tally[verdict]++
		}
	}
	return fmt.Sprintf("Targets: %d met, %d missed, %d not run.", tally[met], tally[missed], tally[notRun])
}
