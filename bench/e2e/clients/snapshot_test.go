package clients

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/bench/harness"
)

func TestCountsSurviveARestartAndAgeMeanwhile(t *testing.T) {
	t.Parallel()
	n := harness.NodeFor(t, harness.Options{})
	call := []any{"RATELIMIT", "alice", "search", "LIMIT", 1, "1d"}
	decide(t, n.ClientFor(t), call...)
	hitBy := time.Now()
	harness.Check(t, n.Stop())
	time.Sleep(500 * time.Millisecond)
	harness.Check(t, n.Start())

	left := (24*time.Hour - time.Since(hitBy)).Milliseconds()
	const allowedLateMS = 100
	if d := decide(t, n.ClientFor(t), call...); d.Allowed || d.RetryAfterMS > left+allowedLateMS {
		t.Errorf("got %+v, want a denial for another %d ms", d, left)
	}
}

// No periodic snapshot is due, and every node might crash at any moment.
func TestCountsStayOnDiskWhileTheyMove(t *testing.T) {
	t.Parallel()
	c := harness.ClusterFor(t, 1, harness.Options{Args: []string{"--snapshot-interval", "1h", "--join-wait", "100ms"}})
	giver, names := c.Nodes[0], users("moved")
	wantUsed(t, giver, names, 1)
	harness.Check(t, giver.Restart())
	harness.Check(t, c.Grow(1))
	harness.Check(t, giver.Stop())
	harness.Check(t, folderHas(giver, names))

	taker := c.Nodes[1]
	harness.Check(t, taker.WaitFor(func() error { return folderHas(taker, names) }))
	taker.Kill()
	harness.Check(t, taker.Start())
	wantUsed(t, taker, names, 2)
}

func folderHas(n *harness.Node, names []string) error {
	logs, _ := filepath.Glob(filepath.Join(n.Dir, "log.*"))
	var content []byte
	for _, path := range append(logs, n.SnapshotFile()) {
		file, _ := os.ReadFile(path) // either kind may be missing
		content = append(content, file...)
	}
	for _, name := range names {
		if !bytes.Contains(content, []byte(name)) {
			return fmt.Errorf("%s lacks %s", n.Dir, name)
		}
	}
	return nil
}

func TestDamagedSnapshotIsKeptAside(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]func([]byte) []byte{
		"cut short":   func(b []byte) []byte { return b[:len(b)/2] },
		"flipped bit": func(b []byte) []byte { b[len(b)/2] ^= 1; return b },
		"other file":  func([]byte) []byte { return []byte("REDIS0011") },
		"empty":       func([]byte) []byte { return nil },
	} {
		t.Run(name, func(t *testing.T) {
			n := harness.NodeFor(t, harness.Options{})
			wantUsed(t, n, users("before"), 1)
			harness.Check(t, n.Stop())
			content, err := os.ReadFile(n.SnapshotFile())
			harness.Check(t, err)
			content = damage(content)
			harness.Check(t, os.WriteFile(n.SnapshotFile(), content, 0o600))

			harness.Check(t, n.Start())
			harness.Check(t, n.WaitLog("damaged"))
			wantText(t, n.Log(), n.SnapshotFile())
			wantUsed(t, n, users("after"), 1)
			harness.Check(t, n.Restart())
			wantUsed(t, n, users("after"), 2)
			wantFileWith(t, n.SnapshotFile()+"?*", content)
			wantExportsInDoubtUntilRemoved(t, n)
		})
	}
}

func wantExportsInDoubtUntilRemoved(t *testing.T, n *harness.Node) {
	t.Helper()
	aside, err := filepath.Glob(n.SnapshotFile() + ".damaged-*")
	harness.Check(t, err)
	exports := [][]string{{"usage", "--policy", "default"}, {"backup", filepath.Join(t.TempDir(), "backup")}}
	for _, export := range exports {
		if out, _ := n.Operate(export...); out.Status != 3 || !strings.Contains(out.Stderr, aside[0]) {
			t.Errorf("%s exits with %d, and says %q", export[0], out.Status, out.Stderr)
		}
	}
	harness.Check(t, os.Remove(aside[0]))
	for _, export := range exports {
		_, err := n.Operate(export...)
		harness.Check(t, err)
	}
}

func wantFileWith(t *testing.T, pattern string, want []byte) {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	harness.Check(t, err)
	if !slices.ContainsFunc(paths, func(path string) bool {
		content, err := os.ReadFile(path)
		return err == nil && bytes.Equal(content, want)
	}) {
		t.Errorf("none of %q has the damaged content", paths)
	}
}

func TestFailingSnapshotsDoNotStopDecisions(t *testing.T) {
	t.Parallel()
	n := harness.NodeFor(t, harness.Options{Args: []string{"--snapshot-interval", "50ms"}})
	// A file in the directory's place fails every write, even for root.
	harness.Check(t, os.Rename(n.Dir, filepath.Join(t.TempDir(), "moved")))
	harness.Check(t, os.WriteFile(n.Dir, nil, 0o600))
	wantUsed(t, n, users("u"), 1)
	harness.Check(t, n.WaitLog("not a directory"))
	wantUsed(t, n, users("u"), 2)
}

func TestDirIsLocked(t *testing.T) {
	t.Parallel()
	n := harness.NodeFor(t, harness.Options{})
	wantRefusal(t, harness.Options{Dir: n.Dir}, n.Dir)
	n.Kill()
	harness.NodeFor(t, harness.Options{Dir: n.Dir}) // a crash leaves no stale lock
}
