package resp

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/node/budget"
	"github.com/ringlimit/ringlimit/node/nodetest"
)

// A script's RATELIMIT shows when it ran among the others of its slot.
func TestATransactionWithACallAcrossSlotsKeepsItsOrder(t *testing.T) {
	script := string(encode("EVAL", "return redis.call('RATELIMIT', KEYS[1], 's', 'ID', 'q')[3]", "1", "a"))
	for _, c := range []struct{ commands, want string }{
		{script + "RATELIMIT.SETTLE a s ID q\n", "*2 :99 :1"},
		{script + "RATELIMIT b s AND a s COST 5\n", "*2 :99 *6 :1 :100 :94 "},
		{"RATELIMIT a t AND b t\n" + script + "RATELIMIT a s\n", ":99 *6 :1 :100 :98 "},
		{script + "RATELIMIT a s\nRATELIMIT b s AND c s\n", "*3 :99 *6 :1 :100 :98 "},
	} {
		if got := converse(t, startServer(t), "MULTI\n"+c.commands+"EXEC\n"); !strings.Contains(got, c.want) {
			t.Errorf("%q\n got %s\nwant %s", c.commands, got, c.want)
		}
	}
}

func TestASettlementInATransactionReachesItsOtherSlotsInOrder(t *testing.T) {
	const commands = "RATELIMIT a s AND b s ID q\nMULTI\nRATELIMIT.PEEK b s\nRATELIMIT.SETTLE a s ID q COST 9\nRATELIMIT.PEEK b s\nEXEC\n"
	got := converse(t, startServer(t), commands)
	if !regexp.MustCompile(`\*3 \*6 :1 :100 :99 [^*]* :1 \*6 :1 :100 :91 `).MatchString(got) {
		t.Error(got)
	}
}

func TestCallsThatGetNoRoomAreRefusedAndCountNothing(t *testing.T) {
	s := startServer(t)
	converse(t, s, "RATELIMIT.POLICY SET p PER account\nRATELIMIT.RULE SET POLICY p LIMIT 900/1m\n")
	b, account := s.Node.NewBatch(), budget.New(1<<10).ForPeer(s.Node.NewBatch())
	b.SetAccount(account)
	const calls = 100
	for range calls {
		b.Add(s.commands.Find([]byte("ratelimit")), nodetest.Words("RATELIMIT a s AND b s"))
	}
	b.Add(s.commands.Find([]byte("incr")), nodetest.Words("INCR k"))
	if got := string(b.Run(nil)); strings.Count(got, "-OOM ") != calls || !strings.HasSuffix(got, ":1\r\n") {
		t.Errorf("%.300q", got)
	}
	if got := converse(t, s, "RATELIMIT a s\n"); !strings.HasPrefix(got, "*6 :1 :100 :99 ") {
		t.Error(got)
	}
}

func TestATransactionThatPoliciesMakeTooLargeRunsNothing(t *testing.T) {
	s := startServer(t)
	for i := range 15 {
		converse(t, s, fmt.Sprintf("RATELIMIT.POLICY SET p%d PER account\nRATELIMIT.RULE SET POLICY p%[1]d LIMIT 9/1m\n", i))
	}
	const call = "RATELIMIT a s AND b s AND c s AND d s AND e s AND f s AND g s AND h s\n"
	got := converse(t, s, "MULTI\n"+strings.Repeat(call, 2000)+"EXEC\nRATELIMIT a s\n")
	if !regexp.MustCompile(`QUEUED -OOM this command needs \d+ bytes[^*]* \*6 :1 :9 :8 `).MatchString(got) {
		t.Error(got[len(got)-200:])
	}
}
