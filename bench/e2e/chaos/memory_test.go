package chaos

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/bench/harness"
)

func wantNoEviction(t *testing.T, nodes ...*harness.Node) {
	t.Helper()
	for _, n := range nodes {
		if evicted := infoNumber(t, n, "evicted_keys"); evicted > 0 {
			t.Errorf("%s has evicted %d live keys", n.Addr(), evicted)
		}
	}
}

// wantLackOfRoomReported looks in a node's log, its INFO and the output of `ringlimit status`.
func wantLackOfRoomReported(t *testing.T, n *harness.Node) {
	t.Helper()
	harness.Check(t, n.WaitLog("no room for some of its partitions"))
	if infoNumber(t, n, "cluster_partitions_without_room") == 0 {
		t.Error("INFO reports no lack of room")
	}
	status, err := exec.Command(harness.BinaryFor(t, "ringlimit"), "status", "--addr", n.Addr()).CombinedOutput()
	if !strings.Contains(string(status), "has no room for") {
		t.Errorf("status says, with error %v:\n%s", err, status)
	}
}

func TestRollingRestartAtSeventyPercentOfMemory(t *testing.T) {
	onlyInLongForm(t)
	const maxBytes = 32 << 20
	c := harness.ClusterFor(t, 3, harness.Options{Args: []string{"--maxmemory", "32mb"}})
	var filled []ledger
	for infoNumber(t, c.Nodes[0], "used_memory") < maxBytes*7/10 {
		l := ledger{t, fmt.Sprintf("%04d-", len(filled)), 20_000}
		l.charge(c.Nodes[0], monthly, 1)
		filled = append(filled, l)
	}
	for i, n := range c.Nodes {
		wantNoEviction(t, n)
		from := time.Now()
		harness.Check(t, n.Stop())
		t.Logf("stopped in %v", time.Since(from))
		if i == 0 { // after that, go on as soon as a node is ready, as an orchestrator does
			harness.Check(t, c.WaitSettled())
			wantLackOfRoomReported(t, c.Nodes[1])
		}
		harness.Check(t, n.Start())
		t.Logf("ready again after %v", time.Since(from))
	}
	awaitAllCopies(t, c)
	wantNoEviction(t, c.Nodes...)
	for _, l := range filled {
		l.wantUsed(c.Nodes[0], monthly, 1)
	}
	t.Logf("%d keys", len(filled)*filled[0].size)
}

func TestSmallNodeJoinsAndLeaves(t *testing.T) {
	onlyInLongForm(t)
	c := harness.ClusterFor(t, 3, harness.Options{})
	keys := ledger{t, "users", 803_000}
	keys.charge(c.Nodes[0], monthly, 1)

	small, err := c.Add()
	harness.Check(t, err)
	small.Args = append(small.Args, "--maxmemory", "16mb")
	harness.Check(t, small.Start())
	harness.Check(t, c.WaitSettled())
	wantLackOfRoomReported(t, small)
	wantNoEviction(t, small)
	harness.Check(t, small.Stop())

	awaitAllCopies(t, c)
	keys.wantUsed(c.Nodes[0], monthly, 1)
}

func awaitAllCopies(t *testing.T, c *harness.Cluster) {
	t.Helper()
	harness.Check(t, harness.Eventually(func() error {
		for _, n := range c.Running() {
			short, declined := infoNumber(t, n, "cluster_partitions_short"), infoNumber(t, n, "cluster_partitions_without_room")
			if short+declined > 0 {
				return fmt.Errorf("%s has %d partitions short of copies, and no room for %d", n.Addr(), short, declined)
			}
		}
		return nil
	}))
	harness.Check(t, c.WaitSettled())
}
