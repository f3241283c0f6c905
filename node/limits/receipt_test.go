package limits_test

import (
	"fmt"
	"testing"
)

// rival returns a second connection's rig, on the same counts and rules.
func (r *rig) rival() *rig {
	other := newRig(r.t, "rules: []", r.remote)
	other.table, other.set = r.table, r.set
	other.connect()
	return other
}

// A client that has timed out sends its call again while the first is still between two slots.
func TestARepeatThatRacesItsFirstCallIsChargedOnceOrNotAtAll(t *testing.T) {
	const call = "RATELIMIT a s ACCOUNT x ID i"
	const charged, uncharged = `\[default 5/1m 1 4 .*\[plan 6/1m 1 5 .*`, `\[default 5/1m 1 5 .*\[plan 6/1m 1 6 .*`
	const free = "RATELIMIT.RESET b s POLICY total => 1\n"
	for name, c := range map[string]struct {
		afterTrips                int
		race, firstReply, outcome string
	}{
		"the repeat passes after the first is denied": {3, free + call + " => 1 .*", "0 .*", charged},
		"both are denied":                    {3, call + " => 0 .*", "0 .*", uncharged},
		"the repeat overtakes and is denied": {1, call + " => 0 .*\n" + free, "1 .*", charged},
		"the repeat overtakes and passes":    {1, free + call + " => 1 .*", "1 .*", charged},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, fmt.Sprintf(threePolicies, "5/1m", "6/1m", "1/1m"), everywhere)
			rival := r.rival()
			r.expect("RATELIMIT b s => 1 .*")
			r.roundTrips, r.betweenStages = 0, func() {
				if r.roundTrips == c.afterTrips {
					r.betweenStages = func() {}
					rival.expect(c.race)
				}
			}
			r.expect(call + " => " + c.firstReply + "\nRATELIMIT.PEEK a s ACCOUNT x DETAIL => .*" + c.outcome)
		})
	}
}

func TestACallThatIsSettledAndThenDeniedIsGivenBackOnce(t *testing.T) {
	r := newRig(t, fmt.Sprintf(threePolicies, "9/calendar year", "9/1m", "3/1m"), everywhere)
	rival := r.rival()
	r.expect("RATELIMIT a s COST 3 => 1 .*")
	r.betweenStages = func() {
		r.betweenStages = func() {}
		rival.expect("RATELIMIT.SETTLE a s ID i COST 0 => 1")
	}
	r.expect(`
		RATELIMIT a s COST 2 ID i => 0 .*
		RATELIMIT.PEEK a s DETAIL => .*\[default 9/calendar year 1 6 .*\[plan 9/1m 1 6 .*`)
}

func TestASettlementFindsTheWindowThatReplacedALapsedOne(t *testing.T) {
	const text = "policies: {p: {per: [account], rules: [{service: a, limits: [50/%s]}, {service: b, limits: [50/calendar year]}]}}"
	onBothRigs(t, fmt.Sprintf(text, "2s"), func(r *rig) {
		r.expect(`
			RATELIMIT u a COST 9 ID less => 1 50 41 .*
			RATELIMIT u a COST 1 ID more => 1 50 40 .*
			RATELIMIT u b COST 7 => 1 50 43 .*`)
		r.setRules(fmt.Sprintf(text, "1m"))
		r.expect(`
			+1s
			RATELIMIT u a => 1 50 39 .*
			+5s
			RATELIMIT.SETTLE u a ID less COST 4 => 1
			RATELIMIT.PEEK u a => 1 50 44 .*
			RATELIMIT.SETTLE u a ID more COST 21 => 1
			RATELIMIT.PEEK u a => 1 50 24 .*
			RATELIMIT.PEEK u b => 1 50 43 .*`)
	})
}

func TestACallThatIsSettledAndThenDeniedKeepsNothing(t *testing.T) {
	const own = "20/1m, 20/calendar year, 20/1h burst 20, 20 calls/1m, 20 concurrent"
	for _, cost := range []string{"", " COST 0", " COST 2", " COST 4", " COST 9"} {
		for trips := 1; trips <= 3; trips++ {
			r := newRig(t, fmt.Sprintf(threePolicies, own, own, "3/1m"), everywhere)
			rival := r.rival()
			r.expect("RATELIMIT a s ACCOUNT x COST 3 => 1 .*")
			const peek = "RATELIMIT.PEEK a s ACCOUNT x DETAIL"
			before := r.pipeline(peek)[0]
			r.roundTrips, r.betweenStages = 0, func() {
				if r.roundTrips == trips {
					r.betweenStages = func() {}
					rival.expect("RATELIMIT.SETTLE a s ID i" + cost + " => 1")
				}
			}
			r.expect("RATELIMIT a s ACCOUNT x COST 3 ID i => 0 .*")
			if after := r.pipeline(peek)[0]; after != before {
				t.Errorf("settled with%s after %d trips\n got %s\nwant %s", cost, trips, after, before)
			}
		}
	}
}

func TestASettlementThatRacesItsCallOrARepeatHoldsInEverySlot(t *testing.T) {
	const call, own = "RATELIMIT a s ACCOUNT x COST 5 ID i => 1 .*", "20/1m, 3 concurrent"
	for _, repeat := range []bool{false, true} {
		for _, cost := range []int{0, 2, 9} {
			for trips := 1; trips <= 3; trips++ {
				t.Run(fmt.Sprintf("repeat=%t,cost=%d,trips=%d", repeat, cost, trips), func(t *testing.T) {
					r := newRig(t, fmt.Sprintf(threePolicies, own, own, own), everywhere)
					rival := r.rival()
					if repeat {
						r.expect(call)
					}
					r.roundTrips, r.betweenStages = 0, func() {
						if r.roundTrips == trips {
							r.betweenStages = func() {}
							rival.expect(fmt.Sprintf("RATELIMIT.SETTLE a s ID i COST %d => 1", cost))
						}
					}
					const peek = `RATELIMIT.PEEK a s ACCOUNT x DETAIL => .*(\[\w+ 20/1m 1 %d \d+ \d+\] \[\w+ 3 concurrent 1 %d [^[]*){3}`
					r.expect(call + "\n" + fmt.Sprintf(peek, 20-cost, 3))
					r.expect(call + "\n" + fmt.Sprintf(peek, 15-cost, 2)) // a settled id is decided afresh
				})
			}
		}
	}
}
