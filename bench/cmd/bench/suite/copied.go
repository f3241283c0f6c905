//go:build linux

package suite

import (
	"time"

	"github.com/ringlimit/ringlimit/bench/cmd/bench/report"
	"github.com/ringlimit/ringlimit/bench/cmd/bench/trial"
	"github.com/ringlimit/ringlimit/bench/load"
)

// copiedRows show what it costs that a call with an id on a calendar count is answered only once a copy has it.
// On a window, or without an id, nothing waits.
func copiedRows() []trial.Row {
	const month, window = "100000/calendar month", "100000/10s"
	compare := func(name string, w work) trial.Row {
		w = onThree(w)
		w.server.RoundTrip = time.Millisecond
		under := func(name, limit string, command load.Command) trial.Entry {
			e := named(name, underRules(w, "rules: [{limits: ["+limit+"]}]", command))
			e.Quota.Max = 100_000
			return e
		}
		plain := load.Command{Args: plainCall, Check: decisionOf(100_000)}
		return row(name, trial.Speed, []trial.Entry{
			under(ours, month, reservation),
			under("ringlimit, on a window", window, reservation),
			under("ringlimit, month, no id", month, plain),
			under("ringlimit, window, no id", window, plain),
		})
	}
	single := compare("answer once copied, one client", work{pipeline: 1, conns: 1})
	// A reply that came sooner than the round trip has not waited for a copy.
	single.Targets = []report.Target{{Metric: report.P50, Of: ours, Bound: time.Millisecond.Seconds(), AtLeast: true}}
	return []trial.Row{
		compare("answer once copied, pipeline 64", work{}),
		single,
	}
}
