package live_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

const forgetTime = 80 * time.Second

// churn adds and removes so many users that their deletions are forgotten.
func (n *node) churn() {
	var users []string
	for i := range 2500 {
		users = append(users, fmt.Sprintf("%500d", i))
	}
	n.expect("GROUP ADD churn", "2500", users...)
	pass(time.Second)
	n.expect("GROUP REM churn", "2500", users...)
}

func (c *cluster) journal(name string) string { return filepath.Join(c.dirs[name], "rules.journal") }

func (c *cluster) expectSmall() {
	c.t.Helper()
	for _, name := range c.names() {
		info, err := os.Stat(c.journal(name))
		check(c.t, err)
		if held := c.node(name).Set().Stored.Bytes(); held > 5000 || info.Size() > 5000 {
			c.t.Fatalf("%s holds %d bytes, and its journal %d", name, held, info.Size())
		}
	}
}

func TestForgottenDeletionsReviveNothing(t *testing.T) {
	embedded(t, func(_ *testing.T, c *cluster) {
		a := c.node("a")
		a.expect("GROUP ADD gold kept removed", "2")
		a.expect("RULE SET SERVICE removed UNLIMITED", "OK")
		c.moveTo(1, "c")
		c.node("c").expect("GROUP ADD gold written-away", "1")
		c.stop("c")
		a.expect("GROUP REM gold removed", "1")
		c.node("b").expect("RULE DEL SERVICE removed", "1")
		a.churn()
		pass(forgetTime)
		c.expectSmall()

		c.stop("a", "b")
		c.moveTo(0, "c")
		for _, name := range []string{"c", "d", "a", "b"} { // d first hears only from the node that was away
			c.start(name)
		}
		pass(2 * time.Second)
		for _, name := range c.names() {
			c.node(name).expect("RULE EXPORT", "rules: []\ngroups:\n  gold:\n    - kept\n    - written-away\n")
		}
	})
}

// Each user is added once and may be removed once, through splits, restarts and forgetting.
func TestForgettingThroughFaults(t *testing.T) {
	for seed := range uint64(2) {
		embedded(t, func(t *testing.T, c *cluster) {
			rng, members := rand.New(rand.NewPCG(seed, 0)), map[string]bool{}
			for step := range 80 {
				pass(time.Duration(1+rng.IntN(400)) * time.Millisecond)
				n := c.node(c.names()[rng.IntN(3)])
				switch action := rng.IntN(8); {
				case step%30 == 29:
					n.churn()
					pass(forgetTime)
				case action < 2:
					c.moveTo(rng.IntN(2), n.name)
				case action == 2:
					c.stop(n.name)
					c.open(n.name).joined.Store(true)
				case action < 6:
					n.expect(fmt.Sprint("GROUP ADD g u", step), "1")
					members[fmt.Sprint("u", step)] = true
				default:
					user, _, _ := strings.Cut(n.do("GROUP LIST g"), ";")
					n.do("GROUP REM g", user)
					delete(members, user)
				}
			}
			c.moveTo(0, "a", "b", "c")
			pass(2 * time.Second)
			for _, name := range c.names() {
				n := c.node(name)
				n.expect("GROUP LIST g", strings.Join(sortedKeys(members), "; "))
				if n.Set().Stored.Digest() != c.node("a").Set().Stored.Digest() {
					t.Fatalf("seed %d: %s and a have not converged", seed, name)
				}
			}
		})
	}
}

// releasedRules is what the samples in testdata hold.
var releasedRules = strings.Replace(someRules, `  - {user: "it`, "  - {user: \"ip:203.0.113.0/24\", limits: [0/1s]}\n"+`  - {user: "it`, 1)

func TestJournalOfFormat1(t *testing.T) {
	sample, err := os.ReadFile("testdata/format1.journal")
	check(t, err)
	synctest.Test(t, func(t *testing.T) {
		pass(time.Until(time.Date(2027, 1, 2, 0, 0, 0, 0, time.UTC))) // the day after it was written
		c := newCluster(t, "")
		for _, name := range []string{"a", "c"} {
			check(t, os.WriteFile(c.journal(name), sample, 0o600))
		}
		a := c.start("a")
		a.expect("RULE EXPORT", releasedRules)
		a.expect("RULE LIST", "override user=mallory: 0/1s (30d7h...")
		if !strings.Contains(c.log(), "match no caller from the gateway") {
			t.Errorf("the rule for ip:203.0.113.0/24 is not logged:\n%s", c.log())
		}
		if got := a.apply(releasedRules); got != "0 added, 0 changed, 0 removed" {
			t.Error(got)
		}
		a.expect("GROUP REM premium alice", "1")
		a.churn()
		pass(forgetTime)
		c.expectSmall()
		c.stop("a")
		c.start("a")
		c.start("c")
		pass(2 * time.Second)
		for _, name := range c.names() {
			c.node(name).expect("RULE EXPORT", strings.Replace(releasedRules, "    - alice\n", "", 1))
		}
	})
}

func TestJournalOfFormat2(t *testing.T) {
	sample, err := os.ReadFile("testdata/format2.journal")
	check(t, err)
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, "")
		check(t, os.WriteFile(c.journal("a"), sample, 0o600))
		c.start("a").expect("RULE EXPORT", somePolicies)
		c.node("a").expect("PROFILE SET USER k account acme", "OK")
		c.stop("a")
		c.start("a")
		c.start("b").expect("RULE EXPORT", somePolicies+"profiles:\n  users:\n    k: {account: acme}\n")
	})
}

func TestFolderRemovedUnderARunningNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, "", "a")
		a := c.node("a")
		a.expect("RULE SET LIMIT 1 1s", "OK")
		check(t, os.RemoveAll(c.dirs["a"]))
		a.expect("RULE SET LIMIT 2 1s", "ERR nothing was changed: cannot save the rules...")
		check(t, os.Mkdir(c.dirs["a"], 0o700))
		a.expect("RULE SET SERVICE s LIMIT 3 1s", "OK")
		check(t, os.Remove(c.journal("a")))
		pass(2 * time.Second) // no write is needed for it to come back
		c.stop("a")
		c.start("a").expect("RULE LIST", "rule default: 1/1s; rule service=s: 3/1s")
	})
}
