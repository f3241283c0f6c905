package support_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/node"
	"github.com/ringlimit/ringlimit/node/nodetest"
)

// isIncomplete reports whether a policy's export is refused for an eviction.
func isIncomplete(t *testing.T, n *node.Node, policy string) bool {
	for cursor := "0"; ; {
		reply := nodetest.Call(n, "RATELIMIT.USAGE "+policy+" "+cursor)
		if strings.HasPrefix(reply, "INCOMPLETE counts of a running period were evicted") {
			return true
		} else if !strings.HasPrefix(reply, "[") {
			t.Fatal(reply)
		}
		if cursor, _, _ = strings.Cut(reply[1:], " "); cursor == "0" {
			return false
		}
	}
}

func TestAnEvictionSpoilsOnlyItsOwnPolicysExport(t *testing.T) {
	policies := map[string]string{"default": "", "brief": "user", "served": "user,service", "full": "user,project"}
	for flooded := range policies {
		n, _ := nodetest.StartWith(t, func(c *node.Config) { c.MaxMemory = 16 << 20 })
		for policy, per := range policies {
			if per != "" {
				nodetest.Expect(t, "RATELIMIT.POLICY SET "+policy+" PER "+per+" => OK", n)
			}
		}
		nodetest.Expect(t, "RATELIMIT.RULE SET UNLIMITED => OK", n)
		nodetest.Expect(t, "RATELIMIT.RULE SET POLICY "+flooded+" LIMIT 5/calendar~year => OK", n)
		for user := 0; user < 50_000; { // twice what fits
			var calls []string
			for range 100 {
				user++
				calls = append(calls, fmt.Sprintf("RATELIMIT %0500d s WITH project p", user))
			}
			if reply := nodetest.Pipeline(n, calls...)[0]; !strings.HasPrefix(reply, "[1 ") {
				t.Fatal(reply)
			}
		}
		for policy := range policies {
			if got := isIncomplete(t, n, policy); got != (policy == flooded) {
				t.Errorf("after evictions in %s, the export of %s is incomplete: %v", flooded, policy, got)
			}
		}
	}
}
