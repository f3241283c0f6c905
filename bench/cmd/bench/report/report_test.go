package report

import (
	"encoding/xml"
	"errors"
	"strings"
	"testing"
)

func cpuLine(name string, nanoseconds ...float64) Line {
	l := Line{Name: name}
	for _, ns := range nanoseconds {
		l.Samples = append(l.Samples, Sample{CPU: ns / 1e9})
	}
	return l
}

var example = Row{
	Name: "a <row>", Headline: true,
	Lines: []Line{
		cpuLine("ours", 900, 400, 500),
		cpuLine("peer", 1000, 1500),
		{Name: "absent", Skipped: "no program"},
		{Name: "broken", Samples: []Sample{{CPU: 1}}, Err: errors.New("wrong reply\nand a log")},
	},
	Targets: []Target{
		{Metric: CPU, Of: "peer", Over: "ours", Bound: 2, AtLeast: true},
		{Metric: CPU, Of: "ours", Bound: 450e-9},
		{Metric: CPU, Of: "ours", Over: "broken", Bound: 1},
	},
}

func TestTables(t *testing.T) {
	want := `| Row     | Server |      CPU | Spread | Ratio | Target |
| ------- | ------ | -------: | -----: | ----: | --- |
| a <row> | ours   |   500 ns | 100.0% | 1.00x | **missed**: CPU ≤ 450 ns (500 ns); not run: CPU over broken ≤ 1.00x |
|         | peer   | 1,250 ns |  40.0% | 2.50x | met: CPU over ours ≥ 2.00x (2.50x) |

- a <row>, absent: not run: no program
- a <row>, broken: **failed**: wrong reply

Targets: 1 met, 1 missed, 1 not run.`
	if got := Tables([]Row{example}) + Summary([]Row{example}); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestErrorsInOneRoundMissTheTarget(t *testing.T) {
	r := Row{Lines: []Line{{Name: "ours", Samples: []Sample{{Errors: 0}, {Errors: 7}, {Errors: 0}}}}}
	if verdict, text := r.judge(Target{Metric: Errors, Of: "ours"}); verdict != missed {
		t.Errorf("%s: %s", verdict, text)
	}
}

func TestChartIsToScale(t *testing.T) {
	var svg strings.Builder
	if err := Chart(&svg, []Row{example}); err != nil {
		t.Fatal(err)
	}
	var parsed struct {
		Bars []struct {
			Width float64 `xml:"width,attr"`
		} `xml:"g>rect"`
	}
	if err := xml.Unmarshal([]byte(svg.String()), &parsed); err != nil {
		t.Fatal(err)
	}
	if len(parsed.Bars) != 2 || parsed.Bars[0].Width != 2.5*parsed.Bars[1].Width {
		t.Errorf("bars are %v, want two in the ratio 2.5", parsed.Bars)
	}
}
