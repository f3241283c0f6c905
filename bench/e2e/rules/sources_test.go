package rules

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/bench/harness"
	"github.com/ringlimit/ringlimit/node/rules/postgres/pgtest"
)

const users = 30 // enough that every node owns some

// eachUser runs a check on every user through every node.
func eachUser(t *testing.T, c *harness.Cluster, run checker, command, want string) {
	t.Helper()
	for _, n := range c.Running() {
		client := n.ClientFor(t)
		for i := range users {
			run(t, client, fmt.Sprintf("%s user%d search", command, i), want)
		}
	}
}

func TestChangeReachesEveryNodeAndKeepsCounts(t *testing.T) {
	for name, newSource := range sources {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			source := newSource(t)
			c := harness.ClusterFor(t, 3, from(source))
			setLimit := func(n int) {
				switch name {
				case "embedded":
					expect(t, c.Nodes[n%3].ClientFor(t), fmt.Sprintf("RATELIMIT.RULE SET SERVICE search LIMIT %d 1h", n), "OK")
				case "file":
					harness.Check(t, os.WriteFile(source, fmt.Appendf(nil, "rules: [{service: search, limits: %d/h}]", n), 0o600))
				case "postgres", "pgbouncer":
					harness.Check(t, pgtest.Exec(source, fmt.Sprintf(
						"DELETE FROM ringlimit_rules; INSERT INTO ringlimit_rules (service, limits) VALUES ('search', '%d/h')", n)))
				}
			}
			setLimit(3)
			eachUser(t, c, await, "RATELIMIT.PEEK", "[1 3 3 ")
			eachUser(t, c, expect, "RATELIMIT", "[1 3 ")
			eachUser(t, c, expect, "RATELIMIT", "[0 3 0 ")
			began := time.Now()
			setLimit(5)
			eachUser(t, c, await, "RATELIMIT.PEEK", "[1 5 2 ")
			t.Logf("in force everywhere after %v", time.Since(began))

			harness.Check(t, c.Grow(1))
			eachUser(t, c, expect, "RATELIMIT.PEEK", "[1 5 2 ")
			expect(t, c.Nodes[3].ClientFor(t), "RATELIMIT.RULE SET LIMIT 0 1s FOR 1h", "OK")
			eachUser(t, c, await, "RATELIMIT.PEEK", "[0 0 0 35") // a little under an hour
		})
	}
}

func TestEmbeddedWriteSurvivesACrash(t *testing.T) {
	t.Parallel()
	n := harness.NodeFor(t, harness.Options{})
	expect(t, n.ClientFor(t), "RATELIMIT.RULE SET LIMIT 7 1m", "OK")
	n.Kill()
	harness.Check(t, n.Start())
	expect(t, n.ClientFor(t), "RATELIMIT u s", "[1 7 6 0 60000 60000]")
}

func TestBadFileIsRefused(t *testing.T) {
	t.Parallel()
	path := writeFile(t, "rules:\n  - limits: 7/m\n")
	n := harness.NodeFor(t, from(path))
	harness.Check(t, os.WriteFile(path, []byte("rules:\n  - limit: 8/m\n"), 0o600))
	awaitInfo(t, n, "rules_healthy", "0")
	expect(t, n.ClientFor(t), "RATELIMIT u s", "[1 7 6 ")
	harness.Check(t, n.Stop())
	harness.Check(t, n.Launch())
	if n.Wait() == nil || !strings.Contains(n.Log(), "line 2: unknown field") {
		t.Errorf("a node started on a bad file, or did not say why not:\n%s", n.Log())
	}
}

func TestNodesThatDisagreeSaySo(t *testing.T) {
	t.Parallel()
	c := harness.ClusterFor(t, 1, harness.Options{Name: "first"})
	other, err := c.Add()
	harness.Check(t, err)
	other.Name, other.Args = "other", []string{"--rules", writeFile(t, "rules: []")}
	harness.Check(t, other.Start())
	awaitInfo(t, c.Nodes[0], "rules_disagreeing", "other")
	harness.Check(t, other.WaitLog("nodes disagree on the source of rules"))
}

func TestPostgresKilledUnderLoad(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	url := server.NewDatabase()
	c := harness.ClusterFor(t, 3, from(url))
	expect(t, c.Nodes[0].ClientFor(t), "RATELIMIT.RULE SET SERVICE search LIMIT 1000000 1s", "OK")
	eachUser(t, c, await, "RATELIMIT.PEEK", "[1 1000000 ")

	ctx, stop := context.WithCancel(t.Context())
	var load sync.WaitGroup
	var decisions atomic.Int64
	defer func() {
		stop()
		load.Wait()
		t.Logf("%d decisions", decisions.Load())
	}()
	for _, n := range c.Nodes[:2] {
		client := n.ClientFor(t)
		load.Go(func() {
			for ctx.Err() == nil {
				if err := compare(t, client, fmt.Sprintf("RATELIMIT user%d search", decisions.Add(1)%users), "[1 1000000 "); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	server.Kill()
	awaitInfo(t, c.Nodes[0], "rules_healthy", "0")
	harness.Check(t, c.Nodes[2].Restart())
	fresh, err := c.Add()
	harness.Check(t, err)
	harness.Check(t, fresh.Launch())
	harness.Check(t, fresh.WaitLog("waiting for the rules"))
	await(t, fresh.ClientFor(t), "RATELIMIT u search", "LOADING")

	server.Restart()
	harness.Check(t, c.WaitSettled())
	harness.Check(t, pgtest.Exec(url, "INSERT INTO ringlimit_rules (limits) VALUES ('9/s')"))
	for _, n := range c.Nodes {
		await(t, n.ClientFor(t), "RATELIMIT.RULE EXPLAIN u other", "[limits 9/1s ")
		awaitInfo(t, n, "rules_healthy", "1")
		client := n.ClientFor(t)
		if shown := fmt.Sprint(n.Logs(), do(t, client, "INFO all"), do(t, client, "CONFIG GET *")); strings.Contains(shown, pgtest.Password) {
			t.Errorf("the database's password is shown:\n%s", shown)
		}
	}
}

func TestPoliciesDecideFromEverySource(t *testing.T) {
	const policies = `policies:
  plan: {per: [account], rules: [{limits: [3/calendar year]}]}
  guessing: {per: [subnet], rules: [{service: login, limits: [1/1h]}, {address: 10.0.0.0/8, limits: unlimited}]}`
	for _, name := range []string{"embedded", "file", "postgres"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			source := sources[name](t)
			c := harness.ClusterFor(t, 2, from(source))
			if name == "file" {
				harness.Check(t, os.WriteFile(source, []byte(policies), 0o600))
			} else {
				mustRunRules(t, "apply", writeFile(t, policies), "--addr", c.Nodes[0].Addr())
			}
			for _, n := range c.Nodes {
				awaitInfo(t, n, "rules_count", "3")
			}
			for i, step := range [][2]string{
				{"RATELIMIT key1 search ACCOUNT acme COST 2", "[1 3 1 "},
				{"RATELIMIT key2 serach ACCOUNT acme LIMIT 9 1s", "[1 3 0 "},
				{"RATELIMIT key3 other ACCOUNT acme", "[0 3 0 "},
				{"RATELIMIT.RULE SET POLICY plan USER acme LIMIT 50 1m FOR 1h", "OK"},
				{"RATELIMIT alice login ADDRESS 192.0.2.1", "[1 1 0 "},
				{"RATELIMIT ip:192.0.2.2 login", "[0 1 0 "},
				{"RATELIMIT bob login ADDRESS 10.0.0.1", "[1 3 2 "},
			} {
				expect(t, c.Nodes[i%2].ClientFor(t), step[0], step[1])
			}
			await(t, c.Nodes[0].ClientFor(t), "RATELIMIT key3 other ACCOUNT acme", "[1 50 49 ")
		})
	}
}
