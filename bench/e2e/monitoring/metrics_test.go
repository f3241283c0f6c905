package monitoring

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/bench/harness"
)

func TestMetricsFollowTheNode(t *testing.T) {
	rules := filepath.Join(t.TempDir(), "rules.yaml")
	harness.Check(t, os.WriteFile(rules, []byte("rules: [{service: export, limits: [2/1h], shadow: true}]"), 0o600))
	n := harness.NodeFor(t, harness.Options{Args: []string{"--rules", rules}})
	call(t, n, 5, "RATELIMIT", "{a}", "search", "AND", "a", "export")
	call(t, n, 1, "RATELIMIT", "a", "\xff\"\n")
	if n.ClientFor(t).Do(t.Context(), "XLEN", "a").Err() == nil {
		t.Fatal("XLEN is known")
	}
	awaitMetric(t, n, `ringlimit_decisions_total{result="allowed",service="search"} 5`)
	awaitMetric(t, n, `ringlimit_shadow_denied_total{service="export"} 3`)
	awaitMetric(t, n, `ringlimit_unknown_commands_total 1`)
	awaitMetric(t, n, `ringlimit_rules_stale 0`)
	harness.Check(t, os.WriteFile(rules, []byte("rules: [{"), 0o600))
	awaitMetric(t, n, `ringlimit_rules_stale 1`)

	_, metrics := get(t, n.URL("/metrics"))
	lint := exec.Command(harness.Need(t, "promtool"), "check", "metrics")
	lint.Stdin = strings.NewReader(metrics)
	if out, err := lint.CombinedOutput(); err != nil {
		t.Errorf("promtool: %v\n%s", err, out)
	}
}

func TestOnlyACrashCountsAsALoss(t *testing.T) {
	cluster := harness.ClusterFor(t, 3, harness.Options{})
	watcher, b, c := cluster.Nodes[0], cluster.Nodes[1], cluster.Nodes[2]
	b.Kill()
	awaitMetric(t, watcher, `ringlimit_members_lost{zone="b"} 1`)
	awaitMetric(t, watcher, `ringlimit_members{zone="b"} 0`)
	harness.Check(t, b.Start())
	awaitMetric(t, watcher, `ringlimit_members_lost{zone="b"} 0`)

	harness.Check(t, cluster.WaitSettled())
	b.Kill()
	awaitMetric(t, watcher, `ringlimit_members_lost{zone="b"} 1`)
	harness.NodeFor(t, harness.Options{Zone: "b", Join: []string{watcher.Addr()}})
	awaitMetric(t, watcher, `ringlimit_members_lost{zone="b"} 0`)

	harness.Check(t, c.Stop())
	harness.Check(t, watcher.WaitFor(func() error { return watcher.Settled(2) }))
	if _, metrics := get(t, watcher.URL("/metrics")); strings.Contains(metrics, `zone="c"`) {
		t.Errorf("a node that left is still counted:\n%s", metrics)
	}
}
