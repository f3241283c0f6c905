package rulefile

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

const sampleRules = `units: [input, output]
stored: [plan]
rules:
  - {limits: [100/10s]}
  - {service: export, limits: [2/1m], shadow: true}
  - {service: login, limits: [5/1m, 20/1h]}
  - {group: premium, limits: [500/10s]}
  - {group: premium, service: search, limits: [1000/10s]}
  - {address: "203.0.113.0/24", limits: [0/1s]}
  - {user: "007", service: export, limits: [0/1s]}
  - {user: healthcheck, limits: unlimited}
policies:
  budget:
    per: [account]
    prices:
      - {with: {model: "small-*"}, input: 0.15, output: 0.6}
      - {input: 3, output: 15}
    rules:
      - {service: chat, limits: [5000000 total, 200000 input/1m]}
      - {service: chat, with: {plan: pro}, limits: [500000000/calendar month, 2000000 input/1m]}
  capacity:
    per: [service]
    rules:
      - {service: render, limits: [50/1s burst 5]}
  guessing:
    per: [address, service]
    rules:
      - {service: login, limits: [20/15m lockout 1h]}
      - {address: "10.0.0.0/8", limits: unlimited}
  plan:
    per: [account]
    rules:
      - {service: llm, limits: [100000/calendar month, 5 concurrent]}
      - {group: premium, service: llm, limits: [5000000/calendar month, 50 concurrent]}
groups:
  premium:
    - alice
    - bob
profiles:
  users:
    key-1: {account: acme}
  accounts:
    acme: {plan: pro}
`

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func format(t *rules.Table) string { return strings.Join(slices.Collect(Lines(t)), "") }

func sample(t testing.TB) string {
	text, err := os.ReadFile("../../../deploy/rules.yaml")
	check(t, err)
	return string(text)
}

func TestSampleAsPeopleSaveIt(t *testing.T) {
	clean := sample(t)
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(clean)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, text := range map[string]string{
		"clean":           clean,
		"CRLF":            replace("\n", "\r\n"),
		"BOM":             "\ufeff" + clean,
		"BOM, no comment": "\ufeff" + sampleRules,
		"UTF-16":          string(wide),
		"blank lines":     replace("\n", "  \n\n"),
		"no last newline": strings.TrimSpace(clean),
		"markers":         "---\n" + clean + "---\n",
		"quoting":         replace(`"007"`, "007", "login", `'login'`, "5/1m", `"5/1m"`, "true", `"true"`, "limits", `"limits"`),
		"letter case":     replace("rules:", "Rules:", "limits:", "LIMITS:", "unlimited", "Unlimited", "true", "Yes", "10s", "10S"),
		"spelling":        replace("[5/1m, 20/1h]", `"20 / hour, 5/min"`, "[100/10s]", "100 / 10 seconds", "0/1s", "0/s"),
	} {
		if table, err := Parse([]byte(text)); err != nil {
			t.Errorf("%s: %v", name, err)
		} else if got := format(table.Table); got != sampleRules {
			t.Errorf("%s gave\n%s", name, got)
		}
	}
}

func TestBadFilesNameTheLineAndCause(t *testing.T) {
	const head = "rules:\n  - limits: [1/s]\n"
	for text, want := range map[string]string{
		"":             "no rules in it",
		"# nothing\n":  "no rules in it",
		"rules:\n":     "no rules in it",
		"- limits: []": "line 1: the file must be",
		"rule: []":     `line 1: unknown field "rule"`,
		"rules: {}":    "line 1: rules must be a list",

		head + "  - {service: a, limit: [1/s]}":            `line 3: unknown field "limit"`,
		head + "  - {service: a, service: b}":              "line 3: duplicate field service",
		head + "  - limits: [2/s]":                         "line 3: duplicate: rule default is also on line 2",
		head + "  - service: a":                            "line 3: a rule needs limits",
		head + "  - {service: a, limits: []}":              "line 3: limits must be",
		head + "  - {service: a, limits: [1/fortnight]}":   "line 3: limit \"1/fortnight\" has a window",
		head + "  - {service: a, limits: [1,000/s]}":       `line 3: limit "1" must be`,
		head + "  - {service: a, limits: [unlimited,1/s]}": "line 3: unlimited cannot",
		head + "  - {user: a, group: b, limits: 1/s}":      "line 3: a rule names a user or a group",
		head + "  - {user: , limits: 1/s}":                 "line 3: user is empty",
		head + "  - {user: [a, b], limits: 1/s}":           "line 3: user must be one name",
		head + "  - {user: !a b, limits: 1/s}":             "line 3: user starts with !",
		head + "  - {user: “007”, limits: 1/s}":            `line 3: user "“007”" has curly quotes`,
		head + "  - {user: a\u200b, limits: 1/s}":          `line 3: user "a\u200b" starts or ends with an invisible`,
		head + "  - service: a, b\n    limits: 1/s":        `line 3: service "a, b" looks like several names`,
		head + `  - {service: "*", limits: 1/s}`:           "line 3: * is not a wildcard",
		head + "  - {user: a, limits: 1/s, shadow: maybe}": "line 3: shadow must be",
		head + "\t- limits: 1/s":                           "line 3 is indented with a tab",
		head + "  - user: Jos\xe9":                         "line 3 is not UTF-8",
		head + "  - user:\u00a0a\n    limits: 1/s":         "line 3 has a no-break space",
		"```yaml\n" + head:                                 "line 1 is a Markdown fence",
		head + "---\n" + head:                              "line 4: a second YAML document",
		head + "groups:\n  a: [x]\n  b: [y, x]":            "line 5: user x is already in a group, on line 4",
		head + "groups:\n  a: [x]\n  a: [y]":               "line 5: duplicate: group a",
		head + "groups:\n  a: x, y":                        "line 4: the users of group a must be a list",
	} {
		if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v; want %q", text, err, want)
		}
	}
}

func TestNamesStayText(t *testing.T) {
	for _, name := range strings.Fields("007 no null ~ 1e3 0x1F 1.10 true 2024-01-01 1_000 12345678901234567890123") {
		table, err := Parse(fmt.Appendf(nil, "rules: [{user: %[1]s, limits: 1/s}]\ngroups: {%[1]s: [%[1]s]}", name))
		check(t, err)
		if e := rules.NewSet(table.Table, table.Table).Default().Explain(rules.Query{Call: attr.Call{User: []byte(name)}}); e.Rule.User != name || e.Group != name {
			t.Errorf("%s was read as user %q in group %q", name, e.Rule.User, e.Group)
		}
	}
}

// A long file is read in pieces, in any spelling.
func TestLongListReadsLikeAShortOne(t *testing.T) {
	const count = 3000
	var want rules.Batch
	for i := range count {
		want.Add(rules.Entry{Key: rules.Key{User: fmt.Sprint("u", i)}, Limits: []limit.Limit{{Max: 1, WindowMs: 1000}}})
	}
	for name, form := range map[string][3]string{ // the start, a rule, the end
		"block":    {"# top\nrules: # all\n\n", "  - user: %s\n\n# note\n    limits:\n    - 1/s\n", "  - {user: u0, limits: 1/s}\n"},
		"anchors":  {"rules:\n- {limits: &l [1/s], user: u0}\n", "- {user: %s, limits: *l}\r\n", ""},
		"brackets": {"rules: [\n", "  {user: %s, limits: [1/s]},\n", "{user: u0, limits: 1/s}]"},
		"JSON":     {`{"rules":[{"user":"u0","limits":"1/s"}`, `,{"user":"%s","limits":["1/s"]}`, "]}"},
	} {
		var before, after string
		for i := 1; i < count/2; i++ {
			before, after = before+fmt.Sprintf(form[1], fmt.Sprint("u", i)), after+fmt.Sprintf(form[1], fmt.Sprint("u", count-i))
		}
		with := func(user string) (*File, error) {
			return Parse([]byte(form[0] + before + fmt.Sprintf(form[1], user) + after + form[2]))
		}
		if file, err := with(fmt.Sprint("u", count/2)); err != nil || file.Digest() != rules.NewTable(want).Digest() {
			t.Errorf("%s gave other rules, or %v", name, err)
		}
		line := 1 + strings.Count(form[0]+before, "\n")
		if _, err := with("u7"); err == nil || !strings.HasPrefix(err.Error(), fmt.Sprintf("line %d: duplicate", line)) {
			t.Errorf("%s: a duplicate on line %d gave %v", name, line, err)
		}
	}
}

func checkRoundTrip(t *testing.T, table *rules.Table) {
	t.Helper()
	text := format(table)
	if again, err := Parse([]byte(text)); err != nil || again.Digest() != table.Digest() {
		t.Fatalf("%v, reading back\n%s", err, text)
	}
}

func TestAnyNameSurvivesExport(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	pieces := strings.Split("a|no|0|-| |:|#|\"|'|\\|\n|\r|\t|\x00|\x7f|\xff|é|\u0085|\u00a0|\u2028|\ufeff|\ufffd|😀|{|]|,|&|!|%|@|<<", "|")
	name := func() (s string) {
		for range 1 + rng.IntN(3) {
			s += pieces[rng.IntN(len(pieces))]
		}
		return s
	}
	entries := rules.BatchOf(rules.Entry{Key: rules.Key{Kind: rules.Member, User: "u"}, MemberOf: strings.Repeat("\x01", 512)})
	for range 2000 {
		entries.Add(rules.Entry{Key: rules.Key{User: name(), Service: name()}})
		entries.Add(rules.Entry{Key: rules.Key{Kind: rules.Member, User: name()}, MemberOf: name()})
	}
	checkRoundTrip(t, rules.NewTable(entries))
	checkRoundTrip(t, new(rules.Table))
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(sample(f)))
	f.Add([]byte(modelAPI))
	f.Add([]byte("rules: [{user: &a x, limits: &l [1/s]}, {service: *a, limits: *l}]\ngroups: {g: [*a, !!binary /w==]}"))
	f.Fuzz(func(t *testing.T, text []byte) {
		if table, err := Parse(text); err == nil {
			checkRoundTrip(t, table.Table)
		}
	})
}
