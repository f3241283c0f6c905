package clients

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// crash kills a node, and waits for the others to settle without it.
func crash(t *testing.T, c *harness.Cluster, n *harness.Node) {
	harness.LetCopiesCatchUp()
	n.Kill()
	harness.Check(t, c.WaitSettled())
}

// roll restarts each node in turn, after a change to its options.
func roll(t *testing.T, c *harness.Cluster, change func(*harness.Node)) {
	t.Helper()
	for _, n := range c.Nodes {
		harness.Check(t, n.Stop())
		change(n)
		harness.Check(t, n.Start())
		harness.Check(t, c.WaitSettled())
	}
}

// caller hits users through one long-lived client, which must find its own way after each change.
type caller struct {
	name  string
	call  func(user string) ([]int64, error)
	acked map[string]int64 // the highest count that each user was told
}

func goCallers(t *testing.T, n *harness.Node) []*caller {
	through := func(client redis.UniversalClient) func(string) ([]int64, error) {
		t.Cleanup(func() { client.Close() })
		return func(user string) ([]int64, error) {
			return client.Do(t.Context(), "RATELIMIT", user, "search", "LIMIT", 1_000_000, "1h").Int64Slice()
		}
	}
	client := rueidisClient(t, n)
	return []*caller{
		{"go-redis", through(plainClient(n)), map[string]int64{}},
		{"go-redis-cluster", through(clusterClient(n)), map[string]int64{}},
		{"rueidis", func(user string) ([]int64, error) {
			return client.Do(t.Context(), rueidisCommand(client, user, "1000000")).AsIntSlice()
		}, map[string]int64{}},
	}
}

// round hits every user, and stops at an error. A client may resend, but no count may go back.
func (c *caller) round(t *testing.T) error {
	for _, user := range users(c.name) {
		reply, err := c.call(user)
		if err != nil {
			return err
		}
		used := reply[1] - reply[2]
		if used <= c.acked[user] {
			t.Errorf("%s went from %d hits to %d", user, c.acked[user], used)
		}
		c.acked[user] = used
	}
	return nil
}

// during keeps the caller busy until ctx ends. Calls to a node that is down may fail.
func (c *caller) during(ctx context.Context, t *testing.T) {
	failures := 0
	for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		if err := c.round(t); err != nil {
			failures++
		}
	}
	t.Logf("%s had %d errors", c.name, failures)
}

func TestGoClientsThroughARollingRestartAndACrash(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"forwarding": nil, "redirecting": {"--cluster-redirect"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := harness.ClusterFor(t, 3, harness.Options{Args: flags})
			callers := slices.DeleteFunc(goCallers(t, c.Nodes[0]), func(c *caller) bool { return flags != nil && c.name == "go-redis" })
			wantRecovery(t, callers)
			whileCalling(t, callers, func() { roll(t, c, func(*harness.Node) {}) })
			wantRecovery(t, callers)
			crash(t, c, c.Nodes[1])
			wantRecovery(t, callers)
		})
	}
}

func whileCalling(t *testing.T, callers []*caller, event func()) {
	ctx, stop := context.WithCancel(t.Context())
	var busy sync.WaitGroup
	defer busy.Wait()
	defer stop()
	for _, c := range callers {
		busy.Go(func() { c.during(ctx, t) })
	}
	event()
}

func wantRecovery(t *testing.T, callers []*caller) {
	t.Helper()
	for _, c := range callers {
		if err := harness.Eventually(func() error { return c.round(t) }); err != nil {
			t.Fatalf("%s: %v", c.name, err)
		}
	}
}

func TestBurstIsExactAfterFailover(t *testing.T) {
	t.Parallel()
	c := harness.ClusterFor(t, 3, harness.Options{})
	client := c.Nodes[0].ClientFor(t)
	burst := func(want int) {
		t.Helper()
		for _, user := range users("burst") {
			pipe, admitted := client.Pipeline(), 0
			for range 20 {
				pipe.Do(t.Context(), "RATELIMIT", user, "search", "LIMIT", 10, "1h")
			}
			cmds, err := pipe.Exec(t.Context())
			harness.Check(t, err)
			for _, cmd := range cmds {
				if d, _ := harness.DecisionOf(cmd.(*redis.Cmd)); d.Allowed {
					admitted++
				}
			}
			if admitted != want {
				t.Fatalf("%s: %d of 20 passed, want %d", user, admitted, want)
			}
		}
	}
	burst(10)
	crash(t, c, c.Nodes[1])
	burst(0)
}

// No directory is reused, so the counts can only have been handed on. No catch-up may double one.
func TestReplacingEveryNodeKeepsCounts(t *testing.T) {
	t.Parallel()
	c := harness.ClusterFor(t, 3, harness.Options{})
	for used := range int64(4) {
		wantUsed(t, c.Nodes[0], users("kept"), used+1)
	}
	for _, old := range c.Running() {
		harness.Check(t, c.Grow(1))
		harness.Check(t, old.Stop())
	}
	client := c.Running()[0].ClientFor(t)
	for _, user := range users("kept") {
		if got := admittedOf(t, client, user, 10, 10); got != 6 {
			t.Fatalf("%s used 4 of 10, and then %d passed", user, got)
		}
	}
}
