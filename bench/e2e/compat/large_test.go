package compat

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/bench/harness"
)

func TestLibrariesAtLargeSizesGetRedisAnswers(t *testing.T) {
	t.Parallel()
	s := startServers(t)
	for _, c := range []struct {
		script, library string
		database        int
		want            string
	}{
		{"heavy.py", "django_rest_framework", 0, "10"},
		{"heavy.py", "pyrate_limiter", 0, "True False True False 108000"},
		{"heavy.py", "limits", 0, "True False 100000 True"},
		{"heavy.js", "graphql", 0, "true true false"},
		{"heavy.js", "analytics", 1, "3001 4 2 alice 2 3004 2"},
		{"heavy.js", "denyLists", 2, "denyList denyList 50001 true denyList 10.0.0.1 mallory"},
	} {
		t.Run(c.library, func(t *testing.T) {
			interpreter := "node"
			if filepath.Ext(c.script) == ".py" {
				interpreter = "python3"
				needPython(t, strings.TrimPrefix(c.library, "django_"))
			} else {
				needJavaScript(t, "graphql-rate-limit")
			}
			for _, where := range []string{"redis", "cluster"} {
				url := fmt.Sprintf("redis://%s/%d", s.addrs()[where], c.database)
				cmd := exec.CommandContext(t.Context(), harness.Need(t, interpreter), "testdata/"+c.script, c.library, url)
				cmd.Stderr = t.Output()
				if got, err := cmd.Output(); strings.TrimSpace(string(got)) != c.want {
					t.Errorf("%s: got %q and error %v, want %q", where, got, err, c.want)
				}
			}
		})
	}
}

// Every way to store the longest value is tried through both nodes, so that one of them forwards it. The writes come faster
// than one partition's journal is taken.
func TestTheLongestValuesTravelEverywhere(t *testing.T) {
	long := strings.Repeat("0123456789abcde\n", 4<<20/16)
	cluster := harness.ClusterFor(t, 2, harness.Options{})
	var reads [][]string
	for i, n := range cluster.Nodes {
		key := func(name string) string { return fmt.Sprint("{k}", name, i) }
		got := dial(t, n.Addr(), "2").send(
			[]string{"SET", key("text"), long, "EX", "1000"}, []string{"HSET", key("hash"), "f", long},
			[]string{"MULTI"}, []string{"RPUSH", key("list"), "first", long}, []string{"EXEC"},
			[]string{"EVAL", "return redis.call('set', KEYS[1], ARGV[1])", "1", key("given"), long},
			[]string{"EVAL", "return redis.call('set', KEYS[1], redis.call('get', KEYS[1]):sub(1, -2) .. '\\n')", "1", key("given")})
		if got := strings.Join(got, " "); got != "+OK :1 +OK +QUEUED *1 :2 +OK +OK" {
			t.Fatalf("got %.300q", got)
		}
		reads = append(reads, []string{"GET", key("text")}, []string{"HGET", key("hash"), "f"}, []string{"LINDEX", key("list"), "1"},
			[]string{"EVAL", "return redis.call('get', KEYS[1])", "1", key("given")})
	}
	check := func(from string, n *harness.Node) {
		for i, got := range dial(t, n.Addr(), "2").send(reads...) {
			if got != "$"+long {
				t.Errorf("from %s, %q: got %d bytes, %.100q", from, reads[i], len(got), got)
			}
		}
	}
	check("the first node", cluster.Nodes[0])
	check("the second node", cluster.Nodes[1])

	backup, restored := filepath.Join(t.TempDir(), "backup"), harness.NodeFor(t, harness.Options{})
	_, err := cluster.Nodes[0].Operate("backup", backup)
	harness.Check(t, err)
	_, err = restored.Operate("restore", backup)
	harness.Check(t, err)
	check("a backup", restored)
	harness.Check(t, restored.Restart())
	check("a snapshot", restored)

	for i, n := range cluster.Nodes { // one of them is the primary
		crash(t, cluster, n)
		check("a copy", cluster.Nodes[1-i])
		harness.Check(t, n.Start())
		harness.Check(t, cluster.WaitSettled())
	}

	dial(t, restored.Addr(), "2").do("SET", "logged", long)
	harness.LetCopiesCatchUp()
	restored.Kill()
	harness.Check(t, restored.Start())
	reads = [][]string{{"GET", "logged"}}
	check("the log", restored)
}

func TestAScriptCanReplyAWholeLog(t *testing.T) {
	const members = 20_000
	for _, n := range harness.ClusterFor(t, 2, harness.Options{}).Nodes {
		w := dial(t, n.Addr(), "2")
		w.do("EVAL", "for i = 1, ARGV[1] do redis.call('zadd', KEYS[1], i, 'member' .. i) end", "1", "log", fmt.Sprint(members))
		got := w.do("EVAL", "return redis.call('zrange', KEYS[1], 0, -1)", "1", "log")
		if !strings.HasPrefix(got, fmt.Sprint("*", members, " $member1 ")) || got != w.do("ZRANGE", "log", "0", "-1") {
			t.Errorf("got %d bytes, %.100q", len(got), got)
		}
	}
}
