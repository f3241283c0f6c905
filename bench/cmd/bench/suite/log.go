//go:build linux

package suite

import (
	"time"

	"github.com/ringlimit/ringlimit/bench/cmd/bench/report"
	"github.com/ringlimit/ringlimit/bench/cmd/bench/trial"
)

func logRows() []trial.Row {
	const noLog, appendOnly = "ringlimit, no log", "Redis INCREX, appendonly"
	withoutLog := func(w work) trial.Entry { return named(noLog, withArgs(ratelimit(w), "--snapshot-interval", "0")) }
	hour, planned := work{limits: per(100, time.Hour)}, work{keys: 1000 * million, rate: 115_000, pipeline: 8}
	leavesNothingOut, leavesOnlyShortWindowsOut := atMost(report.LeftOut, 0), atMost(report.LeftOut, 1)
	return []trial.Row{
		row("the log's cost", trial.Speed, []trial.Entry{ratelimit(work{}), withoutLog(work{})}, near(report.CPU, noLog, 1.05)),
		row("hour-long windows, all logged", trial.Speed, []trial.Entry{
			ratelimit(hour), withoutLog(hour), withArgs(increx(appendOnly, trial.Redis, hour), "--appendonly", "yes"),
		}, beats(appendOnly, 2.5), leavesOnlyShortWindowsOut),
		once(steady(row("the planned load on one node's log", trial.Speed, alone(planned), leavesNothingOut))),
	}
}
