package laws

import (
	"fmt"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/node/nodetest"
	"github.com/ringlimit/ringlimit/node/rules/manage"
	"github.com/ringlimit/ringlimit/node/rules/rulefile"
)

// examplePolicies is what the books need to know of the example's.
var examplePolicies = []rule{
	{ruleName: ruleName{policy: "project"}, per: "account,project,model"},
	{ruleName: ruleName{policy: "customer"}, per: "account,project"},
	{ruleName: ruleName{policy: "budget"}, per: "account", priced: true, limits: []string{"5M total", "500M/calendar month from 15"}},
	{ruleName: ruleName{policy: "provider"}, per: "model", fair: "account"},
	{ruleName: ruleName{policy: "guessing"}, per: "user,address"},
}

func TestLawsUnderTheRulesOfAModelAPI(t *testing.T) {
	upload := manage.EncodeUpload(must(rulefile.Parse(must(os.ReadFile("../rules/rulefile/testdata/model-api.yaml")))))
	s := newStore(t, 3)
	s.conns[0].Send(append(nodetest.Words("RATELIMIT.RULE UPLOAD example 0"), upload))
	if got := parseReply(s.send(0, fmt.Sprint("RATELIMIT.RULE APPLY example ", len(upload)))); got.failed() {
		t.Fatal(got.text)
	}
	s.policies, s.lasting = examplePolicies, map[string]profile{"key-1": {"acme", "web"}}
	for seed := *firstSeed; seed < *firstSeed+max(*seeds/5, 1) && !stopped(t); seed++ {
		check(t, s, seed, exampleScript(seed))
	}
}

// exampleScript leaves the rules alone, but for overrides and the customers' own.
func exampleScript(seed uint64) script {
	a := &author{Rand: rand.New(rand.NewPCG(seed, 1)), scale: 50_000, kinds: []string{"window"}, policies: examplePolicies}
	a.uses = map[string]bool{"named costs": true, "new rules": false, "memberships": false, "profiles": false, "dry runs": false}
	a.callers = []pair{{user: "ann", service: "login", address: "192.0.2.1"}}
	for _, user := range []string{"key-1", "key-1", "key-1", "key-2", "key-3", "key-4"} {
		a.callers = append(a.callers, pair{
			user: user, service: "chat", account: pick(a, "", "acme", "x"), project: pick(a, "", "app"),
			model: pick(a, "big-2", "big-2", "big-2", "small-1"),
		})
	}
	customer := examplePolicies[1]
	customer.scope, customer.limits = "WITH account acme WITH project web", []string{"200k output/1m"}
	a.rules, a.steps = []rule{customer}, []step{{verb: change, rule: customer}}
	a.addSteps()
	return script{must(time.Parse(time.RFC3339, "2027-03-14T23:59:30Z")).UnixMilli(), a.steps}
}
