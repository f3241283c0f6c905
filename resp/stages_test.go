package resp

import (
	"strings"
	"testing"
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
