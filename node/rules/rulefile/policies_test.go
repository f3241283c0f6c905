package rulefile

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/node/rules"
)

const samplePolicies = `rules: []
policies:
  "007":
    per: []
    rules:
      - {address: "2001:db8::/32", limits: [5 concurrent]}
  plan:
    per: [account, service]
    rules:
      - {limits: [1000/calendar month]}
  usual:
    per: [user, service]
    rules: []
`

func TestPoliciesAsPeopleTypeThem(t *testing.T) {
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(samplePolicies) }
	for name, text := range map[string]string{
		"clean":        samplePolicies,
		"no rules key": replace("rules: []\npolicies", "policies"),
		"default":      replace("policies:\n", "policies:\n  Default: {per: [service, user], rules: []}\n"),
		"per left out": replace("    per: [user, service]\n", ""),
		"per as text":  replace("[account, service]", "Service, Account", "per: []", "per: none"),
		"letter case":  replace("policies", "Policies", "per:", "PER:", "db8", "DB8", "calendar month", "Calendar Month"),
		"no quotes":    replace(`"`, ""),
		"CRLF":         replace("\n", "\r\n"),
	} {
		if file, err := Parse([]byte(text)); err != nil {
			t.Errorf("%s: %v", name, err)
		} else if got := format(file.Table); got != samplePolicies {
			t.Errorf("%s gave\n%s", name, got)
		}
	}
}

func TestBadPoliciesNameTheLineAndCause(t *testing.T) {
	const head = "rules: [{limits: 1/s}]\npolicies:\n"
	many := head
	for i := range 16 {
		many += fmt.Sprintf("  p%d: {rules: []}\n", i)
	}
	for text, want := range map[string]string{
		many:                        "line 18: there can be at most 16 policies",
		head + "  - p":              "line 3: policies must be",
		head + "  p: []":            "line 3: a policy must be",
		head + "  p: {rules: }":     "line 3: the rules of policy p are blank",
		head + "  a b: {rules: []}": "line 3: a policy's name has",

		head + "  p: {rules: []}\n  p: {rules: []}":                        "line 4: duplicate: policy p is also on line 3",
		head + "  p: {rules: [], local: true}":                             `line 3: unknown field "local"`,
		head + "  p: {rules: [], per: [account, account]}":                 `line 3: per cannot have "account"`,
		head + "  p: {rules: [], per: [none, user]}":                       `line 3: per cannot have "none"`,
		head + "  p:\n    per:\n    rules: []":                             "line 4: per is empty",
		head + "  default: {rules: [], per: account}":                      "line 3: the policy default always exists",
		head + "  default: {rules: [{limits: 2/s}]}":                       "line 3: duplicate: rule default is also on line 1",
		head + "  p: {per: service, rules: [{limits: 1/s lockout 1h}]}":    "line 3: policy p: a count that all callers share",
		head + "  p: {rules: [{limits: 100/month}]}":                       "write 100/calendar month",
		head + "  p: {rules: [{limits: [10,000/1d]}]}":                     "A comma ends a limit",
		head + "  p: {rules: [{address: 10.0.0.1/8, limits: 1/s}]}":        "line 3: address 10.0.0.1/8 does not start its range",
		head + "  p: {rules: [{address: 10.0.0.1, user: u, limits: 1/s}]}": "line 3: a rule names a user, a group or an address",
	} {
		if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v; want %q", text, err, want)
		}
	}
}

func TestGlobalPoliciesAreWrittenBackAsTheyWereRead(t *testing.T) {
	text := strings.NewReplacer("policies:\n", "policies:\n  default: {global: true}\n",
		"[account, service]\n", "[account, service]\n    global: true\n").Replace(samplePolicies)
	for _, text := range []string{text, "rules: []\npolicies:\n  default: {global: true}\n",
		"units: [a]\nrules: []\npolicies:\n  default:\n    global: true\n    prices:\n      - {a: 1}\n"} {
		if file, err := Parse([]byte(text)); err != nil {
			t.Error(err)
		} else if got := format(file.Table); got != text {
			t.Errorf("%s came back as\n%s", text, got)
		}
	}
}

func TestSumsDifferWhereRegionsWouldCountApart(t *testing.T) {
	sums := func(a, b string) uint64 {
		file, err := Parse([]byte("rules: [{service: a, limits: [" + a + "]}, {service: b, limits: [" + b + "]}]"))
		check(t, err)
		return rules.NewSet(file.Table, file.Table).Default().Sums
	}
	for limits, wantSame := range map[[2]string]bool{
		{"9/1h lockout 1h", "7/calendar month, 5 concurrent, 1/1s burst 2"}: true,

		{"5/2h", "5/calendar month"}:                  false,
		{"5 calls/1h", "5/calendar month"}:            false,
		{"5/1h, 5/1m", "5/calendar month"}:            false,
		{"5/1h", "5/calendar month in Europe/Berlin"}: false,
		{"5/1h", "5/calendar month from 15"}:          false,
		{"5/calendar month", "5/1h"}:                  false,
	} {
		if same := sums(limits[0], limits[1]) == sums("5/1h", "5/calendar month"); same != wantSame {
			t.Errorf("%q: the same is %t", limits, same)
		}
	}
}
