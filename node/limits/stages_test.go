package limits_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/nodetest"
	"github.com/ringlimit/ringlimit/node/tally"
	"github.com/ringlimit/ringlimit/ring"
)

// threePolicies takes the limits of the user, the account and the service.
const threePolicies = `
rules: [{limits: [%s]}]
policies:
  plan: {per: [account], rules: [{limits: [%s]}]}
  total: {per: [service], rules: [{limits: [%s]}]}
`

func TestADenialInAnySlotKeepsNothing(t *testing.T) {
	onBothRigs(t, fmt.Sprintf(threePolicies, "2/1m lockout 1h", "3/1m", "4/1m"), func(r *rig) {
		r.expect(`
			RATELIMIT a s ACCOUNT x COST 2 => 1 2 0 0 60000 60000
			RATELIMIT a s ACCOUNT x DETAIL => 0 2 0 3600000 3600000 60000 .*\[plan 3/1m 1 1 0 60000\] \[total 4/1m 1 2 0 60000\]\]
			+1s
			RATELIMIT b s ACCOUNT x COST 2 DETAIL => 0 3 1 59000 59000 60000 \[\[default .* 1 2 0 0\] \[plan 3/1m 0 1 59000 59000\] \[total 4/1m 1 2 .*
			RATELIMIT c s ACCOUNT y COST 2 => 1 2 0 0 60000 60000
			RATELIMIT d s ACCOUNT z ID i DETAIL => 0 4 0 59000 60000 60000 \[\[default .* 1 2 0 0\] \[plan 3/1m 1 3 0 0\] .*
			RATELIMIT.SETTLE d s ID i => 0
			RATELIMIT d s ACCOUNT z FORCE DETAIL => 0 4 0 59000 60000 60000 \[\[default .* 1 1 0 60000\] \[plan 3/1m 1 2 0 60000\] .*
			RATELIMIT.RESET anyone s POLICY total => 1
			RATELIMIT.RESET anyone other POLICY plan ACCOUNT z => 1
			RATELIMIT d s ACCOUNT z VERBOSE => 1 2 0 0 .* \[\[default .* 0 user,service\] \[plan 3/1m 1 2 0 60000 0 account\] \[total 4/1m 1 3 .*
			RATELIMIT.RESET d s POLICY none => ERR there is no policy 'none'`)
		if undone, by := r.tally.Events()[tally.Undone], r.tally.DeniedByPolicy(); undone != 3 || fmt.Sprint(by) != "map[default:1 plan:1 total:2]" {
			r.t.Errorf("%d calls were undone, and the denials are %v", undone, by)
		}
	})
}

func TestACountThatSeveralPairsReachIsChargedOnce(t *testing.T) {
	onBothRigs(t, fmt.Sprintf(threePolicies, "50/1m", "20/1m", "90/1m"), func(r *rig) {
		r.expect(`
			RATELIMIT a s ACCOUNT x COST 2 AND b t ACCOUNT x COST 5 ID i AND a t COST 3 ACCOUNT x => 1 20 15 0 60000 60000
			RATELIMIT.SETTLE a s ID i COST 1 => 1
			RATELIMIT.PEEK b t ACCOUNT x DETAIL => .*\[default 50/1m 1 49 0 60000\] \[plan 20/1m 1 19 0 60000\] \[total 90/1m 1 89 .*`)
	})
}

func TestALostSlotFailsTheCallAndTheRestIsUndone(t *testing.T) {
	r := newRig(t, fmt.Sprintf(threePolicies, "2/1m", "3/1m", "4/1m"), everywhere)
	r.lost = func(slot int) bool { return slot == ring.Slot([]byte("s")) }
	r.expect(`RATELIMIT a s ACCOUNT x ID i => ERR unavailable`)
	r.lost = nowhere
	r.expect(`RATELIMIT a s ACCOUNT x ID i DETAIL => 1 2 1 .*\[plan 3/1m 1 2 .*\[total 4/1m 1 3 .*`)
}

func TestARepeatAndASettlementFollowTheFirstCallThroughAChangeOfRules(t *testing.T) {
	before := fmt.Sprintf(threePolicies, "50/1m", "20/1m", "90/1m")
	onBothRigs(t, before, func(r *rig) {
		r.expect(`RATELIMIT a s ACCOUNT x COST 9 ID i => 1 20 11 0 60000 60000`)
		r.setRules("policies: {new: {per: [], rules: [{limits: [5/1h]}]}}")
		r.expect(`
			+1s
			RATELIMIT a s ACCOUNT x COST 9 ID i => 1 20 11 0 60000 60000
			RATELIMIT a s ACCOUNT x COST 8 ID i => ERR this ID belongs to a call with other pairs or costs
			RATELIMIT.PEEK b s => 1 5 5 0 0 3600000`)
		r.setRules("policies: {new: {per: [], rules: [{limits: [0/1h]}]}}")
		r.expect(`
			RATELIMIT a s ACCOUNT x COST 9 ID i => 0 0 0 -1 0 3600000
			RATELIMIT.SETTLE a s ID i COST 4 => 1`)
		r.setRules(before)
		r.expect(`RATELIMIT.PEEK a s ACCOUNT x => 1 20 16 0 59000 60000`)
	})
}

func TestRulesOfOnePolicyThatShareASubjectKeepTheirOwnHits(t *testing.T) {
	const text = "policies: {p: {per: [account], rules: [{service: a, limits: [10/1m]}, {service: b, limits: [50/1h]}]}}"
	onBothRigs(t, text, func(r *rig) {
		r.expect(`
			RATELIMIT u a ACCOUNT x COST 9 => 1 10 1 .*
			+1s
			RATELIMIT u b ACCOUNT x => 1 50 49 .*
			+1s
			RATELIMIT u a ACCOUNT x => 1 10 0 .*`)
	})
}

func TestAHoldOutlastsTheWaitForABucketInAnotherSlot(t *testing.T) {
	onBothRigs(t, fmt.Sprintf(threePolicies, "1 concurrent", "100/1m", "1/10s burst 1"), func(r *rig) {
		r.expect(`
			RATELIMIT a s => 1 .*
			RATELIMIT b s ID i HOLD 1s DELAY 10s => 1 1 0 10000 .*
			+10500ms
			RATELIMIT.SETTLE b s ID i => 1`)
		if unheld := r.tally.Events()[tally.Unheld]; unheld != 1 {
			r.t.Errorf("%d calls held nothing, want 1", unheld)
		}
	})
}

func TestShadowRulesCountWhatEnforcingThemWouldDeny(t *testing.T) {
	const text = `
rules: [{limits: [2/1m]}]
policies:
  total: {per: [service], rules: [{service: s, limits: [3/1m], shadow: true}]}
  seats: {per: [account], rules: [{service: t, limits: [1 concurrent], shadow: true}]}
`
	onBothRigs(t, text, func(r *rig) {
		for _, step := range []struct {
			script string
			denied uint64
		}{
			{"RATELIMIT a s COST 2 => 1 .*" + strings.Repeat("\nRATELIMIT a s => 0 .*", 5) + "\nRATELIMIT b s => 1 .*", 0},
			{"RATELIMIT c s => 1 2 1 .*", 1},
			{"RATELIMIT a t ACCOUNT x ID i => 1 .*\nRATELIMIT a t ACCOUNT x ID i => 1 .*", 1},
			{"RATELIMIT b t ACCOUNT x ID j => 1 .*", 2},
			{"RATELIMIT.SETTLE a t ID i => 1\nRATELIMIT c t ACCOUNT x ID k => 1 .*", 2},
		} {
			r.expect(step.script)
			if denied := r.tally.Totals()[tally.ShadowDenied]; denied != step.denied {
				r.t.Errorf("%d shadow denials after\n%s", denied, step.script)
			}
		}
	})
}

func TestAPipelineTakesARoundTripForEachStage(t *testing.T) {
	var lines []string
	for i := range 200 {
		lines = append(lines, fmt.Sprintf("RATELIMIT u%d s%d ACCOUNT a%d", i%150, i%3, i%20))
	}
	for _, c := range []struct {
		user, account, shared string
		roundTrips            int
	}{
		{"100/1m", "100/1m", "100/1m", 3},
		{"1/1m", "100/1m", "100/1m", 3},
		{"100/1m", "5/1m", "100/1m", 3},
		{"100/1m", "100/1m", "5/1m", 4}, // the last gives charges back
	} {
		r := newRig(t, fmt.Sprintf(threePolicies, c.user, c.account, c.shared), everywhere)
		r.pipeline(lines...)
		if r.roundTrips != c.roundTrips {
			t.Errorf("%+v took %d", c, r.roundTrips)
		}
	}
}

// No limit is reached, so every reply shows exactly which calls came before it on each of its counts.
func TestAlikeStepsTravelAsOneAndGetTheirOwnReplies(t *testing.T) {
	var lines []string
	for i := range 150 {
		lines = append(lines, fmt.Sprintf("RATELIMIT u%d s", i))
	}
	lines[100] += " COST 5"
	rules := "policies: {all: {per: [service], rules: [{limits: [140/1m]}]}}"
	here, there := newRig(t, rules, nowhere), newRig(t, rules, func(slot int) bool { return slot == ring.Slot([]byte("s")) })
	want := here.pipeline(lines...)
	if got := there.pipeline(lines...); !slices.Equal(got, want) || !strings.HasPrefix(want[135], "[1 140 0 ") || !strings.HasPrefix(want[136], "[0 ") {
		t.Errorf("got %v\nwant %v", got, want)
	}
	if there.orders != 4 { // 64, 36, the dearer one, and 49
		t.Errorf("%d orders were sent", there.orders)
	}
}

func TestAPipelineTakesASharedCountsLockTwice(t *testing.T) {
	var lines []string
	for i := range 64 {
		lines = append(lines, fmt.Sprintf("RATELIMIT u%d s", i))
	}
	r := newRig(t, "policies: {all: {per: [service], rules: [{limits: [140/1m]}]}}", nowhere)
	r.pipeline(lines...)
	if holds := r.holds[r.table.Shard(ring.PartitionOf(ring.Slot([]byte("s"))))]; holds != 2 {
		t.Errorf("it was taken %d times", holds)
	}
}

func TestAPipelineOnOneNodeGetsTheRepliesOfCallsInTurn(t *testing.T) {
	const rules = `
rules: [{limits: [9/1m]}]
policies:
  all:
    per: [service]
    rules:
      - {limits: [60/1m, 30 calls/1h]}
      - {service: b, limits: [10/1m burst 40]}
      - {service: a, group: g, limits: [12/calendar day]}
      - {service: a, group: h, limits: [12/calendar day]}
      - {service: a, group: i, limits: [20/calendar day in Asia/Tokyo]}`
	for seed := range uint64(100) {
		random, together, alone := rand.New(rand.NewPCG(seed, 29)), newRig(t, rules, nowhere), newRig(t, rules, nowhere)
		pick := func(texts ...string) string { return texts[random.IntN(len(texts))] }
		var lines, want []string
		for range 100 {
			verb, options := pick("", "", "", "", "", "", ".PEEK", ".REFUND"), pick("", "", "COST 0", "COST 3", "DETAIL")
			if seed%2 == 1 {
				options += pick("", " GROUP g", " GROUP g", " GROUP h", " GROUP h", " GROUP i")
			}
			if verb == "" {
				options += pick("", "", "", " FORCE", " COST calls 2", " FORCE AGE 5")
			}
			lines = append(lines, fmt.Sprintf("RATELIMIT%s u%d %s %s", verb, random.IntN(12), pick("a", "a", "a", "b"), options))
			want = append(want, alone.pipeline(lines[len(lines)-1])...)
		}
		for i, got := range together.pipeline(lines...) {
			if got != want[i] {
				t.Fatalf("seed %d, call %d: %s\n got %s\nwant %s", seed, i, lines[i], got, want[i])
			}
		}
	}
}

func TestALaterCallWaitsForOneThatLosesItsSharedRoom(t *testing.T) {
	for later, want := range map[string]string{
		"RATELIMIT.PEEK u s POLICY default":   "1 9 8 ",
		"RATELIMIT.REFUND u s POLICY default": "1 9 9 ",
	} {
		r := newRig(t, "rules: [{limits: [9/1m]}]\npolicies: {all: {per: [service], rules: [{limits: [5/1m]}]}}", nowhere)
		r.expect("RATELIMIT u s => 1 .*\n+1s")
		clear(r.holds)
		shared := ring.Slot([]byte("s"))
		r.remote = func(slot int) bool {
			if slot == shared && r.holds[r.table.Shard(ring.PartitionOf(shared))] == 1 {
				r.remote = nowhere
				r.interrupt("RATELIMIT s s POLICY all COST 3")
			}
			return false
		}
		replies := r.pipeline("RATELIMIT v s", "RATELIMIT u s", later)
		if !strings.HasPrefix(replies[1], "[0 5 0 ") || !strings.HasPrefix(replies[2], "["+want) {
			t.Errorf("%s: got %v, want a denial and then %s", later, replies[1:], want)
		}
		r.expect("RATELIMIT.PEEK u s POLICY default => " + want + ".*")
	}
}

// interrupt runs a call of one slot in another batch.
func (r *rig) interrupt(line string) {
	c, args := new(command.Call), nodetest.Words(line)
	if err := c.Start(r.peer, r.peer.Commands.Find(args[0]), args); err != nil {
		r.t.Fatal(err)
	}
	r.execute(c)
}

func TestStagesKeepAPipelinesOrderOnEveryCount(t *testing.T) {
	text := fmt.Sprintf(threePolicies, "9000/1m", "9000/1m", "9000/1m, 9000 concurrent")
	for seed := range uint64(20) {
		rng, inTurn, staged := rand.New(rand.NewPCG(seed, 0)), newRig(t, text, nowhere), newRig(t, text, twoThirds)
		for range 5 {
			lines := make([]string, 60)
			for i := range lines {
				lines[i] = randomUnlimitedCall(rng, seed%2 == 0)
			}
			for i, got := range staged.pipeline(lines...) {
				if want := inTurn.pipeline(lines[i])[0]; got != want {
					t.Fatalf("seed %d:\n%s\n got %s\nwant %s", seed, strings.Join(lines[:i+1], "\n"), got, want)
				}
			}
		}
	}
}

// randomUnlimitedCall either settles, or has users that are also accounts and second pairs: the order of a settlement
// and a later call's first user is not promised across slots.
func randomUnlimitedCall(rng *rand.Rand, settles bool) string {
	user, other := rng.IntN(8), "u"
	if settles {
		other = "o"
	}
	pair := fmt.Sprintf("u%d s%d", user, user%2)
	options := fmt.Sprintf(" ACCOUNT %s%d", other, user%3+1)
	switch n := rng.IntN(12); {
	case n == 0:
		return "RATELIMIT.PEEK " + pair + options + " DETAIL"
	case n == 1:
		return "RATELIMIT.REFUND " + pair + options + " DETAIL"
	case n == 2:
		return "RATELIMIT.RESET " + pair + options + " POLICY " + []string{"default", "plan"}[rng.IntN(2)]
	case n <= 4:
		return fmt.Sprintf("RATELIMIT %s%s AND %s%d t DETAIL", pair, options, other, rng.IntN(8))
	case n <= 6 && settles:
		return fmt.Sprintf("RATELIMIT.SETTLE %s ID %d COST 3", pair, rng.IntN(2))
	case n <= 9:
		return fmt.Sprintf("RATELIMIT %s%s ID %d DETAIL", pair, options, rng.IntN(2))
	}
	return "RATELIMIT " + pair + " DETAIL"
}

func TestTenPacedWorkersGetEvenTurns(t *testing.T) {
	r := newRig(t, "rules: [{limits: [50/1s burst 1]}]", nowhere)
	began := r.nowMs
	var freeAtMs [10]int64
	for grant := range int64(500) {
		worker := slices.Index(freeAtMs[:], slices.Min(freeAtMs[:]))
		r.nowMs = began + freeAtMs[worker]
		reply := numbersOf(r.pipeline("RATELIMIT crawler fetch DELAY 1s")[0])
		actsAtMs := freeAtMs[worker] + reply[3]
		if reply[0] != 1 || actsAtMs != 20*grant {
			t.Fatalf("grant %d: got %v, so the worker acts at %d ms", grant, reply, actsAtMs)
		}
		freeAtMs[worker] = actsAtMs + 7*int64(worker) // its work
	}
}

// numbersOf returns the integers at the start of a reply.
func numbersOf(reply string) (numbers []int64) {
	for word := range strings.FieldsSeq(strings.Trim(reply, "[]")) {
		n, err := strconv.ParseInt(word, 10, 64)
		if err != nil {
			break
		}
		numbers = append(numbers, n)
	}
	return numbers
}

func TestAPairIsLeftOutForAListedUser(t *testing.T) {
	const text = `
rules: [{user: real, limits: [50/1m]}, {user: tried, limits: [50/1m], shadow: true}, {user: other, service: t, limits: [50/1m]}]
policies: {plan: {per: [account], rules: [{user: paying, service: s, limits: [60/1m]}]}}
groups: {pro: [member]}
`
	r := newRig(t, text, twoThirds)
	for user, want := range map[string]string{
		"real": "1 50 49", "paying": "1 60 59", "member": "1 100 99", "made-up": "0 0 0", "tried": "0 0 0", "other": "0 0 0",
	} {
		r.expect("RATELIMIT " + user + " s GROUP pro AND guard s UNLESS LISTED LIMIT 0/1s => " + want + " .*")
	}
}

// The calls that are not staged run with their slot's other commands, under one hold of its lock.
func TestATransactionStagesOnlyTheSlotsThatASettlementCrosses(t *testing.T) {
	onBothRigs(t, "rules: []", func(r *rig) {
		r.expect("RATELIMIT a s ID alone => 1 .*\nRATELIMIT b s AND c s ID across => 1 .*")
		lines := []string{
			"RATELIMIT.SETTLE a s ID alone", "RATELIMIT.SETTLE a s ID unknown", "RATELIMIT a s", "RATELIMIT d s",
			"RATELIMIT.SETTLE b s ID across", "RATELIMIT b s", "RATELIMIT c s",
		}
		batch, _ := r.parse(lines)
		batch.StageAsTransaction(r)
		for i, line := range lines {
			if want := i >= 4; batch.IsStaged(i) != want {
				r.t.Errorf("%s: want staged %t", line, want)
			}
		}
	})
}

// Emptying the user's partition stands for a second primary of it, which has not heard of the call.
func TestACallThatTwoCopiesOfItsHomeRunAndSettleIsBilledOnce(t *testing.T) {
	onBothRigs(t, fmt.Sprintf(threePolicies, "100/1m", "100/calendar month", "100/1m"), func(r *rig) {
		const reserve, settle = "RATELIMIT a s ACCOUNT x COST 2 ID i ONCE => 1 .*\n", "RATELIMIT.SETTLE a s ID i COST 7 => 1\n"
		r.expect(reserve + settle)
		r.lock(ring.Slot([]byte("a")))
		r.held.Clear()
		r.unlock()
		r.expect(reserve + settle + reserve + `RATELIMIT.PEEK b s ACCOUNT x DETAIL => .*\[plan 100/calendar month 1 93 .*\[total 100/1m 1 93 .*`)
	})
}

func TestARepeatThatANewLimitOfZeroDoesNotDenyGetsItsFirstReply(t *testing.T) {
	onBothRigs(t, "rules: [{limits: [100/10s]}]", func(r *rig) {
		const free = "\nRATELIMIT b s COST 0 ID j => 1 100 100 0 0 10000"
		r.expect(`RATELIMIT a s ID i => 1 100 99 0 10000 10000` + free)
		r.setRules(fmt.Sprintf(threePolicies, "100/10s", "unlimited", "0/1m"))
		r.expect(`RATELIMIT a s FORCE AGE 108000000 ID i => 1 100 99 0 10000 10000` + free)
	})
}
