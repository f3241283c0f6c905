package limits_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/node"
	"github.com/ringlimit/ringlimit/node/nodetest"
	"github.com/ringlimit/ringlimit/node/tally"
)

func TestRulesDecide(t *testing.T) {
	const sample = "../../deploy/rules.yaml"
	n, _ := nodetest.StartWith(t, func(c *node.Config) { c.Rules = sample })
	nodetest.Expect(t, `
		RATELIMIT carol search => 1 100 99 0 10000 10000
		RATELIMIT carol search GROUP premium => 1 1000 .*
		RATELIMIT alice search GROUP free => 1 1000 999 .*
		RATELIMIT alice login COST 5 => 1 5 0 0 60000 60000
		RATELIMIT alice login => 0 5 0 .*
		RATELIMIT.REFUND alice login COST 2 => 1 5 2 .*
		RATELIMIT alice login LIMIT 9 1d => 1 9 8 .*
		RATELIMIT healthcheck login => 1 -1 -1 0 0 0
		RATELIMIT 007 export => 0 0 0 -1 .*
		RATELIMIT {a}x search AND {a} login => 1 5 4 .*
		RATELIMIT.RULE SET USER alice LIMIT 1 1h FOR 1h => OK
		RATELIMIT alice maps LIMIT 9 1d => 1 1 0 .*
		RATELIMIT alice maps LIMIT 9 1d => 0 1 0 .*
		RATELIMIT bob search LIMIT 9 1d => 1 9 8 .*
		RATELIMIT.RULE DEL USER alice OVERRIDE => 1
		RATELIMIT alice maps LIMIT 9 1d => 1 9 8 .*
		RATELIMIT.RULE DEL => ERR the rules come from the file `+sample+`.*`, n)
}

func TestShadowCountsWhatItWouldDeny(t *testing.T) {
	n, _ := nodetest.Start(t)
	nodetest.Expect(t, `
		RATELIMIT.RULE SET LIMIT 100 60s => OK
		RATELIMIT.RULE SET LIMIT 5 60s SHADOW => OK`+strings.Repeat("\nRATELIMIT u s => 1 100 .*", 20)+`
		RATELIMIT.PEEK u s => 1 100 80 .*
		RATELIMIT u s LIMIT 9 1s => 1 9 8 .*
		RATELIMIT.REFUND u s => 1 100 81 .*
		RATELIMIT u s => 1 100 80 .*
		RATELIMIT.RESET u s => 1
		RATELIMIT u s => 1 100 99 .*`, n)
	if denied := n.Tally.Totals()[tally.ShadowDenied]; denied != 15 {
		t.Errorf("the shadow rule denied %d calls, want 15", denied)
	}
}

func TestEachCallOfAPipelineHasItsOwnOptions(t *testing.T) {
	r := newRig(t, "rules: [{limits: [7/10s]}]", nowhere)
	var lines, want []string
	for i, c := range [][2]string{
		{"LIMIT 5 60", "5 4"}, {"LIMIT 5 60", "5 4"}, {"LIMIT 56 0000001", "56 55"}, {"", "7 6"}, {"LIMIT 560 000001", "560 559"},
		{"COST 3", "7 4"}, {"GROUP 3", "7 6"}, {"COST 3", "7 4"}, {"COST 3 COST calls 2", "7 4"},
	} {
		lines, want = append(lines, fmt.Sprintf("RATELIMIT u%d s %s", i, c[0])), append(want, "[1 "+c[1]+" ")
	}
	for i, got := range r.pipeline(lines...) {
		if !strings.HasPrefix(got, want[i]) {
			t.Errorf("%.40s: got %s, want %s…", lines[i], got, want[i])
		}
	}
}
