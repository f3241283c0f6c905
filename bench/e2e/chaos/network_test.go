package chaos

import (
	"flag"
	"fmt"
	"log"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9/logging"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// TestMain runs more tests at once than there may be cores, as those that run side by side mostly wait.
func TestMain(m *testing.M) {
	logging.Disable()
	_ = flag.Set("test.parallel", "4") // -parallel still overrides it
	if err := harness.EnterPrivateNetwork("ringlimit", "ringlimit-gateway"); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

// A lan is a bridge on which each node has a host of its own. This process reaches them all, whatever is cut.
type lan struct {
	t              *testing.T
	subnet, bridge string
	nodes          []*harness.Node
}

// bridges numbers the subnets, since the kernel takes a while to clear an earlier test's away.
var bridges atomic.Int32

const lanPassword = "chaos"

func newLAN(t *testing.T) *lan {
	harness.Need(t, "nft")
	subnet := fmt.Sprintf("10.77.%d.", bridges.Add(1))
	return &lan{t: t, subnet: subnet, bridge: harness.BridgeFor(t, subnet+"254/24")}
}

// add prepares one more node of a cluster, with a host, and the secrets that it needs beyond loopback.
func (l *lan) add(c *harness.Cluster) *harness.Node {
	n, err := c.Add()
	harness.Check(l.t, err)
	l.nodes = append(l.nodes, n)
	n.Host, n.Password = l.subnet+strconv.Itoa(len(l.nodes)), lanPassword
	n.Args = append(n.Args, "--cluster-secret", strings.Repeat("chaos", 8))
	n.Wrap = harness.HostFor(l.t, l.bridge, n.Host+"/24")
	harness.Shell(l.t, n.Wrap, "nft 'add table ip chaos; add chain ip chaos input { type filter hook input priority 0; }'")
	return n
}

// drop silently discards the packets that go from some nodes to others.
func (l *lan) drop(from, to []*harness.Node) {
	var sources []string
	for _, n := range from {
		sources = append(sources, n.Host)
	}
	for _, n := range to {
		harness.Shell(l.t, n.Wrap, "nft 'add rule ip chaos input ip saddr { %s } drop'", strings.Join(sources, ", "))
	}
}

func (l *lan) cut(these, those []*harness.Node) {
	l.drop(these, those)
	l.drop(those, these)
}

func (l *lan) heal() {
	for _, n := range l.nodes {
		harness.Shell(l.t, n.Wrap, "nft flush chain ip chaos input")
	}
}

// network is a scenario on a lan.
type network struct {
	*scenario
	lan *lan
}

func newNetwork(t *testing.T, size int) network {
	l, c := newLAN(t), harness.ClusterFor(t, 0, harness.Options{})
	for range size {
		harness.Check(t, l.add(c).Start())
	}
	harness.Check(t, c.WaitSettled())
	return network{under(t, c), l}
}

func (w network) heal() {
	w.note("heal")
	w.lan.heal()
}
