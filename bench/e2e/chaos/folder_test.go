package chaos

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// No snapshot is due, so all that comes back is from the log.
func TestCrashOfEveryNodeCostsOnlyTheLastWrites(t *testing.T) {
	for _, size := range []int{1, 3} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			s := newScenario(t, size, "--snapshot-interval", "1h")
			for range 2 {
				s.crash(s.Nodes...)
				s.start(s.Nodes...)
				s.settle()
			}
			s.verify(forever)
		})
	}
}

func TestCrashesDuringSnapshots(t *testing.T) {
	onlyInLongForm(t)
	const crowd = 300_000 // so that a snapshot is nearly always under way
	s := newScenario(t, 1, "--snapshot-interval", "10ms")
	s.crowd("RATELIMIT", crowd)
	for i := range 8 {
		time.Sleep(calm/2 + time.Duration(i)*13*time.Millisecond)
		s.crash(s.Nodes...)
		s.start(s.Nodes...)
	}
	s.crowd("RATELIMIT.PEEK", crowd)
	s.verify(forever)
}

func TestFolderRemovedUnderRunningNodes(t *testing.T) {
	onlyInLongForm(t)
	s := newScenario(t, 2, "--snapshot-interval", "1h")
	for _, n := range s.Nodes {
		s.check(os.RemoveAll(n.Dir))
	}
	s.awaitSnapshots()
	for _, n := range s.Nodes {
		s.check(n.WaitFor(func() error { // the members are saved on a timer of their own
			_, err := os.Stat(filepath.Join(n.Dir, "members.json"))
			return err
		}))
		n.Join = nil // they must find each other by the members that they have saved again
	}
	s.crash(s.Nodes...)
	s.start(s.Nodes...)
	s.verify(forever)
}

func TestFullDiskIsReportedAndOutlived(t *testing.T) {
	onlyInLongForm(t)
	// The node gets a small disk of its own, which the test reaches through the node's view of the file system.
	harness.Need(t, "unshare")
	dir := t.TempDir()
	holder := harness.ProcessFor(t, harness.Command{Args: []string{
		"unshare", "--mount", "sh", "-c", `mount -t tmpfs -o size=8m small "$0" && echo mounted && exec sleep 600`, dir,
	}})
	if holder.WaitLog("mounted") != nil {
		harness.Missing(t, "the right to mount")
	}
	small := filepath.Join("/proc", fmt.Sprint(holder.PID()), "root", dir)
	s := under(t, harness.ClusterFor(t, 1, harness.Options{Dir: small, Args: []string{"--snapshot-interval", "1h"}}))
	n, filler := s.Nodes[0], filepath.Join(small, "filler")

	if os.WriteFile(filler, make([]byte, 8<<20), 0o600) == nil {
		t.Fatal("the disk did not fill")
	}
	s.awaitLogLeavingOut(n, "any-writes")
	time.Sleep(calm)
	if stall := s.longestStallSoFar(); stall > crashStall {
		t.Errorf("a call stalled for %v", stall)
	}
	s.check(os.Remove(filler))
	s.awaitLogLeavingOut(n, "none")
	s.crash(n)
	s.start(n)
	s.verify(forever)
}

func (s *scenario) longestStallSoFar() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.longestStall()
}

func (s *scenario) awaitLogLeavingOut(n *harness.Node, want string) {
	s.t.Helper()
	s.check(n.WaitFor(func() error {
		info, err := n.Info("persistence")
		if err == nil && info["log_leaves_out"] != want {
			err = fmt.Errorf("the log leaves out %q, want %q", info["log_leaves_out"], want)
		}
		return err
	}))
}

func TestNewerFormatRefusesToStart(t *testing.T) {
	n := harness.NewNodeFor(t, harness.Options{})
	const newer = "ringlimit snapshot 99 \"\"\n"
	harness.Check(t, os.WriteFile(n.SnapshotFile(), []byte(newer), 0o600))
	harness.Check(t, n.Launch())
	if n.Wait() == nil || !strings.Contains(n.Log(), "snapshot format 99") {
		t.Errorf("the node wrote:\n%s", n.Log())
	}
	if content, _ := os.ReadFile(n.SnapshotFile()); string(content) != newer {
		t.Errorf("the file now holds %q", content)
	}
}
