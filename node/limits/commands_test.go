package limits_test

import (
	"bytes"
	"regexp"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/node/nodetest"
)

// See nodetest.Expect.
var scripts = map[string]string{
	"default rule": `
		RATELIMIT.PEEK alice search => 1 100 100 0 0 10000
		RATELIMIT alice search => 1 100 99 0 10000 10000
		RATELIMIT Alice search group free => 1 100 99 0 10000 10000`,
	"last hit and first denial": `
		RATELIMIT b s LIMIT 1 1h => 1 1 0 0 3600000 3600000
		RATELIMIT b s limit 1 3600 => 0 1 0 H H 3600000
		RATELIMIT b s LIMIT 1 1h COST 0 => 1 1 0 0 H 3600000
		RATELIMIT.PEEK b s LIMIT 2/hour => 1 2 1 0 H 3600000
		RATELIMIT b s LIMIT 2 1H => 1 2 0 0 3600000 3600000
		RATELIMIT b s LIMIT 1 2h => 1 1 0 0 7200000 7200000
		RATELIMIT.RESET b s => 1
		RATELIMIT.RESET b s => 0
		RATELIMIT.PEEK b s LIMIT 1 2h => 1 1 1 0 0 7200000`,
	"a cost that can never pass takes nothing": `
		RATELIMIT c s LIMIT 10 1h COST 5 => 1 10 5 0 H 3600000
		RATELIMIT c s LIMIT 10 1h COST 100 => 0 10 5 -1 H 3600000
		RATELIMIT c s LIMIT 10 1h COST 5 => 1 10 0 0 H 3600000
		RATELIMIT c s LIMIT 0 1s => 0 0 0 -1 0 1000`,
	"force and refund": `
		RATELIMIT.REFUND d s LIMIT 10 1h => 1 10 10 0 0 3600000
		RATELIMIT d s LIMIT 10 1h COST 15 FORCE => 0 10 0 3600000 3600000 3600000
		RATELIMIT.REFUND d s LIMIT 10 1h COST 9 AGE 600000 => 0 10 0 H H 3600000
		RATELIMIT.REFUND d s LIMIT 10 1h COST 9 => 1 10 4 0 H 3600000
		RATELIMIT.REFUND d s LIMIT 10 1h COST 4000000000 => 1 10 10 0 0 3600000`,
	"several limits": `
		RATELIMIT e s LIMIT 9 2h LIMIT 5 1h LIMIT 2 1h => 1 2 1 0 H 3600000
		RATELIMIT e s LIMIT 2 2h LIMIT 2 1h => 1 2 0 0 H 3600000
		RATELIMIT e s LIMIT 2 2h LIMIT 2 1h => 0 2 0 7\d+ 7\d+ 7200000`,
	"a denial takes nothing from the other pair": `
		RATELIMIT {o}f s LIMIT 1 1h AND {o} s LIMIT 2 1h => 1 1 0 0 H 3600000
		RATELIMIT {o}f s LIMIT 1 1h AND {o} s LIMIT 2 1h => 0 1 0 H H 3600000
		RATELIMIT {o}g s LIMIT 5 1h and {o} s LIMIT 2 1h => 1 2 0 0 H 3600000`,
	"wrong arguments change nothing": `
		RATELIMIT _ s => ERR user must be 1 to 512 bytes, not 0
		RATELIMIT h ` + strings.Repeat("s", 513) + ` => ERR service must be 1 to 512 bytes, not 513
		RATELIMIT h s LIMIT 5 => ERR a value is missing from LIMIT <n> <window>
		RATELIMIT h s LIMIT -1 1s => ERR LIMIT '-1' must be a whole number .*
		RATELIMIT h s LIMIT 1 10000000000 => ERR window '10000000000' must be from 1ms to 31d; .* write 500ms, 10s or 1h
		RATELIMIT h s LIMIT 1 1M => ERR window '1M' has the ambiguous unit M.*
		RATELIMIT h s COST 4000000001 => ERR COST '4000000001' must be .*
		RATELIMIT h s COST 1 COST 1 => ERR COST <n> is given twice
		RATELIMIT h s GROUP _ => ERR GROUP must be 1 to 512 bytes, not 0
		RATELIMIT h s AGE 1 => ERR AGE is only for RATELIMIT.REFUND, and for a pair that has FORCE
		RATELIMIT h s 100 => ERR unknown option '100'.*
		RATELIMIT h s AND h => ERR AND needs a user and a service
		RATELIMIT h s AND h s => ERR AND repeats user 'h' with service 's'
		RATELIMIT h s AND h t COST x => ERR COST 'x' .*
		RATELIMIT h s AND i s LIMIT 0/1s => 0 0 0 -1 0 1000
		RATELIMIT h s LIMIT 100/month => ERR limit "100/month" is ambiguous; .*
		RATELIMIT h s LIMIT 9/1s~burst~1 LIMIT 2/1s~burst~5 => ERR LIMIT: .* would share one count.*
		RATELIMIT h s ACCOUNT _ => ERR ACCOUNT must be 1 to 512 bytes, not 0
		RATELIMIT h s ADDRESS 10.0.0.256 => ERR ADDRESS '10.0.0.256' .*
		RATELIMIT h s ID ` + strings.Repeat("i", 129) + ` => ERR ID must be 1 to 128 bytes, not 129
		RATELIMIT h s ID a AND h t ID b => ERR ID <id> is given twice
		RATELIMIT h s UNLESS LISTED => ERR UNLESS LISTED is only for a pair after AND
		RATELIMIT h s AND i s UNLESS known => ERR UNLESS 'known' must be UNLESS LISTED
		RATELIMIT h s HOLD 1m => ERR HOLD needs ID <id>
		RATELIMIT h s ID a HOLD 25h => ERR HOLD '25h' must be from 1ms to 1d.*
		RATELIMIT h s DELAY soon => ERR DELAY 'soon' must be .*
		RATELIMIT.REFUND h s ID a => ERR ID, HOLD and DELAY are not for RATELIMIT.REFUND.*
		RATELIMIT.SETTLE h s COST 1 => ERR RATELIMIT.SETTLE needs ID <id>
		RATELIMIT.SETTLE h s ID a FORCE => ERR unknown option 'FORCE'; the options are ID, COST
		RATELIMIT.RESET h s POLICY nothing => ERR there is no policy 'nothing'
		RATELIMIT h s AND h 2 AND h 3 AND h 4 AND h 5 AND h 6 AND h 7 AND h 8 AND h 9 => ERR AND joins at most 8 pairs
		RATELIMIT h s LIMIT 1 1 LIMIT 1 2 LIMIT 1 3 LIMIT 1 4 LIMIT 1 5 LIMIT 1 6 LIMIT 1 7 LIMIT 1 8 LIMIT 1 9 => ERR LIMIT can give a pair at most 8 windows
		RATELIMIT.RESET h s => 0`,
	"pairs in different slots": `
		RATELIMIT k s LIMIT 5 1h AND everyone s LIMIT 1 1h => 1 1 0 0 H 3600000
		RATELIMIT k s LIMIT 5 1h AND everyone s LIMIT 1 1h => 0 1 0 H H 3600000
		RATELIMIT.PEEK k s LIMIT 5 1h => 1 5 4 0 H 3600000
		RATELIMIT.REFUND k s LIMIT 5 1h AND everyone s LIMIT 1 1h => 1 1 1 0 0 3600000
		RATELIMIT.PEEK k s LIMIT 5 1h => 1 5 5 0 0 3600000`,
	"a reservation": `
		RATELIMIT l s LIMIT 100/1h LIMIT 1~concurrent COST 60 ID a => 1 1 0 0 60000 0
		RATELIMIT l s LIMIT 100/1h LIMIT 1~concurrent COST 60 ID a => 1 1 0 0 60000 0
		RATELIMIT l s LIMIT 100/1h LIMIT 1~concurrent ID b => 0 1 0 1000 \d+ 0
		RATELIMIT.SETTLE l s ID a COST 10 => 1
		RATELIMIT.SETTLE l s ID a COST 99 => 1
		RATELIMIT.SETTLE l s ID b => 0
		RATELIMIT.PEEK l s LIMIT 100/1h LIMIT 1~concurrent DETAIL => 1 1 1 0 0 0 \[\[default 100/1h 1 90 0 H\] \[default 1 concurrent 1 1 0 0\]\]`,
	"from a script": `
		EVAL return~redis.call('RATELIMIT',KEYS[1],'s','LIMIT','3/1h') 1 {m}a => 1 3 2 0 3600000 3600000
		EVAL return~redis.call('RATELIMIT','{m}a','s','LIMIT','3/1h','ID','i') 1 m => 1 3 1 0 3600000 3600000
		EVAL_RO return~redis.call('RATELIMIT','{m}a','s') 1 m => ERR Write commands are not allowed .*
		EVAL return~redis.call('RATELIMIT','n','s') 1 m => ERR Script attempted to access keys that do not hash .*
		EVAL return~redis.call('RATELIMIT','{m}a','s','LIMIT','3/1h','AND','n','s') 1 m => CROSSSLOT the call has counts in other slots.*
		EVAL return~redis.call('RATELIMIT.SETTLE','{m}a','s','ID','i','COST',0) 1 m => 1
		EVAL_RO return~redis.call('RATELIMIT.PEEK','{m}a','s','LIMIT','3/1h') 1 m => 1 3 2 0 H 3600000`,
	"a ninth window": `
		RATELIMIT j s LIMIT 1 1h LIMIT 1 2h LIMIT 1 3h LIMIT 1 4h LIMIT 1 5h LIMIT 1 6h LIMIT 1 7h LIMIT 1 8h => 1 1 0 0 H 3600000
		RATELIMIT j s LIMIT 1 9h => ERR a user and service can have at most 8 live windows
		RATELIMIT j s => 1 100 99 0 10000 10000`,
}

// The calls alternate between two nodes, so each script runs both directly and forwarded.
func TestScripts(t *testing.T) {
	nodes := nodetest.StartCluster(t, 2)
	for name, script := range scripts {
		t.Run(name, func(t *testing.T) { nodetest.Expect(t, script, nodes...) })
	}
}

func FuzzArguments(f *testing.F) {
	for _, script := range scripts {
		for line := range strings.Lines(script) {
			sent, _, _ := strings.Cut(line, " => ")
			f.Add(sent)
		}
	}
	n, _ := nodetest.Start(f)
	wellFormed := regexp.MustCompile(`^(\[[01] \d+ \d+ (-1|\d+) \d+ \d+( \[.*\])?\]|[01]|ERR [^\r\n]+)$`)
	f.Fuzz(func(t *testing.T, line string) {
		words := nodetest.Words(line)
		if len(words) == 0 || !bytes.HasPrefix(words[0], []byte("RATELIMIT")) {
			return
		}
		if row := n.Commands.Find(words[0]); row != nil && row.Keyed() {
			if replies := nodetest.Pipeline(n, line); len(replies) != 1 || !wellFormed.MatchString(replies[0]) {
				t.Errorf("%q", replies)
			}
		}
	})
}
