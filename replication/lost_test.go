package replication_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/node"
	"github.com/ringlimit/ringlimit/node/nodetest"
	"github.com/ringlimit/ringlimit/node/status"
	"github.com/ringlimit/ringlimit/ringbuf"
)

// doubts counts the partitions that the nodes decide for, by their doubt.
func doubts(nodes ...*node.Node) (counts [ringbuf.StartedEmpty + 1]int) {
	for _, n := range nodes {
		for i := range n.Table.Shards() {
			shard := n.Table.Shard(i)
			shard.Lock(n.Clock.NowMs())
			if n.Cluster.Decides(i, n.Clock.NowMs()) {
				counts[shard.Doubt()]++
			}
			shard.Unlock()
		}
	}
	return counts
}

func TestMemberThatStopsWithTheOnlyCopyIsMissedUntilItIsForgotten(t *testing.T) {
	var nodes []*node.Node
	var seeds []string
	for range 3 {
		n, _ := nodetest.StartWith(t, func(c *node.Config) { c.Cluster.Seeds, c.Cluster.Replicas = seeds, 0 })
		nodes, seeds = append(nodes, n), append(seeds, n.Cluster.Addr)
	}
	a, b, name, partitions := nodes[0], nodes[1], nodes[2].Cluster.Name, nodes[0].Table.Shards()
	whole := func() bool {
		return doubts(nodes...)[ringbuf.Whole] == partitions && status.Gaps(a.Status.All()) == nil
	}
	nodetest.Await(t, "the cluster to settle", func() bool {
		return !slices.ContainsFunc(nodes, func(n *node.Node) bool { return !n.Cluster.Status().Settled }) && whole()
	})
	nodetest.Expect(t, "RATELIMIT.FORGET "+name+" => ERR the member .* is running\n"+
		"RATELIMIT.FORGET nobody => ERR no node is missing a member named .nobody.", a)

	itsOwn := nodes[2].Cluster.Status().Primaries
	_ = nodes[2].Close()
	nodetest.Await(t, "the doubts", func() bool { return doubts(a, b) == [...]int{0, partitions - itsOwn, itsOwn} })
	gaps := status.Gaps(a.Status.All())
	if len(gaps) != 2 || !strings.Contains(gaps[0], name+" is out of reach") || !strings.Contains(gaps[1], "started empty") {
		t.Errorf("the gaps are %q", gaps)
	}
	nodetest.Expect(t, "RATELIMIT.FORGET "+name+" => OK", b)
	nodetest.Await(t, "the doubts to end", whole)
}
