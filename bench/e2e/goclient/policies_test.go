package goclient

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ringlimit/ringlimit/bench/harness"
	"github.com/ringlimit/ringlimit/resp/client"
)

var needs = []struct {
	name string
	test func(*rig)
}{
	{"a monthly quota over an account", monthlyQuota},
	{"one cap for all users", sharedCap},
	{"a contract leaves the login limit", contract},
	{"tokens are reserved and settled", tokens},
	{"a lapsed id", lapsedID},
	{"five in flight", inFlight},
	{"a lost reply", lostReply},
	{"pacing", pacing},
	{"a lockout and two ranges", lockout},
	{"a change of window", changedWindow},
	{"three edits of three windows", threeEdits},
	{"and across slots", acrossSlots},
	{"the denial cache", denialCache},
	{"the fallback", fallback},
}

func TestPoliciesThroughEachKindOfClient(t *testing.T) {
	for _, kind := range []struct {
		name        string
		clusterMode bool
		args        []string
	}{{"plain", false, nil}, {"cluster", true, nil}, {"redirected", true, []string{"--cluster-redirect"}}} {
		t.Run(kind.name, func(t *testing.T) {
			t.Parallel()
			cluster := startCluster(t, kind.args...)
			for _, need := range needs {
				t.Run(need.name, func(t *testing.T) {
					harness.Check(t, cluster.Nodes[0].ClientFor(t).FlushAll(t.Context()).Err())
					need.test(newRig(t, cluster, kind.clusterMode, patient))
				})
			}
		})
	}
}

func monthlyQuota(r *rig) {
	acme := client.Account("acme")
	equal(r.t, "the first", r.allow("key", "search", acme, client.Cost(4)).Remaining, 6)
	equal(r.t, "other keys and a misspelt service", r.admitted("key%d", "serach", acme), 6)
	denied, now := r.allow("key", "search", acme, client.Detail()), time.Now().UTC()
	nextMonth := time.Date(now.Year(), now.Month()+1, 1, 0, 0, 0, 0, time.UTC)
	equal(r.t, "it lasts until the month ends", (nextMonth.Sub(now)-denied.RetryAfter).Abs() < time.Minute, true)
	equal(r.t, "the row's window", denied.Rows()[1].Window, denied.Window)
	equal(r.t, "another account", r.admitted("key", "search", client.Account("other")), 30)
	found, err := r.ResetPolicy(r.t.Context(), "plan", "any key", "any service", acme)
	equal(r.t, "the reset", fmt.Sprint(found, err), "true <nil>")
	equal(r.t, "after it", r.admitted("key%d", "search", acme), 10)
}

func sharedCap(r *rig) {
	var passed atomic.Int64
	var callers sync.WaitGroup
	for i := range 200 {
		callers.Go(func() {
			user := fmt.Sprint("user", i)
			if r.allow(user, "render").Allowed {
				passed.Add(1)
			} else {
				equal(r.t, "the denied keep nothing", r.left(user, "render"), "1000 of 1000/1h, 0 of 20/1h")
			}
		})
	}
	callers.Wait()
	equal(r.t, "passed", passed.Load(), 20)
}

func contract(r *rig) {
	equal(r.t, "searches", r.allow("bigco", "search", from("192.0.2.1")).Limit, 500)
	equal(r.t, "logins", r.admitted("bigco", "login", from("192.0.2.1")), 5)
}

func tokens(r *rig) {
	ctx := r.t.Context()
	early, late := r.reserve("alice", "llm", client.Cost(400)), r.reserve("alice", "llm", client.Cost(400))
	equal(r.t, "a third", r.reserve("alice", "llm", client.Cost(400)).Allowed, false)
	harness.Check(r.t, errors.Join(early.Settle(ctx, 100), early.Settle(ctx, 100)))
	equal(r.t, "after a smaller cost", r.left("alice", "llm"), "500 of 1000/1h, 58 of 60 calls/1h")
	harness.Check(r.t, late.Settle(ctx, 700))
	equal(r.t, "after a larger one", r.left("alice", "llm"), "200 of 1000/1h, 58 of 60 calls/1h")
	r.allow("alice", "llm", client.Cost(50), client.ID("x"))
	harness.Check(r.t, errors.Join(r.Settle(ctx, "alice", "llm", "x", 0), r.Settle(ctx, "alice", "llm", "x", 0)))
	equal(r.t, "after one undone twice", r.left("alice", "llm"), "200 of 1000/1h, 58 of 60 calls/1h")
}

func lapsedID(r *rig) {
	options := []client.Option{client.Cost(3), client.Account("acme")}
	r.allow("key", "search", append(options, client.ID("x"), client.Hold(time.Millisecond))...)
	time.Sleep(20 * time.Millisecond)
	harness.Check(r.t, r.Settle(r.t.Context(), "key", "search", "x", 25, options...))
	equal(r.t, "left", r.left("key", "search", options...), "975 of 1000/1h, 0 of 10/calendar month")
}

func inFlight(r *rig) {
	const hold = 2 * time.Second
	var open []*client.Reservation
	for range 5 {
		open = append(open, r.reserve("alice", "export", client.Hold(hold)))
	}
	time.Sleep(hold + hold/4)
	equal(r.t, "a sixth, after the first hold has passed", r.reserve("alice", "export").Allowed, false)
	harness.Check(r.t, errors.Join(open[0].Release(r.t.Context()), open[0].Release(r.t.Context())))
	equal(r.t, "after one has ended twice", r.left("alice", "export"), "1 of 5 concurrent")
	for _, reservation := range open {
		harness.Check(r.t, reservation.Release(r.t.Context()))
	}
	equal(r.t, "after all have", r.left("alice", "export"), "5 of 5 concurrent")
	equal(r.t, "holds", r.Holds("export"), true)
}

// A loser counts the decisions that the store makes, and loses the replies of so many.
type loser struct{ seen, left atomic.Int64 }

func (l *loser) DialHook(next redis.DialHook) redis.DialHook { return next }

func (l *loser) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		err := next(ctx, cmds)
		for _, cmd := range cmds {
			cmd.SetErr(l.pass(cmd, cmd.Err()))
		}
		return err
	}
}

func (l *loser) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error { return l.pass(cmd, next(ctx, cmd)) }
}

func (l *loser) pass(cmd redis.Cmder, err error) error {
	if err != nil || cmd.Name() != "ratelimit" {
		return err
	}
	l.seen.Add(1)
	if l.left.Add(-1) >= 0 {
		return io.EOF
	}
	return nil
}

func (r *rig) loseReplies() *loser {
	l := &loser{}
	if cluster, ok := r.rdb.(*redis.ClusterClient); ok {
		cluster.OnNewNode(func(node *redis.Client) { node.AddHook(l) })
	} else {
		r.rdb.AddHook(l)
	}
	return l
}

func lostReply(r *rig) {
	lose := r.loseReplies()
	lose.left.Store(1)
	for range 4 {
		equal(r.t, "the reply", r.allow("key", "render", client.Account("acme"), client.ID("x")).Remaining, 9)
	}
	equal(r.t, "replies", lose.seen.Load(), 5)
	equal(r.t, "left", r.left("key", "render", client.Account("acme")), "999 of 1000/1h, 19 of 20/1h, 9 of 10/calendar month")
}

// pacing asserts what a busy machine cannot spoil, and logs how even the grants were.
func pacing(r *rig) {
	const workers, turns, gap = 10, 10, 20 * time.Millisecond
	counter := r.loseReplies()
	start, granted := time.Now(), make([]time.Duration, workers*turns)
	var all sync.WaitGroup
	for worker := range workers {
		all.Go(func() {
			for turn := range turns {
				result, err := r.Wait(r.t.Context(), "crawler", "crawl")
				granted[worker*turns+turn] = time.Since(start)
				equal(r.t, "result", fmt.Sprint(result.Allowed, result.Source, err), "true store <nil>")
			}
		})
	}
	all.Wait()
	slices.Sort(granted)
	var gaps []time.Duration
	for i := 1; i < len(granted); i++ {
		equal(r.t, "not before its turn", granted[i] >= time.Duration(i)*gap-2*time.Millisecond, true)
		gaps = append(gaps, granted[i]-granted[i-1])
	}
	slices.Sort(gaps)
	equal(r.t, "calls", counter.seen.Load(), workers*turns)
	r.t.Logf("%.2f grants a second; gaps from %v to %v, median %v",
		float64(len(gaps))/(granted[len(gaps)]-granted[0]).Seconds(), gaps[0], gaps[len(gaps)-1], gaps[len(gaps)/2])
}

func lockout(r *rig) {
	equal(r.t, "guesses at many names", r.admitted("name%d", "login", from("2001:db8::1")), 5)
	neighbour := r.allow("alice", "login", from("2001:db8::2"))
	equal(r.t, "locked out for about an hour", neighbour.RetryAfter.Round(10*time.Minute), time.Hour)
	equal(r.t, "from the office", r.admitted("alice", "login", from("10.1.2.3")), 30)
	equal(r.t, "from a blocked range", r.allow("alice", "search", from("203.0.113.9"), client.Limit(9, time.Hour)).RetryAfter, client.Never)
	_, err := r.ResetPolicy(r.t.Context(), "guessing", "alice", "login", from("2001:db8::3"))
	harness.Check(r.t, err)
	equal(r.t, "after a reset", r.admitted("alice", "login", from("2001:db8::1")), 5)
}

func changedWindow(r *rig) {
	for service, windows := range map[string][2]string{"hours": {"1h", "2h"}, "days": {"30d", "31d"}} {
		r.setRule("SERVICE " + service + " LIMIT 5 " + windows[0])
		r.allow("alice", service, client.Cost(3))
		r.setRule("SERVICE " + service + " LIMIT 5 " + windows[1])
		equal(r.t, service, r.admitted("alice", service), 2)
	}
}

func threeEdits(r *rig) {
	for edit := range int64(4) {
		r.setRule(fmt.Sprintf("SERVICE edited LIMIT 10 %dm LIMIT 20 %[1]dh LIMIT 30 %[1]dd", 5+edit))
		equal(r.t, "remaining", r.allow("alice", "edited").Remaining, 9-edit)
	}
}

func acrossSlots(r *rig) {
	team := client.And("team", "api", client.Limit(7, time.Hour))
	equal(r.t, "members", r.admitted("member%d", "api", team), 7)
	equal(r.t, "a denied member", r.left("member29", "api", team), "1000 of 1000/1h, 0 of 7/1h")
	guard := client.AndAlike("guard", client.Limit(2, time.Hour), client.UnlessListed())
	equal(r.t, "made-up keys", r.admitted("key%d", "api", guard), 2)
	equal(r.t, "a key that a rule names", r.admitted("bigco", "api", guard), 30)
	var others []client.Option
	for i := 1; i < client.MaxPairs; i++ {
		others = append(others, client.AndAlike(fmt.Sprint("other", i)))
	}
	reservation := r.reserve("first", "export", append(others, client.Detail())...)
	for i, row := range reservation.Rows() {
		equal(r.t, "row", fmt.Sprint(row.Pair, row.Remaining), fmt.Sprint(i, 4))
	}
	equal(r.t, "rows", len(reservation.Rows()), client.MaxPairs)
	harness.Check(r.t, reservation.Release(r.t.Context()))
	equal(r.t, "the last pair", r.left("other7", "export"), "5 of 5 concurrent")
}

func denialCache(r *rig) {
	cached := client.New(r.rdb, client.Config{Timeout: harness.Patience, DenialCache: time.Hour})
	ask := func() string {
		result, err := cached.Allow(r.t.Context(), "bob", "render")
		return fmt.Sprint(result.Allowed, result.Source, err)
	}
	all, err := cached.Reserve(r.t.Context(), "alice", "render", client.Cost(20))
	harness.Check(r.t, err)
	equal(r.t, "denials", ask()+", "+ask(), "false store <nil>, false cache <nil>")
	harness.Check(r.t, all.Settle(r.t.Context(), 19))
	equal(r.t, "after another user's settlement", ask(), "true store <nil>")
}

func fallback(r *rig) {
	lose, acme, home := r.loseReplies(), client.Account("acme"), from("192.0.2.1")
	r.allow("key", "search", acme, client.Cost(4))
	r.allow("alice", "render", client.Cost(5))
	r.allow("alice", "login", home)
	r.allow("alice", "export", client.ID("x"))
	lose.left.Store(1 << 30)
	local := func(user, service string, options ...client.Option) (n int) {
		for i := range 30 {
			reservation := r.reserve(user, service, append(options, client.ID(fmt.Sprint(i)))...)
			r.t.Cleanup(func() { _ = reservation.Release(context.Background()) })
			equal(r.t, "source", reservation.Source, client.FromLocal)
			if reservation.Allowed {
				n++
			}
		}
		return n
	}
	equal(r.t, "the account's month", local("other key", "search", acme), 6)
	equal(r.t, "the shared cap", local("bob", "render"), 15)
	equal(r.t, "the address", local("bob", "login", home), 4)
	equal(r.t, "in flight", local("alice", "export"), 4)
}
