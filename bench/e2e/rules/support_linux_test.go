package rules

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/bench/harness"
	"github.com/ringlimit/ringlimit/bench/load"
)

var (
	keyCount = flag.Uint64("keys", 10_000, "keys under the support commands; half are windows, half calendar counts")
	callRate = flag.Int("rate", 2000, "calls a second meanwhile")
)

const supportRules = `rules: [{limits: [%d/1h]}]
policies: {plan: {per: [account], rules: [{limits: [1000000/calendar year]}]}}`

func startLoad(t *testing.T, config load.Config) *load.Generator {
	config.Command = load.Command{
		Args: []string{"RATELIMIT", load.ID, "search"}, KeyArg: 1,
		Check: func(n []int64) (admitted, valid bool) { return n[0] == 1, len(n) == 6 },
	}
	config.Keys = *keyCount / 2
	generator, err := load.Dial(config)
	harness.Check(t, err)
	t.Cleanup(generator.Close)
	return generator
}

// TestSupportCommandsUnderLoad logs how long each command takes, and the latency of decisions meanwhile.
func TestSupportCommandsUnderLoad(t *testing.T) {
	c := harness.ClusterFor(t, 3, harness.Options{Args: []string{"--adminpass", "root"}})
	addr, users := c.Nodes[0].Addr(), int(*keyCount/2)
	mustRunRules(t, "apply", writeFile(t, fmt.Sprintf(supportRules, 1000)), "--addr", addr, "--adminpass", "root")
	for _, n := range c.Nodes {
		awaitInfo(t, n, "rules_count", "2")
	}
	filled, err := startLoad(t, load.Config{Addr: addr, Order: load.InTurn, Conns: 6, Pipeline: 64}).Run(t.Context(), load.Span{Calls: int64(users)})
	harness.Check(t, err)
	if filled.Admitted != int64(users) {
		t.Fatalf("the first hits of %d users gave %+v", users, filled)
	}
	expect(t, c.Nodes[1].ClientFor(t), "RATELIMIT heavy search COST 1000", "[1 ")
	expect(t, c.Nodes[1].ClientFor(t), "RATELIMIT heavy search", "[0 ")
	steady := startLoad(t, load.Config{Addr: addr, Cluster: true, Rate: *callRate})

	run := func(want string, args ...string) string {
		t.Helper()
		ctx, stop := context.WithCancel(t.Context())
		meanwhile := make(chan *load.Result)
		go func() {
			result, _ := steady.Run(ctx, load.Span{})
			meanwhile <- result
		}()
		// A buffer that grew in this process would stall the load, whose latency is being measured.
		file, err := os.Create(filepath.Join(t.TempDir(), "output"))
		harness.Check(t, err)
		defer file.Close()
		command := exec.Command(harness.BinaryFor(t, "ringlimit"), append(args, "--addr", addr)...)
		command.Stdout, command.Stderr = file, file
		began := time.Now()
		_ = command.Run() // what it printed tells
		took := time.Since(began)
		stop()
		result := <-meanwhile
		out, err := os.ReadFile(file.Name())
		harness.Check(t, err)
		if !strings.Contains(string(out), want) || result == nil || result.Errors > 0 {
			t.Fatalf("%v printed %.500q; want %q. The load gave %+v", args, out, want, result)
		}
		t.Logf("%.20q took %v; p99 of %d decisions was %v", args, took, result.Decisions(), result.Latency(99))
		return string(out)
	}
	run("heavy is blocked", "user", "show", "heavy")
	run(`"blocked":true`, "user", "show", "heavy", "--json")
	csv := run("subject,service,period_start,period_end,used\n", "usage", "--policy", "plan")
	if rows := strings.Count(csv, "\n") - 1; rows != users+1 || !strings.Contains(csv, "\n'"+load.Expand(load.ID, 7)+",,") {
		t.Errorf("usage has %d rows for %d accounts, or a name that is not text", rows, users+1)
	}
	stricter := writeFile(t, fmt.Sprintf(supportRules, 1))
	run(fmt.Sprint(users, " who pass now would be denied"), "rules", "apply", stricter, "--dry-run", "--adminpass", "root")
	run("needs its admin password", "user", "unblock", "heavy")
	run("Nothing blocks the calls", "user", "unblock", "heavy", "--adminpass", "root")
	run("No shadow rule", "top", "--shadow")
}
