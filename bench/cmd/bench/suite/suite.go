//go:build linux

// Package suite lists the benchmark's rows and their targets. Rows are data: what is measured is
// here, and how is in package trial.
package suite

import (
	"time"

	"github.com/ringlimit/ringlimit/bench/cmd/bench/report"
	"github.com/ringlimit/ringlimit/bench/cmd/bench/trial"
)

// A Suite is a named list of rows. Row names are unique across suites.
type Suite struct {
	Name string
	Rows []trial.Row
}

// All gives every suite.
func All() []Suite {
	return []Suite{
		{"speed", speedRows()},
		{"memory", memoryRows()},
		{"shapes", shapeRows()},
		{"rules", rulesRows()},
		{"policies", policyRows()},
		{"deployed", deployedRows()},
		{"commands", commandRows()},
		{"collections", collectionRows()},
		{"log", logRows()},
		{"gateway", gatewayRows()},
		{"cluster", clusterRows()},
		{"copied", copiedRows()},
		{"regions", regionRows()},
		{"lifecycle", lifecycleRows()},
		{"scale", scaleRows()},
		{"planned", plannedRows()},
	}
}

const million = 1_000_000

// The names of entries.
const (
	ours        = "ringlimit"
	redisIncrex = "Redis INCREX"
	redisLua    = "Redis Lua log"
	valkeyLua   = "Valkey Lua log"
)

// everyone gives the work to ringlimit and to each peer that can do it.
func everyone(w work) []trial.Entry {
	entries := []trial.Entry{ratelimit(w)}
	if len(w.limits) <= 1 {
		entries = append(entries, increx(redisIncrex, trial.Redis, w))
	}
	return append(entries, luaLog(redisLua, trial.Redis, w), luaLog(valkeyLua, trial.Valkey, w))
}

func row(name string, method trial.Method, entries []trial.Entry, targets ...report.Target) trial.Row {
	return trial.Row{Name: name, Method: method, Entries: entries, Targets: targets}
}

// race is a row that compares everyone's speed.
func race(name string, w work, targets ...report.Target) trial.Row {
	return row(name, trial.Speed, everyone(w), targets...)
}

func headline(r trial.Row) trial.Row {
	r.Headline = true
	return r
}

// steady starts measuring only after a whole window, when hits expire as fast as they arrive.
func steady(r trial.Row) trial.Row {
	r.Warmup = time.Duration(defaultRule[0].WindowMs) * time.Millisecond
	return r
}

func once(r trial.Row) trial.Row {
	r.Rounds = 1
	return r
}

func alone(w work) []trial.Entry { return []trial.Entry{ratelimit(w)} }

func named(name string, e trial.Entry) trial.Entry {
	e.Name = name
	return e
}

func withArgs(e trial.Entry, args ...string) trial.Entry {
	e.Server.Args = args
	return e
}

// beats wants the peer to spend at least factor times ringlimit's CPU on a decision.
func beats(peer string, factor float64) report.Target {
	return report.Target{Metric: report.CPU, Of: peer, Over: ours, Bound: factor, AtLeast: true}
}

// near wants ringlimit's figure to be at most factor times the other entry's.
func near(m report.Metric, other string, factor float64) report.Target {
	return report.Target{Metric: m, Of: ours, Over: other, Bound: factor}
}

func atMost(m report.Metric, bound float64) report.Target {
	return report.Target{Metric: m, Of: ours, Bound: bound}
}
