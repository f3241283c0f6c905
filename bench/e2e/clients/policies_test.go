package clients

import (
	"errors"
	"regexp"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// Each script is lines of "command => reply" as typed into redis-cli. The reply is a regular expression for the start
// of what it prints, with spaces for line ends. A line without one changes the rules.
var needs = map[string]string{
	"a monthly quota over all of an account's keys and services": `
		POLICY SET plan PER account
		RULE SET POLICY plan USER acme LIMIT "2/calendar month"
		RATELIMIT key1 search ACCOUNT acme => 1 2 1 0
		RATELIMIT key2 export ACCOUNT acme => 1 2 0 0
		RATELIMIT key3 serach ACCOUNT acme => 0 2 0
		RATELIMIT key3 search ACCOUNT other => 1 100 99`,
	"one cap for all users of a service": `
		POLICY SET capacity PER service
		RULE SET POLICY capacity SERVICE render LIMIT 2 1h
		RATELIMIT ann render => 1 2 1
		RATELIMIT bob render => 1 2 0
		RATELIMIT cy render => 0 2 0
		RATELIMIT.PEEK cy render DETAIL => .* default 100/10s 1 100 0 0 capacity 2/1h 0 0`,
	"a contract that does not lift the login limit": `
		POLICY SET logins
		RULE SET POLICY logins SERVICE login LIMIT 5 15m
		RULE SET USER bigco LIMIT 500 1s
		RATELIMIT bigco search => 1 500 499
		RATELIMIT bigco login COST 5 => 1 5 0
		RATELIMIT bigco login => 0 5 0`,
	"tokens reserved and settled": `
		RULE SET SERVICE llm LIMIT 9000 1h
		RATELIMIT ann llm COST 4000 ID a => 1 9000 5000
		RATELIMIT ann llm COST 4000 ID b => 1 9000 1000
		RATELIMIT.SETTLE ann llm ID a COST 1000 => 1
		RATELIMIT.SETTLE ann llm ID a COST 1000 => 1
		RATELIMIT.PEEK ann llm => 1 9000 4000
		RATELIMIT.RESET ann llm => 1
		RATELIMIT ann llm COST 4000 ID c => 1 9000 5000
		RATELIMIT.SETTLE ann llm ID b COST 1 => 1
		RATELIMIT.PEEK ann llm => 1 9000 5000`,
	"five requests in flight": `
		RULE SET SERVICE report LIMIT "5 concurrent"
		RATELIMIT ann report ID 1 => 1 5 4
		RATELIMIT ann report ID 2 => 1 5 3
		RATELIMIT ann report ID 3 => 1 5 2
		RATELIMIT ann report ID 4 => 1 5 1
		RATELIMIT ann report ID 5 => 1 5 0
		RATELIMIT ann report ID 6 => 0 5 0
		RATELIMIT.SETTLE ann report ID 2 => 1
		RATELIMIT.SETTLE ann report ID 2 => 1
		RATELIMIT ann report ID 6 => 1 5 0
		RATELIMIT ann report ID 7 => 0 5 0`,
	"a client that sends a call again": strings.Repeat(`
		RATELIMIT ann resent LIMIT 10/1h ID once AND all resent LIMIT 50/1h => 1 10 9 0 3600000 3600000`, 4) + `
		RATELIMIT.PEEK all resent LIMIT 50/1h => 1 50 49`,
	"paced workers": `
		RULE SET SERVICE fetch LIMIT "1/1h burst 1"
		RATELIMIT crawler fetch DELAY 2h => 1 1 0 0
		RATELIMIT crawler fetch DELAY 2h => 1 1 0 3[56]\d{5}
		RATELIMIT crawler fetch DELAY 2h => 1 1 0 7[12]\d{5}
		RATELIMIT crawler fetch DELAY 2h => 0 1 0 3[56]\d{5}`,
	"a lockout, an office range and a blocked range": `
		POLICY SET guessing PER address,service
		RULE SET POLICY guessing SERVICE signin LIMIT "2/15m lockout 1h"
		RULE SET POLICY guessing ADDRESS 10.0.0.0/8 UNLIMITED
		RULE SET ADDRESS 203.0.113.0/24 LIMIT 0 1s
		RATELIMIT ann signin ADDRESS 192.0.2.1 COST 2 => 1 2 0
		RATELIMIT bob signin ADDRESS 192.0.2.1 => 0 2 0 3600000
		RATELIMIT cy signin ADDRESS 10.1.2.3 COST 50 => 1 100 50
		RATELIMIT ip:203.0.113.7 search => 0 0 0 -1
		RATELIMIT.RESET bob signin POLICY guessing ADDRESS 192.0.2.1 => 1
		RATELIMIT bob signin ADDRESS 192.0.2.1 => 1 2 1
		RATELIMIT.RULE SET USER ip:203.0.113.0/24 LIMIT 0 1s => ERR .*(?i:address)`,
	"a longer window keeps its hits": `
		RULE SET SERVICE hourly LIMIT 5 1h
		RULE SET SERVICE monthly LIMIT 5 30d
		RATELIMIT ann hourly COST 4 AND ann monthly COST 4 => 1 5 1
		RULE SET SERVICE hourly LIMIT 5 2h
		RULE SET SERVICE monthly LIMIT 5 31d
		RATELIMIT ann hourly AND ann monthly => 1 5 0
		RATELIMIT ann hourly => 0 5 0 7[12]\d{5}
		RATELIMIT ann monthly => 0 5 0 2678\d{6}`,
	"three edits of a rule with three windows": `
		RULE SET SERVICE edited LIMIT 9 1h LIMIT 9 2h LIMIT 9 3h
		RATELIMIT ann edited => 1 9 8
		RULE SET SERVICE edited LIMIT 9 4h LIMIT 9 5h LIMIT 9 6h
		RATELIMIT ann edited => 1 9 7
		RULE SET SERVICE edited LIMIT 9 7h LIMIT 9 8h LIMIT 9 9h
		RATELIMIT ann edited => 1 9 6
		RULE SET SERVICE edited LIMIT 9 10h LIMIT 9 11h LIMIT 9 12h
		RATELIMIT ann edited => 1 9 5`,
}

// The calls go to three nodes in turn.
func TestPoliciesThroughRedisCLI(t *testing.T) {
	t.Parallel()
	nodes, turn := harness.ClusterFor(t, 3, harness.Options{}).Nodes, 0
	send := func(t *testing.T, n *harness.Node, line string) string {
		return strings.Join(strings.Fields(run(t, line+"\n", "redis-cli", toolArgs(n)...)), " ") + " "
	}
	for name, script := range needs {
		t.Run(name, func(t *testing.T) {
			for line := range strings.Lines(strings.TrimSpace(script)) {
				sent, want, isCall := strings.Cut(strings.TrimSpace(line), " => ")
				if !isCall {
					wantText(t, send(t, nodes[0], "RATELIMIT."+sent), "OK")
					awaitSameRules(t, nodes)
					continue
				}
				turn++
				if got := send(t, nodes[turn%3], sent); !regexp.MustCompile(`^` + want + `\b`).MatchString(got) {
					t.Errorf("%s\n got %s\nwant %s", sent, got, want)
				}
			}
		})
	}
}

func awaitSameRules(t *testing.T, nodes []*harness.Node) {
	export := func(n *harness.Node) string {
		client := n.Client()
		defer client.Close()
		return client.Do(t.Context(), "RATELIMIT.RULE", "EXPORT").String()
	}
	for _, n := range nodes[1:] {
		harness.Check(t, n.WaitFor(func() error {
			if export(n) != export(nodes[0]) {
				return errors.New("the node has other rules")
			}
			return nil
		}))
	}
}
