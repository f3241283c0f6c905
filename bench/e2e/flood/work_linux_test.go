package flood

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// These clients read their replies. What they make a node hold is the work behind short commands.

// wideCalls are calls of eight pairs each, which a policy per account and one per service take to many slots.
func wideCalls(t *testing.T, r *rig, calls int) (sent []byte) {
	for _, policy := range []string{"account", "service"} {
		client := r.ClientFor(t)
		harness.Check(t, client.Do(t.Context(), "RATELIMIT.POLICY", "SET", policy, "PER", policy).Err())
		harness.Check(t, client.Do(t.Context(), "RATELIMIT.RULE", "SET", "POLICY", policy, "LIMIT", "1000000/1s").Err())
	}
	for call := range calls {
		words := []string{"RATELIMIT"}
		for pair := range 8 {
			words = append(words, strconv.Itoa(call+pair), "s"+strconv.Itoa(pair), "AND")
		}
		sent = append(sent, encode(words[:len(words)-1]...)...)
	}
	return sent
}

// hasDecisions is for replies that end after so many decisions.
func hasDecisions(decisions int) func(io.Reader) bool {
	return func(conn io.Reader) bool {
		replies, _ := io.ReadAll(conn)
		return bytes.Count(replies, []byte("*6\r\n")) == decisions
	}
}

func TestPipelinesAcrossManySlotsTakeTurns(t *testing.T) {
	onNodeAndCluster(t, func(t *testing.T, r *rig) {
		clients := scaled(t, 500)
		if answered := r.answered(clients, wideCalls(t, r, 300), hasDecisions(300)); answered != clients {
			t.Errorf("%d clients of %d were answered", answered, clients)
		}
	})
}

// The open transactions themselves may fill the budget, so some clients can be evicted.
func TestTransactionsAcrossManySlotsTakeTurns(t *testing.T) {
	onNodeAndCluster(t, func(t *testing.T, r *rig) {
		clients := scaled(t, 400)
		answered := r.answered(clients, slices.Concat(encode("MULTI"), wideCalls(t, r, 200), encode("EXEC")), hasDecisions(200))
		if evicted := r.figure(r.Node, "stats", "evicted_clients"); answered == 0 || answered+evicted < clients {
			t.Errorf("of %d clients, %d were answered and %d evicted", clients, answered, evicted)
		}
	})
}

// manyPolicies gives every pair a count in 16 policies, with 8 limits in most.
func manyPolicies(t *testing.T, r *rig) {
	client := r.ClientFor(t)
	for i := range 15 {
		name := fmt.Sprint("p", i)
		rule := []any{"RATELIMIT.RULE", "SET", "POLICY", name}
		for window := range 8 {
			rule = append(rule, "LIMIT", fmt.Sprintf("1000000/%ds", window+1))
		}
		harness.Check(t, client.Do(t.Context(), "RATELIMIT.POLICY", "SET", name, "PER", "user,service").Err())
		harness.Check(t, client.Do(t.Context(), rule...).Err())
	}
}

// repeat has many clients send a command some times, and wants each to get that many replies, and no error.
func (r *rig) repeat(clients, times int, words ...any) {
	client := redis.NewClient(&redis.Options{
		Addr: r.Addr(), PoolSize: clients, MaxRetries: -1, DialTimeout: harness.Patience, ReadTimeout: 2 * harness.Patience,
	})
	defer client.Close()
	var calling sync.WaitGroup
	for range clients {
		calling.Go(func() {
			pipeline := client.Pipeline()
			for range times {
				pipeline.Do(r.t.Context(), words...)
			}
			if _, err := pipeline.Exec(r.t.Context()); err != nil {
				r.t.Errorf("%.40v: %v", words[0], err)
			}
		})
	}
	calling.Wait()
	r.wantNothingHeld()
}

func TestCallsWithLongNamesUnderManyPoliciesTakeTurns(t *testing.T) {
	onNodeAndCluster(t, func(t *testing.T, r *rig) {
		manyPolicies(t, r)
		r.capBytes += 25 * mib // for the log and the copies, which have bounds of their own
		words := []any{"RATELIMIT"}
		for pair := range 8 {
			name := fmt.Sprintf("%0512d", pair)
			words = append(words, name, name, "AND")
		}
		words[len(words)-1] = "VERBOSE"
		r.repeat(scaled(t, 1000), 3, words...)
	})
}

// fillKeys makes values, and as many pairs that have been denied.
func fillKeys(t *testing.T, r *rig) {
	_, err := r.ClientFor(t).Pipelined(t.Context(), func(p redis.Pipeliner) error {
		for i := range 10_000 {
			name := fmt.Sprintf("%032d", i)
			p.Set(t.Context(), name, 1, 0)
			p.Do(t.Context(), "RATELIMIT", name, "search", "LIMIT", "1/1h")
			p.Do(t.Context(), "RATELIMIT", name, "search", "LIMIT", "1/1h")
		}
		return nil
	})
	harness.Check(t, err)
}

func TestListingsTakeTurns(t *testing.T) {
	onNodeAndCluster(t, func(t *testing.T, r *rig) {
		fillKeys(t, r)
		clients := scaled(t, 2000)
		r.repeat(clients, 1, "RATELIMIT.TOP", "COUNT", 1000, "DETAIL")
		r.repeat(clients, 1, "SCAN", 0, "COUNT", 100_000)
		r.repeat(clients/4, 1, "KEYS", "*")
	})
}
