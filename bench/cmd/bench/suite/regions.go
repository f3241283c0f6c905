//go:build linux

package suite

import (
	"github.com/ringlimit/ringlimit/bench/cmd/bench/report"
	"github.com/ringlimit/ringlimit/bench/cmd/bench/trial"
)

func regionRows() []trial.Row {
	const regional, global = "ringlimit, regional counts", "ringlimit, global counts"
	compare := func(name string, w work) trial.Row {
		linked := w
		linked.server.Abroad = true
		shared := linked
		shared.server.Rules = "{rules: [], policies: {default: {global: true}}}"
		return row(name, trial.Speed, []trial.Entry{ratelimit(w), named(regional, ratelimit(linked)), named(global, ratelimit(shared))},
			report.Target{Metric: report.CPU, Of: regional, Over: ours, Bound: 1.05},
			report.Target{Metric: report.CPU, Of: global, Over: ours, Bound: 1.5})
	}
	return []trial.Row{
		compare("two regions, pipeline 64", work{}),
		compare("two regions at the planned rate", work{rate: 115_000, pipeline: 8}),
	}
}
