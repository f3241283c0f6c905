package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"
)

// Tables gives the rows in Markdown. Neighbours with the same metrics share a table, and the entries that
// have no figures are listed below.
func Tables(rows []Row) string {
	var text, notes strings.Builder
	var table [][]string
	for _, r := range rows {
		columns := r.metrics()
		if header := header(columns); len(columns) > 0 && (table == nil || !slices.Equal(header, table[0])) {
			writeTable(&text, table)
			table = [][]string{header}
		}
		name := r.Name
		for _, l := range r.Lines {
			switch {
			case l.Err != nil:
				cause, _, _ := strings.Cut(l.Err.Error(), "\n")
				fmt.Fprintf(&notes, "- %s, %s: **failed**: %s\n", r.Name, l.Name, cause)
			case l.Skipped != "":
				fmt.Fprintf(&notes, "- %s, %s: not run: %s\n", r.Name, l.Name, l.Skipped)
			case len(l.Samples) > 0:
				table, name = append(table, r.cells(name, l, columns)), ""
			}
		}
	}
	writeTable(&text, table)
	if notes.Len() > 0 {
		notes.WriteString("\n")
	}
	return text.String() + notes.String()
}

func (r Row) metrics() []Metric {
	all := Sample{}
	for _, l := range r.Lines {
		for _, s := range l.Samples {
			maps.Copy(all, s)
		}
	}
	return all.metrics()
}

func header(columns []Metric) []string {
	cells := []string{"Row", "Server"}
	for _, m := range columns {
		if cells = append(cells, m.String()); m == CPU {
			cells = append(cells, "Spread", "Ratio")
		}
	}
	return append(cells, "Target")
}

func (r Row) cells(name string, l Line, columns []Metric) []string {
	cells := []string{name, l.Name}
	for _, m := range columns {
		median, measured := l.median(m)
		if !measured && m == LeftOut { // a peer has no such log
			cells = append(cells, "")
			continue
		}
		if cells = append(cells, m.format(median)); m == CPU {
			values, ratio := l.values(m), ""
			if value, ok := r.ratio(m, l.Name, r.Lines[0].Name); ok {
				ratio = times(value)
			}
			cells = append(cells, percent((slices.Max(values)-slices.Min(values))/median), ratio)
		}
	}
	var verdicts []string
	for _, t := range r.Targets {
		if t.Of == l.Name {
			verdict, text := r.judge(t)
			verdicts = append(verdicts, verdict+": "+text)
		}
	}
	return append(cells, strings.Join(verdicts, "; "))
}

// writeTable pads the cells, so that a table reads in a terminal too. The last column is left ragged.
func writeTable(text *strings.Builder, table [][]string) {
	if table == nil {
		return
	}
	last := len(table[0]) - 1
	widths, rule := make([]int, last), make([]string, last+1)
	for i := range widths {
		for _, cells := range table {
			widths[i] = max(widths[i], utf8.RuneCountInString(cells[i]))
		}
		rule[i] = strings.Repeat("-", widths[i]-1) + ":"
	}
	for i := range 2 { // the names stand on the left
		rule[i], widths[i] = strings.Repeat("-", widths[i]), -widths[i]
	}
	rule[last] = "---"
	for _, cells := range slices.Insert(table, 1, rule) {
		for i, width := range widths {
			fmt.Fprintf(text, "| %*s ", width, cells[i])
		}
		fmt.Fprintf(text, "| %s |\n", cells[last])
	}
	text.WriteString("\n")
}
