package monitoring

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/bench/harness"
)

func TestDenialsShowInTopLogsAndMetrics(t *testing.T) {
	const odd = "\xff\x1b[2J\r\n"
	nodes := harness.ClusterFor(t, 3, harness.Options{}).Nodes
	for i := range 12 { // enough users to fall on every node
		call(t, nodes[i%3], 3+i, "RATELIMIT", fmt.Sprint("user", i), "search", "LIMIT", 2, "1h")
	}
	call(t, nodes[0], 40, "RATELIMIT", "{"+odd+"}", "search", "AND", odd, odd+"service", "LIMIT", 0, "1m")
	call(t, nodes[0], 50, "RATELIMIT.PEEK", "curious", "search", "LIMIT", 0, "1m")

	for _, n := range nodes {
		rows, err := n.ClientFor(t).Do(t.Context(), "RATELIMIT.TOP", "count", 100).Slice()
		harness.Check(t, err)
		want := []string{odd + " " + odd + "service 40 0 60000 -1 "}
		for i := 11; i >= 0; i-- {
			want = append(want, fmt.Sprintf("user%d search %d 2 3600000 3", i, i+1))
		}
		for i := range max(len(rows), len(want)) {
			if len(rows) != len(want) || !strings.HasPrefix(fmt.Sprint(rows[i])[1:], want[i]) {
				t.Fatalf("%s gave %q", n.Addr(), rows)
			}
		}
		if _, metrics := get(t, n.URL("/metrics")); strings.Contains(metrics, "user1") || !strings.Contains(metrics, "ringlimit_ready 1") {
			t.Errorf("the metrics hold a user, or are broken:\n%s", metrics)
		}
	}
	for args, want := range map[string]string{
		"-n 1":                         `\n"\\xff\\x1b\[2J\\r\\n" +"\\xff.*service" +40 +0/1m +never +\d+s ago\n$`,
		"-n 1 --service search --json": `^\[\{"user":"user11","service":"search","denied":12,"limit":2,[^}]*\}\]\n$`,
		"--service nothing":            `^Nobody`,
		"-n 0":                         `COUNT '0' must be from 1 to 1000`,
	} {
		out, _ := exec.Command(harness.BinaryFor(t, "ringlimit"), strings.Fields("top --addr "+nodes[1].Addr()+" "+args)...).CombinedOutput()
		if !regexp.MustCompile(want).Match(out) {
			t.Errorf("top %s printed\n%s", args, out)
		}
	}
	harness.Check(t, harness.Eventually(func() error {
		if counts := loggedDenials(t, nodes); len(counts) != 13 || counts["user11"] != 12 || counts[fmt.Sprintf("%q", odd)] != 40 {
			return fmt.Errorf("the logs have %v", counts)
		}
		return nil
	}))
}

// loggedDenials also checks that every line of the logs is JSON.
func loggedDenials(t *testing.T, nodes []*harness.Node) map[string]int {
	counts := map[string]int{}
	for _, n := range nodes {
		for text := range strings.Lines(n.Log()) {
			var line struct {
				Msg, User string
				Count     int
			}
			if harness.Check(t, json.Unmarshal([]byte(text), &line)); line.Msg == "throttled" {
				counts[line.User] += line.Count
			}
		}
	}
	return counts
}
