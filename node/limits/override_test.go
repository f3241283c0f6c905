package limits_test

import (
	"fmt"
	"testing"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

const hourly = "rules: [{limits: [50/1h]}]"

// override puts an override for the user u in force, until the next setRules.
func (r *rig) override(text string) {
	limits, err := limit.ParseList(text)
	if err != nil {
		r.t.Fatal(err)
	}
	e := rules.Entry{Key: rules.Key{Kind: rules.Override, User: "u"}, Limits: limits, UntilMs: r.nowMs + 1e9}
	r.set = rules.NewSet(r.set.Stored, rules.NewTable(rules.BatchOf(e)))
}

func TestHitsPassIntoAnOverridesWindowAndBack(t *testing.T) {
	onBothRigs(t, hourly, func(r *rig) {
		r.expect("RATELIMIT u s COST 10 => 1 50 40 .*\n+1s")
		r.override("100/2h")
		r.expect("RATELIMIT u s COST 5 => 1 100 85 .*\n+1s")
		r.setRules(hourly)
		r.expect("RATELIMIT u s => 1 50 34 .*\n+1s")
		r.override("100/2h")
		r.expect("RATELIMIT u s => 1 100 83 .*")
	})
}

func TestHitsOutlastAnOverrideThatCannotHoldThem(t *testing.T) {
	for _, text := range []string{"0/1s", "9/1s burst 9", "unlimited"} {
		for _, next := range []string{hourly, "rules: [{limits: [50/2h]}]"} {
			r := newRig(t, hourly, nowhere)
			r.expect("RATELIMIT u s COST 10 => 1 50 40 .*\n+5s")
			r.override(text)
			r.expect("RATELIMIT u s => .*\n+5s")
			r.setRules(next)
			r.expect("RATELIMIT u s => 1 50 39 .*")
		}
	}
}

func TestARulesWindowKeepsItsHitsUnderAShorterOne(t *testing.T) {
	r := newRig(t, hourly, nowhere)
	r.expect("RATELIMIT u s COST 10 ID i => 1 50 40 .*\n+5s")
	r.override("20/10s")
	r.expect("RATELIMIT u s => 1 20 9 .*\n+6s\nRATELIMIT.SETTLE u s ID i COST 13 => 1\nRATELIMIT.PEEK u s => 1 20 16 .*")
	r.setRules(hourly)
	r.expect("RATELIMIT u s => 1 50 35 .*")
}

func TestASettlementFollowsItsChargeIntoAndOutOfAnOverride(t *testing.T) {
	onBothRigs(t, hourly, func(r *rig) {
		r.expect("RATELIMIT u s COST 10 ID before => 1 50 40 .*\n+1s")
		r.override("100/2h")
		r.expect(`
			RATELIMIT u s COST 8 ID less => 1 100 82 .*
			RATELIMIT u s COST 1 ID more => 1 100 81 .*
			RATELIMIT.SETTLE u s ID before COST 4 => 1
			RATELIMIT.PEEK u s => 1 100 87 .*
			+1s`)
		r.setRules(hourly)
		r.expect(`
			RATELIMIT u s => 1 50 36 .*
			RATELIMIT.SETTLE u s ID less COST 2 => 1
			RATELIMIT.PEEK u s => 1 50 42 .*
			RATELIMIT.SETTLE u s ID more COST 11 => 1
			RATELIMIT.PEEK u s => 1 50 32 .*`)
	})
}

func TestAWindowIsReplacedThoughRulesThatCannotReachItsCountUseIt(t *testing.T) {
	const text = `rules: [{service: s, limits: [50/%s]}, {service: other, limits: [9/1h]}, {address: 10.0.0.0/8, limits: [90/1m]}]`
	onBothRigs(t, fmt.Sprintf(text, "1h"), func(r *rig) {
		r.expect(`
			RATELIMIT u s COST 10 => 1 50 40 .*
			RATELIMIT u s COST 7 ADDRESS 10.0.0.1 => 1 90 83 .*
			+1s`)
		r.setRules(fmt.Sprintf(text, "2h"))
		r.expect("RATELIMIT u s => 1 50 39 .*\n+1s")
		r.override("100/3h")
		r.expect("RATELIMIT u s => 1 100 88 .*\n+1s")
		r.setRules(fmt.Sprintf(text, "2h"))
		r.expect("RATELIMIT u s => 1 50 37 .*\nRATELIMIT u s ADDRESS 10.0.0.1 => 1 90 82 .*")
	})
}
