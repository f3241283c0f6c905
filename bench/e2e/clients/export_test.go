package clients

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// setPlan gives a rule to the policy "plan", which counts accounts.
func setPlan(t *testing.T, n *harness.Node, limit string, scope ...any) {
	callAll(t, n, "RATELIMIT.POLICY SET plan PER account")
	args := append([]any{"RATELIMIT.RULE", "SET", "POLICY", "plan", "LIMIT", limit}, scope...)
	harness.Check(t, n.ClientFor(t).Do(t.Context(), args...).Err())
}

// wantIncomplete runs an export that must name these members, and exit with 3.
func wantIncomplete(t *testing.T, n *harness.Node, missing []*harness.Node, args ...string) harness.Output {
	t.Helper()
	out, _ := n.Operate(args...)
	if out.Status != 3 {
		t.Errorf("%v gave %+v", args, out)
	}
	for _, m := range missing {
		wantText(t, out.Stderr, m.Name, "may be missing", "--partial")
	}
	return out
}

func TestExportsSayThatPeersAreDown(t *testing.T) {
	t.Parallel()
	c := sampleCluster(t, []string{"asked", "first-lost", "second-lost"})
	for _, n := range c.Nodes {
		n.Args = []string{"--join-wait", "200ms"}
		harness.Check(t, n.Start())
	}
	harness.Check(t, c.WaitSettled())
	asked, lost, dir := c.Nodes[0], c.Nodes[1:], t.TempDir()
	setPlan(t, asked, "1000/calendar year")
	callAll(t, asked, "RATELIMIT a# s COST 5", "RATELIMIT b# s COST 5", "RATELIMIT c# s COST 5")
	nightly := filepath.Join(dir, "nightly")
	mustOperate(t, asked, "backup", nightly)
	whole, err := os.ReadFile(nightly)
	harness.Check(t, err)
	harness.LetCopiesCatchUp()
	for _, n := range lost {
		harness.Check(t, n.Freeze()) // so that neither can copy the other's partitions
	}
	for _, n := range lost {
		n.Kill()
	}

	for range 2 { // a restart does not make it forget
		wantText(t, wantIncomplete(t, asked, lost, "usage", "--policy", "plan").Stdout, ",5\n")
		harness.Check(t, asked.Restart())
	}
	wantText(t, mustOperate(t, asked, "usage", "--policy", "plan", "--partial"), ",5\n", lost[0].Name)
	client := asked.ClientFor(t)
	wantError(t, client.Do(t.Context(), "RATELIMIT.USAGE", "plan", 0).Err(), "INCOMPLETE")
	wantError(t, client.Do(t.Context(), "RATELIMIT.BACKUP", "READ", 0, "").Err(), "INCOMPLETE")

	wantText(t, wantIncomplete(t, asked, lost, "backup", nightly).Stderr, "nightly.partial")
	if now, _ := os.ReadFile(nightly); string(now) != string(whole) {
		t.Error("a backup that may lack counts has replaced a whole one")
	}
	wantIncomplete(t, asked, lost, "backup", filepath.Join(dir, "new"))
	mustOperate(t, asked, "backup", nightly, "--partial")
	target := harness.NodeFor(t, harness.Options{})
	for _, name := range []string{"nightly.partial", "new", "nightly"} {
		wantText(t, mustOperate(t, target, "restore", filepath.Join(dir, name)), "When the backup was taken", lost[0].Name)
	}

	for _, n := range lost {
		harness.Check(t, n.Launch())
	}
	harness.Check(t, harness.Eventually(func() error { // the first export that succeeds must be whole
		rows, err := asked.Usage("plan")
		if err == nil && len(rows) != 3*sampleUsers {
			t.Fatalf("an export that claims to be whole has %d rows of %d", len(rows), 3*sampleUsers)
		}
		return err
	}))
}
