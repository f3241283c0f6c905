package chaos

import (
	"fmt"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// flood sends a command so many times, and returns how many calls were admitted. In it, # stands for a different
// pair of hexadecimal numbers each time.
func flood(t *testing.T, n *harness.Node, times int, command string) (admitted int64) {
	t.Helper()
	const batch = 1000
	client, words := n.ClientFor(t), strings.Fields(command)
	for first := 0; first < times; first += batch {
		pipe := client.Pipeline()
		for i := first; i < min(first+batch, times); i++ {
			args, number := make([]any, len(words)), fmt.Sprintf("%x:%x", i>>16, uint16(i))
			for at, word := range words {
				args[at] = strings.ReplaceAll(word, "#", number)
			}
			pipe.Do(t.Context(), args...)
		}
		cmds, err := pipe.Exec(t.Context())
		harness.Check(t, err)
		for _, cmd := range cmds {
			if d, _ := harness.DecisionOf(cmd.(*redis.Cmd)); d.Allowed {
				admitted++
			}
		}
	}
	return admitted
}

// These are the rules of the guide to plans.
const planRules = `
rules: [{limits: [100/10s]}]
policies:
  plan:
    per: [account]
    rules:
      - limits: [1000/calendar month]
      - {group: pro, limits: [100000/calendar month]}
      - {user: bigco, limits: [5000000/calendar month from 15]}
groups: {pro: [acme]}
`

func TestFloodsLeaveTheBillsAlone(t *testing.T) {
	t.Parallel()
	const maxBytes, accounts, floodSize = 16 << 20, 30_000, 250_000
	for _, row := range []struct {
		name, command string
		evictsBills   bool // its own, which the export must then admit
	}{
		{"anonymous requests", "RATELIMIT ip:2001:db8:#::/64 search", true},
		{"values", "SET value# some-thirty-bytes-of-text-or-so EX 7200", false},
		{"receipts", "RATELIMIT key# search ACCOUNT bigco ID call HOLD 2h", false},
	} {
		t.Run(row.name, func(t *testing.T) {
			n := harness.NodeFor(t, harness.Options{Args: []string{"--rules", rulesFile(t, planRules), "--maxmemory", "16mb"}})
			flood(t, n, 1, "RATELIMIT key search ACCOUNT acme COST 14") // one call is enough for a listed account
			for range 2 {
				flood(t, n, accounts, "RATELIMIT key search LIMIT 4000000000 1s ACCOUNT customer# COST 7")
			}
			t.Logf("the accounts fill %d%%", 100*infoNumber(t, n, "used_memory")/maxBytes)
			wantNoEviction(t, n)

			flood(t, n, floodSize, row.command)
			if infoNumber(t, n, "evicted_keys") == 0 {
				t.Fatal("the flood did not fill the table")
			}
			rows, err := n.Usage("plan")
			if admits := err != nil && strings.Contains(err.Error(), "evicted"); admits != row.evictsBills || !admits && err != nil {
				t.Errorf("the export ended with the error %v", err)
			}
			wantBills(t, rows, accounts+1, 14)
			if _, err := n.Usage("plan", "--previous"); err != nil {
				t.Errorf("no period that has ended lost anything, yet: %v", err)
			}
			if admitted := flood(t, n, 150, "RATELIMIT newcomer search ACCOUNT acme"); admitted != 100 {
				t.Errorf("the full table admitted %d calls under 100/10s", admitted)
			}
		})
	}
}

func wantBills(t *testing.T, rows []harness.UsageRow, accounts int, used int64) {
	t.Helper()
	right := 0
	for _, row := range rows {
		if (row.Subject == "acme" || strings.HasPrefix(row.Subject, "customer")) && row.Used == used {
			right++
		}
	}
	if right != accounts {
		t.Errorf("%d of %d accounts have their bills", right, accounts)
	}
}
