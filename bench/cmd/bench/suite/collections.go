//go:build linux

package suite

import (
	"strconv"

	"github.com/ringlimit/ringlimit/bench/cmd/bench/report"
	"github.com/ringlimit/ringlimit/bench/cmd/bench/trial"
	"github.com/ringlimit/ringlimit/bench/load"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// collectionRows run the same commands on ringlimit and on Redis.
func collectionRows() []trial.Row {
	const onRedis, short, full = "Redis", "ringlimit, 1,000 members", "ringlimit, 99,999 members"
	onBoth := func(limiter func(name, program string, w work) trial.Entry, w work) []trial.Entry {
		return []trial.Entry{limiter(ours, trial.Ringlimit, w), limiter(onRedis, trial.Redis, w)}
	}
	return []trial.Row{
		row("sorted-set log in MULTI", trial.Speed, onBoth(transactionLog, work{}), beats(onRedis, 2)),
		row("sorted-set log in MULTI, 10,000 keys", trial.Speed, onBoth(transactionLog, work{keys: 10_000}), beats(onRedis, 2)),
		row("token bucket script on a hash", trial.Speed, onBoth(hashBucket, work{}), beats(onRedis, 1)),
		row("one sorted set, up to its limit", trial.Speed, []trial.Entry{boundedLog(short, 1000), boundedLog(full, 99_999)},
			report.Target{Metric: report.CPU, Of: full, Over: short, Bound: 1.5}),
	}
}

// transactionLog is the classic sliding log. It records denied calls too, and its client compares the count with the limit.
func transactionLog(name, program string, w work) trial.Entry {
	key, l := w.key(), w.limit()
	return w.entry(name, program, load.Command{
		KeyArg: 1, AgoMs: int64(l.WindowMs),
		Transaction: [][]string{
			{"ZREMRANGEBYSCORE", key, "0", load.Ago}, {"ZADD", key, load.Now, load.Now + load.Serial},
			{"ZCARD", key}, {"PEXPIRE", key, text(l.WindowMs)},
		},
		Check: func(n []int64) (bool, bool) {
			valid := len(n) == 4 && n[1] == 1 && n[2] > 0 && n[3] == 1
			return valid && n[2] <= l.Max, valid
		},
	})
}

// boundedLog adds to one sorted set, and keeps its last members.
func boundedLog(name string, members int) trial.Entry {
	w := work{keys: 1}
	e := w.entry(name, trial.Ringlimit, load.Command{
		KeyArg:      1,
		Transaction: [][]string{{"ZADD", w.key(), load.Serial, load.Serial}, {"ZREMRANGEBYRANK", w.key(), "0", strconv.Itoa(-members - 1)}},
		Check:       func(n []int64) (bool, bool) { return true, len(n) == 2 && n[0] == 1 && within(n[1], 0, 1) },
	})
	e.Quota = limit.Limit{}
	return e
}

const hashBucketScript = `local capacity, window, now = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local state = redis.call('HMGET', KEYS[1], 'tokens', 'time')
local tokens, last = tonumber(state[1]) or capacity, tonumber(state[2]) or now
tokens = math.min(capacity, tokens + math.max(0, now - last) * capacity / window)
local allowed = 0
if tokens >= 1 then
	tokens, allowed = tokens - 1, 1
end
redis.call('HSET', KEYS[1], 'tokens', tokens, 'time', math.max(now, last))
redis.call('PEXPIRE', KEYS[1], window)
return {allowed, math.floor(tokens)}
`

func hashBucket(name, program string, w work) trial.Entry {
	l := w.limit()
	return w.scripted(name, program, hashBucketScript, []string{text(l.Max), text(l.WindowMs), load.Now}, func(n []int64) (bool, bool) {
		return n[0] == 1, len(n) == 2 && within(n[0], 0, 1) && within(n[1], 0, l.Max)
	})
}
