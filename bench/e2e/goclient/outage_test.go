package goclient

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/bench/harness"
	"github.com/ringlimit/ringlimit/resp/client"
)

// An outage takes a node away, and returns what brings it back.
type outage func(*testing.T, *harness.Node) (end func() error)

func freeze(t *testing.T, n *harness.Node) func() error {
	harness.Check(t, n.Freeze())
	return n.Thaw
}

func kill(_ *testing.T, n *harness.Node) func() error {
	n.Kill()
	return n.Start
}

func stop(t *testing.T, n *harness.Node) func() error {
	harness.Check(t, n.Stop())
	return n.Start
}

// newBilledRig has a client with the default time-out, of nodes that bill each account's costs and calls.
func newBilledRig(t *testing.T, size int) *rig {
	r := newRig(t, harness.ClusterFor(t, size, harness.Options{}), size > 1, client.Config{})
	harness.Check(t, r.rdb.Do(t.Context(), "RATELIMIT.POLICY", "SET", "plan", "PER", "account").Err())
	awaitRules(t, r.cluster)
	r.setRule("POLICY plan LIMIT 1000000000/calendar~month LIMIT 1000000~calls/calendar~month")
	r.setRule("LIMIT 1000~concurrent")
	return r
}

// billed adds up the export, which may have two periods.
func (r *rig) billed(flags ...string) map[string]int64 {
	used := map[string]int64{}
	for _, period := range [][]string{nil, {"--previous"}} {
		rows, err := r.cluster.Nodes[0].Usage("plan", append(period, flags...)...)
		harness.Check(r.t, err)
		for _, row := range rows {
			used[row.Subject] += row.Used
		}
	}
	maps.DeleteFunc(used, func(_ string, n int64) bool { return n == 0 })
	return used
}

// places returns how many places the user holds, or -1 if the store does not say.
func (r *rig) places(user string) int64 {
	result, _ := r.Peek(r.t.Context(), user, "llm", client.OnlyPolicy("default"))
	if result.Source != client.FromStore {
		return -1
	}
	return result.Limit - result.Remaining
}

func (r *rig) await(what string, done func() bool) {
	r.t.Helper()
	harness.Check(r.t, harness.Eventually(func() error {
		if !done() {
			return fmt.Errorf("still waiting for %s, with %+v", what, r.Backlog())
		}
		return nil
	}))
}

func (r *rig) close() {
	ctx, cancel := context.WithTimeout(r.t.Context(), harness.Patience)
	defer cancel()
	harness.Check(r.t, r.Close(ctx))
}

// A ledger knows only what the client's callers were told.
type ledger struct {
	requests atomic.Int64

	mu           sync.Mutex
	costs, calls map[string]int64
}

// serve does as a gateway does with requests whose cost is known afterwards, under each failure policy.
func (l *ledger) serve(ctx context.Context, r *rig, user string, random *rand.Rand) {
	for ; ctx.Err() == nil; l.requests.Add(1) {
		account, cost := fmt.Sprint("account", random.IntN(20)), random.Int64N(3)*450
		onFailure := client.OnFailure(client.Policy(random.IntN(3)))
		reservation := r.reserve(user, "llm", client.Account(account), client.Cost(500), onFailure)
		time.Sleep(time.Duration(random.IntN(40)) * time.Millisecond)
		if reservation.Allowed {
			_ = reservation.Finish(ctx, cost) // which goes on trying
			l.mu.Lock()
			l.costs[account] += cost
			l.calls[account]++
			l.mu.Unlock()
		}
	}
}

func TestUsageEqualsTheLedgerAfterAnOutage(t *testing.T) {
	for name, c := range map[string]struct {
		size    int
		outages []outage
	}{
		"one node":     {1, []outage{freeze, kill, stop}},
		"one of three": {3, []outage{freeze, kill}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, l := newBilledRig(t, c.size), &ledger{costs: map[string]int64{}, calls: map[string]int64{}}
			ctx, stopServing := context.WithCancel(t.Context())
			var servers sync.WaitGroup
			defer servers.Wait()
			defer stopServing()
			const users = 16
			for i := range users {
				servers.Go(func() { l.serve(ctx, r, fmt.Sprint("user", i), rand.New(rand.NewPCG(1, uint64(i)))) })
			}
			letPass := func(requests int64) {
				goal := l.requests.Load() + requests
				r.await("requests", func() bool { return l.requests.Load() >= goal })
			}
			for _, begin := range c.outages {
				letPass(200)
				end := begin(t, r.cluster.Nodes[c.size-1])
				letPass(600)
				harness.Check(t, end())
				harness.Check(t, r.cluster.WaitSettled())
			}
			stopServing()
			servers.Wait()
			r.close()
			maps.DeleteFunc(l.costs, func(_ string, n int64) bool { return n == 0 })
			equal(t, "costs", fmt.Sprint(r.billed()), fmt.Sprint(l.costs))
			equal(t, "calls", fmt.Sprint(r.billed("--calls")), fmt.Sprint(l.calls))
			counts := r.Backlog()
			equal(t, "the backlog", counts, client.Backlog{CaughtUp: max(counts.CaughtUp, 1)})
			for i := range users {
				r.await("the places to be free", func() bool { return r.places(fmt.Sprint("user", i)) == 0 })
			}
		})
	}
}

func TestStreamsOutliveAnOutageLongerThanTheirHold(t *testing.T) {
	const hold, streams = 2 * time.Second, 100
	for name, begin := range map[string]outage{"frozen": freeze, "killed": kill} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newBilledRig(t, 1)
			r.Client = client.New(r.rdb, client.Config{Timeout: hold / 4})
			var open []*client.Reservation
			for range streams {
				open = append(open, r.reserve("alice", "llm", client.Account("acme"), client.Cost(10), client.Hold(hold)))
			}
			end := begin(t, r.cluster.Nodes[0])
			time.Sleep(hold * 3 / 2)
			for range 50 {
				result, _ := r.Allow(t.Context(), "bob", "llm", client.Cost(3))
				equal(t, "a call without an id", result.Allowed, true)
			}
			harness.Check(t, end())
			r.await("the places", func() bool { return r.places("alice") == streams })
			for _, stream := range open {
				_ = stream.Settle(t.Context(), 25) // which goes on trying
			}
			r.close()
			equal(t, "costs", fmt.Sprint(r.billed()), "map[acme:2500 bob:150]")
			equal(t, "calls", fmt.Sprint(r.billed("--calls")), "map[acme:100 bob:50]")
			r.await("the places to be free", func() bool { return r.places("alice") == 0 })
		})
	}
}
