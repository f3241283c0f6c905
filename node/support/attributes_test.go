package support_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/node"
	"github.com/ringlimit/ringlimit/node/nodetest"
	"github.com/ringlimit/ringlimit/node/support"
)

func startModelAPI(t *testing.T) *node.Node {
	text, err := os.ReadFile("../rules/rulefile/testdata/model-api.yaml")
	check(t, err)
	n := startWith(t, string(text))[0]
	nodetest.Expect(t, `
		RATELIMIT key-1 chat WITH model big-2 COST input 900 COST output 4000 => 1 .*
		RATELIMIT trial chat POLICY budget COST 4100000 => 1 .*
		RATELIMIT.RULE SET POLICY customer LIMIT 5000~output/calendar~year => OK
		RATELIMIT key-1 chat WITH model big-2 COST output 4500 => 1 .*`, n)
	return n
}

func TestShowFollowsProfilesAttributesUnitsAndShares(t *testing.T) {
	var got []string
	for _, c := range ask[support.Report](t, startModelAPI(t), "RATELIMIT.USER SHOW key-1 WITH model big-2").Counts {
		got = append(got, fmt.Sprint(c.Policy, " ", c.Subject, c.With, " ", c.Used, " of ", c.Limit))
	}
	for _, want := range []string{
		"budget acme[] 130200 of 500000000/calendar month from 15 soft",
		"customer acme[{project web}] 4500 of 5000 output/calendar year",
		"project acme[{project web} {model big-2}] 900 of 2000000 input/1m",
		"provider big-2[] 900 of 2000000 input/1m",
		"provider big-2[{account acme}] 900 of 2000000 input/1m",
	} {
		if all := strings.Join(got, "\n"); !strings.Contains(all, want) {
			t.Errorf("%q is missing from\n%s", want, all)
		}
	}
}

func TestUsageHasAttributesAndUnitsAndFindsWhoIsOver(t *testing.T) {
	n := startModelAPI(t)
	nodetest.Expect(t, `RATELIMIT.USAGE customer COLUMNS OVER 80 => project unit limit`, n)
	for _, c := range [][3]string{
		{"customer", "", " 4500 web output]"},
		{"customer", "OVER 90", " 4500 web output 5000 output/calendar year]"},
		{"customer", "OVER 91", ""},
		{"budget", "OVER 80", "[trial  0 -1 4100000  5000000 total]"},
	} {
		rows := ""
		for cursor := "0"; ; {
			reply := strings.TrimPrefix(nodetest.Call(n, fmt.Sprint("RATELIMIT.USAGE ", c[0], " ", cursor, " ", c[1])), "[")
			cursor, reply, _ = strings.Cut(reply, " ")
			if rows += reply[1 : len(reply)-2]; cursor == "0" {
				break
			}
		}
		if !strings.HasSuffix(rows, c[2]) || strings.Count(rows, "[") != min(len(c[2]), 1) {
			t.Errorf("%s %s gave %q, want %q", c[0], c[1], rows, c[2])
		}
	}
}
