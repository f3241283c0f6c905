package manage_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/node"
	"github.com/ringlimit/ringlimit/node/nodetest"
	"github.com/ringlimit/ringlimit/node/rules/manage"
	"github.com/ringlimit/ringlimit/node/rules/rulefile"
	"github.com/ringlimit/ringlimit/ringbuf/clock"
)

const billingRules = `rules: [{service: export, limits: [9/calendar year]}]
policies:
  plan:
    per: [account]
    rules:
      - {limits: [1000/calendar year]}
      - {group: pro, limits: [5000/calendar year]}
      - {user: big, limits: [9000/calendar year, 90 calls/calendar year]}
  tools:
    per: [account]
    rules:
      - {service: a, limits: [70/calendar year]}
      - {service: b, limits: [80/calendar year]}
      - {user: big, service: own, limits: [60 calls/calendar year]}
  unused: {per: [user], rules: [{service: idle, limits: [1/calendar year]}]}
groups: {pro: [acme]}
`

// apply returns the reply to APPLY with some last words.
func apply(t *testing.T, n *node.Node, text, words string) string {
	t.Helper()
	file, err := rulefile.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	data := manage.EncodeUpload(file)
	upload := append(nodetest.Words("RATELIMIT.RULE UPLOAD id 0"), data)
	n.NewBatch().RunNow(nil, &client{}, n.Commands.Find(upload[0]), upload)
	return nodetest.Call(n, fmt.Sprint("RATELIMIT.RULE APPLY id ", len(data), " ", words))
}

// startBilling has 52 accounts that have used their plan, on three nodes.
func startBilling(t *testing.T) []*node.Node {
	nodes := nodetest.StartCluster(t, 3)
	apply(t, nodes[0], billingRules, "")
	calls := []string{
		"RATELIMIT k export ACCOUNT acme", "RATELIMIT k own ACCOUNT big", "RATELIMIT u0 a",
		"RATELIMIT u1 export LIMIT 5/calendar~month", // which is no rule's count
	}
	for i := range 50 {
		calls = append(calls, fmt.Sprintf("RATELIMIT u%d search", i))
	}
	nodetest.Pipeline(nodes[0], calls...)
	return nodes
}

func TestApplyThatAbandonsCountsNeedsForce(t *testing.T) {
	t.Parallel()
	n := startBilling(t)[0]
	const year, ofPlan, noRule = " running counts (calendar year)", " of policy plan: ", "no rule would charge them"
	const calls = " running counts (calls/calendar year)"
	nodetest.Expect(t, "RATELIMIT.RULE SET POLICY plan UNLIMITED FOR 1h => OK", n) // which ends, and so saves nothing
	before := nodetest.Call(n, "RATELIMIT.RULE EXPORT")
	for _, c := range []struct {
		old, edited string
		want        []string
	}{
		{"  plan:", "  plans:", []string{
			"52" + year + ofPlan + "the policy is removed or renamed", "1" + calls + ofPlan + "the policy is removed or renamed"}},
		{"[account]", "[account, service]", []string{
			"52" + year + ofPlan + "its per changes from [account] to [account, service]",
			"1" + calls + ofPlan + "its per changes from [account] to [account, service]"}},
		{"1000/calendar year", "1000/calendar month", []string{"50" + year + ofPlan + noRule}},
		{"1000/calendar year", "1000 calls/calendar year", []string{"50" + year + ofPlan + noRule}},
		{"1000/calendar year", "1000/30d", []string{"50" + year + ofPlan + noRule}},
		{", 90 calls/calendar year", "", []string{"1" + calls + ofPlan + noRule}},
		{"{user: big, limits: [9000", "{user: u7, limits: unlimited}\n      - {user: big, limits: [9000", []string{"1" + year + ofPlan + noRule}},
		{"5000/calendar year", "5000/calendar week", []string{
			"1 to 52" + year + ofPlan + noRule + ", depending on the attributes of their calls"}},
		{"60 calls", "60", []string{"1" + calls + " of policy tools: " + noRule}},
		{"9/calendar year", "9/1h", []string{"1" + year + " of policy default: " + noRule}},

		{"1000/", "10/", nil},
		{"1000/calendar year", "1000/calendar year in Asia/Tokyo", nil},
		{"1000/calendar year", "1000/calendar year, 5/calendar day", nil},
		{"      - {group: pro, limits: [5000/calendar year]}\n", "", nil},
		{"70/calendar year", "70/1h", nil}, // the other service still charges that count
		{"[acme]", "[u3]", nil},
		{"unused", "renamed", nil},
	} {
		text := strings.Replace(billingRules, c.old, c.edited, 1)
		dry := apply(t, n, text, "DRYRUN")
		if strings.Count(dry, manage.WarningMark) != len(c.want) || !strings.HasSuffix(dry, " removed]") {
			t.Errorf("%q: the dry run gave %s; want %q", c.edited, dry, c.want)
		}
		if c.want == nil {
			continue
		}
		refused := apply(t, n, text, "")
		for _, want := range c.want {
			if want = "abandons " + want; !strings.Contains(dry, want) || !strings.Contains(refused, want) {
				t.Errorf("%q gave\n%s and\n%s; want %s", c.edited, dry, refused, want)
			}
		}
		if after := nodetest.Call(n, "RATELIMIT.RULE EXPORT"); after != before || !strings.HasPrefix(refused, "ERR nothing was changed") {
			t.Fatalf("%q gave %s, and left %s", c.edited, refused, after)
		}
	}
}

func TestForcedChangeCanBeUndone(t *testing.T) {
	t.Parallel()
	n := startBilling(t)[0]
	if got := apply(t, n, strings.Replace(billingRules, "  plan:", "  plans:", 1), "FORCE"); !strings.Contains(got, "! abandons 52 ") {
		t.Fatal(got)
	}
	apply(t, n, billingRules, "")
	nodetest.Expect(t, `RATELIMIT.PEEK u9 search DETAIL => .*\[plan [^]]*1000/calendar year[^]]* 999 .*`, n)
}

func TestPolicyCommandsThatAbandonCountsNeedForce(t *testing.T) {
	t.Parallel()
	nodetest.Expect(t, `
		RATELIMIT.POLICY DEL plan => ERR nothing was changed, as this .*abandons 52 running .* Add FORCE to go ahead
		RATELIMIT.POLICY SET plan GLOBAL => ERR nothing was changed, as this .*abandons 52 .* to \[user, service\].*
		RATELIMIT.POLICY SET plan PER account GLOBAL => OK
		RATELIMIT.POLICY DEL unused => 1
		RATELIMIT.POLICY SET tools PER user FORCE => OK
		RATELIMIT.POLICY DEL plan PER user => ERR .*
		RATELIMIT.POLICY DEL plan FORCE => 1
		RATELIMIT.POLICY LIST => policy default: per user, service policy tools: per user`, startBilling(t)[0])
}

func TestLastPeriodsBillKeepsItsPolicy(t *testing.T) {
	t.Parallel()
	var now clock.Manual
	setDay := func(month time.Month, day int) {
		ms := time.Date(time.Now().Year()+1, month, day, 12, 0, 0, 0, time.UTC).UnixMilli()
		now.Set(ms, ms)
	}
	setDay(time.February, 20)
	n, _ := nodetest.StartWith(t, func(c *node.Config) { c.Time = &now })
	const rules = "policies: {plan: {rules: [{limits: [9/calendar month, 9/calendar week, 9/calendar day]}]}}"
	apply(t, n, rules, "")
	nodetest.Expect(t, `
		RATELIMIT u s => 1 9 8 .*
		RATELIMIT.POLICY DEL plan => .* running counts \(calendar day.* running counts \(calendar month.* running counts \(calendar week.*`, n)
	if got := apply(t, n, strings.Replace(rules, "month", "month from 15", 1), "DRYRUN"); strings.Contains(got, manage.WarningMark) {
		t.Error(got)
	}
	setDay(time.March, 15)
	nodetest.Expect(t, `
		RATELIMIT.POLICY DEL plan => ERR nothing was changed, as this abandons 1 ended counts \(calendar month\) of policy plan[^;]*
		RATELIMIT.POLICY SET plan PER account => OK`, n)
}

func TestRemovingManyRulesNeedsForce(t *testing.T) {
	t.Parallel()
	n := start(t).node
	write := func(policy string, count int) {
		lines := []string{"RATELIMIT.POLICY SET " + policy}
		for i := range count {
			lines = append(lines, fmt.Sprintf("RATELIMIT.RULE SET POLICY %s USER u%d LIMIT 5 1m", policy, i))
		}
		nodetest.Pipeline(n, lines...)
	}
	expect := func(words, want string) {
		t.Helper()
		if got := apply(t, n, "rules: []", words); !strings.HasSuffix(got, want) {
			t.Fatalf("APPLY %s gave %s; want %s", words, got, want)
		}
	}
	write("default", 100)
	expect("", "5/1m 0 added, 0 changed, 100 removed]")
	write("customer", 101)
	nodetest.Expect(t, "RATELIMIT.POLICY DEL customer => ERR nothing was changed, as this removes 101 rules.*", n)
	expect("", "ERR nothing was changed, as this removes 101 rules. Add FORCE to go ahead")
	expect("DRYRUN", "! removes 101 rules 0 added, 0 changed, 102 removed]")
	expect("FORCE", "! removes 101 rules 0 added, 0 changed, 102 removed]")
	nodetest.Expect(t, `RATELIMIT.RULE LIST => \[\]`, n)
}

func TestGuardFollowsAttributesProfilesAndUnits(t *testing.T) {
	t.Parallel()
	const text = `units: [input, output]
stored: [plan, project]
policies:
  credit:
    per: [account]
    rules:
      - {limits: [5M total]}
      - {with: {plan: pro}, limits: [9M input/calendar year]}
  projects:
    per: [account, project]
    rules:
      - {with: {project: web}, limits: [7M output total]}
      - {with: {project: app}, limits: [8M output total]}
profiles:
  users: {k1: {account: acme, project: web}, k2: {account: beta, project: app}}
  accounts: {acme: {plan: pro}}
`
	n := start(t).node
	apply(t, n, text, "")
	for _, user := range []string{"k1", "k2", "k3"} {
		nodetest.Expect(t, "RATELIMIT "+user+" s COST input 5 COST output 5 => 1 .*", n)
	}
	for _, c := range [][3]string{
		{"5M total", "5M/calendar year", "2 running counts (total) of policy credit: no rule would charge them"},
		{"9M input", "9M output", "1 running counts (input/calendar year) of policy credit"},
		{"{acme: {plan: pro}}", "{}", "1 running counts (input/calendar year) of policy credit"},
		{"7M output", "7M input", "1 running counts (output total) of policy projects: no rule would charge them "},
		{"[account, project]", "[project, account]", "2 running counts (output total) of policy projects: its per changes"},
		{"5M total", "6M total, 1M total soft", ""},
		{"project: app}}", "project: web}}", ""}, // another key may yet charge that project
	} {
		got := apply(t, n, strings.Replace(text, c[0], c[1], 1), "DRYRUN")
		_, warning, _ := strings.Cut(got, manage.WarningMark+"abandons ")
		if !strings.HasPrefix(warning, c[2]) || strings.Count(got, manage.WarningMark) != min(len(c[2]), 1) {
			t.Errorf("%q gave %s; want %s", c[1], got, c[2])
		}
	}
}
