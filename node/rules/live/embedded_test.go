package live_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/journal"
)

// embedded runs a test on a fake clock with the nodes a, b and c.
func embedded(t *testing.T, test func(t *testing.T, c *cluster)) {
	synctest.Test(t, func(t *testing.T) { test(t, newCluster(t, "", "a", "b", "c")) })
}

// Through splits and restarts, every node ends with the last write to each rule.
func TestNewestWriteWinsThroughFaults(t *testing.T) {
	for seed := range uint64(8) {
		embedded(t, func(t *testing.T, c *cluster) {
			rng, last := rand.New(rand.NewPCG(seed, 0)), make([]string, 6)
			for step := range 60 {
				pass(time.Duration(1+rng.IntN(300)) * time.Millisecond)
				name, i := c.names()[rng.IntN(3)], rng.IntN(len(last))
				switch rng.IntN(7) {
				case 0, 1:
					c.moveTo(rng.IntN(3), name)
				case 2:
					c.stop(name)
					c.moveTo(0, "a", "b", "c")
					c.start(name)
				case 3:
					c.node(name).do(fmt.Sprint("RULE DEL SERVICE s", i))
					last[i] = ""
				default:
					c.node(name).expect(fmt.Sprintf("RULE SET SERVICE s%d LIMIT %d 1s", i, step), "OK")
					last[i] = fmt.Sprintf("rule service=s%d: %d/1s", i, step)
				}
			}
			c.moveTo(0, "a", "b", "c")
			pass(time.Second)
			for _, name := range c.names() {
				c.node(name).expect("RULE LIST", strings.Join(slices.DeleteFunc(slices.Clone(last), func(s string) bool { return s == "" }), "; "))
			}
		})
	}
}

// The fake clock stands still here, as a slow clock does in effect.
func TestWriteBeatsWhatItHasSeen(t *testing.T) {
	embedded(t, func(_ *testing.T, c *cluster) {
		for i := range 12 {
			c.node(c.names()[i%3]).expect(fmt.Sprintf("RULE SET LIMIT %d 1s", i), "OK")
			c.node("a").expect("RULE LIST", fmt.Sprintf("rule default: %d/1s", i))
		}
	})
}

func TestJoiningNodeWaitsForTheRules(t *testing.T) {
	embedded(t, func(t *testing.T, c *cluster) {
		c.node("a").expect("RULE SET LIMIT 1 1s", "OK")
		c.moveTo(1, "d")
		d := c.open("d")
		if err := d.catchUpWithin(time.Minute); !strings.Contains(fmt.Sprint(err), "waiting for the rules of c: unreachable") {
			t.Fatalf("it did not wait, or did not say why: %v", err)
		}
		d.expect("RULE LIST", "LOADING...")
		c.moveTo(1, "c")
		check(t, d.catchUpWithin(time.Second))
		d.expect("RULE LIST", "rule default: 1/1s")
	})
}

func TestOverrideEndsOnTimeEverywhere(t *testing.T) {
	embedded(t, func(_ *testing.T, c *cluster) {
		c.node("a").expect("RULE SET USER u LIMIT 0 1s FOR 1m", "OK")
		end := time.Now().Add(time.Minute)
		pass(20 * time.Second)
		c.stop("b", "c")
		c.start("b")
		c.start("d")
		pass(time.Until(end) - time.Millisecond)
		c.awaitReply("RULE LIST", "override user=u: 0/1s (1s left)")
		pass(2 * time.Millisecond)
		for _, name := range c.names() {
			c.node(name).expect("RULE LIST", "")
		}
		c.stop("a", "b", "d")
		c.start("c").expect("RULE LIST", "")
	})
}

func TestLargeApplyArrivesWhole(t *testing.T) {
	embedded(t, func(t *testing.T, c *cluster) {
		const count = 12_000
		var entries rules.Batch
		for i := range count {
			entries.Add(rules.Entry{Key: rules.Key{User: fmt.Sprintf("%0500d", i)}})
		}
		if got := c.node("a").applyTable(rules.NewTable(entries)); !strings.HasSuffix(got, "and 2000 more; 12000 added, 0 changed, 0 removed") {
			t.Fatalf("%.200s", got)
		}
		for n := 0; n != count; pass(time.Millisecond) {
			if n = c.node("b").Health().Rules; n != 0 && n != count {
				t.Fatalf("b has %d rules", n)
			}
		}
	})
}

func TestWriteThatCannotBeSavedIsRefused(t *testing.T) {
	embedded(t, func(t *testing.T, c *cluster) {
		check(t, os.Remove(c.dirs["a"]))
		c.node("a").expect("RULE SET LIMIT 1 1s", "ERR nothing was changed: cannot save the rules...")
		c.node("a").expect("RULE LIST", "")
		c.node("b").expect("RULE SET LIMIT 2 1s", "OK")
		c.node("a").expect("RULE LIST", "rule default: 2/1s")
		check(t, os.Mkdir(c.dirs["a"], 0o700))
		c.awaitError("<nil>")
		c.stop("a", "b", "c")
		c.start("a").expect("RULE LIST", "rule default: 2/1s")
	})
}

func TestNodesThatDisagreeSaySo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, emptyRulesFile(t), "a")
		c.source = emptyRulesFile(t)
		c.start("b")
		expect := func(want string) {
			t.Helper()
			pass(15 * time.Second)
			if got := fmt.Sprint(c.node("a").Health().Disagreeing); got != want {
				t.Fatalf("a disagrees with %s; want %s", got, want)
			}
		}
		expect("[]")
		check(t, os.WriteFile(c.source, []byte(someRules), 0o600))
		c.source = ""
		c.start("c")
		expect("[b c]")
		if !strings.Contains(c.log(), "nodes disagree on the source of rules") {
			t.Error(c.log())
		}
		c.stop("b", "c")
		expect("[]")
	})
}

func TestBadCommandsChangeNothing(t *testing.T) {
	embedded(t, func(_ *testing.T, c *cluster) {
		a := c.node("a")
		for line, want := range map[string]string{
			"RULE FROB":                               "ERR unknown subcommand 'FROB'",
			"RULE SET":                                "ERR wrong number of arguments for 'ratelimit.rule|set' command; write RATELIMIT.RULE SET [POLICY",
			"RULE SET USER u":                         "ERR give either LIMIT or UNLIMITED",
			"RULE SET LIMIT 1 1s UNLIMITED":           "ERR UNLIMITED cannot go with LIMIT",
			"RULE SET LIMIT 1":                        "ERR a value is missing from LIMIT",
			"RULE SET LIMIT 1 1M":                     "ERR window '1M' has the ambiguous unit",
			"RULE SET LIMIT x 1s":                     `ERR limit "x" must be a count`,
			"RULE SET LIMIT 100/month":                `ERR limit "100/month" is ambiguous`,
			"RULE SET USER a USER b UNLIMITED":        "ERR USER <user> is given twice",
			"RULE SET USER a GROUP b UNLIMITED":       "ERR GROUP <group> cannot go with USER",
			"RULE SET USER a ADDRESS ::1 UNLIMITED":   "ERR ADDRESS <range> cannot go with USER",
			"RULE SET ADDRESS 10.1.2.3/8 UNLIMITED":   "ERR address 10.1.2.3/8 does not start its range",
			"RULE SET UNLIMITED SHADOW FOR 1h":        "ERR FOR <duration> cannot go with SHADOW",
			"RULE SET UNLIMITED FOR 0":                "ERR FOR '0' must be from 1ms",
			"RULE SET UNLIMITED OVERRIDE":             "ERR unknown option 'OVERRIDE'",
			"RULE DEL LIMIT 1 1s":                     "ERR unknown option 'LIMIT'",
			"RULE EXPLAIN u s GROUP":                  "ERR a value is missing from GROUP",
			"RULE EXPLAIN u s ADDRESS 1.2.3.4:80":     "ERR ADDRESS '1.2.3.4:80' must be an IP address",
			"POLICY SET a:b":                          "ERR a policy's name has",
			"POLICY SET p PER account,account":        `ERR per cannot have "account" there`,
			"POLICY SET p LOCAL":                      "ERR unknown option 'LOCAL'",
			"POLICY SET default PER account":          "ERR the policy default always exists",
			"POLICY DEL default":                      "ERR the policy default cannot be deleted",
			"RULE UPLOAD id 5 x":                      "ERR the upload is incomplete",
			"RULE APPLY unknown 0":                    "ERR the upload is incomplete",
			"GROUP ADD g":                             "ERR wrong number of arguments",
			"GROUP ADD g " + strings.Repeat("u", 513): "ERR a group or user must be 1 to 512",
		} {
			a.expect(line, want+"...")
		}
		a.expect("RULE SET UNLIMITED USER", "ERR USER must be 1 to 512 bytes, not 0", "")
		a.expect("RULE UPLOAD id 0 junk", "OK")
		a.expect("RULE APPLY id 4", "ERR the upload is not from...")
		a.expect("RULE EXPORT", "rules: []\n")
	})
}

// The test has one clock, so it moves the saved end back instead.
func TestANodeThatStartsWithItsClockAheadEndsNoOverrideEarly(t *testing.T) {
	for _, ahead := range []time.Duration{30 * time.Second, time.Hour} {
		embedded(t, func(t *testing.T, c *cluster) {
			c.node("a").expect("RULE SET USER u LIMIT 0 1s FOR 1m", "OK")
			end := time.Now().Add(time.Minute)
			c.stop("b")
			path := filepath.Join(c.dirs["b"], "rules.journal")
			j, saved, _, err := journal.Open(path, "embedded")
			check(t, errors.Join(err, j.Close()))
			check(t, errors.Join(j.Append(nil, rules.NewTable(saved), -ahead.Milliseconds()), j.Close()))
			c.start("b").expect("RULE LIST", "override user=u: 0/1s (1m left)")
			c.stop("b")
			c.start("b")
			pass(time.Until(end) - time.Millisecond)
			for _, name := range c.names() {
				c.node(name).expect("RULE LIST", "override user=u: 0/1s (1s left)")
			}
			if strings.Contains(c.log(), "override ended") {
				t.Error(c.log())
			}
			pass(2 * time.Millisecond)
			c.node("b").expect("RULE LIST", "")
		})
	}
}

func TestALargeTableGetsAMissedWriteWhileOthersKeepComing(t *testing.T) {
	embedded(t, func(_ *testing.T, c *cluster) {
		c.stop("c")
		for part := range 2 {
			var users []string
			for i := range 2000 {
				users = append(users, fmt.Sprintf("%d-%0300d", part, i))
			}
			c.node("a").do("GROUP ADD g", users...)
		}
		c.moveTo(1, "b")
		c.node("a").expect("RULE SET LIMIT 1 1s", "OK")
		c.moveTo(0, "b")
		for i := range 11 {
			c.node(c.names()[i%2]).expect(fmt.Sprint("GROUP ADD g u", i), "1")
			pass(100 * time.Millisecond)
		}
		c.node("b").expect("RULE LIST", "rule default: 1/1s")
	})
}
