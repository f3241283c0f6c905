package live_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/node/rules/live"
	"github.com/ringlimit/ringlimit/node/rules/postgres/pgtest"
)

const someAttributes = `units: [input, output]
stored: [billing_day, plan]
rules:
  - {limits: [100/10s], weight: 2}
  - {with: {model: "it's \"é\"; weight 1", service: "chat-*"}, limits: [100/10s]}
policies:
  default:
    fair: org
  budget:
    per: [account]
    global: true
    prices:
      - {with: {model: "small; price *"}, input: 0.15, output: 0.6}
      - {input: 3, output: 15}
    rules:
      - {service: chat, limits: [5000000 total]}
      - {service: chat, with: {plan: pro}, limits: [500000000/calendar month from billing_day soft]}
      - {address: "192.0.2.7", with: {plan: pro}, limits: [7 input total], shadow: true}
  provider:
    per: [global, model]
    fair: account
    rules:
      - {limits: [2000000 input/1m]}
      - {with: {plan: pro}, limits: [2000000 input/1m], weight: 3}
      - {user: big, limits: [2000000 input/1m], weight: 10000}
profiles:
  users:
    acme: {tier: "a\\b <c>"}
    key-1: {account: acme, project: web}
  accounts:
    acme: {billing_day: "15", plan: pro}
`

func attributesAreCarried(t *testing.T, c *cluster) {
	c.stop("c")
	c.replaceRules(someAttributes)
	c.start("c").expect("RULE EXPORT", someAttributes)
	c.awaitExplained("key-1 chat", "budget:limits", "500000000/calendar month from billing_day soft")
	c.node("a").expect("RULE SET POLICY budget WITH project web LIMIT", "OK", "9 output/1m", "FOR", "1h")
	c.awaitExplained("key-1 chat", "budget:limits", "9 output/1m")
	c.stop("a", "b", "c")
	a := c.start("a")
	a.expect("RULE EXPORT", someAttributes)
	c.start("b")
	c.awaitExplained("key-1 chat", "budget:limits", "9 output/1m")
	if a.Health().Source != live.File {
		a.expect("PROFILE SET ACCOUNT acme plan free", "OK")
		a.expect("PROFILE DEL USER acme", "1")
		a.expect("RULE SET POLICY provider WITH plan free WEIGHT 2 LIMIT", "OK", "2M input/1m")
		a.expect("RULE DEL POLICY budget ADDRESS 192.0.2.7 WITH plan pro SHADOW", "1")
		c.awaitExplained("key-1 chat", "provider:rule", "rule policy=provider with plan=free: 2000000 input/1m")
		c.awaitReply("PROFILE GET USER acme", "")
		c.awaitReply("RULE EXPORT", a.do("RULE EXPORT"))
		if got := a.apply("units: input\npolicies: {provider: {per: [], fair: org}}"); !strings.HasSuffix(got, "1 changed, 9 removed") {
			t.Error(got)
		}
		c.awaitExplained("key-1 chat", "provider:limits", "2000000 input/1m")
	}
	c.replaceRules(someRules)
	c.awaitError("<nil>")
}

var attributeTests = map[string]func(*testing.T, *cluster){
	"plain SQL writes attributes": func(t *testing.T, c *cluster) {
		c.sql(`INSERT INTO ringlimit_attribute_rules (policy, attributes, limits) VALUES ('budget', '{"plan": "pro"}', '5M Input total');
			INSERT INTO ringlimit_policies (name, per, prices) VALUES ('budget', 'account', '{"input=0.15 with model=small-*", input=3}');
			INSERT INTO ringlimit_names VALUES ('unit', 'input'), ('stored', 'plan')`)
		c.awaitReply("UNIT LIST", "input")
		c.sql(`INSERT INTO ringlimit_profiles VALUES ('account', 'u', '{"plan": "pro", "billing_day": 15}')`)
		c.awaitReply("PROFILE GET ACCOUNT u", "billing_day; 15; plan; pro")
		c.awaitExplained("u s WITH model small-1", "budget:prices", "input=0.15 with model=small-*")
		c.sql(`UPDATE ringlimit_attribute_rules SET attributes = '{"plan": "p*"}', limits = '6 total'`)
		c.awaitReply("RULE LIST", "rule policy=budget with plan=p*: 6 total")
		const rule, profile = `INSERT INTO ringlimit_attribute_rules (policy, attributes, limits) VALUES `, `INSERT INTO ringlimit_profiles VALUES `
		for statement, cause := range map[string]string{
			rule + `('typo', '{"a": "b"}', '1/s')`:           "policy typo is not in ringlimit_policies",
			rule + `('budget', '{"a": "b"}', '1 inptu/s')`:   "the unit inptu is not declared",
			rule + `('budget', '{}', '1/s')`:                 "not empty",
			rule + `('budget', '{"a": 1}', '1/s')`:           "must be a string",
			rule + `('budget', '{"Plan": "b"}', '1/s')`:      "in lower case",
			rule + `('budget', '{"service": "b"}', '1/s')`:   "a column of its own",
			profile + `('user', 'k', '{"group": "b"}')`:      "cannot be in this profile",
			profile + `('account', 'k', '{"account": "b"}')`: "cannot be in this profile",
			profile + `('user', 'k', '{"plan": ""}')`:        "1 to 512 bytes",

			`INSERT INTO ringlimit_rules (limits, weight) VALUES ('1/s', 2)`: "only if its policy is fair",
			`INSERT INTO ringlimit_names VALUES ('unit', 'calls')`:           "not_reserved",
			`INSERT INTO ringlimit_rules (user_id, limits) SELECT n, CASE n WHEN 1500 THEN '1 typo/1s' ELSE '1 input/1s' END
				FROM generate_series(1, 2000) n`: "the unit typo is not declared",
			`DELETE FROM ringlimit_names`:                                   "policy budget: the unit input is not declared",
			`UPDATE ringlimit_policies SET name = 'other'`:                  "policy budget is not in ringlimit_policies",
			`UPDATE ringlimit_policies SET fair = 'account'`:                "outside_per",
			`UPDATE ringlimit_policies SET prices = '{"input=1 with a=b"}'`: "only_the_last_has_no_with",
		} {
			if err := pgtest.Exec(c.source, statement); !strings.Contains(fmt.Sprint(err), cause) {
				t.Errorf("%s gave %v", statement, err)
			}
		}
		c.node("a").expect("PROFILE SET USER k plan", "ERR nothing was changed: profile user=k: PostgreSQL holds only...", "\xff")
		c.sql(`UPDATE ringlimit_policies SET prices = '{"input=1 with model", input=2}'`)
		c.awaitError("bad row (policy budget)")
		c.awaitExplained("u s", "budget:prices", "input=3")
		c.sql(`DELETE FROM ringlimit_policies; INSERT INTO ringlimit_policies VALUES ('budget'); DELETE FROM ringlimit_profiles`)
		c.awaitReply("RULE EXPORT", "units: [input]\nstored: [plan]\nrules: []\npolicies:\n  budget:\n    per: [user, service]\n    rules: []\n")
		c.sql(asReplica + profile + `('user', 'k', '{"a": "b"}')`)
		c.awaitReply("PROFILE GET USER k", "a; b")
		c.awaitError("<nil>")
	},
	"lost tables are filled with what the file omits": func(_ *testing.T, c *cluster) {
		c.replaceRules(someAttributes)
		c.sql(dropTables + `, ringlimit_policies, ringlimit_policy_rules`)
		c.awaitError("tables are missing")
		text, _, _ := strings.Cut(someAttributes, "    rules:\n      - {limits: [2000000")
		c.node("a").apply(text)
		c.start("c").expect("RULE EXPORT", someAttributes)
		c.awaitError("<nil>")
	},
}
