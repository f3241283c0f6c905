package report

import (
	"errors"
	"html/template"
	"io"
)

// The chart's measures, in pixels.
const (
	barStep    = 22
	longestBar = 400
	firstY     = 44
)

type bar struct {
	Heading, Name, Figure string
	Y                     int
	Length                float64
	Subject               bool
}

var chart = template.Must(template.New("").Parse(
	`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 {{.Height}}" width="720" font-family="sans-serif" font-size="13" fill="#1f2328">
<title>Decisions per server CPU-second</title>
<rect width="720" height="{{.Height}}" fill="#fff"/>
<text x="16" y="28" font-size="16" font-weight="bold">Decisions per server CPU-second (more is better)</text>
{{range .Bars}}<g transform="translate(0 {{.Y}})">
{{- if .Heading}}<text x="16" y="-7" font-weight="bold">{{.Heading}}</text>{{end -}}
<text x="200" y="13" text-anchor="end">{{.Name}}</text>
<rect x="208" width="{{printf "%.1f" .Length}}" height="17" fill="{{if .Subject}}#0969da{{else}}#8c959f{{end}}"/>
<text x="{{printf "%.1f" .Length}}" dx="214" y="13">{{.Figure}}</text></g>
{{end}}</svg>
`))

// Chart writes an SVG bar chart of the headline rows, all on one scale.
func Chart(w io.Writer, rows []Row) error {
	var bars []bar
	y, most := firstY, 0.0
	for _, r := range rows {
		heading := r.Name
		for i, l := range r.Lines {
			cpu, ok := l.median(CPU)
			if !ok || !r.Headline {
				continue
			}
			if heading != "" {
				y += barStep + 8
			}
			bars = append(bars, bar{heading, l.Name, count(1 / cpu), y, 1 / cpu, i == 0})
			heading, y, most = "", y+barStep, max(most, 1/cpu)
		}
	}
	if bars == nil {
		return errors.New("no headline row was measured, so there is nothing to chart")
	}
	for i := range bars {
		bars[i].Length *= longestBar / most
	}
	return chart.Execute(w, struct {
		Height int
		Bars   []bar
	}{y + barStep/2, bars})
}
