package chaos

import (
	"fmt"
	"log"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9/logging"

	"github.com/ringlimit/ringlimit/bench/harness"
)

func TestMain(m *testing.M) {
	logging.Disable()
	if err := harness.EnterPrivateNetwork("ringlimit"); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

// network is a scenario whose nodes each have a host of their own on one bridge.
type network struct {
	*scenario
	subnet, bridge string
}

// bridges numbers the subnets, since the kernel takes a while to clear an earlier test's away.
var bridges int

func newNetwork(t *testing.T, size int) network {
	harness.Need(t, "nft")
	bridges++
	subnet := fmt.Sprintf("10.77.%d.", bridges)
	bridge := harness.BridgeFor(t, subnet+"254/24")

	c := harness.ClusterFor(t, 0, harness.Options{Password: "chaos", Args: []string{"--cluster-secret", strings.Repeat("chaos", 8)}})
	w := network{&scenario{Cluster: c, t: t}, subnet, bridge}
	for range size {
		harness.Check(t, w.addHost().Start())
	}
	harness.Check(t, c.WaitSettled())
	w.scenario = under(t, c)
	return w
}

// addHost prepares one more node.
func (w network) addHost() *harness.Node {
	n, err := w.Add()
	w.check(err)
	n.Host = w.subnet + strconv.Itoa(len(w.Nodes))
	n.Wrap = harness.HostFor(w.t, w.bridge, n.Host+"/24")
	harness.Shell(w.t, n.Wrap, "nft 'add table ip chaos; add chain ip chaos input { type filter hook input priority 0; }'")
	return n
}

// drop silently discards the packets that go from some nodes to others.
func (w network) drop(from, to []*harness.Node) {
	var sources []string
	for _, n := range from {
		sources = append(sources, n.Host)
	}
	for _, n := range to {
		harness.Shell(w.t, n.Wrap, "nft 'add rule ip chaos input ip saddr { %s } drop'", strings.Join(sources, ", "))
	}
}

func (w network) cut(these, those []*harness.Node) {
	w.drop(these, those)
	w.drop(those, these)
}

func (w network) heal() {
	w.note("heal")
	for _, n := range w.Nodes {
		harness.Shell(w.t, n.Wrap, "nft flush chain ip chaos input")
	}
}
