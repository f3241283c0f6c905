package node_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/node"
	"github.com/ringlimit/ringlimit/node/nodetest"
)

// add gathers a command written with spaces. "_" is an empty word.
func add(n *node.Node, b *node.Batch, line string) bool {
	args := bytes.Fields([]byte(line))
	for i := range args {
		args[i] = bytes.TrimPrefix(args[i], []byte("_"))
	}
	if len(args) == 0 {
		return false
	}
	row := n.Commands.Find(args[0])
	if row == nil || !row.Keyed() || !row.Accepts(len(args)) {
		return false
	}
	b.Add(row, args)
	return true
}

var replySpacer = strings.NewReplacer("*6\r\n:", "", "\r\n:", " ", "\r\n", "")

func call(n *node.Node, line string) string {
	b := n.NewBatch()
	add(n, b, line)
	return replySpacer.Replace(string(b.Run(nil)))
}

// Each script is lines of "command => reply", where the reply is a regular expression and H is a little under an hour.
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
		RATELIMIT.RESET b s => :1
		RATELIMIT.RESET b s => :0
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
		RATELIMIT _ s => -ERR user must be 1 to 512 bytes, not 0
		RATELIMIT h ` + strings.Repeat("s", 513) + ` => -ERR service must be 1 to 512 bytes, not 513
		RATELIMIT h s LIMIT 5 => -ERR a value is missing from LIMIT <n> <window>
		RATELIMIT h s LIMIT -1 1s => -ERR LIMIT '-1' must be a whole number .*
		RATELIMIT h s LIMIT 1 10000000000 => -ERR window '10000000000' must be from 1ms to 31d; .* write 500ms, 10s or 1h
		RATELIMIT h s LIMIT 1 1M => -ERR window '1M' has the ambiguous unit M.*
		RATELIMIT h s COST 4000000001 => -ERR COST '4000000001' must be .*
		RATELIMIT h s COST 1 COST 1 => -ERR COST <n> is given twice
		RATELIMIT h s GROUP _ => -ERR GROUP must be 1 to 512 bytes, not 0
		RATELIMIT h s AGE 1 => -ERR AGE is only for RATELIMIT.REFUND
		RATELIMIT h s 100 => -ERR unknown option '100'.*
		RATELIMIT h s AND h => -ERR AND needs a user and a service
		RATELIMIT h s AND h s => -ERR AND repeats user 'h' with service 's'
		RATELIMIT h s AND h t COST x => -ERR COST 'x' .*
		RATELIMIT h s AND i s => -CROSSSLOT .*
		RATELIMIT h s AND h 2 AND h 3 AND h 4 AND h 5 AND h 6 AND h 7 AND h 8 AND h 9 => -ERR AND joins at most 8 pairs
		RATELIMIT h s LIMIT 1 1 LIMIT 1 2 LIMIT 1 3 LIMIT 1 4 LIMIT 1 5 LIMIT 1 6 LIMIT 1 7 LIMIT 1 8 LIMIT 1 9 => -ERR LIMIT can give a pair at most 8 windows
		RATELIMIT.RESET h s => :0`,
	"a ninth window": `
		RATELIMIT j s LIMIT 1 1h LIMIT 1 2h LIMIT 1 3h LIMIT 1 4h LIMIT 1 5h LIMIT 1 6h LIMIT 1 7h LIMIT 1 8h => 1 1 0 0 H 3600000
		RATELIMIT j s => -ERR a user and service can have at most 8 live windows`,
}

func twoNodes(t *testing.T) []*node.Node {
	first, _ := nodetest.Start(t)
	second, _ := nodetest.Start(t, first.Cluster.Addr)
	return []*node.Node{first, second}
}

// The calls alternate between two nodes, so each script runs both directly and forwarded.
func TestScripts(t *testing.T) {
	nodes := twoNodes(t)
	for name, script := range scripts {
		for i, line := range strings.Split(strings.TrimSpace(script), "\n") {
			command, want, _ := strings.Cut(line, " => ")
			pattern := "^" + regexp.MustCompile(`\bH\b`).ReplaceAllString(want, `(3600000|35\d{5})`) + "$"
			if got := call(nodes[i%2], command); !regexp.MustCompile(pattern).MatchString(got) {
				t.Errorf("%s: %s gave %s", name, strings.TrimSpace(line), got)
			}
		}
	}
}

func TestRepliesKeepTheirOrderWhileANodeJoinsAndLeaves(t *testing.T) {
	first, _ := nodetest.Start(t)
	second, _, err := nodetest.Open(t.TempDir(), first.Cluster.Addr)
	if err != nil {
		t.Fatal(err)
	}
	gone := make(chan error, 1)
	go func() {
		for (!second.Cluster.Ready() || first.Cluster.Status().Forwarded == 0) && t.Context().Err() == nil {
			<-time.After(time.Millisecond)
		}
		second.Cluster.Leave(t.Context())
		gone <- second.Close()
	}()
	rng, b, used := rand.New(rand.NewPCG(1, 1)), first.NewBatch(), [300]int{}
	for round := 0; len(gone) == 0; round++ {
		var want []string
		for range 1 + rng.IntN(200) {
			user := rng.IntN(len(used))
			used[user]++
			add(first, b, fmt.Sprintf("RATELIMIT u%d s LIMIT 4000000000 1h", user))
			want = append(want, fmt.Sprintf("1 4000000000 %d 0 3600000 3600000", 4_000_000_000-used[user]))
		}
		replies := b.Run
		if round%2 == 1 {
			replies = func([]byte) []byte { return bytes.Join(b.RunTransaction(), nil) }
		}
		if got := replySpacer.Replace(string(replies(nil))); got != strings.Join(want, "") {
			t.Fatalf("round %d:\n got %s\nwant %s", round, got, strings.Join(want, ""))
		}
	}
	if err := <-gone; err != nil || first.Cluster.Status().Forwarded == 0 {
		t.Errorf("%v; %+v", err, first.Cluster.Status())
	}
}

func FuzzArguments(f *testing.F) {
	for _, script := range scripts {
		for line := range strings.Lines(script) {
			command, _, _ := strings.Cut(line, " => ")
			f.Add(command)
		}
	}
	n, _ := nodetest.Start(f)
	wellFormed := regexp.MustCompile(`^(\*6\r\n:[01]\r\n(:\d+\r\n){2}:(-1|\d+)\r\n(:\d+\r\n){2}|:[01]\r\n|-(ERR|CROSSSLOT) [^\r\n]+\r\n)$`)
	f.Fuzz(func(t *testing.T, line string) {
		if b := n.NewBatch(); strings.HasPrefix(strings.TrimSpace(line), "RATELIMIT") && add(n, b, line) {
			if reply := b.Run(nil); !wellFormed.Match(reply) {
				t.Errorf("%q", reply)
			}
		}
	})
}

// A node that is frozen in its first moments must find that out like any other.
func TestANewNodeDecidesOnlyUnderALease(t *testing.T) {
	n, _ := nodetest.Start(t)
	if afterFreeze := n.Clock.NowMs() + time.Minute.Milliseconds(); n.Cluster.Decides(0, afterFreeze) {
		t.Error("it would go on deciding after a minute's freeze")
	}
}
