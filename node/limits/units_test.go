package limits_test

import (
	"os"
	"testing"

	"github.com/ringlimit/ringlimit/node/tally"
)

const twoUnits = `units: [input, output]
rules: [{limits: [5 calls/1m, 1k input/1m, 100 output/1m]}]`

func TestUnitsNeverShareHitsAndAreSettledApart(t *testing.T) {
	onBothRigs(t, twoUnits, func(r *rig) {
		const rows = `.* \[\[default 5 calls/1m 1 `
		r.expect(`
			RATELIMIT u s COST input 900 COST OUTPUT 40 ID a DETAIL => ` + rows + `4 .* 1000 input/1m 1 100 .* 100 output/1m 1 60 .*
			RATELIMIT u s COST output 40 COST input 900 ID a => 1 5 4 .*
			RATELIMIT u s COST input 900 ID a => ERR this ID belongs to .*
			RATELIMIT.SETTLE u s ID a COST output 7 => 1
			RATELIMIT.PEEK u s DETAIL => ` + rows + `4 .* input/1m 1 100 .* output/1m 1 93 .*
			RATELIMIT u s COST input 50 COST output 3 ID b => 1 .*
			RATELIMIT.SETTLE u s ID b COST 0 COST calls 1 => 1
			RATELIMIT.PEEK u s DETAIL => ` + rows + `3 .* input/1m 1 100 .* output/1m 1 93 .*
			RATELIMIT u s COST input 100 ID c => 1 1000 0 .*
			RATELIMIT u s COST output 1 => 0 1000 0 60000 .*
			RATELIMIT u s => 0 1000 0 60000 .*
			RATELIMIT.PEEK u s COST 0 => 1 .*
			RATELIMIT.SETTLE u s ID c COST 0 => 1
			RATELIMIT.REFUND u s COST input 5 DETAIL => ` + rows + `3 .* input/1m 1 105 .* output/1m 1 93 .*
			RATELIMIT.RESET u s => 1
			RATELIMIT.PEEK u s DETAIL => ` + rows + `5 .* input/1m 1 1000 .* output/1m 1 100 .*
			RATELIMIT u s COST inptu 5 WITH flavour x => 1 5 4 .*
			RATELIMIT u s LIMIT 5~inptu/1m => ERR LIMIT: the rules do not declare the unit inptu`)
		if unused := r.tally.Events()[tally.Unused]; unused != 1 {
			t.Errorf("%d calls were counted as giving what no rule uses", unused)
		}
	})
}

func TestPricesTotalsAndSoftLimits(t *testing.T) {
	const text = `units: [input, output]
rules: [{limits: [unlimited]}]
policies:
  budget:
    per: [account]
    prices: [{with: {model: "small-*"}, input: 0.15, output: 0.6}, {input: 3, output: 15}]
    rules:
      - {limits: [1k total]}
      - {with: {plan: pro}, limits: [100/calendar month from billing_day soft, 900/calendar month from billing_day]}
profiles: {accounts: {acme: {plan: pro, billing_day: 20}}}`
	onBothRigs(t, text, func(r *rig) {
		r.expect(`
			RATELIMIT u s WITH model small-1 COST input 10 COST output 1 ID a => 1 1000 997 0 -1 0
			RATELIMIT.SETTLE u s ID a COST output 100 => 1
			RATELIMIT u s COST 38 => 1 1000 900 0 -1 0
			RATELIMIT u s WITH model unknown COST output 60 => 1 1000 0 0 -1 0
			+9000h
			RATELIMIT u s COST input 0 => 0 1000 0 -1 -1 0
			RATELIMIT v s ACCOUNT acme COST input 100 DETAIL => 1 900 600 0 .* 900/calendar month from 20 1 600 .* 100/calendar month from 20 soft 1 0 .*
			RATELIMIT v s ACCOUNT acme COST input 201 => 0 900 600 .*`)
		r.setRules(`policies: {budget: {per: [account], rules: [{limits: [1500 total]}]}}`)
		r.expect("RATELIMIT.PEEK u s POLICY budget => 1 1500 500 0 -1 0")
	})
}

func TestTheModelAPIExampleAcrossNodes(t *testing.T) {
	text, err := os.ReadFile("../rules/rulefile/testdata/model-api.yaml")
	if err != nil {
		t.Fatal(err)
	}
	newRig(t, string(text), twoThirds).expect(`
		RATELIMIT key-1 chat WITH model big-2 COST input 900 COST output 4000 ID r1 => 1 100 99 .*
		RATELIMIT.SETTLE key-1 chat ID r1 COST output 210 => 1
		RATELIMIT.PEEK key-1 chat WITH model big-2 DETAIL => .*from 15 soft 1 499994150 .* 2000000 input/1m 1 1999100 .*
		RATELIMIT key-2 chat WITH plan pro COST input 2000000 => 0 .* -1 .*`)
}

func TestADeniedCallBillsOnlyItsForcedPairs(t *testing.T) {
	const text = `policies:
  plan: {per: [account], rules: [{limits: [100/1h, 100/calendar year]}]}
  cap: {per: [service], rules: [{service: late, limits: [0/1h]}]}`
	onBothRigs(t, text, func(r *rig) {
		r.expect(`
			RATELIMIT a s ACCOUNT x COST 500 AND b s ACCOUNT x FORCE => 0 .*
			RATELIMIT a late ACCOUNT x COST 50 AND b s ACCOUNT x COST 2 FORCE => 0 .*
			RATELIMIT a late ACCOUNT x COST 50 AND b s ACCOUNT x COST 4 FORCE ID r => 0 .*
			RATELIMIT.SETTLE a late ID r => 1
			RATELIMIT.PEEK a s ACCOUNT x POLICY plan DETAIL => .*100/1h 1 93 .*calendar year 1 93 .*`)
	})
}
