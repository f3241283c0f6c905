package live_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/live"
)

const somePolicies = `rules:
  - {service: llm, limits: [90000/1m, 60 calls/1m, 5 concurrent]}
  - {address: "203.0.113.0/24", limits: [0/1s]}
policies:
  capacity:
    per: [service]
    rules:
      - {service: render, limits: [500/1m]}
      - {service: render, limits: [50/1s burst 5], shadow: true}
  empty:
    per: []
    rules: []
  guessing:
    per: [address, service]
    rules:
      - {service: login, limits: [20/15m lockout 1h]}
      - {address: "10.0.0.0/8", limits: unlimited}
      - {address: "192.0.2.7", limits: [1/1s]}
      - {address: "2001:db8::/32", service: login, limits: [2/1s]}
  plan:
    per: [account]
    rules:
      - {limits: [1000/calendar month]}
      - {group: pro, limits: [100000/calendar month]}
      - {user: bigco, limits: [5000000/calendar month from 15 in Europe/Berlin]}
groups:
  pro:
    - acme
`

// explained returns one field of EXPLAIN.
func (n *node) explained(call, field string) string {
	_, rest, _ := strings.Cut("; "+n.do("RULE EXPLAIN "+call), "; "+field+"; ")
	value, _, _ := strings.Cut(rest, "; ")
	return value
}

func (c *cluster) awaitExplained(call, field, want string) {
	c.t.Helper()
	c.await(want, func(n *node) string { return n.explained(call, field) })
}

func policiesAreCarried(t *testing.T, c *cluster) {
	c.replaceRules(somePolicies)
	c.awaitReply("RULE EXPLAIN key1 login ACCOUNT acme ADDRESS 2001:db8:1:2:3::4",
		"limits; 100/10s; rule; built-in default: 100/10s; group; none; shadow; none; override; none; "+
			"capacity:count; all callers, service login; capacity:rule; none; empty:count; all callers; empty:rule; none; "+
			"guessing:count; address ip:2001:db8:1:2::/64, service login; guessing:limits; 2/1s; "+
			"guessing:rule; rule policy=guessing address=2001:db8::/32 service=login: 2/1s; "+
			"plan:count; account acme; plan:limits; 100000/calendar month; "+
			"plan:rule; rule policy=plan group=pro: 100000/calendar month; plan:group; pro (stored)")
	c.awaitExplained("u login", "guessing:count", "skipped, as the call has no address")
	c.awaitExplained("ip:10.9.9.9 login", "guessing:limits", "unlimited")
	c.awaitExplained("u render", "capacity:shadow", "shadow policy=capacity service=render: 50/1s burst 5")
	c.awaitLimits("ip:203.0.113.9", "llm", "0/1s")
	c.awaitReply("POLICY LIST", "policy default: per user, service; policy capacity: per service; policy empty: per none; "+
		"policy guessing: per address, service; policy plan: per account")

	c.node("a").expect("RULE SET POLICY plan USER acme UNLIMITED FOR 1h", "OK")
	c.awaitExplained("key1 s ACCOUNT acme", "plan:limits", "unlimited")
	c.awaitLimits("acme", "s", "100/10s")
	c.stop("a", "b", "c")
	c.start("a").expect("RULE EXPORT", somePolicies)
	if got := c.node("a").explained("acme s", "plan:limits"); got != "unlimited" {
		t.Errorf("after a restart the override gives %q", got)
	}
	c.replaceRules("rules: []\npolicies:\n  default: {global: true}\n  p:\n    per: []\n    global: true\n    rules: []\n")
	c.awaitReply("POLICY LIST", "policy default: per user, service; global; policy p: per none; global")
	c.replaceRules(someRules)
	c.awaitReply("POLICY LIST", "policy default: per user, service")
	c.awaitReply("RULE EXPORT", someRules)
}

func policyCommands(_ *testing.T, c *cluster) {
	a, b := c.node("a"), c.node("b")
	if a.Health().Source == live.File {
		a.expect("POLICY SET p", "ERR the rules come from the file...")
		a.expect("POLICY DEL p", "ERR the rules come from the file...")
		a.expect("RULE SET POLICY p UNLIMITED FOR 1h", "ERR there is no policy p")
		return
	}
	a.expect("RULE SET POLICY p UNLIMITED", "ERR there is no policy p")
	a.expect("POLICY SET p PER Service,subnet", "OK")
	b.expect("RULE SET POLICY p ADDRESS 192.0.2.7 LIMIT", "OK", "5/15m lockout 1h", "3", "1s")
	b.expect("RULE SET POLICY p ADDRESS 2001:DB8::/48 UNLIMITED SHADOW", "OK")
	b.expect("RULE SET POLICY p SERVICE s LIMIT 1 1s FOR 1h", "OK")
	a.expect("RULE SET POLICY default ADDRESS ::ffff:10.0.0.0/104 LIMIT 7 1s", "OK")
	c.awaitExplained("ip:192.0.2.7 x", "p:limits", "3/1s, 5/15m lockout 1h")
	c.awaitExplained("ip:192.0.2.7 x", "p:count", "subnet ip:192.0.2.0/24, service x")
	c.awaitLimits("ip:10.1.2.3", "s", "7/1s")
	a.expect("POLICY SET p PER NONE", "ERR policy p: a count that all callers share cannot have a lockout...")
	a.expect("RULE DEL POLICY p ADDRESS 192.0.2.7/32", "1")
	a.expect("POLICY SET p PER NONE", "OK")
	a.expect("RULE SET POLICY p LIMIT", "ERR policy p: a count that all callers share...", "5/15m lockout 1h")
	a.expect("RULE DEL ADDRESS 10.0.0.0/8", "1")
	b.expect("POLICY DEL p", "1")
	b.expect("POLICY DEL p", "0")
	a.expect("POLICY SET default GLOBAL", "OK")
	c.awaitReply("POLICY LIST", "policy default: per user, service; global")
	b.expect("POLICY SET default", "OK")
	c.awaitReply("RULE EXPORT", someRules)
	c.await("0", func(n *node) string { return fmt.Sprint(n.Health().Overrides) })

	for i := range rules.MaxPolicies - 1 {
		a.expect(fmt.Sprint("POLICY SET p", i), "OK")
	}
	a.expect("POLICY SET one-more", "ERR there can be at most 16 policies...")
	a.expect("POLICY SET p0 PER account", "OK")
	a.expect("POLICY SET default", "OK")
}

func TestPoliciesAfterASplit(t *testing.T) {
	embedded(t, func(_ *testing.T, c *cluster) {
		a, b := c.node("a"), c.node("b")
		a.expect("POLICY SET gone", "OK")
		a.expect("POLICY SET shared", "OK")
		c.moveTo(1, "b")
		a.expect("POLICY DEL gone", "1")
		a.expect("POLICY SET shared PER service", "OK")
		b.expect("RULE SET POLICY gone LIMIT 0 1s", "OK")
		b.expect("RULE SET POLICY shared LIMIT", "OK", "1/s lockout 1h")
		c.moveTo(0, "b")
		c.awaitError("policy shared: a count that all callers share")
		a.expect("RULE DEL POLICY shared", "1")
		c.awaitError("<nil>")
		pass(time.Second)
		a.expect("RULE LIST", "")
		a.expect("POLICY SET gone", "OK")
		a.expect("RULE LIST", "")
	})
}

func TestCountsThatCannotBeReadNeedForce(t *testing.T) {
	embedded(t, func(_ *testing.T, c *cluster) {
		a := c.node("a")
		a.expect("POLICY SET p", "OK")
		a.counts.err = errors.New("unavailable")
		a.expect("POLICY DEL p", "ERR nothing was changed, as this may abandon calendar counts, which could not be read (unavailable)...")
		a.expect("POLICY DEL p FORCE", "1")
	})
}
