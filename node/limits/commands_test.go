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
		RATELIMIT h s AGE 1 => ERR AGE is only for RATELIMIT.REFUND
		RATELIMIT h s 100 => ERR unknown option '100'.*
		RATELIMIT h s AND h => ERR AND needs a user and a service
		RATELIMIT h s AND h s => ERR AND repeats user 'h' with service 's'
		RATELIMIT h s AND h t COST x => ERR COST 'x' .*
		RATELIMIT h s AND i s => CROSSSLOT .*
		RATELIMIT h s AND h 2 AND h 3 AND h 4 AND h 5 AND h 6 AND h 7 AND h 8 AND h 9 => ERR AND joins at most 8 pairs
		RATELIMIT h s LIMIT 1 1 LIMIT 1 2 LIMIT 1 3 LIMIT 1 4 LIMIT 1 5 LIMIT 1 6 LIMIT 1 7 LIMIT 1 8 LIMIT 1 9 => ERR LIMIT can give a pair at most 8 windows
		RATELIMIT.RESET h s => 0`,
	"a ninth window": `
		RATELIMIT j s LIMIT 1 1h LIMIT 1 2h LIMIT 1 3h LIMIT 1 4h LIMIT 1 5h LIMIT 1 6h LIMIT 1 7h LIMIT 1 8h => 1 1 0 0 H 3600000
		RATELIMIT j s => ERR a user and service can have at most 8 live windows`,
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
	wellFormed := regexp.MustCompile(`^(\[[01] \d+ \d+ (-1|\d+) \d+ \d+\]|[01]|(ERR|CROSSSLOT) [^\r\n]+)$`)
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
