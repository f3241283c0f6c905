package rules

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/bench/harness"
)

const sample = "../../../deploy/rules.yaml"

func TestRulesSubcommands(t *testing.T) {
	t.Parallel()
	certificates := harness.CertificatesFor(t)
	n := harness.NodeFor(t, harness.Options{Password: "a,b", TLS: certificates})
	atNode := func(args ...string) []string {
		return append(args, "--addr", n.Addr(), "--password", n.Password, "--cacert", certificates.CAFile)
	}
	prints := func(want string, args ...string) {
		t.Helper()
		if out := mustRunRules(t, args...); !strings.Contains(out, want) {
			t.Fatalf("%v printed %.1000q; want %q", args, out, want)
		}
	}
	prints("valid; rules: 14, shadow rules: 1, group members: 2, policies besides default: 4, profiles: 2", "check", sample)
	prints("rule group=premium service=search: 1000/10s", "explain", "alice", "search", "--file", sample)
	prints("+ rule service=login: 5/1m, 20/1h\n", atNode("apply", sample, "--dry-run")...)
	prints("rules: []\n", atNode("export")...)
	prints("26 added, 0 changed, 0 removed", atNode("apply", sample)...)
	prints("premium (from the caller)", atNode("explain", "carol", "search", "--group", "premium")...)

	for _, where := range [][]string{{"--file", sample}, atNode()} {
		prints("account alice", append([]string{"explain", "key1", "llm", "--account", "alice"}, where...)...)
		prints("20/15m lockout 1h", append([]string{"explain", "key1", "login", "--address", "192.0.2.7"}, where...)...)
		prints("input=0.15", append([]string{"explain", "key-1", "chat", "--with", "model=small-1", "--cost", "input=9"}, where...)...)
	}

	bad := writeFile(t, "rules:\n  - {limits: 1/s}\n  - {user: u, limits: 1/M}\n")
	for _, args := range [][]string{{"check", bad}, atNode("apply", bad)} {
		if out, err := runRules(t, args...); err == nil || !strings.Contains(out, "line 3: limit \"1/M\" has a window") {
			t.Errorf("%v printed %q, %v", args, out, err)
		}
	}
	prints("0 added, 0 changed, 0 removed", atNode("apply", writeFile(t, mustRunRules(t, atNode("export")...)))...)

	starred := writeFile(t, "rules:\n  - {service: api/*, limits: 1/s}\n")
	prints("note: line 2: service api/* matches only that very name", "check", starred)
	prints("note: line 2: service api/*", atNode("apply", starred, "--dry-run")...)
	ranged := writeFile(t, "rules:\n  - {user: 'ip:203.0.113.0/24', limits: 0/s}\n")
	for _, args := range [][]string{{"check", ranged}, atNode("apply", ranged)} {
		if out, err := runRules(t, args...); err == nil || !strings.Contains(out, "give the rule an address") {
			t.Errorf("%v printed %q, %v", args, out, err)
		}
	}

	prints("memberships stay (2)", atNode("apply", writeFile(t, "rules: []"))...)
	prints("groups:\n  premium:\n    - alice\n", atNode("export")...)
	prints("22 added", atNode("apply", sample)...)
	prints("30100 added, 0 changed, 26 removed", atNode("apply", writeFile(t, manyRules(30_000)+"groups: {}\nprofiles: {}"))...)
	prints("0 added, 0 changed, 0 removed", atNode("apply", writeFile(t, mustRunRules(t, atNode("export")...)))...)
}

func TestApplyNeedsForceToDoHarm(t *testing.T) {
	t.Parallel()
	n := harness.NodeFor(t, harness.Options{})
	const plan = "policies: {%s: {per: [account], rules: [{limits: [5/calendar year]}]}}\n"
	mustRunRules(t, "apply", writeFile(t, manyRules(1)+fmt.Sprintf(plan, "plan")), "--addr", n.Addr())
	expect(t, n.ClientFor(t), "RATELIMIT u s", "[1 5 4 ")
	renamed := writeFile(t, fmt.Sprintf(plan, "plans"))
	for _, step := range []struct {
		flags, says string
		fails       bool
	}{
		{"--dry-run", "It needs --force", false},
		{"--dry-run --json", `"warnings":["abandons 1 `, false},
		{"", "Give --force to go ahead", true},
		{"--force", "2 added, 0 changed, 103 removed", false},
	} {
		out, err := runRules(t, append([]string{"apply", renamed, "--addr", n.Addr()}, strings.Fields(step.flags)...)...)
		for _, want := range []string{step.says, "abandons 1 running counts (calendar year) of policy plan", "removes 102 rules"} {
			if !strings.Contains(out, want) || (err != nil) != step.fails {
				t.Errorf("apply %s gave %v and printed %s; want %s", step.flags, err, out, want)
			}
		}
	}
}

// manyRules is a file with rules for 100 services and for a number of users.
func manyRules(users int) string {
	var text strings.Builder
	text.WriteString("rules:\n")
	for i := range 100 {
		fmt.Fprintf(&text, "  - {service: service%02d, limits: [100/10s]}\n", i)
	}
	for i := range users {
		fmt.Fprintf(&text, "  - {user: \"1%011d\", limits: [100/10s]}\n", i)
	}
	return text.String()
}
