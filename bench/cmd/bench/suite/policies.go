//go:build linux

package suite

import (
	"github.com/redis/go-redis/v9"

	"github.com/ringlimit/ringlimit/bench/cmd/bench/report"
	"github.com/ringlimit/ringlimit/bench/cmd/bench/trial"
	"github.com/ringlimit/ringlimit/bench/load"
)

const redisScript = "Redis Lua"

func policyRows() []trial.Row {
	underLimits := func(limits string) trial.Entry {
		return underRules(work{}, "rules: [{limits: ["+limits+"]}]", load.Command{Args: plainCall, Check: decisionOf(100)})
	}
	besideIncrex := func(name, limit string) trial.Row {
		return row(name, trial.Speed, []trial.Entry{underLimits(limit), increx(redisIncrex, trial.Redis, work{})}, beats(redisIncrex, 3))
	}
	const one = "ringlimit, one limit"
	return []trial.Row{
		steady(row("two limits in a rule", trial.Speed,
			[]trial.Entry{underLimits("100/10s, 200/20s"), named(one, underLimits("100/10s"))}, near(report.CPU, one, 1.3))),
		steady(besideIncrex("token bucket", "10/1m burst 100")),
		steady(besideIncrex("calendar month", "100/calendar month")),
		steady(row("three policies", trial.Speed, threePolicies(), beats(redisScript, 8))),
		steady(row("reserve and settle", trial.Speed, reserveAndSettle(), beats(redisScript, 8))),
	}
}

var plainCall = []string{"RATELIMIT", load.ID, "search"}

func underRules(w work, rules string, command load.Command) trial.Entry {
	w.server.Rules, command.KeyArg = rules, 1
	return w.entry(ours, trial.Ringlimit, command)
}

func withScript(script string, command load.Command) trial.Entry {
	command.KeyArg = 3
	e := work{}.entry(redisScript, trial.Redis, command)
	e.Script = script
	return e
}

func evalSHA(script string, rest ...string) []string {
	return append([]string{"EVALSHA", redis.NewScript(script).Hash()}, rest...)
}

// decisionOf checks that a reply describes a limit of this size.
func decisionOf(limit int64) load.Check {
	return func(n []int64) (bool, bool) {
		if len(n) < 6 || n[1] != limit || !within(n[2], 0, limit-1) {
			return false, false
		}
		return n[0] == 1, n[0] == 1 && n[3] == 0 || n[0] == 0 && n[3] > 0
	}
}

const planAndCapacity = `
policies:
  plan: {per: [account], rules: [{limits: [1000000/calendar month]}]}
  capacity: {per: [service], rules: [{limits: [100000000/1s]}]}
`

// threePolicies has a window for each user, a monthly quota for each account, and a window that all share.
// The script gets its limits as constants and the month in its key, and works out no waiting time.
func threePolicies() []trial.Entry {
	const (
		account = "a" + load.ID
		rules   = planAndCapacity + "rules: [{limits: [100/10s]}]"
		script  = luaNow + `redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now - 10000)
redis.call('ZREMRANGEBYSCORE', KEYS[3], '-inf', now - 1000)
local used = tonumber(redis.call('GET', KEYS[2]) or 0)
local left = math.min(100 - redis.call('ZCARD', KEYS[1]), 1000000 - used, 100000000 - redis.call('ZCARD', KEYS[3]))
if left < 1 then return {0, left} end
redis.call('ZADD', KEYS[1], now, ARGV[1])
redis.call('PEXPIRE', KEYS[1], '10000')
if redis.call('INCR', KEYS[2]) == 1 then redis.call('EXPIRE', KEYS[2], '2678400') end
redis.call('ZADD', KEYS[3], now, ARGV[1])
return {1, left - 1}
`
	)
	return []trial.Entry{
		underRules(work{}, rules, load.Command{Args: []string{"RATELIMIT", load.ID, "search", "ACCOUNT", account}, Check: decisionOf(100)}),
		withScript(script, load.Command{
			Args:  evalSHA(script, "3", load.ID+":search", account+":2027-01", "search", load.Serial),
			Check: func(n []int64) (bool, bool) { return n[0] == 1, len(n) == 2 && within(n[1], 0, 99) },
		}),
	}
}

// reservation takes 1,000 tokens of 100,000 under an id, and settles for 400. The two count as one call.
var reservation = load.Command{
	Args: []string{"RATELIMIT", load.ID, "llm", "COST", "1000", "ID", load.Serial, "HOLD", "10s"},
	Then: []string{"RATELIMIT.SETTLE", load.ID, "llm", "ID", load.Serial, "COST", "400"},
	Check: func(n []int64) (bool, bool) {
		admitted, valid := decisionOf(100_000)(n)
		return admitted, valid && len(n) == 7 && n[6] == n[0]
	},
}

// reserveAndSettle makes the reservation on a sliding window.
// The script keeps the ids by time in a sorted set, and their costs and the total in a hash. A negative cost is settled.
func reserveAndSettle() []trial.Entry {
	const script = `local id, cost = ARGV[1], tonumber(ARGV[2])
local charged = tonumber(redis.call('HGET', KEYS[2], id))
if ARGV[3] == 'settle' then
  if not charged then return 0 end
  if charged >= 0 then
    redis.call('HSET', KEYS[2], id, -cost - 1)
    redis.call('HINCRBY', KEYS[2], 'total', cost - charged)
  end
  return 1
end
` + luaNow + `local total = tonumber(redis.call('HGET', KEYS[2], 'total') or 0)
if charged and charged >= 0 then return {1, 100000 - total} end
local old = redis.call('ZRANGE', KEYS[1], '-inf', now - 10000, 'BYSCORE')
if #old > 0 then
  for _, was in ipairs(redis.call('HMGET', KEYS[2], unpack(old))) do
    was = tonumber(was)
    total = total - (was < 0 and -was - 1 or was)
  end
  redis.call('HDEL', KEYS[2], unpack(old))
  redis.call('ZREMRANGEBYRANK', KEYS[1], 0, #old - 1)
end
if total + cost > 100000 then
  redis.call('HSET', KEYS[2], 'total', total)
  return {0, 100000 - total}
end
redis.call('ZADD', KEYS[1], now, id)
redis.call('HSET', KEYS[2], id, cost, 'total', total + cost)
redis.call('PEXPIRE', KEYS[1], '10000')
redis.call('PEXPIRE', KEYS[2], '10000')
return {1, 100000 - total - cost}
`
	const times, costs = load.ID + ":llm:t", load.ID + ":llm:c"
	entries := []trial.Entry{
		underRules(work{}, "rules: [{limits: [100000/10s]}]", reservation),
		withScript(script, load.Command{
			Args:  evalSHA(script, "2", times, costs, load.Serial, "1000"),
			Then:  evalSHA(script, "2", times, costs, load.Serial, "400", "settle"),
			Check: func(n []int64) (bool, bool) { return n[0] == 1, len(n) == 3 && within(n[1], 0, 99_999) && n[2] == n[0] },
		}),
	}
	for i := range entries {
		entries[i].Quota.Max = 100_000 / 400
	}
	return entries
}
