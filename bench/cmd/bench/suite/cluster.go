//go:build linux

package suite

import (
	"time"

	"github.com/ringlimit/ringlimit/bench/cmd/bench/report"
	"github.com/ringlimit/ringlimit/bench/cmd/bench/trial"
	"github.com/ringlimit/ringlimit/bench/load"
)

// onThree moves the work to three primaries that keep two copies of every key.
func onThree(w work) work {
	w.server.Nodes, w.routed = 3, true
	return w
}

func clusterRows() []trial.Row {
	everything := replicated("3 nodes, rules, secret and snapshots", ruled(100_000), "--cluster-secret", "a secret for this benchmark only")
	everything.Duration = snapshotInterval
	unpipelined := replicated("3 nodes, pipeline 1", work{pipeline: 1})
	unpipelined.Targets = nil
	return []trial.Row{headline(steady(replicated("3 nodes, one replica", work{}))), everything, unpipelined}
}

// replicated compares clusters. Only admitted calls are replicated, so nearly all must be admitted.
// A plain client at one node has no peer of its own, as Redis Cluster does not forward.
func replicated(name string, w work, args ...string) trial.Row {
	const forwarded = "ringlimit, plain client"
	w = onThree(w)
	plain := w
	plain.routed = false
	return row(name, trial.Speed,
		[]trial.Entry{
			withArgs(ratelimit(w), args...),
			named(forwarded, withArgs(ratelimit(plain), args...)),
			increx(redisIncrex, trial.Redis, w),
			luaLog(valkeyLua, trial.Valkey, w),
		},
		beats(redisIncrex, 2),
		report.Target{Metric: report.CPU, Of: forwarded, Over: redisIncrex, Bound: 1},
		report.Target{Metric: report.Admitted, Of: ours, Bound: 0.99, AtLeast: true})
}

// held is work whose keys all exist before it starts, and outlive it.
func held(keys uint64) work { return work{keys: keys, hits: 1, limits: per(100, time.Hour)} }

func lifecycleRows() []trial.Row {
	restart := func(name string, keys uint64) trial.Row {
		return once(row(name, trial.Restart, []trial.Entry{
			ratelimit(held(keys)),
			withArgs(increx(redisIncrex, trial.Redis, held(keys)), "--save", "3600 1"), // saves when stopped
		}))
	}
	paced := held(2 * million)
	paced.rate = 50_000
	return []trial.Row{
		restart("restart with 1 million keys", million),
		restart("restart with 10 million keys", 10*million),
		once(row("snapshots of 2 million keys under load", trial.Speed, []trial.Entry{
			withArgs(ratelimit(paced), "--snapshot-interval", "1s"),
			named("ringlimit, no snapshots", withArgs(ratelimit(paced), "--snapshot-interval", "0")),
		})),
		once(row("join and leave with 2 million keys", trial.HandOff, alone(onThree(paced)),
			atMost(report.StartTime, 5), atMost(report.Errors, 0))),
	}
}

func scaleRows() []trial.Row {
	const small = "ringlimit, 1 million keys"
	idle := once(row("30 nodes idle", trial.Idle, alone(work{server: trial.Server{Nodes: 30, BothCores: true}})))
	idle.Duration = 10 * time.Second
	// A snapshot would fall into the large entry's run alone, because only its fill takes that long.
	unsaved := func(keys uint64) trial.Entry { return withArgs(ratelimit(held(keys)), "--snapshot-interval", "0") }
	return []trial.Row{
		once(row("50 million live keys", trial.Speed,
			[]trial.Entry{unsaved(50 * million), named(small, unsaved(million))}, near(report.CPU, small, 1.5))),
		idle,
	}
}

func plannedRows() []trial.Row {
	w := onThree(ruled(100_000))
	w.keys, w.rate = 1000*million, 115_000
	w.account, w.server.Rules = "a"+load.Account, planAndCapacity
	w.server.BothCores = true // three nodes would fill one
	planned := once(row("planned load, a node replaced", trial.Replace, alone(w),
		atMost(report.Errors, 0), atMost(report.Drift, 1.1), atMost(report.LeftOut, 0)))
	planned.Duration = 10 * time.Minute
	return []trial.Row{planned}
}
