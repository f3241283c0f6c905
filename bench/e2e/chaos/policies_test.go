package chaos

import (
	"fmt"
	"regexp"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/bench/harness"
)

const (
	sharedCap = 600
	// Every call reaches three slots: its user's, its account's and its service's.
	policyRules = `
rules: [{limits: [1000000/1h]}]
policies:
  seats: {per: [account], rules: [{service: llm, limits: [1 concurrent, 100000/1h]}]}
  plan: {per: [account], rules: [{service: render, limits: [1000000/1h]}]}
  capacity: {per: [service], rules: [{service: render, limits: [600/1h]}, {service: llm, limits: [1000000/1h]}]}
`
)

func TestDeployKeepsSharedLimitsReceiptsAndHolds(t *testing.T) {
	s := newScenario(t, 3, "--rules", rulesFile(t, policyRules))
	const seats = 200
	reserve := func(n *harness.Node, user, id string) []harness.Decision {
		client, decisions := n.ClientFor(t), make([]harness.Decision, seats)
		for i := range decisions {
			var err error
			decisions[i], err = harness.DecisionOf(client.Do(t.Context(),
				"RATELIMIT", fmt.Sprint(user, i), "llm", "ACCOUNT", fmt.Sprint("team", i), "COST", 50, "ID", id, "HOLD", "1h"))
			s.check(err)
		}
		return decisions
	}
	first := reserve(s.Nodes[0], "holder", "job")

	var deployed atomic.Bool
	var callers sync.WaitGroup
	var admitted [4]int
	for i := range admitted {
		callers.Go(func() { admitted[i] = renderUntilFull(t, s.Nodes, i, &deployed) })
	}
	s.roll(unchanged)
	deployed.Store(true)
	callers.Wait()
	s.verify(crashStall)

	client, total := s.Nodes[1].ClientFor(t), 0
	for i, count := range admitted {
		total += count
		reply := client.Do(t.Context(), "RATELIMIT.PEEK", fmt.Sprint("painter", i), "render", "ACCOUNT", fmt.Sprint("studio", i), "DETAIL")
		want := fmt.Sprintf(`\[default 1000000/1h 1 %[1]d .*\[capacity 600/1h 0 0 .*\[plan 1000000/1h 1 %[1]d `, 1_000_000-count)
		if !regexp.MustCompile(want).MatchString(fmt.Sprint(reply.Val())) {
			t.Errorf("after %d allowed calls: %v", count, reply)
		}
	}
	if total != sharedCap {
		t.Errorf("%d calls passed a shared cap of %d", total, sharedCap)
	}
	repeats, rivals := reserve(s.Nodes[1], "holder", "job"), reserve(s.Nodes[2], "rival", "job")
	for i := range first {
		if !first[i].Allowed || repeats[i] != first[i] || rivals[i].Allowed {
			t.Fatalf("seat %d: the call got %+v, its repeat %+v, and a rival %+v", i, first[i], repeats[i], rivals[i])
		}
		settled, err := client.Do(t.Context(), "RATELIMIT.SETTLE", fmt.Sprint("holder", i), "llm", "ID", "job", "COST", 20).Int()
		if err != nil || settled != 1 {
			t.Fatalf("seat %d: SETTLE gave %d, %v", i, settled, err)
		}
	}
	for i, d := range reserve(s.Nodes[0], "rival", "job") {
		if !d.Allowed {
			t.Fatalf("seat %d is still held: %+v", i, d)
		}
	}
}

// renderUntilFull calls under the shared cap until the deploy is over and the cap denies, and returns how many calls
// passed. It sends a failed call again, with its id, to the next node.
func renderUntilFull(t *testing.T, nodes []*harness.Node, caller int, deployed *atomic.Bool) (passed int) {
	user, account := fmt.Sprint("painter", caller), fmt.Sprint("studio", caller)
	at, client := caller, nodes[caller%len(nodes)].Client()
	defer func() { client.Close() }()
	for id, failures := 0, 0; failures < 1000; {
		done := deployed.Load()
		d, err := harness.DecisionOf(client.Do(t.Context(), "RATELIMIT", user, "render", "ACCOUNT", account, "ID", id))
		switch {
		case err != nil:
			client.Close()
			at, failures = at+1, failures+1
			client = nodes[at%len(nodes)].Client()
			continue
		case d.Allowed:
			passed++
		case done:
			return passed
		}
		id++
		if !done {
			time.Sleep(reconnectDelay)
		}
	}
	t.Errorf("%s keeps failing", user)
	return passed
}
