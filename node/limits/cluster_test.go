package limits_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/ringlimit/ringlimit/node"
	"github.com/ringlimit/ringlimit/node/nodetest"
)

// setRules sends rule commands to one node, and waits until all have them.
func setRules(t *testing.T, nodes []*node.Node, lines ...string) {
	for _, line := range append(lines, "RULE SET USER last LIMIT 7 1s") {
		nodetest.Expect(t, "RATELIMIT."+line+" => OK", nodes[0])
	}
	for _, n := range nodes {
		nodetest.Await(t, "the rules", func() bool { return strings.Contains(nodetest.Call(n, "RATELIMIT.RULE LIST"), "user=last") })
	}
}

// A caller that was denied by quota which a racing call held for a moment tries again once the race is through.
func TestAThousandRacingCallersPassExactlyTheTightestLimit(t *testing.T) {
	nodes := nodetest.StartCluster(t, 3)
	const callers, tightest = 1000, 240
	policies, subjects := []string{"default", "account", "address", "shared"}, []int{40, 8, 5, 1}
	lines := []string{"POLICY SET account PER account,service", "POLICY SET address PER address,service", "POLICY SET shared PER service"}
	for _, tight := range policies {
		for i, policy := range policies {
			total := 3 * tightest
			if policy == tight {
				total = tightest
			}
			lines = append(lines, fmt.Sprintf("RULE SET POLICY %s SERVICE %s LIMIT %d 1h", policy, tight, total/subjects[i]))
		}
	}
	setRules(t, nodes, lines...)
	for _, tight := range policies {
		arguments := func(i int) string {
			return fmt.Sprintf(" u%d %s ACCOUNT a%d ADDRESS 192.0.2.%d", i%subjects[0], tight, i%subjects[1], i%subjects[2])
		}
		var passed [callers]bool
		call := func(i int) {
			passed[i] = strings.HasPrefix(nodetest.Call(nodes[rand.IntN(3)], "RATELIMIT"+arguments(i)), "[1 ")
		}
		var racing sync.WaitGroup
		for i := range callers {
			racing.Go(func() { call(i) })
		}
		racing.Wait()
		used := map[[2]int]int{} // by policy and subject
		for i := range callers {
			if !passed[i] {
				call(i)
			}
			for policy, count := range subjects {
				used[[2]int{policy, i % count}] += number(passed[i])
			}
		}
		if total := used[[2]int{3, 0}]; total != tightest {
			t.Errorf("with %s tightest, %d calls passed, want %d", tight, total, tightest)
		}
		for i := range subjects[0] {
			reply := nodetest.Call(nodes[0], "RATELIMIT.PEEK"+arguments(i)+" DETAIL")
			for policy, row := range regexp.MustCompile(`(\d+)/1h \d (\d+)`).FindAllStringSubmatch(reply, 4) {
				n := numbersOf(row[1] + " " + row[2])
				if want := used[[2]int{policy, i % subjects[policy]}]; int(n[0]-n[1]) != want {
					t.Errorf("%d calls passed %s, but%s gives %s", want, policies[policy], arguments(i), reply)
				}
			}
		}
	}
}

func TestOverridesAndCallersLimitsInPolicies(t *testing.T) {
	nodes := nodetest.StartCluster(t, 2)
	setRules(t, nodes, "POLICY SET plan PER account", "RULE SET POLICY plan USER acme LIMIT 2/calendar~year",
		"RULE SET ADDRESS 203.0.113.0/24 LIMIT 0 1s")
	nodetest.Expect(t, `
		RATELIMIT k t LIMIT 9 1h ADDRESS 203.0.113.9 => 0 0 0 -1 0 1000
		RATELIMIT ip:203.0.113.9 t LIMIT 9 1h => 0 0 0 -1 0 1000
		RATELIMIT k s LIMIT 9 1h ACCOUNT acme => 1 2 1 0 .*
		RATELIMIT.RULE SET POLICY plan USER acme UNLIMITED FOR 1h => OK
		RATELIMIT k s LIMIT 9 1h ACCOUNT acme COST 3 DETAIL => 1 9 5 0 H H \[\[default 9/1h 1 5 0 H\]\]
		RATELIMIT.RULE DEL POLICY plan USER acme OVERRIDE => 1
		RATELIMIT k s LIMIT 9 1h ACCOUNT acme => 0 2 0 .*
		RATELIMIT.TOP COUNT 1 SERVICE s DETAIL => \[k s 1 2 \d+ \d+ \d+ plan 2/calendar year\]`, nodes[0])
}

func number(b bool) int {
	if b {
		return 1
	}
	return 0
}
