package rulefile

import (
	"os"
	"reflect"
	"strings"
	"testing"
)

const modelAPI = `units: [input, output]
stored: [billing_day, plan]
rules:
  - {limits: [100/10s]}
policies:
  budget:
    per: [account]
    prices:
      - {with: {model: "small-*"}, input: 0.15, output: 0.6}
      - {input: 3, output: 15}
    rules:
      - {service: chat, limits: [5000000 total]}
      - {service: chat, with: {plan: pro}, limits: [500000000/calendar month from billing_day soft]}
  customer:
    per: [account, project]
    rules: []
  guessing:
    per: [user, address]
    rules:
      - {service: login, limits: [5/15m]}
  project:
    per: [account, project, model]
    rules:
      - {service: chat, limits: [500 calls/1m, 200000 input/1m, 50000 output/1m]}
      - {service: chat, with: {model: "big-*", plan: pro}, limits: [5000 calls/1m, 2000000 input/1m]}
  provider:
    per: [model]
    fair: account
    rules:
      - {service: chat, limits: [2000000 input/1m]}
      - {service: chat, with: {plan: pro}, limits: [2000000 input/1m], weight: 3}
profiles:
  users:
    key-1: {account: acme, project: web}
  accounts:
    acme: {billing_day: "15", plan: pro}
`

func TestAttributesAsPeopleTypeThem(t *testing.T) {
	typed, err := os.ReadFile("testdata/model-api.yaml")
	check(t, err)
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(string(typed)) }
	for name, text := range map[string]string{
		"exported":        modelAPI,
		"typed":           string(typed),
		"letter case":     replace("input", "Input", "plan", "PLAN", "with", "With", "fair: account", "Fair: Account", "users", "Users"),
		"no quotes":       replace(`"`, ""),
		"quoted numbers":  replace("0.15", `"0.150"`, "weight: 3", "weight: '3'"),
		"service in with": replace("service: chat, with: {", "with: {service: chat, "),
		"merge key":       replace("{plan: pro}, limits: [500M", "&pro {plan: pro}, limits: [500M", "{plan: pro, bill", "{<<: *pro, bill"),
		"units come last": replace("units: [input, output]\n", "") + "units:\n- output\n- input\n",
		"CRLF":            replace("\n", "\r\n"),
	} {
		if file, err := Parse([]byte(text)); err != nil {
			t.Errorf("%s: %v", name, err)
		} else if got := format(file.Table); got != modelAPI {
			t.Errorf("%s gave\n%s", name, got)
		}
	}
}

func TestWhatAFileOmits(t *testing.T) {
	for text, want := range map[string]Omitted{
		"rules: []":                           {Groups: true, Profiles: true},
		"rules: []\ngroups:\nprofiles:":       {Groups: true, Profiles: true},
		"rules: []\ngroups: {}\nprofiles: {}": {},

		"policies: {default: {}, a: {per: user}, b: {rules: []}}": {Groups: true, Profiles: true, RulesOf: []string{"a"}},
	} {
		file, err := Parse([]byte(text))
		check(t, err)
		if !reflect.DeepEqual(file.Omitted, want) {
			t.Errorf("%q omits %+v", text, file.Omitted)
		}
	}
}

func TestBadAttributesNameTheLineAndCause(t *testing.T) {
	const head = "units: [input, output]\nrules: []\n"
	policy := func(body string) string { return head + "policies: {p: {" + body + "}}" }
	rule := func(body string) string { return policy("rules: [{" + body + "}]") }
	user := func(body string) string { return head + "profiles: {users: {" + body + "}}" }
	for text, want := range map[string]string{
		"rules: []\nunits: [calls]":        `line 2: the unit "calls" is a word of the grammar`,
		"rules: []\nunits: [a, A]":         "line 2: duplicate: unit a",
		"rules: []\nunits: input, output":  "line 2: a unit \"input, output\" looks like several names",
		head + "stored: [user]":            "line 3: user cannot be stored",
		head + "profiles: {k: {plan: a}}":  `line 3: unknown field "k"; profiles has users, accounts`,
		rule("limits: 5 inptu/1m"):         "line 3: policy p: the unit inptu is not declared",
		rule("limits: 1/s, weight: 2"):     "line 3: policy p: a rule can have a weight only if its policy is fair",
		rule("limits: 1/s, weight: 0"):     "line 3: a weight is a whole number",
		rule("limits: 1/s, with: pro"):     `line 3: with must be "name: value" pairs`,
		rule("limits: 1/s, with: "):        `line 3: with must be "name: value" pairs`,
		rule("with: {plan: }"):             "line 3: the value of plan is empty",
		rule("with: {plan: [a, b]}"):       "line 3: the value of plan must be one name",
		rule("with: {plan: a, Plan: b}"):   "line 3: duplicate field plan",
		rule("with: {x-y: a}"):             `line 3: "x-y" cannot name an attribute`,
		policy("prices: [{input: $3}]"):    "line 3: the price of input must be a number",
		policy("prices: [{cached: 3}]"):    "line 3: policy p: the unit cached is not declared",
		policy("fair: user"):               "line 3: each user has a count of its own",
		policy("fair: org, global: true"):  "line 3: a fair policy cannot be global",
		user("k: {}"):                      "line 3: a profile needs a name and an attribute",
		user("k: {group: a}"):              "line 3: this profile cannot set the group",
		user("k: {plan: a}, k: {tier: b}"): "line 3: duplicate: profile user=k",

		rule("limits: 1/s, service: a, with: {service: b}"): "line 3: the rule gives its service twice",
		policy("prices: [{with: {model: a}, input: 3}]"):    "line 3: the last row of prices must have no with",

		policy("per: model, fair: org, rules: [{limits: 1/s}, {with: {plan: a}, limits: 2/s}]"): "can differ only in weight",
	} {
		if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v; want %q", text, err, want)
		}
	}
}
