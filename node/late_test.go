package node_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/node"
	"github.com/ringlimit/ringlimit/node/nodetest"
)

func callLate(n *node.Node, line string, late time.Duration) {
	b, words := n.NewBatch(), nodetest.Words(line)
	b.Add(n.Commands.Find(words[0]), words)
	b.HoldUp(late)
	b.Run(nil)
}

func TestCallThatRunsAfterItsRepeatWasSettledIsNotBilled(t *testing.T) {
	nodes := nodetest.StartCluster(t, 2)
	here, there := usersOf(nodes[0], 2), usersOf(nodes[1], 2)
	for way, users := range map[string][]string{"directly": here[:1], "forwarded": there[:1], "in steps": {here[1], there[1]}} {
		var pairs []string
		for _, user := range users {
			pairs = append(pairs, user+" s LIMIT 5000/calendar~year COST 1000")
		}
		call := "RATELIMIT " + strings.Join(pairs, " AND ") + " ID r1"
		nodetest.Expect(t, fmt.Sprintf("%s => 1 5000 4000 .*\nRATELIMIT.SETTLE %s s ID r1 COST 10 => 1", call, users[0]), nodes[1])
		callLate(nodes[0], call, time.Minute)
		for _, user := range users {
			if got := nodetest.Call(nodes[0], "RATELIMIT.PEEK "+user+" s LIMIT 5000/calendar~year"); !strings.HasPrefix(got, "[1 5000 4990 ") {
				t.Errorf("%s: %s has %s", way, user, got)
			}
		}
	}
}

func TestCallReadOnWakingMayBeAsOldAsTheFreeze(t *testing.T) {
	n, _ := nodetest.Start(t)
	frozenAt := n.Clock.Now()
	woke := frozenAt + time.Minute
	freeze := n.Cluster.LastFreeze(woke)
	if sent := freeze.Earliest(woke); sent > frozenAt+time.Second {
		t.Errorf("on waking, a call is taken to be only %v old", woke-sent)
	}
	if later := woke + time.Second; freeze.Earliest(later) != later {
		t.Error("a second later, calls are still taken to be old")
	}
}
