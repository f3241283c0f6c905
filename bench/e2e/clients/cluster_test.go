package clients

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/ringlimit/ringlimit/bench/harness"
)

func TestForwardingCluster(t *testing.T) {
	t.Parallel()
	c := harness.ClusterFor(t, 3, harness.Options{})
	tryLibraries(t, c.Nodes[1], func(library) bool { return true })
	for _, try := range []func(*testing.T, *harness.Cluster){
		tryClusterTools, tryMultiAcrossOwners, tryRace, tryRoundTheNodes, tryStatus, tryFlushAll,
	} {
		try(t, c)
	}
	wantText(t, status(t, c.Nodes[0]), c.Nodes[2].Addr()+"  lost", "All 1024 partitions have their copies. Lost: 1 of 3 nodes")
}

func TestRedirectingCluster(t *testing.T) {
	t.Parallel()
	c := harness.ClusterFor(t, 3, harness.Options{Args: []string{"--cluster-redirect"}})
	tryLibraries(t, c.Nodes[1], func(l library) bool { return l.redirects })
	tryClusterTools(t, c)

	client := c.Nodes[0].ClientFor(t)
	slot, err := client.ClusterKeySlot(t.Context(), "alice").Result()
	harness.Check(t, err)
	var owners, named []string
	for _, n := range c.Nodes {
		if err := n.ClientFor(t).Do(t.Context(), "RATELIMIT", "alice", "search").Err(); err == nil {
			owners = append(owners, n.Addr())
		} else {
			named = append(named, strings.TrimPrefix(err.Error(), fmt.Sprintf("MOVED %d ", slot)))
		}
	}
	if !slices.Equal(named, slices.Repeat(owners, 2)) {
		t.Errorf("%q answered, and the others redirected to %q", owners, named)
	}
}

func tryClusterTools(t *testing.T, c *harness.Cluster) {
	n := c.Nodes[0]
	t.Run("redis-cli --cluster check", func(t *testing.T) {
		wantText(t, run(t, "", "redis-cli", "--cluster", "check", n.Addr()),
			"in 3 masters", "All nodes agree about slots configuration", "All 16384 slots covered")
	})
	t.Run("redis-benchmark --cluster", func(t *testing.T) {
		// It counts error replies as done, so only new keys show that it worked.
		before := keysByNode(t, c)
		run(t, "", "redis-benchmark", toolArgs(n, "--cluster", "-q", "-n", "3000", "-r", "1000000",
			"RATELIMIT", "u:{tag}:__rand_int__", "search", "LIMIT", "5", "1h")...)
		var added int64
		for i, keys := range keysByNode(t, c) {
			added += keys - before[i]
		}
		if added < 2900 {
			t.Errorf("3000 random users added %d keys", added)
		}
	})
}

func keysByNode(t *testing.T, c *harness.Cluster) (keys []int64) {
	for _, n := range c.Running() {
		size, err := n.ClientFor(t).DBSize(t.Context()).Result()
		harness.Check(t, err)
		keys = append(keys, size)
	}
	return keys
}

// Each reply has its own limit, so any change of order shows.
func tryMultiAcrossOwners(t *testing.T, c *harness.Cluster) {
	var cmds []*redis.Cmd
	_, err := c.Nodes[2].ClientFor(t).TxPipelined(t.Context(), func(pipe redis.Pipeliner) error {
		for i, user := range slices.Repeat(users("multi"), 2) {
			cmds = append(cmds, pipe.Do(t.Context(), "RATELIMIT", user, "search", "LIMIT", 10+i, "1h"))
		}
		return nil
	})
	harness.Check(t, err)
	for i, cmd := range cmds {
		if d, err := harness.DecisionOf(cmd); err != nil || d.Limit != int64(10+i) || d.Used() != int64(1+2*i/len(cmds)) {
			t.Fatalf("reply %d of EXEC: %v", i, cmd)
		}
	}
}

// admittedOf sends calls for one user under limit/1h, and counts those that pass.
func admittedOf(t *testing.T, client *redis.Client, user string, limit, calls int) (admitted int) {
	for range calls {
		d, err := harness.DecisionOf(client.Do(t.Context(), "RATELIMIT", user, "search", "LIMIT", limit, "1h"))
		if err != nil {
			t.Error(err)
		}
		if d.Allowed {
			admitted++
		}
	}
	return admitted
}

func tryRace(t *testing.T, c *harness.Cluster) {
	var admitted atomic.Int64
	var callers sync.WaitGroup
	for i := range 100 {
		client := c.Nodes[i%3].ClientFor(t)
		callers.Go(func() { admitted.Add(int64(admittedOf(t, client, "racer", 5, 10))) })
	}
	callers.Wait()
	if admitted.Load() != 5 {
		t.Errorf("100 connections got %d calls through a limit of 5", admitted.Load())
	}
}

func tryRoundTheNodes(t *testing.T, c *harness.Cluster) {
	admitted := 0
	for _, n := range slices.Repeat(c.Nodes, 10) {
		admitted += admittedOf(t, n.ClientFor(t), "wanderer", 1, 1)
	}
	if admitted != 1 {
		t.Errorf("going round the nodes got %d calls through a limit of 1", admitted)
	}
}

func tryStatus(t *testing.T, c *harness.Cluster) {
	wantText(t, status(t, c.Nodes[0]), append(c.Addrs(), "All 1024 partitions have their copies.\n")...)
}

func status(t *testing.T, n *harness.Node) string {
	return run(t, "", harness.BinaryFor(t, "ringlimit"), "status", "--addr", n.Addr())
}

// FLUSHALL must reach the other owners, and their copies too, or a failover would undo it.
func tryFlushAll(t *testing.T, c *harness.Cluster) {
	wantUsed(t, c.Nodes[0], users("flushed"), 1)
	harness.Check(t, c.Nodes[1].ClientFor(t).FlushAll(t.Context()).Err())
	if keys := keysByNode(t, c); slices.Max(keys) != 0 {
		t.Errorf("after FLUSHALL the nodes have %v keys", keys)
	}
	crash(t, c, c.Nodes[2])
	wantUsed(t, c.Nodes[0], users("flushed"), 1)
}
