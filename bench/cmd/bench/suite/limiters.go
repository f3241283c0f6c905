//go:build linux

package suite

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"

	"github.com/ringlimit/ringlimit/bench/cmd/bench/trial"
	"github.com/ringlimit/ringlimit/bench/load"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// A work is a job, apart from the limiter that does it. The zero value is the usual one: a million
// 12-digit users of one service, drawn uniformly, 100 calls in 10 s, 50 connections, pipelines of 64.
type work struct {
	keys            uint64
	order           load.Order
	user, service   string
	account         string        // empty for none
	limits          []limit.Limit // shortest window first; none for the server's rule
	cost            uint32
	conns, pipeline int
	rate            int
	hits            int
	routed          bool // the client follows CLUSTER SLOTS
	server          trial.Server
}

var defaultRule = per(100, 10*time.Second)

func per(calls uint32, window time.Duration) []limit.Limit {
	return []limit.Limit{{Max: int64(calls), WindowMs: uint32(window.Milliseconds())}}
}

func (w work) allLimits() []limit.Limit {
	if w.limits == nil {
		return defaultRule
	}
	return w.limits
}

func (w work) limit() limit.Limit   { return w.allLimits()[0] }
func (w work) callCost() uint32     { return max(w.cost, 1) }
func (w work) userShape() string    { return cmp.Or(w.user, load.ID) }
func (w work) serviceShape() string { return cmp.Or(w.service, "search") }

// key is the shortest key that tells pairs apart, which is the cheapest for Redis.
func (w work) key() string { return w.userShape() + ":" + w.serviceShape() }

func (w work) entry(name, program string, command load.Command) trial.Entry {
	server := w.server
	if server.Program = program; program != trial.Ringlimit {
		server.Overrides = 0
	}
	return trial.Entry{
		Name:   name,
		Server: server,
		Hits:   w.hits,
		Quota:  limit.Limit{Max: w.limit().Max / int64(w.callCost()), WindowMs: w.limit().WindowMs},
		Load: load.Config{
			Command: command, Keys: cmp.Or(w.keys, million), Order: w.order, Cluster: w.routed,
			Conns: cmp.Or(w.conns, 50), Pipeline: cmp.Or(w.pipeline, 64), Rate: w.rate,
		},
	}
}

func text[N uint32 | int64](n N) string { return strconv.FormatInt(int64(n), 10) }

func ratelimit(w work) trial.Entry {
	args := []string{"RATELIMIT", w.userShape(), w.serviceShape()}
	for _, l := range w.limits {
		args = append(args, "LIMIT", text(l.Max), limit.FormatWindow(l.WindowMs))
	}
	if w.account != "" {
		args = append(args, "ACCOUNT", w.account)
	}
	if w.cost > 0 {
		args = append(args, "COST", text(w.cost))
	}
	limits, cost := w.allLimits(), int64(w.callCost())
	return w.entry(ours, trial.Ringlimit, load.Command{Args: args, KeyArg: 1, Check: func(n []int64) (bool, bool) {
		if len(n) != 6 || !slices.Contains(limits, limit.Limit{Max: n[1], WindowMs: uint32(n[5])}) {
			return false, false
		}
		allowed, limit, remaining, retry, reset := n[0], n[1], n[2], n[3], n[4]
		if allowed == 1 {
			return true, within(remaining, 0, limit-cost) && retry == 0 && reset > 0
		}
		return false, allowed == 0 && within(remaining, 0, cost-1) && within(retry, 1, reset)
	}})
}

func within(n, least, most int64) bool { return least <= n && n <= most }

// increx is a fixed window, the fastest limiter that Redis has. It can hold only one limit.
func increx(name, program string, w work) trial.Entry {
	args := []string{"INCREX", w.key()}
	if w.cost > 0 {
		args = append(args, "BYINT", text(w.cost))
	}
	args = append(args, "UBOUND", text(w.limit().Max), "PX", text(w.limit().WindowMs), "ENX")
	most, cost := w.limit().Max, int64(w.callCost())
	return w.entry(name, program, load.Command{Args: args, KeyArg: 1, Check: func(n []int64) (bool, bool) {
		if len(n) != 2 || !within(n[0], 1, most) {
			return false, false
		}
		return n[1] == cost, n[1] == cost || n[1] == 0 && n[0]+cost > most
	}})
}

const luaNow = `local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
`

// luaLog is the usual exact limiter, a sorted set of hits. It gets every help that keeps it exact: its
// limits are constants, the client supplies a small unique member, and it works out no waiting time.
func luaLog(name, program string, w work) trial.Entry {
	limits, cost := w.allLimits(), w.callCost()
	longest := limits[len(limits)-1]
	var script strings.Builder
	fmt.Fprintf(&script, luaNow+`redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now - %d)
local left = %d - redis.call('ZCARD', KEYS[1])
`, longest.WindowMs, longest.Max)
	for _, l := range limits[:len(limits)-1] {
		fmt.Fprintf(&script, "left = math.min(left, %d - redis.call('ZCOUNT', KEYS[1], now - %d, '+inf'))\n",
			l.Max, l.WindowMs-1)
	}
	fmt.Fprintf(&script, "if left < %d then return {0, left} end\nredis.call('ZADD', KEYS[1], now, ARGV[1]", cost)
	for i := range cost - 1 {
		fmt.Fprintf(&script, ", now, ARGV[1] .. '%d'", i)
	}
	fmt.Fprintf(&script, ")\nredis.call('PEXPIRE', KEYS[1], '%d')\nreturn {1, left - %d}\n", longest.WindowMs, cost)
	return w.scripted(name, program, script.String(), []string{load.Serial}, func(n []int64) (bool, bool) {
		return n[0] == 1, len(n) == 2 && within(n[0], 0, 1) && within(n[1], 0, longest.Max)
	})
}

// luaList keeps the times of the last hits in a list, the smallest exact log. It takes one limit and no cost.
func luaList(name, program string, w work) trial.Entry {
	script := fmt.Sprintf(luaNow+`local oldest = redis.call('LINDEX', KEYS[1], '%[1]d')
if oldest and now - oldest < %[2]d then return 0 end
redis.call('LPUSH', KEYS[1], now)
redis.call('LTRIM', KEYS[1], '0', '%[1]d')
redis.call('PEXPIRE', KEYS[1], '%[2]d')
return 1
`, w.limit().Max-1, w.limit().WindowMs)
	return w.scripted(name, program, script, nil, func(n []int64) (bool, bool) {
		return n[0] == 1, len(n) == 1 && within(n[0], 0, 1)
	})
}

func (w work) scripted(name, program, script string, argv []string, check load.Check) trial.Entry {
	args := append([]string{"EVALSHA", redis.NewScript(script).Hash(), "1", w.key()}, argv...)
	e := w.entry(name, program, load.Command{Args: args, KeyArg: 3, Check: check})
	e.Script = script
	return e
}

// incr only counts, so every call is admitted.
func incr(name, program string, w work) trial.Entry {
	e := w.entry(name, program, load.Command{Args: []string{"INCR", w.key()}, KeyArg: 1,
		Check: func(n []int64) (bool, bool) { return true, len(n) == 1 && n[0] > 0 }})
	e.Quota = limit.Limit{}
	return e
}

func throttle(w work) trial.Entry {
	l := w.limit()
	args := []string{"CL.THROTTLE", w.key(), text(l.Max - 1), text(l.Max), text(l.WindowMs / 1000)}
	return w.entry(ours, trial.Ringlimit, load.Command{Args: args, KeyArg: 1, Check: func(n []int64) (bool, bool) {
		return n[0] == 0, len(n) == 5 && within(n[0], 0, 1) && n[1] == l.Max && within(n[2], 0, n[1]-1)
	}})
}

// redisRate sends the script and arguments of go-redis/redis_rate, as the library itself makes them.
func redisRate(name, program string, w work) trial.Entry {
	l := w.limit()
	spy := &evalSpy{}
	_, _ = redis_rate.NewLimiter(spy).Allow(context.Background(), "", redis_rate.Limit{ // the spy's refusal
		Rate: int(l.Max), Burst: int(l.Max), Period: time.Duration(l.WindowMs) * time.Millisecond,
	})
	return w.scripted(name, program, spy.script, spy.argv, func(n []int64) (bool, bool) {
		return n[0] == 1, len(n) == 4 && within(n[0], 0, 1) && within(n[1], 0, l.Max)
	})
}

// An evalSpy is a client that knows no script, and notes the one that it is then given.
type evalSpy struct {
	redis.Cmdable
	script string
	argv   []string
}

func (s *evalSpy) EvalSha(context.Context, string, []string, ...any) *redis.Cmd {
	return redis.NewCmdResult(nil, redis.ErrNoScript)
}

func (s *evalSpy) Eval(_ context.Context, script string, _ []string, argv ...any) *redis.Cmd {
	s.script = script
	for _, arg := range argv {
		s.argv = append(s.argv, fmt.Sprint(arg))
	}
	return redis.NewCmdResult(nil, redis.ErrClosed)
}
