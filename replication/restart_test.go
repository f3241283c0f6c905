package replication_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/node"
	"github.com/ringlimit/ringlimit/node/nodetest"
	"github.com/ringlimit/ringlimit/ring"
)

func TestCountDoesNotGrowByGracefulRestarts(t *testing.T) {
	dir, partition := t.TempDir(), ring.PartitionOf(ring.Slot([]byte("alice")))
	origins := map[uint64]bool{}
	for run := range 3 {
		n, _ := nodetest.StartWith(t, func(c *node.Config) {
			c.Cluster.Name, c.Cluster.Dir, c.Cluster.SnapshotInterval = "lone", dir, time.Hour
		})
		nodetest.Expect(t, fmt.Sprintf("RATELIMIT alice s LIMIT 9/calendar~year => 1 9 %d .*", 8-run), n)
		shard := n.Table.Shard(partition)
		shard.Lock(n.Clock.NowMs())
		origins[shard.Origin()] = true
		shard.Unlock()
		n.Cluster.Leave(t.Context())
		if err := n.Close(); err != nil {
			t.Fatal(err)
		}
	}
	if len(origins) != 1 {
		t.Errorf("it has parts of %d origins", len(origins))
	}
}
