package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"
)

// privateVariable is set in a process that has a network namespace to itself.
const privateVariable = "BENCH_PRIVATE_NETWORK"

// EnterPrivateNetwork is for TestMain. Where it can, it starts the tests afresh in a network of their own, so that
// bridges never touch the machine's and vanish with the process. It first builds the named programs, while modules
// can still be downloaded.
func EnterPrivateNetwork(programs ...string) (err error) {
	probe := exec.Command("unshare", "--net", "ip", "link", "set", "lo", "up")
	if possible := os.Getenv(privateVariable) == "" && probe.Run() == nil; !possible {
		return nil
	}
	var path string
	for _, name := range programs {
		if path, err = Binary(name); err != nil {
			return err
		}
	}
	args := append([]string{probe.Path, "--net", "sh", "-c", `ip link set lo up && exec "$@"`, "sh"}, os.Args...)
	return syscall.Exec(probe.Path, args, append(os.Environ(), privateVariable+"=1", BinDirVariable+"="+filepath.Dir(path)))
}

// BridgeFor makes a bridge, on which this process has an address such as "10.0.0.1/24", and returns its name.
func BridgeFor(t testing.TB, address string) string {
	t.Helper()
	if os.Getenv(privateVariable) == "" {
		Missing(t, "root, unshare and ip, to make network namespaces")
	}
	name := "bridge" + strconv.Itoa(PortFor(t))
	Shell(t, nil, "ip link add %[1]s type bridge && ip addr add %[2]s dev %[1]s && ip link set %[1]s up", name, address)
	t.Cleanup(func() { Shell(t, nil, "ip link del %s", name) })
	return name
}

// HostFor makes a namespace with that address on a bridge, and returns the command that enters it.
func HostFor(t testing.TB, bridge, address string) []string {
	t.Helper()
	holder := ProcessFor(t, Command{Args: []string{"unshare", "--net", "sh", "-c", "echo made; exec sleep infinity"}})
	Check(t, holder.WaitLog("made"))
	enter := []string{"nsenter", "--net", "--target", strconv.Itoa(holder.PID())}
	Shell(t, nil, "ip link add veth%[1]d master %[2]s up type veth peer name eth0 netns %[1]d", holder.PID(), bridge)
	Shell(t, enter, "ip link set lo up && ip addr add %s dev eth0 && ip link set eth0 up", address)
	return enter
}

// Shell runs a formatted script to its end, behind the command enter if there is one, and returns its output.
func Shell(t testing.TB, enter []string, format string, values ...any) string {
	t.Helper()
	args := slices.Concat(enter, []string{"sh", "-c", fmt.Sprintf(format, values...)})
	out, err := exec.Command(args[0], args[1:]...).CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v\n%s", args, err, out)
	}
	return string(out)
}
