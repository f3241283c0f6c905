package chaos

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/bench/harness"
)

const regionRules = `
rules:
  - limits: [5000/1h]
policies:
  default: {global: true}
  plan:
    per: [account]
    global: true
    rules: [{service: paid, limits: [900/calendar year]}]
  planet:
    per: [account]
    rules: [{service: local, limits: [900/1h]}]
`

func rulesFile(t *testing.T, rules string) string {
	file := filepath.Join(t.TempDir(), "rules.yaml")
	harness.Check(t, os.WriteFile(file, []byte(rules), 0o600))
	return file
}

func regionOptions(t *testing.T, name, rules string) harness.Options {
	return harness.Options{
		Args: []string{"--rules", rulesFile(t, rules), "--region", name, "--log-throttled", "0"},
		Env:  []string{"RINGLIMIT_REGION_SECRET=shared"},
	}
}

// newRegion prepares a cluster that has yet to start.
func newRegion(t *testing.T, name string, size int, rules string) *harness.Cluster {
	c := harness.ClusterFor(t, 0, regionOptions(t, name, rules))
	for range size {
		_, err := c.Add()
		harness.Check(t, err)
	}
	return c
}

func addPeerRegion(c *harness.Cluster, name, seed string) {
	for _, n := range c.Nodes {
		n.Args = append(n.Args, "--peer-region", name+"="+seed)
	}
}

func startRegions(t *testing.T, regions ...*harness.Cluster) {
	for _, c := range regions {
		for _, n := range c.Nodes {
			harness.Check(t, n.Start())
		}
		harness.Check(t, c.WaitSettled())
	}
}

type regionStatus struct {
	Links     int
	LagMs     int64 `json:"lag_ms"`
	SentBytes int64 `json:"sent_bytes"`
	Problem   string
}

// peerRegions is what each node of a cluster says of each of its peer regions.
func peerRegions(t *testing.T, c *harness.Cluster) (all []regionStatus) {
	client := c.Nodes[0].Client()
	defer client.Close()
	text, err := client.Do(t.Context(), "RATELIMIT.STATUS").Text()
	harness.Check(t, err)
	var nodes []struct{ Regions []regionStatus }
	harness.Check(t, json.Unmarshal([]byte(text), &nodes))
	for _, n := range nodes {
		all = append(all, n.Regions...)
	}
	return all
}

// awaitInStep waits until every region has what the others had counted when it was called.
func awaitInStep(t *testing.T, regions ...*harness.Cluster) {
	t.Helper()
	from := time.Now()
	harness.Check(t, harness.Eventually(func() error {
		waitedMs := time.Since(from).Milliseconds()
		for _, c := range regions {
			for _, r := range peerRegions(t, c) {
				if r.Links == 0 || r.LagMs >= waitedMs {
					return fmt.Errorf("%+v", r)
				}
			}
		}
		return nil
	}))
}

func TestRegionsShareGlobalCounts(t *testing.T) {
	eu, us := newRegion(t, "eu", 3, regionRules), newRegion(t, "us", 1, regionRules)
	addPeerRegion(eu, "us", us.Nodes[0].Addr())
	addPeerRegion(us, "eu", eu.Nodes[0].Addr()) // the other two are learnt
	startRegions(t, eu, us)
	here, there, users := eu.Nodes[1], us.Nodes[0], ledger{t, "user", 300}
	want := func(n *harness.Node, used int64, call ...any) {
		t.Helper()
		awaitInStep(t, eu, us)
		users.want(n, used, append([]any{"RATELIMIT.PEEK", "KEY"}, call...)...)
	}
	calls := [][]any{{"s"}, {"paid"}, {"local"}, {"own", "LIMIT", "900/1h"}, {"own2", "LIMIT", "900/calendar year"}}
	for _, call := range calls {
		users.do(here, slices.Concat([]any{"RATELIMIT", "KEY"}, call, []any{"COST", 20})...)
		users.do(there, slices.Concat([]any{"RATELIMIT", "KEY"}, call, []any{"COST", 3})...)
	}
	for i, used := range []int64{23, 23, 3, 3, 3} {
		want(there, used, calls[i]...)
	}
	want(here, 23, "paid")

	users.do(there, "RATELIMIT.REFUND", "KEY", "paid", "COST", 10)
	want(here, 13, "paid")
	users.do(here, "RATELIMIT", "KEY", "paid", "COST", 100, "ID", "call")
	want(there, 113, "paid")
	users.do(here, "RATELIMIT.SETTLE", "KEY", "paid", "ID", "call", "COST", 7)
	want(there, 20, "paid")
	users.do(there, "RATELIMIT.RESET", "KEY", "s")
	users.do(there, "RATELIMIT", "KEY", "s")
	want(here, 1, "s")

	eu.Nodes[2].Kill()
	there.Kill()
	harness.Check(t, os.RemoveAll(there.Dir))
	harness.Check(t, there.Start())
	harness.Check(t, eu.WaitSettled())
	want(there, 1, "s")
	want(there, 20, "paid")
}

func TestRegionWithOtherWindowsIsReported(t *testing.T) {
	const text = "policies: {plan: {per: [account], global: true, rules: [{limits: [%s]}]}}"
	eu, us := newRegion(t, "eu", 1, fmt.Sprintf(text, "5/1h")), newRegion(t, "us", 1, fmt.Sprintf(text, "5/2h"))
	addPeerRegion(eu, "us", us.Nodes[0].Addr())
	addPeerRegion(us, "eu", eu.Nodes[0].Addr())
	startRegions(t, eu, us)
	harness.Check(t, eu.Nodes[0].WaitLog("has other windows or calendars in the rules of the global policy plan"))
	harness.Check(t, os.WriteFile(us.Nodes[0].Args[1], fmt.Appendf(nil, text, "9/1h"), 0o600))
	harness.Check(t, eu.Nodes[0].WaitLog("a peer region is in step again"))
}

func TestRegionThatIsSetUpWronglyIsReported(t *testing.T) {
	for problem, spoil := range map[string]func(us *harness.Node){
		"another --region-secret": func(us *harness.Node) { us.Env = []string{"RINGLIMIT_REGION_SECRET=other"} },
		"this region's own name": func(us *harness.Node) {
			us.Args = append(us.Args[:len(us.Args)-1], "x=127.0.0.1:"+fmt.Sprint(harness.PortFor(t)), "--region", "eu")
		},
		"other global policies": func(us *harness.Node) {
			harness.Check(t, os.WriteFile(us.Args[1], []byte("rules: [{limits: [5000/1h]}]\n"), 0o600))
		},
	} {
		eu, us := newRegion(t, "eu", 1, regionRules), newRegion(t, "us", 1, regionRules)
		addPeerRegion(eu, "us", us.Nodes[0].Addr())
		addPeerRegion(us, "eu", eu.Nodes[0].Addr())
		spoil(us.Nodes[0])
		startRegions(t, eu, us)
		users := ledger{t, "user", 10}
		users.do(eu.Nodes[0], "RATELIMIT", "KEY", "s")

		harness.Check(t, eu.Nodes[0].WaitLog(problem))
		status, err := exec.Command(harness.BinaryFor(t, "ringlimit"), "status", "--addr", eu.Nodes[0].Addr()).CombinedOutput()
		if !strings.Contains(string(status), problem) {
			t.Errorf("want %q; status says, with error %v:\n%s", problem, err, status)
		}
		harness.Check(t, eu.Nodes[0].Settled(1))
		users.want(us.Nodes[0], 0, "RATELIMIT.PEEK", "KEY", "s")
	}
}

// seedThrough returns a seed that leads along a path to the peer port of a lone node.
func seedThrough(t *testing.T, path *harness.Relay, n *harness.Node) string {
	port := harness.PortFor(t)
	listener, err := path.Listen(harness.Loopback(port+harness.PeerOffset), harness.Loopback(n.Port+harness.PeerOffset))
	harness.Check(t, err)
	t.Cleanup(func() { listener.Close() })
	return harness.Loopback(port)
}

func farRegions(t *testing.T, path *harness.Relay, names ...string) (regions []*harness.Cluster) {
	for _, name := range names {
		regions = append(regions, newRegion(t, name, 1, regionRules))
	}
	for i, c := range regions {
		for j, other := range regions {
			if i != j {
				addPeerRegion(c, names[j], seedThrough(t, path, other.Nodes[0]))
			}
		}
	}
	startRegions(t, regions...)
	awaitInStep(t, regions...)
	return regions
}

func TestOneUserFloodsThreeRegions(t *testing.T) {
	onlyInLongForm(t)
	const limit, interval = 5000, time.Millisecond
	path := &harness.Relay{Delay: 80 * time.Millisecond}
	regions := farRegions(t, path, "eu", "us", "ap")
	var admitted atomic.Int64
	var clients sync.WaitGroup
	for _, c := range regions {
		client := c.Nodes[0].ClientFor(t)
		clients.Go(func() {
			for range time.Tick(interval) {
				d, err := harness.DecisionOf(client.Do(t.Context(), "RATELIMIT", "alice", "s"))
				if err != nil || !d.Allowed {
					return
				}
				admitted.Add(1)
			}
		})
	}
	clients.Wait()
	over, allowed := admitted.Load()-limit, int64(len(regions)-1)*int64((path.Delay+100*time.Millisecond)/interval)
	t.Logf("%d over a limit of %d, at up to 1,000 calls a second in each region; the bound is %d", over, limit, allowed)
	if over < 0 || over > allowed {
		t.Error("that is out of bounds")
	}
}

func TestRegionIsCutOffForAMinute(t *testing.T) {
	onlyInLongForm(t)
	path := &harness.Relay{Delay: 40 * time.Millisecond}
	regions := farRegions(t, path, "eu", "us")
	eu, us, users := regions[0].Nodes[0], regions[1].Nodes[0], ledger{t, "user", 1_000_000}
	users.do(eu, "RATELIMIT", "KEY", "s")
	awaitInStep(t, regions...)
	t.Logf("%d bytes sent for each changed count", peerRegions(t, regions[0])[0].SentBytes/int64(users.size))

	path.Cut.Store(true)
	users.do(us, "RATELIMIT", "KEY", "s")
	busy, hits := ledger{t, "user", 20_000}, int64(2)
	outsideTable := func() int64 {
		resident, err := eu.RSS()
		harness.Check(t, err)
		return resident - int64(infoNumber(t, eu, "used_memory"))
	}
	before := outsideTable()
	for end := time.Now().Add(time.Minute); time.Now().Before(end); time.Sleep(time.Second) {
		busy.do(eu, "RATELIMIT", "KEY", "s")
		hits++
	}
	grown := outsideTable() - before
	if status := peerRegions(t, regions[0])[0]; status.Problem == "" || status.LagMs < time.Minute.Milliseconds() {
		t.Errorf("while it is cut off: %+v", status)
	}

	path.Cut.Store(false)
	healedAt := time.Now()
	awaitInStep(t, regions...)
	took := time.Since(healedAt)
	t.Logf("in step %v after healing; memory outside the table grew by %d KB during the cut", took, grown>>10)
	if took > 5*time.Second || grown > 32<<20 {
		t.Error("want at most 5 s and 32 MB")
	}
	busy.want(us, hits, "RATELIMIT.PEEK", "KEY", "s")
	for _, cmd := range users.do(eu, "RATELIMIT.PEEK", "KEY", "s")[busy.size:] {
		if numberOf(cmd) != 2 {
			t.Fatalf("want 2 hits: %v", cmd)
		}
	}
}

func TestExportSaysThatARegionIsBehind(t *testing.T) {
	t.Parallel()
	path := new(harness.Relay)
	regions := farRegions(t, path, "eu", "us")
	eu, us := regions[0].Nodes[0], regions[1].Nodes[0]
	path.Cut.Store(true)
	ledger{t, "user", 10}.do(us, "RATELIMIT", "KEY", "paid")
	harness.Check(t, harness.Eventually(func() error {
		time.Sleep(calm)
		if out, _ := eu.Operate("usage", "--policy", "plan"); out.Status != 3 || !strings.Contains(out.Stderr, "region us") {
			return fmt.Errorf("the export gave %+v", out)
		}
		return nil
	}))

	path.Cut.Store(false)
	harness.Check(t, harness.Eventually(func() error {
		time.Sleep(calm)
		rows, err := eu.Usage("plan")
		if err == nil && len(rows) != 10 {
			t.Fatalf("an export that claims to be whole has %d rows of 10", len(rows))
		}
		return err
	}))
}
