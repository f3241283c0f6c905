//go:build linux

package suite

import (
	"slices"
	"time"

	"github.com/ringlimit/ringlimit/bench/cmd/bench/report"
	"github.com/ringlimit/ringlimit/bench/cmd/bench/trial"
	"github.com/ringlimit/ringlimit/bench/load"
)

func speedRows() []trial.Row {
	pipelined := []report.Target{beats(redisIncrex, 2), beats(redisLua, 12)}
	return []trial.Row{
		headline(steady(race("1 million keys", work{}, beats(redisIncrex, 3), beats(redisLua, 16)))),
		headline(race("1,000 keys", work{keys: 1000}, pipelined...)),
		headline(race("one hot key", work{keys: 1}, pipelined...)),
		race("no pipelining", work{pipeline: 1},
			beats(redisIncrex, 1), near(report.P99, redisIncrex, 1), beats(redisLua, 1), near(report.P99, redisLua, 1)),
	}
}

func memoryRows() []trial.Row {
	const mebibyte = 1 << 20
	minute := per(100, time.Minute)
	grow := work{keys: 10 * million, hits: 1, limits: per(100, 20*time.Second)}
	flood := work{keys: 5 * million, hits: 1, limits: minute, server: trial.Server{Args: []string{"--maxmemory", "64mb"}}}
	return []trial.Row{
		footprint("bytes per key, one hit", work{keys: 2 * million, hits: 1, limits: minute}, 500_000, 59),
		footprint("bytes per key, 100 hits", work{keys: 300_000, hits: 100, limits: minute}, 10_000, 290),
		// A log of this many hits takes megabytes a key.
		once(row("bytes per key, large limit", trial.Footprint,
			alone(work{keys: 300_000, hits: 110, cost: million, limits: per(4000*million, 31*24*time.Hour)}),
			atMost(report.BytesPerKey, 1000))),
		once(row("10 million keys grow and expire", trial.GrowAndExpire, alone(grow),
			atMost(report.GrowthStall, 0.010), atMost(report.ExpiryStall, 0.010), atMost(report.Kept, 0.1))),
		once(row("5 million users at maxmemory 64mb", trial.Flood, []trial.Entry{
			ratelimit(flood),
			withArgs(increx(redisIncrex, trial.Redis, flood), "--maxmemory", "64mb", "--maxmemory-policy", "allkeys-lru"),
		}, atMost(report.PeakResident, (64+48)*mebibyte), atMost(report.Freed, 0))),
	}
}

// footprint compares the exact limiters. The logs get fewer keys, or their first would expire before
// their last is written.
func footprint(name string, w work, logKeys uint64, mostBytes float64) trial.Row {
	few := w
	few.keys = logKeys
	entries := []trial.Entry{ratelimit(w), luaLog(redisLua, trial.Redis, few), luaList("Valkey Lua list", trial.Valkey, few)}
	return once(row(name, trial.Footprint, entries, atMost(report.BytesPerKey, mostBytes)))
}

func shapeRows() []trial.Row {
	twice := beats(redisIncrex, 2)
	rows := []trial.Row{
		race("pipeline 4", work{pipeline: 4}),
		race("pipeline 16", work{pipeline: 16}, beats(redisIncrex, 1.5), beats(redisLua, 6)),
		race("pipeline 1,000", work{pipeline: 1000}, twice),
		race("1 connection", work{conns: 1}, twice),
		race("1 connection, pipeline 1", work{conns: 1, pipeline: 1}),
		race("5,000 connections", work{conns: 5000}, twice),
		race("5,000 connections, pipeline 1", work{conns: 5000, pipeline: 1}),
		race("10 million keys", work{keys: 10 * million}, twice),
		race("Zipf, 1 million keys", work{order: load.Zipf}, twice),
		race("Zipf, 10 million keys", work{order: load.Zipf, keys: 10 * million}, twice),
		race("UUID users", work{user: load.UUID}, twice),
		race("e-mail users", work{user: load.Email}, twice),
		race("200-byte users", work{user: load.Padded(200)}, twice),
		race("one hash tag", work{user: load.Tagged}, twice),
		race("mostly allowed, busy keys", work{keys: 10_000, limits: per(100, 100*time.Millisecond)}, twice),
		race("mostly denied", work{keys: 50_000, limits: per(1, time.Minute)}, twice),
		race("cost 5", work{cost: 5}, twice),
		race("large limit", work{keys: 10_000, limits: per(million, time.Minute)}, twice),
		race("two limits", work{limits: slices.Concat(defaultRule, per(1000, time.Hour))}, beats(redisLua, 10)),
		race("TLS", work{server: trial.Server{TLS: true}}, twice),
		race("two cores", work{server: trial.Server{BothCores: true}}, twice),
	}
	for i := range rows {
		rows[i] = steady(rows[i])
	}
	return rows
}

// ruled is the usual work under a rules file.
func ruled(overrides int) work {
	return work{service: trial.ServiceShape, server: trial.Server{Overrides: overrides}}
}

// snapshotInterval is the default of the flag. A run this long pays for exactly one snapshot.
const snapshotInterval = 30 * time.Second

func rulesRows() []trial.Row {
	const noRules = "ringlimit, no rules"
	everything := headline(steady(race("1 million keys, rules and snapshots", ruled(100_000),
		beats(redisIncrex, 2.5), beats(redisLua, 15))))
	everything.Duration = snapshotInterval
	reload := func(name string, overrides int) trial.Row {
		w := ruled(overrides)
		w.rate, w.keys = 10_000, 10_000
		return once(row(name, trial.Reload, alone(w)))
	}
	return []trial.Row{
		everything,
		row("100 services, 100,000 user rules", trial.Speed,
			[]trial.Entry{ratelimit(ruled(100_000)), named(noRules, ratelimit(ruled(0)))}, near(report.CPU, noRules, 1.15)),
		reload("reload 100,000 user rules", 100_000),
		reload("reload 1 million user rules", million),
	}
}

func commandRows() []trial.Row {
	const onRedis, onValkey = "Redis", "Valkey"
	var w work
	onAll := func(limiter func(name, program string, w work) trial.Entry) []trial.Entry {
		return []trial.Entry{limiter(ours, trial.Ringlimit, w), limiter(onRedis, trial.Redis, w), limiter(onValkey, trial.Valkey, w)}
	}
	return []trial.Row{
		row("INCR", trial.Speed, onAll(incr), beats(onRedis, 1)),
		row("INCREX", trial.Speed, onAll(increx)[:2], beats(onRedis, 1)), // Valkey has no INCREX
		row("CL.THROTTLE", trial.Speed, []trial.Entry{throttle(w), increx(redisIncrex, trial.Redis, w)}, beats(redisIncrex, 2)),
		row("redis_rate", trial.Speed, onAll(redisRate), near(report.CPU, onRedis, 1.5)),
		row("redis_rate, pipeline 1", trial.Speed, []trial.Entry{
			redisRate(ours, trial.Ringlimit, work{pipeline: 1}), redisRate(onRedis, trial.Redis, work{pipeline: 1}),
		}, near(report.CPU, onRedis, 1)),
	}
}
