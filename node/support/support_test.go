package support_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/ringlimit/ringlimit/node"
	"github.com/ringlimit/ringlimit/node/nodetest"
	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/rulefile"
	"github.com/ringlimit/ringlimit/node/support"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const someRules = `rules:
  - limits: [100/1h]
  - {service: login, limits: [2/1h lockout 2h, 50/1d]}
  - {group: free, service: search, limits: [1/10m]}
  - {user: mallory, service: export, limits: [0/1s]}
policies:
  plan: {per: [account], rules: [{service: llm, limits: [10/calendar year, 5 calls/calendar year]}]}
  capacity: {per: [service], rules: [{service: render, limits: [1/1h burst 2]}]}
  guessing: {per: [subnet], rules: [{service: signup, limits: [1/1h]}]}
  trials: {per: [subnet, service], rules: [{service: trial, limits: [9/1h]}]}
`

// start returns three nodes that have someRules.
func start(t *testing.T) []*node.Node { return startWith(t, someRules) }

func startWith(t *testing.T, text string) []*node.Node {
	nodes := nodetest.StartCluster(t, 3)
	file, err := rulefile.Parse([]byte(text))
	check(t, err)
	check(t, nodes[0].Rules.Replace(t.Context(), func(*rules.Table) (rules.Batch, error) { return file.Encode(), nil }))
	nodetest.Await(t, "the rules", func() bool {
		return !slices.ContainsFunc(nodes, func(n *node.Node) bool { return n.Rules.Set().Plain() })
	})
	return nodes
}

func ask[T any](t *testing.T, n *node.Node, line string) (answer T) {
	t.Helper()
	if reply := nodetest.Call(n, line); json.Unmarshal([]byte(reply), &answer) != nil {
		t.Fatalf("%s gave %s", line, reply)
	}
	return answer
}

func brief(counts []support.Count) string {
	var lines []string
	for _, c := range counts {
		line := fmt.Sprintf("%s/%s/%s %d of %q by %s", c.Policy, c.Subject, c.Service, c.Used, c.Limit, c.Source)
		if c.Blocked {
			line += fmt.Sprintf(", blocked for %dm", (c.RetryMs+59_999)/60_000%1000)
		}
		if c.Kind == "calendar" {
			line, _, _ = strings.Cut(line, " for ")
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

func expectCounts(t *testing.T, counts []support.Count, want ...string) {
	t.Helper()
	if got := brief(counts); got != strings.Join(want, "\n") {
		t.Errorf("got\n%s\nwant\n%s", got, strings.Join(want, "\n"))
	}
}

func TestShowAndUnblock(t *testing.T) {
	nodes := start(t)
	nodetest.Pipeline(nodes[0],
		"RATELIMIT alice login COST 2", "RATELIMIT alice login",
		"RATELIMIT alice search GROUP free", "RATELIMIT alice search GROUP free",
		"RATELIMIT alice upload LIMIT 3 30m COST 3", "RATELIMIT alice upload LIMIT 3 30m",
		"RATELIMIT alice mail LIMIT 9 5m", "RATELIMIT alice llm ACCOUNT acme COST 10",
		"RATELIMIT alice render", "RATELIMIT bob render", "RATELIMIT bob signup ADDRESS 192.0.2.1")
	nodetest.Pipeline(nodes[1], "RATELIMIT alice llm ACCOUNT acme", "RATELIMIT alice render", "RATELIMIT alice signup ADDRESS 192.0.2.7")
	const who = "alice ACCOUNT acme ADDRESS 192.0.2.7"
	quota := `plan/acme/ 10 of "10/calendar year" by rule, blocked`
	capacity := `capacity//render 2 of "1/1h burst 2" by rule, blocked for 60m`
	for _, n := range nodes {
		report := ask[support.Report](t, n, "RATELIMIT.USER SHOW "+who)
		blocked := slices.IndexFunc(report.Counts, func(c support.Count) bool { return !c.Blocked })
		if !report.Blocked || blocked != 6 {
			t.Fatalf("%d counts come first as blocked:\n%s", blocked, brief(report.Counts))
		}
		// The waits of an hour differ by milliseconds, and the year's depends on the day.
		slices.SortStableFunc(report.Counts[:blocked], func(a, b support.Count) int { return strings.Compare(a.Policy, b.Policy) })
		expectCounts(t, report.Counts, capacity,
			`default/alice/login 2 of "2/1h lockout 2h" by rule, blocked for 120m`,
			`default/alice/upload 3 of "3/30m" by caller, blocked for 30m`,
			`default/alice/search 1 of "1/10m" by rule, blocked for 10m`,
			`guessing/ip:192.0.2.0/24/ 1 of "1/1h" by rule, blocked for 60m`, quota,
			`plan/acme/ 1 of "5 calls/calendar year" by rule`,
			`default/alice/llm 10 of "100/1h" by rule`, `default/alice/login 2 of "50/1d" by rule`,
			`default/alice/mail 1 of "" by `, `default/alice/render 1 of "100/1h" by rule`)
	}

	done := ask[support.Unblocked](t, nodes[1], "RATELIMIT.USER UNBLOCK alice SERVICE login")
	expectCounts(t, done.Lifted, `default/alice/login 2 of "2/1h lockout 2h" by rule, blocked for 120m`)
	done = ask[support.Unblocked](t, nodes[2], "RATELIMIT.USER UNBLOCK "+who)
	if got := brief(done.Blocking); len(done.Lifted) != 3 || got != quota+"\n"+capacity && got != capacity+"\n"+quota {
		t.Errorf("lifted\n%s\nand left\n%s", brief(done.Lifted), got)
	}
	nodetest.Expect(t, `
		RATELIMIT.PEEK alice login DETAIL => 1 2 2 .*50/1d 1 48 .*
		RATELIMIT alice search GROUP free => 1 1 0 .*
		RATELIMIT alice upload LIMIT 3 30m => 1 3 2 .*
		RATELIMIT.PEEK alice mail LIMIT 9 5m => 1 9 8 .*
		RATELIMIT alice llm ACCOUNT acme => 0 10 0 .*
		RATELIMIT carol render => 0 2 0 .*
		RATELIMIT.USER UNBLOCK alice ACCOUNT acme CALENDAR SHARED => .*"still_blocking":\[\].*
		RATELIMIT.PEEK alice llm ACCOUNT acme => 1 5 4 .*
		RATELIMIT carol render => 1 2 1 .*`, nodes...)
}

func TestShowFollowsTheRulesInForce(t *testing.T) {
	nodes := start(t)
	show := func(who string) []support.Count {
		return ask[support.Report](t, nodes[0], "RATELIMIT.USER SHOW "+who).Counts
	}
	set := func(line string) {
		nodetest.Expect(t, "RATELIMIT.RULE SET "+line+" => OK", nodes...)
	}
	expectCounts(t, show("nobody"))
	expectCounts(t, show("nobody SERVICE s"), `default/nobody/s 0 of "100/1h" by rule`)
	expectCounts(t, show("mallory"))
	expectCounts(t, show("mallory SERVICE export"), `default/mallory/export 0 of "0/1s" by rule, blocked for 0m`)
	set("USER eve LIMIT 0 1s FOR 1h")
	expectCounts(t, show("eve SERVICE s"), `default/eve/s 0 of "0/1s" by override, blocked for 60m`)
	if done := ask[support.Unblocked](t, nodes[0], "RATELIMIT.USER UNBLOCK eve SERVICE s"); len(done.Lifted) > 0 || len(done.Blocking) == 0 {
		t.Errorf("unblocking a limit of 0 gave %+v", done)
	}

	nodetest.Pipeline(nodes[1], "RATELIMIT u s COST 100", "RATELIMIT u s")
	set("LIMIT 150 1h")
	expectCounts(t, show("u"), `default/u/s 100 of "150/1h" by rule`)
	set("LIMIT 80 2h")
	counts := show("u SERVICE s")
	expectCounts(t, counts, `default/u/s 100 of "80/2h" by rule, blocked for 60m`)
	if len(counts[0].Hits) != 1 || counts[0].Hits[0][1] != 100 {
		t.Errorf("the hits are %v", counts[0].Hits)
	}
	nodetest.Expect(t, `
		RATELIMIT.USER UNBLOCK u => .*"still_blocking":\[\].*
		RATELIMIT u s => 1 80 79 .*
		RATELIMIT.USER SHOW u ADDRESS x => ERR ADDRESS 'x' must be an IP address.*`, nodes...)
}

// usage reads a whole scan, and calls between after each part.
func usage(t *testing.T, n *node.Node, options string, between func()) (rows []string) {
	for cursor := ""; cursor != "0"; between() {
		reply := nodetest.Call(n, fmt.Sprintf("RATELIMIT.USAGE plan %s %s", max(cursor, "0"), options))
		if reply[0] != '[' {
			t.Fatal(reply)
		}
		cursor, reply, _ = strings.Cut(reply[1:], " [")
		for row := range strings.SplitSeq(reply, "]") {
			if fields := strings.Fields(strings.Trim(row, " [")); len(fields) > 0 {
				rows = append(rows, fields[0]+" "+fields[len(fields)-1])
			}
		}
	}
	slices.Sort(rows)
	return rows
}

// One hash tag makes a partition of many pieces, whose keys are charged while a node joins and another leaves.
func TestUsageHasEachCountOnceThroughHandOffs(t *testing.T) {
	nodes := start(t)
	var calls, costs, ones []string
	for i := range 4000 {
		account := fmt.Sprintf("%sa%04d", []string{"", "{tag}"}[i%2], i)
		calls = append(calls, fmt.Sprintf("RATELIMIT %s llm COST %d", account, 1+i%9))
		costs, ones = append(costs, fmt.Sprint(account, " ", 1+i%9)), append(ones, account+" 1")
	}
	slices.Sort(costs)
	slices.Sort(ones)
	for some := range slices.Chunk(calls, 200) {
		nodetest.Pipeline(nodes[0], some...)
	}
	if got := usage(t, nodes[1], "CALLS", func() {}); !slices.Equal(got, ones) {
		t.Errorf("CALLS gave %d rows: %.200v", len(got), fmt.Sprint(got))
	}
	if got := usage(t, nodes[1], "PREVIOUS", func() {}); len(got) > 0 {
		t.Errorf("PREVIOUS gave %d rows", len(got))
	}
	moved := make(chan struct{})
	nodetest.Start(t, nodes[0].Cluster.Addr)
	go func() {
		defer close(moved)
		nodes[2].Cluster.Leave(t.Context())
	}()
	for last := false; !last; {
		select {
		case <-moved:
			last = true
		default:
		}
		if got := usage(t, nodes[1], "", func() {}); !slices.Equal(got, costs) {
			t.Fatalf("%d rows; want %d", len(got), len(costs))
		}
	}
	nodetest.Expect(t, `
		RATELIMIT.USAGE nothing 0 => ERR there is no policy 'nothing'
		RATELIMIT.USAGE plan 7 => ERR invalid cursor.*`, nodes[0])
}

func TestImpactOfNewRules(t *testing.T) {
	nodes := start(t)
	var calls []string
	for i := range 101 {
		calls = append(calls, fmt.Sprintf("RATELIMIT u%d a COST %d", i, i), fmt.Sprintf("RATELIMIT u%d b COST %d", i, i))
	}
	nodetest.Pipeline(nodes[0], append(calls, "RATELIMIT own a LIMIT 500 1h COST 99", "RATELIMIT k llm ACCOUNT acme COST 7")...)
	nodetest.Pipeline(nodes[0], "RATELIMIT v4 trial COST 2 ADDRESS 192.0.2.9", "RATELIMIT v6 trial ADDRESS 2001:db8::1")
	for edit, want := range map[[2]string]string{
		{"[9/1h]", "[1/1h]"}: "2 trials ip:192.0.2.0/24 2 1/1h",
		{"100/1h", "100/1h"}: "0",
		{"100/1h", "80/1h"}:  "20 default u99 99 80/1h", // u100 is denied already
		{"100/1h", "90/2h"}:  "10 default u99 99 90/2h",
		{"10/cal", "7/cal"}:  "1 plan acme 7 7/calendar year",
		{"{service: render, limits: [1/1h burst 2]}", "{user: u5, limits: [0/1s]}"}: "1 capacity u5 0 0/1s",
	} {
		file, err := rulefile.Parse([]byte(strings.Replace(someRules, edit[0], edit[1], 1)))
		check(t, err)
		today := nodes[1].Rules.Set()
		proposal := support.Propose(today, today.Stored.Diff(file.Table, rules.Definition, rules.Enforced))
		var all support.Impact
		at, _ := support.ParseCursor([]byte("0"))
		for at != 0 {
			part, err := nodes[1].Support.Impact(proposal, at)
			check(t, err)
			all.Add(part)
			at = part.Next
		}
		got := fmt.Sprint(all.Users)
		if all.Users > 0 {
			s := all.Heaviest[0]
			got += fmt.Sprintf(" %s %s %d %s", s.Policy, s.Subject, s.Used, s.Limit)
		}
		if got != want {
			t.Errorf("%s gave %s; want %s", edit[1], got, want)
		}
	}
	nodetest.Expect(t, `RATELIMIT.PEEK u99 a => 1 100 1 0 H 3600000`, nodes[0])
}

func TestTopOfShadowRules(t *testing.T) {
	nodes := start(t)
	nodetest.Expect(t, `
		RATELIMIT.RULE SET SERVICE s LIMIT 50 1m LIMIT 1 1h SHADOW => OK
		RATELIMIT.RULE SET POLICY plan SERVICE t LIMIT 1 1d SHADOW => OK`, nodes[0])
	nodetest.Await(t, "the rules", func() bool {
		return nodes[1].Rules.Set().Stored.Count(rules.Shadow)+nodes[2].Rules.Set().Stored.Count(rules.Shadow) == 4
	})
	for i := range 4 {
		nodetest.Pipeline(nodes[i%3], "RATELIMIT u s", fmt.Sprint("RATELIMIT key t ACCOUNT a", i/2))
	}
	nodetest.Expect(t, `
		RATELIMIT.TOP SHADOW DETAIL => \[u s 3 1 3600000 H \d default 1/1h\] \[key t 2 1 86400000 \d+ \d plan 1/1d\]
		RATELIMIT.TOP => \[\]`, nodes...)
}

type safeBuffer struct {
	mu sync.Mutex
	bytes.Buffer
}

func (b *safeBuffer) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.Buffer.Write(line)
}

func (b *safeBuffer) await(t *testing.T, texts ...string) {
	t.Helper()
	for _, text := range texts {
		nodetest.Await(t, "the log to say "+text, func() bool {
			b.mu.Lock()
			defer b.mu.Unlock()
			return strings.Contains(b.String(), text)
		})
	}
}

func startLogging(t *testing.T, source string) (*node.Node, *safeBuffer) {
	log := new(safeBuffer)
	n, _ := nodetest.StartWith(t, func(c *node.Config) { c.Rules, c.Log = source, slog.New(slog.NewTextHandler(log, nil)) })
	return n, log
}

func TestChangesAreLogged(t *testing.T) {
	n, log := startLogging(t, "")
	var many string
	for i := range 30 {
		many += fmt.Sprint(" m", i)
	}
	nodetest.Pipeline(n, "RATELIMIT.RULE SET LIMIT 1 1h", "RATELIMIT.RULE SET LIMIT 2 1h", "RATELIMIT.GROUP ADD a u",
		"RATELIMIT.GROUP ADD b u", "RATELIMIT.GROUP ADD c"+many, "RATELIMIT.RULE SET USER x UNLIMITED FOR 1h",
		"RATELIMIT u s COST 2", "RATELIMIT.USER UNBLOCK u", "RATELIMIT u s", "RATELIMIT.RESET u s", "RATELIMIT.RULE DEL", "FLUSHALL")
	log.await(t, `edits="[~ rule default: 1/1h -> 2/1h]" credential=none client=`, `[~ member user=u: a -> b]`, `change="30 added`, "and 10 more]",
		"[+ override user=x: unlimited]", "[- rule default: 2/1h]", `limit=2/1h used=2 locked_ms=0 credential=none client=`,
		`subject=u service=s old="1 in 1h"`, `"reset asked" user=u service=s`, "flushed every count")
	nodetest.Pipeline(n, slices.Repeat([]string{"RATELIMIT.RESET u s"}, 500)...)
	log.await(t, "more resets")
}

func TestEditsOfAFileAreLogged(t *testing.T) {
	path := filepath.Join(t.TempDir(), "rules.yaml")
	check(t, os.WriteFile(path, []byte("rules: [{limits: 1/s}]"), 0o600))
	_, log := startLogging(t, path)
	check(t, os.WriteFile(path, []byte("rules: [{limits: 22/s}]"), 0o600))
	log.await(t, `edits="[~ rule default: 1/1s -> 22/1s]" source=`+path)
}
