//go:build linux

package suite

import (
	"time"

	"github.com/ringlimit/ringlimit/bench/cmd/bench/report"
	"github.com/ringlimit/ringlimit/bench/cmd/bench/trial"
	"github.com/ringlimit/ringlimit/bench/load"
)

// deployedRows have the calls of a real deployment, each beside INCREX on a lone Redis.
func deployedRows() []trial.Row {
	versus := func(name string, pipeline int, e trial.Entry, most float64) trial.Row {
		peer := increx(redisIncrex, trial.Redis, work{pipeline: pipeline})
		return steady(row(name, trial.Speed, []trial.Entry{e, peer}, near(report.CPU, redisIncrex, most)))
	}
	withID := load.Command{Args: append(plainCall, "ID", load.Serial), Check: decisionOf(100)}
	three := trial.Server{Nodes: 3}
	return []trial.Row{
		versus("the caller's limit", 64, ratelimit(work{limits: per(100, time.Minute)}), 0.5),
		versus("with an id", 64, underRules(work{}, "", withID), 1.1),
		versus("policies on one node", 64, underPolicies(work{}), 1.2),
		versus("policies on 3 nodes", 64, underPolicies(work{server: three}), 3.5),
		versus("policies on 3 nodes, pipeline 1", 1, underPolicies(work{server: three, pipeline: 1}), 2.5),
		steady(attributesRow()),
	}
}

// underPolicies has two windows for each user, a month for each of a million accounts, and a cap for the service.
func underPolicies(w work) trial.Entry {
	call := load.Command{Args: append(plainCall, "ACCOUNT", "a"+load.Account), Check: decisionOf(100)}
	return underRules(w, planAndCapacity+"rules: [{limits: [100/10s, 5000/1h]}]", call)
}

// attributesRow makes three counts in two slots, by attributes and units, and then by the fixed fields.
func attributesRow() trial.Row {
	const (
		fixed       = "ringlimit, fixed fields"
		byAttribute = `
units: [input, output]
rules: [{limits: [100/10s]}]
policies:
  project: {per: [org, project, model], rules: [{limits: [1M input/1m, 1M output/1m]}]}`
		byField = `
rules: [{limits: [100/10s]}]
policies:
  input: {per: [account, service], rules: [{limits: [1M/1m]}]}
  output: {per: [account, service], rules: [{limits: [1M/1m]}]}`
	)
	call := func(options ...string) load.Command {
		return load.Command{Args: append(plainCall, options...), Check: decisionOf(100)}
	}
	attributes := call("WITH", "org", "a"+load.Account, "WITH", "project", "web", "WITH", "model", "big", "COST", "input", "1", "COST", "output", "1")
	return row("three attributes and two units", trial.Speed, []trial.Entry{
		underRules(work{}, byAttribute, attributes), named(fixed, underRules(work{}, byField, call("ACCOUNT", "a"+load.Account))),
	}, near(report.CPU, fixed, 1.25))
}
