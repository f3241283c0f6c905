package live_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/live"
	"github.com/ringlimit/ringlimit/node/rules/postgres/pgtest"
)

const someRules = `rules:
  - {limits: [50/10s]}
  - {service: export, limits: [2/1m], shadow: true}
  - {service: login, limits: [5/1m, 20/1h]}
  - {group: premium, limits: [500/10s]}
  - {group: premium, service: search, limits: [1000/10s]}
  - {user: "007", service: login, limits: [0/1s]}
  - {user: "it's \"é\"; --", limits: unlimited}
groups:
  premium:
    - alice
    - "no"
`

// replaceRules changes all the rules as an operator does for the source.
func (c *cluster) replaceRules(text string) {
	c.t.Helper()
	whole := text
	if !strings.Contains(text, "groups:") {
		whole += "groups: {}\n"
	}
	if !strings.Contains(text, "profiles:") {
		whole += "profiles: {}\n"
	}
	if n := c.node(c.names()[0]); n.Health().Source == live.File {
		check(c.t, os.WriteFile(c.source, []byte(text), 0o600))
	} else if reply := n.apply(whole); !strings.HasSuffix(reply, " removed") {
		c.t.Fatal(reply)
	}
	c.awaitReply("RULE EXPORT", text)
}

// contract is what every source promises. Each part starts with three nodes that have someRules.
var contract = map[string]func(*testing.T, *cluster){
	"policies are carried":    policiesAreCarried,
	"attributes are carried":  attributesAreCarried,
	"commands write policies": policyCommands,
	"writes at once all stay": writesAtOnceAllStay,
	"apply without groups leaves the members": func(t *testing.T, c *cluster) {
		a := c.node("a")
		if a.Health().Source == live.File { // there, such a file clears them
			if got := a.apply("rules: []", "DRYRUN"); !strings.Contains(got, "- member user=alice") {
				t.Error(got)
			}
			return
		}
		for _, text := range []string{"rules: []", "rules: []\ngroups:\n"} {
			if got := a.apply(text); !strings.HasPrefix(got, "the file has no groups, so memberships stay (2)") {
				t.Fatal(got)
			}
			c.awaitReply("RULE EXPORT", "rules: []\ngroups:\n  premium:\n    - alice\n    - \"no\"\n")
		}
		if got := a.apply("rules: [{user: 'ip:10.0.0.0/8', limits: 0/s}]"); !strings.HasSuffix(got, "an address instead of a user") {
			t.Fatal(got)
		}
		a.apply("rules: []\ngroups: {}")
		c.awaitReply("RULE EXPORT", "rules: []\n")
	},
	"a change that takes a calendar limit away is logged": func(t *testing.T, c *cluster) {
		const warning = `may have abandoned calendar counts; undo it and they carry on" edit="`
		c.replaceRules(somePolicies)
		c.replaceRules(strings.NewReplacer("[1000/calendar month", "[9/calendar month from 2", "month from 15", "day").Replace(somePolicies))
		if strings.Contains(c.log(), warning) {
			t.Fatal(c.log())
		}
		for edit, text := range map[string]string{
			"~ rule policy=plan default: 1000/calendar month -> ": strings.Replace(somePolicies, "[1000/calendar month", "[1000/1h", 1),
			"~ policy plan: per account -> per user":              strings.Replace(somePolicies, "[account]", "[user]", 1),
		} {
			c.replaceRules(somePolicies)
			c.replaceRules(text)
			c.await("true", func(*node) string { return fmt.Sprint(strings.Contains(c.log(), warning+edit)) })
		}
	},
	"precedence": func(_ *testing.T, c *cluster) {
		c.awaitLimits("bob", "search", "50/10s")
		c.awaitLimits("alice", "search", "1000/10s")
		c.awaitLimits("no", "other", "500/10s")
		c.awaitLimits("alice", "login", "5/1m, 20/1h")
		c.awaitLimits("007", "login", "0/1s")
		c.awaitLimits("7", "login", "5/1m, 20/1h")
		c.awaitLimits(`it's "é"; --`, "login", "unlimited")
		c.awaitReply("RULE EXPLAIN alice export GROUP free", "limits; 500/10s; rule; rule group=premium: 500/10s; "+
			"group; premium (stored); shadow; shadow service=export: 2/1m; override; none")
		c.awaitReply("GROUP LIST", "premium")
		c.awaitReply("GROUP LIST premium", "alice; no")
	},
	"a change and a removal reach every node": func(_ *testing.T, c *cluster) {
		c.replaceRules("rules:\n  - {service: login, limits: [6/1m]}\n")
		c.awaitLimits("alice", "login", "6/1m")
		c.awaitLimits("alice", "search", rules.Default.String())
	},
	"a dry run shows the difference and changes nothing": func(t *testing.T, c *cluster) {
		edited := strings.NewReplacer("50/10s", "60/10s", "alice", "bob").Replace(someRules)
		want := "~ rule default: 50/10s -> 60/10s; - member user=alice: premium; + member user=bob: premium; 1 added, 1 changed, 1 removed"
		if got := c.node("b").apply(edited, "DRYRUN"); got != want {
			t.Errorf("got %q; want %q", got, want)
		}
		c.node("b").expect("RULE EXPORT", someRules)
	},
	"a node has the rules when it is ready": func(t *testing.T, c *cluster) {
		c.node("a").expect("RULE SET USER u LIMIT 1 1s FOR 1h", "OK")
		c.start("d").expect("RULE EXPORT", someRules)
		c.stop("a", "b", "c", "d")
		if n := c.start("d"); n.limits("u", "s") != "1/1s" || n.do("RULE EXPORT") != someRules {
			t.Errorf("after a restart: %s", n.do("RULE LIST"))
		}
	},
	"a rule does not come back with a node that was away": func(_ *testing.T, c *cluster) {
		c.stop("c")
		c.replaceRules("rules: []\n")
		c.start("c").expect("RULE LIST", "")
		c.awaitReply("RULE EXPORT", "rules: []\n")
	},
	"an override beats every rule, and ends": func(t *testing.T, c *cluster) {
		c.node("b").expect("RULE SET SERVICE login LIMIT 1 1s FOR 1h", "OK")
		c.awaitLimits("007", "login", "1/1s")
		c.replaceRules(strings.Replace(someRules, "50/", "51/", 1))
		c.awaitLimits("007", "login", "1/1s")
		c.node("c").expect("RULE DEL SERVICE login OVERRIDE", "1")
		c.awaitLimits("007", "login", "0/1s")
		c.node("c").expect("RULE SET UNLIMITED FOR 300ms", "OK")
		c.awaitLimits("007", "login", "0/1s")
		for _, line := range []string{`"override in force" override="override default: unlimited"`, `"override ended" override="override service=login`} {
			c.await("logged", func(*node) string { return map[bool]string{true: "logged"}[strings.Contains(c.log(), line)] })
		}
	},
	"commands write, unless a file is the authority": func(t *testing.T, c *cluster) {
		a, b := c.node("a"), c.node("b")
		if a.Health().Source == live.File {
			for _, line := range []string{"RULE SET UNLIMITED", "RULE DEL", "GROUP ADD g u", "GROUP REM premium alice"} {
				a.expect(line, "ERR the rules come from the file "+c.source+"...")
			}
			return
		}
		if got := a.apply(a.do("RULE EXPORT")); got != "0 added, 0 changed, 0 removed" {
			t.Errorf("export then apply gave %q", got)
		}
		a.expect("RULE set group gold service s limit 9/1h LIMIT 3 1s", "OK")
		b.expect("GROUP ADD gold alice bob bob", "2")
		b.expect("GROUP ADD gold alice", "0")
		c.awaitLimits("alice", "s", "3/1s, 9/1h")
		a.expect("GROUP REM premium alice no", "1")
		c.awaitReply("GROUP LIST", "gold")
		b.expect("RULE DEL SERVICE export", "0")
		b.expect("RULE DEL SERVICE export SHADOW", "1")
		b.expect("RULE DEL SERVICE s GROUP gold", "1")
		c.awaitLimits("alice", "s", "50/10s")
	},
}

func runContract(t *testing.T, in func(*testing.T, func(*testing.T)), newSource func(*testing.T) string) {
	runTogether(t, contract, func(t *testing.T, part func(*testing.T, *cluster)) {
		in(t, func(t *testing.T) {
			c := newCluster(t, newSource(t), "a", "b", "c")
			c.replaceRules(someRules)
			part(t, c)
		})
	})
}

// runTogether runs more subtests at once than t.Parallel would, as they mostly wait for polls.
func runTogether[T any](t *testing.T, tests map[string]T, run func(*testing.T, T)) {
	var running sync.WaitGroup
	places := make(chan struct{}, 5)
	for name, test := range tests {
		places <- struct{}{}
		running.Go(func() {
			t.Run(name, func(t *testing.T) { run(t, test) })
			<-places
		})
	}
	running.Wait()
}

func emptyRulesFile(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "rules.yaml")
	check(t, os.WriteFile(path, []byte("rules: []"), 0o600))
	return path
}

func TestEmbeddedContract(t *testing.T) {
	runContract(t, synctest.Test, func(*testing.T) string { return "" })
}

func TestFileContract(t *testing.T) { runContract(t, synctest.Test, emptyRulesFile) }

func TestPostgresContract(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	inRealTime := func(t *testing.T, test func(*testing.T)) { test(t) }
	runContract(t, inRealTime, func(*testing.T) string { return server.NewDatabase() })
}
