package chaos

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9/logging"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// privateVariable is set in a test process that has a network namespace to itself.
const privateVariable = "CHAOS_PRIVATE_NETWORK"

// TestMain moves the tests into a network of their own where it can, so that bridges and
// filters never touch the machine's, and vanish with the process.
func TestMain(m *testing.M) {
	logging.Disable()
	if os.Getenv(privateVariable) == "" && exec.Command("unshare", "--net", "ip", "link", "set", "lo", "up").Run() == nil {
		log.Fatal(restartInPrivateNetwork())
	}
	m.Run()
}

func restartInPrivateNetwork() error {
	program, err := harness.Binary("ringlimit") // now, while modules can be downloaded
	if err != nil {
		return err
	}
	unshare, err := exec.LookPath("unshare")
	if err != nil {
		return err
	}
	args := append([]string{unshare, "--net", "sh", "-c", `ip link set lo up && exec "$@"`, "sh"}, os.Args...)
	env := append(os.Environ(), privateVariable+"=1", harness.BinDirVariable+"="+filepath.Dir(program))
	return syscall.Exec(unshare, args, env)
}

// network is a scenario whose nodes each have a host of their own on one bridge.
type network struct {
	*scenario
}

// bridges numbers the subnets, since the kernel takes a while to clear an earlier test's away.
var bridges int

func newNetwork(t *testing.T, size int) network {
	if os.Getenv(privateVariable) == "" {
		harness.Missing(t, "root, unshare and ip, to make network namespaces")
	}
	harness.Need(t, "nft")
	bridges++
	bridge, subnet := fmt.Sprint("bridge", bridges), fmt.Sprintf("10.77.%d.", bridges)
	shell(t, nil, "ip link add %[1]s type bridge && ip addr add %[2]s254/24 dev %[1]s && ip link set %[1]s up", bridge, subnet)

	c := harness.ClusterFor(t, 0, harness.Options{Password: "chaos", Args: []string{"--cluster-secret", strings.Repeat("chaos", 8)}})
	for i := range size {
		n, err := c.Add()
		harness.Check(t, err)
		n.Host = subnet + strconv.Itoa(i+1)
		n.Wrap = newHost(t, bridge, n.Host)
		harness.Check(t, n.Start())
	}
	harness.Check(t, c.WaitSettled())
	return network{under(t, c)}
}

// newHost makes a namespace with that address, and returns the command that enters it.
func newHost(t *testing.T, bridge, address string) []string {
	holder := harness.ProcessFor(t, harness.Command{Args: []string{"unshare", "--net", "sh", "-c", "echo made; exec sleep infinity"}})
	harness.Check(t, holder.WaitLog("made"))
	enter := []string{"nsenter", "--net", "--target", strconv.Itoa(holder.PID())}
	shell(t, nil, "ip link add veth%[1]d master %[2]s up type veth peer name eth0 netns %[1]d", holder.PID(), bridge)
	shell(t, enter, "ip link set lo up && ip addr add %s/24 dev eth0 && ip link set eth0 up", address)
	shell(t, enter, "nft 'add table ip chaos; add chain ip chaos input { type filter hook input priority 0; }'")
	return enter
}

func shell(t *testing.T, enter []string, format string, values ...any) {
	t.Helper()
	args := append(append([]string{}, enter...), "sh", "-c", fmt.Sprintf(format, values...))
	if out, err := exec.Command(args[0], args[1:]...).CombinedOutput(); err != nil {
		t.Fatalf("%q: %v\n%s", args, err, out)
	}
}

// drop silently discards the packets that go from some nodes to others.
func (w network) drop(from, to []*harness.Node) {
	var sources []string
	for _, n := range from {
		sources = append(sources, n.Host)
	}
	for _, n := range to {
		shell(w.t, n.Wrap, "nft 'add rule ip chaos input ip saddr { %s } drop'", strings.Join(sources, ", "))
	}
}

func (w network) cut(these, those []*harness.Node) {
	w.drop(these, those)
	w.drop(those, these)
}

func (w network) heal() {
	w.note("heal")
	for _, n := range w.Nodes {
		shell(w.t, n.Wrap, "nft flush chain ip chaos input")
	}
}
