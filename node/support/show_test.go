package support_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/node"
	"github.com/ringlimit/ringlimit/node/nodetest"
	"github.com/ringlimit/ringlimit/node/support"
)

// lineOf is the form that nodetest takes.
func lineOf(call support.Call) string {
	var words []string
	for _, word := range call.Words {
		words = append(words, strings.ReplaceAll(string(word), " ", "~"))
	}
	return strings.Join(words, " ")
}

func TestTheLookUpNeverGuesses(t *testing.T) {
	for _, c := range []struct{ name, script, who, want string }{
		{
			"an account's plan", "POLICY SET plan PER account; RULE SET POLICY plan LIMIT 2/calendar~year; k s ACCOUNT acme COST 2; k s ACCOUNT acme ID x",
			"k SERVICE s", "true; k s ACCOUNT acme by plan of acme; 2/calendar year: rule policy=plan default",
		},
		{
			"an address's lockout", "POLICY SET ip PER address; RULE SET POLICY ip LIMIT 1/1h~lockout~2h; j s ADDRESS 192.0.2.1; k s ADDRESS 192.0.2.1",
			"k", "true; k s ADDRESS 192.0.2.1 by ip of ip:192.0.2.1; 1/1h lockout 2h: rule policy=ip default",
		},
		{"a lockout under an override", "RULE SET LIMIT 1/1h~lockout~1h; k s; k s; RULE SET USER k UNLIMITED FOR 1h", "k", "false; k s by default of k"},
		{"a group's room", "RULE SET GROUP premium LIMIT 1000/10s; k s GROUP premium COST 150", "k", "false"},
		{"a caller's room", "k s LIMIT 1000 10 COST 150", "k SERVICE s", "false; k s; 100/10s: "},
		{
			"equal groups", "RULE SET GROUP a LIMIT 0/1h; RULE SET GROUP b LIMIT 0/1h; RULE SET GROUP c LIMIT 0/1h; k s GROUP b",
			"k", "true; k s GROUP b by default of k; 0/1h: rule group=b",
		},
		{"a cost", "k s COST 101", "k", "true; k s COST 101 by default of k; 100/10s: "},
		{"another's service", "RULE SET SERVICE closed LIMIT 0/1s; k s", "k", "false"},
		{"a ban", "RULE SET USER k LIMIT 0/1s FOR 2h", "k SERVICE s", "true; k s; 0/1s: override user=k"},
		{"a second pair", "j s AND k t LIMIT 0/1s", "j", "true; j s AND k t LIMIT 0/1s by default of k; 0/1s: "},
		{
			"a policy that has gone", "POLICY SET p PER user; RULE SET POLICY p LIMIT 0/1s; k s POLICY p; RULE DEL POLICY p; POLICY DEL p",
			"k", "false; k s POLICY p by p of kthere is no policy 'p'",
		},
	} {
		n, _ := nodetest.Start(t)
		for line := range strings.SplitSeq(c.script, "; ") {
			run(t, n, line)
		}
		report := ask[support.Report](t, n, "RATELIMIT.USER SHOW "+c.who)
		got := fmt.Sprint(report.Blocked)
		for _, call := range report.Calls {
			if got += "; " + lineOf(call); call.Denied != nil {
				got += fmt.Sprint(" by ", call.Denied.Policy, " of ", call.Denied.Subject, call.Error)
			}
		}
		for _, count := range report.Counts {
			if rule, _, _ := strings.Cut(count.Rule, ":"); count.Blocked {
				got += "; " + count.Limit + ": " + rule
			}
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

// run sends a call, or a command that starts with a word in capitals.
func run(t *testing.T, n *node.Node, line string) string {
	t.Helper()
	command := "RATELIMIT "
	if line[0] < 'a' {
		command = "RATELIMIT."
	}
	reply := nodetest.Call(n, command+line)
	if strings.Contains(reply, "ERR") {
		t.Fatalf("%s gave %s", line, reply)
	}
	return reply
}

func TestAnOverrideIsListedOnceWithItsEnd(t *testing.T) {
	n, _ := nodetest.Start(t)
	for _, line := range []string{
		"RULE SET SERVICE a LIMIT 1/1h", "RULE SET SERVICE b LIMIT 1/1h", "RULE SET USER k LIMIT 0/1s FOR 2h", "RULE SET USER k SERVICE c LIMIT 7/1s FOR 2h",
	} {
		run(t, n, line)
	}
	var got []string
	for _, count := range ask[support.Report](t, n, "RATELIMIT.USER SHOW k").Counts {
		got = append(got, count.Rule)
		if left := time.Duration(count.LeftMs) * time.Millisecond; left <= time.Hour || left > 2*time.Hour {
			t.Errorf("%s has %v left", count.Rule, left)
		}
	}
	if want := "[override user=k: 0/1s override user=k service=c: 7/1s]"; fmt.Sprint(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestUnblockMakesRoomForTheDeniedCall(t *testing.T) {
	n, _ := nodetest.Start(t)
	nodetest.Expect(t, `
		RATELIMIT u s LIMIT 100/1h COST 60 => 1 .*
		RATELIMIT u s LIMIT 100/1h COST 60 => 0 .*
		RATELIMIT.USER UNBLOCK u => .*"still_blocking":\[\].*
		RATELIMIT u s LIMIT 100/1h COST 60 => 1 .*`, n)
}

func TestUnblockEmptiesOnlyWhatIsKnownToBlock(t *testing.T) {
	const premium = "RULE SET GROUP premium LIMIT 1000/1h; k s GROUP premium COST 150"
	for _, c := range []struct {
		script, who string
		lifted      int
	}{
		{premium, "k SERVICE s", 0},
		{premium, "k", 0},
		{premium + "; POLICY SET p PER user; RULE SET POLICY p LIMIT 0/1s FOR 1h", "k SERVICE s", 0},
		{premium, "k SERVICE s GROUP free", 1},
		{"k s LIMIT 1000/1h COST 150", "k SERVICE s", 0},
		{"k s LIMIT 1000/1h COST 150", "k", 0},
		{"k s COST 100", "k SERVICE s", 1},
		{"k s COST 100", "k", 1},
		{"RULE SET LIMIT 5~total; k s COST 5; k s", "k", 0},
		{"RULE SET LIMIT 5~total; k s COST 5; k s", "k CALENDAR", 1},
		{"RULE SET LIMIT 5/calendar~year; k s; k s COST 6", "k CALENDAR", 0},
	} {
		n, _ := nodetest.Start(t)
		for line := range strings.SplitSeq("RULE SET LIMIT 100/1h; "+c.script, "; ") {
			run(t, n, line)
		}
		done := ask[support.Unblocked](t, n, "RATELIMIT.USER UNBLOCK "+c.who)
		left := ask[support.Report](t, n, "RATELIMIT.USER SHOW k").Counts
		isKept := slices.ContainsFunc(left, func(count support.Count) bool { return count.Used > 0 })
		if len(done.Lifted) != c.lifted || isKept != (c.lifted == 0) {
			t.Errorf("%s; UNBLOCK %s lifted\n%s\nand left\n%s", c.script, c.who, brief(done.Lifted), brief(left))
		}
	}
}

func TestACallIsRememberedWithoutWhatProfilesAdd(t *testing.T) {
	n := startModelAPI(t)
	const line = "key-1 chat WITH model big-2 COST output 4000"
	run(t, n, line)
	if calls := ask[support.Report](t, n, "RATELIMIT.USER SHOW key-1").Calls; len(calls) != 1 || lineOf(calls[0]) != line ||
		!calls[0].Blocked || calls[0].Denied.Subject != "acme" {
		t.Errorf("the calls are %+v", calls)
	}
}

func TestEveryVerdictIsThatOfPeek(t *testing.T) {
	nodes := startWith(t, `units: [input]
policies:
  plan: {per: [account], rules: [{limits: [90/calendar year, 400 input/1h]}]}
  ip: {per: [address], rules: [{limits: [9/1h lockout 2h]}]}
  models: {per: [model], fair: account, rules: [{with: {model: big}, limits: [30/1h]}]}
`)
	random := rand.New(rand.NewPCG(28, 1))
	pick := func(texts ...string) string { return texts[random.IntN(len(texts))] }
	maybe := func(texts ...string) string { return pick("", "", " "+pick(texts...)) }
	pair := func(user string) string {
		return user + pick(" s", " t") + maybe("ACCOUNT acme", "ACCOUNT bolt") + maybe("GROUP a", "GROUP b") + maybe("ADDRESS 192.0.2.1") +
			maybe("WITH model big") + maybe("LIMIT 3/1h", "LIMIT 1/1h~burst~4", "LIMIT 1~concurrent") + maybe("COST 0", "COST 4") +
			maybe("COST calls 2") + maybe("COST input 70") + maybe("POLICY plan") + maybe("FORCE", "FORCE AGE 5")
	}
	verdicts := map[bool]int{}
	for i := range 300 {
		user, n := fmt.Sprint("u", random.IntN(4)), nodes[random.IntN(len(nodes))]
		if i%6 == 0 {
			run(t, n, pick("GROUP ADD a "+user, "USER UNBLOCK "+user, "RULE SET USER "+user+pick(" UNLIMITED", " LIMIT 0/1s")+" FOR 1h",
				"RULE SET"+pick(" GROUP a", " GROUP b", " SERVICE s", " POLICY plan")+pick(" LIMIT 2/1h~lockout~1h", " LIMIT 900/1h")))
		}
		line := pair(user) + maybe("AND "+pair("other")+maybe("UNLESS LISTED"))
		delay := maybe("DELAY 1000ms")
		denied := strings.HasPrefix(strings.TrimPrefix(run(t, n, line+delay+maybe(fmt.Sprint("ID ", i))), "["), "0")
		calls := ask[support.Report](t, n, "RATELIMIT.USER SHOW "+user+maybe("SERVICE s GROUP b")).Calls
		for _, call := range calls {
			var allowed, limit, remaining, retryMs int64
			_, err := fmt.Sscan(strings.Trim(run(t, n, "PEEK "+lineOf(call)), "[]"), &allowed, &limit, &remaining, &retryMs)
			check(t, err)
			if verdicts[call.Blocked]++; call.Blocked != (allowed == 0) || max(call.RetryMs-retryMs, retryMs-call.RetryMs) > 60_000 {
				t.Fatalf("the look-up says %+v, and PEEK %d with a wait of %d", call, allowed, retryMs)
			}
		}
		if !denied {
			continue
		}
		if last := ask[support.Report](t, n, "RATELIMIT.USER SHOW "+user).Calls; len(last) == 0 || lineOf(last[0]) != line+delay {
			t.Fatalf("%s was denied, and the calls are %+v", line+delay, last)
		}
	}
	if verdicts[true] < 30 || verdicts[false] < 30 {
		t.Errorf("too few verdicts of one kind: %v", verdicts)
	}
}
