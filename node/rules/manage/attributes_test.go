package manage_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/node/nodetest"
)

func modelAPI(t *testing.T) string {
	text, err := os.ReadFile("../rulefile/testdata/model-api.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestCommandsCanSayAllThatAFileCan(t *testing.T) {
	t.Parallel()
	n := start(t).node
	nodetest.Expect(t, `
		RATELIMIT.UNIT ADD input Output INPUT => 2
		RATELIMIT.STORED ADD plan billing_day => 2
		RATELIMIT.RULE SET LIMIT 100 10s => OK
		RATELIMIT.POLICY SET project PER account,project,model => OK
		RATELIMIT.RULE SET POLICY project SERVICE chat LIMIT 500~calls/1m 200k~input/1m 50k~output/1m => OK
		RATELIMIT.RULE SET POLICY project WITH Model big-* WITH service chat WITH plan pro LIMIT 5000~calls/1m 2M~input/1m => OK
		RATELIMIT.POLICY SET customer PER account,project => OK
		RATELIMIT.POLICY SET budget PER account PRICE input=0.15~output=0.6~with~model=small-* PRICE output=15~input=3 => OK
		RATELIMIT.RULE SET POLICY budget SERVICE chat LIMIT 5M~total => OK
		RATELIMIT.RULE SET POLICY budget SERVICE chat WITH plan pro LIMIT 500M/calendar~month~from~billing_day~soft => OK
		RATELIMIT.POLICY SET provider PER model FAIR Account => OK
		RATELIMIT.RULE SET POLICY provider SERVICE chat LIMIT 2M~input/1m => OK
		RATELIMIT.RULE SET POLICY provider SERVICE chat WITH plan pro LIMIT 2M~input/1m WEIGHT 3 => OK
		RATELIMIT.POLICY SET guessing PER user,address => OK
		RATELIMIT.RULE SET POLICY guessing SERVICE login LIMIT 5/15m => OK
		RATELIMIT.PROFILE SET USER key-1 account acme project web => OK
		RATELIMIT.PROFILE SET ACCOUNT acme plan pro billing_day 15 => OK`, n)
	for _, text := range []string{modelAPI(t), nodetest.Call(n, "RATELIMIT.RULE EXPORT")} {
		if got := apply(t, n, text, ""); !strings.HasSuffix(got, "0 added, 0 changed, 0 removed]") {
			t.Error(got)
		}
	}
}

func TestRulesByAttribute(t *testing.T) {
	t.Parallel()
	n := start(t).node
	apply(t, n, modelAPI(t), "")
	const web = "POLICY customer WITH account acme WITH project web"
	nodetest.Expect(t, `
		RATELIMIT.RULE SET `+web+` LIMIT 10k~output/1m => OK
		RATELIMIT.RULE SET `+web+` LIMIT 1k~output/1m SHADOW => OK
		RATELIMIT.RULE SET `+web+` LIMIT 0~output/1m FOR 1h => OK
		RATELIMIT.RULE LIST => override policy=customer with account=acme project=web: 0 output/1m \(1h left\) .*input/1m; weight 3
		RATELIMIT.RULE EXPLAIN key-1 chat => .* customer:limits 0 output/1m customer:rule .*: 10000 output/1m customer:shadow .*: 1000 out.*
		RATELIMIT.RULE DEL `+web+` OVERRIDE => 1
		RATELIMIT.RULE DEL POLICY customer WITH project web => 0
		RATELIMIT.RULE DEL POLICY customer WITH PROJECT web WITH account acme SHADOW => 1
		RATELIMIT.RULE EXPLAIN key-1 chat => .* customer:limits 10000 output/1m customer:rule [^:]*: 10000 output/1m guessing:.*
		RATELIMIT.RULE EXPLAIN key-1 chat COST input 900 COST output 10 => .* budget:prices input=3 output=15 budget:cost 2850 .*
		RATELIMIT.RULE EXPLAIN key-1 chat => .* profile account=acme billing_day=15 plan=pro project=web
		RATELIMIT.RULE EXPLAIN x chat WITH plan pro => .*budget:limits 5000000 total .* ignored the caller's plan \(profiles decide it\)
		RATELIMIT.RULE EXPLAIN x chat WITH plan => ERR a value is missing from WITH.*
		RATELIMIT.RULE EXPLAIN x chat ACCOUNT a WITH account b => ERR the attribute account is given twice
		RATELIMIT.RULE EXPLAIN x chat COST input many => ERR .*COST.*
		RATELIMIT.RULE SET WITH service a SERVICE b UNLIMITED => ERR the rule gives its service twice
		RATELIMIT.RULE SET UNLIMITED WITH plan => ERR a value is missing from WITH.*
		RATELIMIT.RULE SET LIMIT 5~cached/1m => ERR the unit cached is not declared.*
		RATELIMIT.RULE SET LIMIT 5~cached/1m FOR 1h => ERR the unit cached is not declared.*
		RATELIMIT.RULE SET LIMIT 5/1m WEIGHT 2 => ERR a rule can have a weight only if its policy is fair
		RATELIMIT.RULE SET POLICY provider SERVICE chat WITH plan max LIMIT 3M~input/1m => ERR .*can differ only in weight.*
		RATELIMIT.POLICY SET provider PER model => ERR .*only if its policy is fair
		RATELIMIT.POLICY SET provider PER model FAIR account GLOBAL => ERR a fair policy cannot be global
		RATELIMIT.POLICY SET p PRICE input=1~with~model=a => ERR the last row of prices must have no with.*
		RATELIMIT.POLICY SET budget PER account GLOBAL => ERR nothing was changed, as this removes the policy's prices.*FORCE.*
		RATELIMIT.POLICY SET budget PER account FORCE => OK
		RATELIMIT.POLICY SET default PRICE input=2 => OK
		RATELIMIT.RULE EXPLAIN x s COST input 4 => limits 100/10s .* override none prices input=2 cost 8 .*
		RATELIMIT.POLICY SET default FORCE => OK
		RATELIMIT.POLICY LIST => policy default: per user, service policy budget: per account policy .*`, n)
}

func TestDeclaredNames(t *testing.T) {
	t.Parallel()
	var many strings.Builder
	for i := range 256 {
		fmt.Fprint(&many, " a", i)
	}
	nodetest.Expect(t, `
		RATELIMIT.UNIT ADD input calls => ERR the unit "calls" is a word of the grammar.*
		RATELIMIT.UNIT ADD input output => 2
		RATELIMIT.UNIT ADD input => 0
		RATELIMIT.RULE SET LIMIT 5~output/1m => OK
		RATELIMIT.UNIT REM input output => ERR policy default uses the unit output
		RATELIMIT.UNIT REM input cached => 1
		RATELIMIT.UNIT LIST => output
		RATELIMIT.STORED ADD group => ERR group cannot be stored.*
		RATELIMIT.STORED ADD plan`+many.String()+` => ERR there can be at most 256 .*
		RATELIMIT.STORED ADD`+many.String()+` => 256
		RATELIMIT.STORED ADD a1 => 0`, start(t).node)
}

func TestProfiles(t *testing.T) {
	t.Parallel()
	var sixteen strings.Builder
	for i := range 16 {
		fmt.Fprint(&sixteen, " a", i, " v")
	}
	nodes := nodetest.StartCluster(t, 2)
	nodetest.Expect(t, `
		RATELIMIT.PROFILE SET USER k account acme Project web => OK
		RATELIMIT.PROFILE SET user k project app tier gold => OK
		RATELIMIT.PROFILE SET ACCOUNT k plan pro => OK
		RATELIMIT.PROFILE GET USER k => account acme project app tier gold
		RATELIMIT.PROFILE DEL USER k TIER absent => 1
		RATELIMIT.PROFILE DEL USER k tier => 0
		RATELIMIT.PROFILE SET USER k`+sixteen.String()+` => ERR there can be at most 16 attributes.*
		RATELIMIT.PROFILE SET USER k plan a plan b => ERR the attribute plan is given twice
		RATELIMIT.PROFILE SET USER k plan a tier => ERR wrong number of arguments.*
		RATELIMIT.PROFILE SET USER k group pro => ERR this profile cannot set the group
		RATELIMIT.PROFILE SET ACCOUNT k account other => ERR this profile cannot set the account
		RATELIMIT.PROFILE SET GROUP k plan a => ERR say whose profile.*
		RATELIMIT.PROFILE DEL USER k a-b => ERR "a-b" cannot name an attribute.*
		RATELIMIT.PROFILE GET USER k => account acme project app
		RATELIMIT.PROFILE DEL USER k => 1
		RATELIMIT.PROFILE DEL USER k => 0
		RATELIMIT.PROFILE SET ACCOUNT gone plan pro => OK
		RATELIMIT.PROFILE DEL ACCOUNT gone plan => 1`, nodes[0])
	nodetest.Await(t, "the peer to have what is left", func() bool {
		return nodetest.Call(nodes[1], "RATELIMIT.RULE EXPORT") == "rules: []\nprofiles:\n  accounts:\n    k: {plan: pro}\n"
	})
}

func TestApplyLeavesAloneWhatTheFileOmits(t *testing.T) {
	t.Parallel()
	n := start(t).node
	apply(t, n, modelAPI(t), "")
	lines := []string{"RATELIMIT.RULE SET POLICY customer WITH account acme LIMIT 10k~output/1m~lockout~1m"}
	for i := range 99 {
		lines = append(lines, fmt.Sprintf("RATELIMIT.PROFILE SET USER k%d account acme", i))
	}
	if replies := slices.Compact(nodetest.Pipeline(n, lines...)); !slices.Equal(replies, []string{"OK"}) {
		t.Fatal(replies)
	}
	text, _, _ := strings.Cut(modelAPI(t), "profiles:")
	for edited, want := range map[string]string{
		text:                  `so they stay (101); "profiles: {}" clears them policy customer has no rules key`,
		text + "profiles: {}": "! removes 101 profiles 0 added, 0 changed, 101 removed",

		strings.Replace(text, "[account, project]}", "[account]}", 1):                     "0 added, 1 changed, 0 removed",
		strings.Replace(text, "[account, project]}", "[account, project], rules: []}", 1): "0 added, 0 changed, 1 removed",
		strings.Replace(text, "[account, project]}", "[project]}", 1):                     "ERR the rules that would stay do not fit",

		"policies: {customer: {per: [account, project]}}": "policy customer: the unit output is not declared",
	} {
		if got := apply(t, n, edited, "DRYRUN"); !strings.Contains(got, want) {
			t.Errorf("got %s; want %s", got, want)
		}
	}
	if got := apply(t, n, text, ""); !strings.HasSuffix(got, "0 added, 0 changed, 0 removed]") {
		t.Error(got)
	}
	if got := apply(t, n, text+"profiles: {}", ""); !strings.HasPrefix(got, "ERR nothing was changed, as this removes 101 profiles") {
		t.Error(got)
	}
}
