package clients

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ringlimit/ringlimit/bench/harness"
)

var backupKeys = flag.Int("backup-keys", 20_000, "how many keys are backed up while nodes come and go")

func TestRestoreAddsEachCountOnce(t *testing.T) {
	t.Parallel()
	source := harness.ClusterFor(t, 3, harness.Options{}).Nodes[0]
	target := harness.ClusterFor(t, 2, harness.Options{})
	callAll(t, source, "RATELIMIT.GROUP ADD pro user#", "RATELIMIT user# w LIMIT 100 1h COST 3", "INCRBY counter# 7", "SET text# of-#",
		"CL.THROTTLE bucket# 9 1 3600 4", "RATELIMIT.PROFILE SET USER user# plan pro", "RATELIMIT.STORED ADD plan")
	client := source.ClientFor(t)
	harness.Check(t, client.Do(t.Context(), "RATELIMIT.RULE", "SET", "GROUP", "pro", "LIMIT", "50/calendar year").Err())
	callAll(t, source, "RATELIMIT user# c COST 5")
	for i := range 20 { // too long for one command
		harness.Check(t, client.HSet(t.Context(), "large", i, strings.Repeat("x", 40_000)).Err())
	}
	want := func(n *harness.Node, hits int) {
		t.Helper()
		wantReplies(t, n, [2]string{"RATELIMIT.PEEK user# w LIMIT 100 1h", fmt.Sprintf("[1 100 %d ", 100-hits)},
			[2]string{"RATELIMIT.PEEK user# c", "[1 50 45 "}, [2]string{"GET counter#", "7"}, [2]string{"GET text#", "of-#"},
			[2]string{"CL.THROTTLE bucket# 9 1 3600 0", "[0 10 6 "}, [2]string{"HLEN large", "20"},
			[2]string{"RATELIMIT.PROFILE GET USER user#", "[plan pro]"}, [2]string{"RATELIMIT.STORED LIST", "[plan]"})
	}
	file := filepath.Join(t.TempDir(), "backup")
	wantText(t, mustOperate(t, source, "backup", file, "--json"), `{"counts":101,"rules":"saved"}`)

	callAll(t, target.Nodes[0], "RATELIMIT user# w LIMIT 100 1h", "INCR counter#")
	for range 2 {
		mustOperate(t, target.Nodes[0], "restore", file)
		want(target.Nodes[1], 3+1)
	}
	harness.LetCopiesCatchUp()
	target.Nodes[0].Kill()
	want(target.Nodes[1], 3+1)

	callAll(t, source, "RATELIMIT user# w LIMIT 100 1h COST 2")
	mustOperate(t, source, "restore", file)
	want(source, 3+2)
	for range 2 {
		callAll(t, source, "FLUSHALL", "RATELIMIT user# w LIMIT 100 1h")
		for range 2 {
			mustOperate(t, source, "restore", file)
			want(source, 3+1)
		}
	}
}

func TestRestoreRefusesWhatCouldLoseSomething(t *testing.T) {
	t.Parallel()
	source := harness.NodeFor(t, harness.Options{Args: []string{"--adminpass", "root"}})
	callAll(t, source, "INCR counter#")
	file := filepath.Join(t.TempDir(), "backup")
	wantFailure := func(n *harness.Node, cause string, args ...string) {
		t.Helper()
		if out, _ := n.Operate(args...); out.Status != 1 || !strings.Contains(out.Stderr, cause) {
			t.Errorf("%v: want an error that names %q, got %+v", args, cause, out)
		}
	}
	wantFailure(source, "--adminpass", "backup", file)
	if left, _ := os.ReadDir(filepath.Dir(file)); len(left) > 0 {
		t.Errorf("a failed backup left %v", left)
	}
	mustOperate(t, source, "backup", file, "--adminpass", "root")
	wantFailure(source, "--adminpass", "restore", file)

	target := harness.NodeFor(t, harness.Options{})
	callAll(t, target, "RATELIMIT.RULE SET SERVICE login LIMIT 5 1h")
	wantFailure(target, "--keep-rules", "restore", file)
	content, err := os.ReadFile(file)
	harness.Check(t, err)
	harness.Check(t, os.WriteFile(file+".cut", content[:len(content)-1], 0o600))
	wantFailure(target, "cut short", "restore", file+".cut", "--keep-rules")
	wantReplies(t, target, [2]string{"EXISTS counter#", "0"})

	mustOperate(t, target, "restore", file, "--keep-rules")
	wantReplies(t, target, [2]string{"GET counter#", "1"}, [2]string{"RATELIMIT.PEEK a login", "[1 5 "})
	mustOperate(t, target, "restore", file, "--replace-rules")
	wantReplies(t, target, [2]string{"RATELIMIT.PEEK a login", "[1 100 "})
}

// callEach sends a command for each of many users, and wants each to have one hit.
// The first 10,000 share a tag, so that one partition takes many pieces.
func callEach(t *testing.T, n *harness.Node, command string) {
	client := n.ClientFor(t)
	for first := 0; first < *backupKeys; first += 1000 {
		pipe := client.Pipeline()
		for i := first; i < first+1000; i++ {
			tag := map[bool]string{true: "{tag}"}[i < 10_000]
			pipe.Do(t.Context(), command, fmt.Sprintf("%s%012d", tag, i), "search", "LIMIT", 9, "1h")
		}
		cmds, err := pipe.Exec(t.Context())
		harness.Check(t, err)
		for _, cmd := range cmds {
			if d, _ := harness.DecisionOf(cmd.(*redis.Cmd)); d.Used() != 1 {
				t.Fatalf("want one hit: %v", cmd)
			}
		}
	}
}

func TestBackupIsWholeWhileANodeLeaves(t *testing.T) {
	t.Parallel()
	c, file := harness.ClusterFor(t, 3, harness.Options{}), filepath.Join(t.TempDir(), "backup")
	callEach(t, c.Nodes[0], "RATELIMIT")
	harness.Check(t, c.Nodes[2].Signal(syscall.SIGTERM))
	target := harness.NewNodeFor(t, harness.Options{})
	timed := func(n *harness.Node, verb string) {
		start := time.Now()
		out := mustOperate(t, n, verb, file)
		t.Logf("%v: %s", time.Since(start), out)
	}
	timed(c.Nodes[0], "backup")
	harness.Check(t, target.Start())
	timed(target, "restore")
	callEach(t, target, "RATELIMIT.PEEK")
}
