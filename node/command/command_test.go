package command

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

func TestCalls(t *testing.T) {
	keys, err := ringbuf.New(1, 4<<20)
	if err != nil {
		t.Fatal(err)
	}
	defer keys.Close()
	table := NewTable(nil,
		&Command{Name: "move", Keys: KeyRange{1, 2, 1}, Run: ReplyOK},
		&Command{Name: "half", Run: func(c *Call) error { c.Array(2); return errors.New("ERR late") }},
		&Command{Name: "box", Subcommands: []*Command{
			{Name: "get", Arity: 3, Syntax: "<name>", Run: ReplyOK},
			{Name: "drop", Arity: 2, Run: ReplyOK},
		}},
	)
	for line, want := range map[string]string{
		"MOVE {a}1 {a}2 b": "+OK",
		"MOVE a b":         "-CROSSSLOT Keys in request don't hash to the same slot. Give them one hash tag, or use a database from 1 to 15, where any keys go together",
		"half":             "-ERR late",
		"Box GET a":        "+OK",
		"box get":          "-ERR wrong number of arguments for 'box|get' command; write BOX GET <name>",
		"box drop":         "+OK",
		"box put":          "-ERR unknown subcommand 'put'. BOX has GET, DROP.",
		"box help":         "*2 $14 BOX GET <name> $8 BOX DROP",
	} {
		args, env := bytes.Fields([]byte(line)), &Env{Table: keys}
		var c Call
		if err := c.Start(env, table.Find(args[0]), args); err != nil {
			env.Error(err)
		} else {
			c.Execute()
		}
		if got := strings.Join(strings.Fields(string(env.Out)), " "); got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}

func TestOnlyPeersReachInternalCommandsAndOnlyKeyedOnes(t *testing.T) {
	table := NewTable(nil, &Command{Name: "inner", Internal: true, Keys: OneKey}, &Command{Name: "keyless"})
	if table.Find([]byte("inner")) != nil || len(table.Public()) != 1 || table.FindForPeer([]byte("inner")) == nil {
		t.Error("an internal command must be for peers alone")
	}
	if table.FindForPeer([]byte("keyless")) != nil {
		t.Error("a peer can run a command that needs a client")
	}
}

func readOptions(line string, known KnownLimits) (read []string, err error) {
	const limits, cost, fast, slow = 1, 2, 4, 8
	keywords := Keywords{
		{"limit", "<n> <window>", limits, 0}, {"cost", "<n>", cost, cost}, {"fast", "", fast, slow}, {"slow", "", slow, fast},
	}
	o := Options{Args: bytes.Split([]byte(line), []byte(","))}
	for o.More() && err == nil {
		var option Option
		var value any
		switch option, err = o.Next(keywords); option {
		case limits:
			var l limit.Limit
			err = o.Limit(known, &l)
			value = l
		case cost:
			value, err = o.Count()
		default:
			value = option
		}
		read = append(read, fmt.Sprint(value))
	}
	return read, err
}

func TestOptions(t *testing.T) {
	known := KnownLimits{}
	for line, want := range map[string]string{
		"LIMIT,5,60,Cost,3,fast,FAST":      "5/1m; 3; 4; 4",
		"limit,5/min,limit,5 concurrent":   "5/1m; 5 concurrent",
		"limit,5":                          "ERR a value is missing from LIMIT <n> <window>",
		"cost":                             "ERR a value is missing from COST <n>",
		"cost,1,cost,1":                    "ERR COST <n> is given twice",
		"fast,slow":                        "ERR SLOW cannot go with FAST",
		"quick":                            "ERR unknown option 'quick'; the options are LIMIT, COST, FAST, SLOW",
		"limit,1.5,1s":                     "ERR LIMIT '1.5' must be a whole number",
		"limit,5,1y":                       "ERR window '1y' must be",
		"limit,5,concurrent":               `ERR a limit with spaces is one argument, so write LIMIT "5 concurrent"`,
		"limit,5/month":                    `ERR limit "5/month" is ambiguous`,
		"cost," + strings.Repeat("9", 100): "ERR COST '" + strings.Repeat("9", 64) + "...' must be",
	} {
		for _, known := range []KnownLimits{nil, known, known} {
			read, err := readOptions(line, known)
			got := strings.Join(read, "; ")
			if err != nil {
				got = err.Error()
			}
			if !strings.HasPrefix(got, want) {
				t.Errorf("%s: got %q, want %q", line, got, want)
			}
		}
	}
	for n := range 3 * maxKnownLimits {
		if _, err := readOptions(fmt.Sprintf("limit,%d/1s", n), known); err != nil || len(known) > maxKnownLimits {
			t.Fatalf("%v with %d limits kept", err, len(known))
		}
	}
}

func TestIntegerReplies(t *testing.T) {
	numbers := []int64{math.MinInt64, math.MaxInt64}
	for n := int64(-12); n < 1200; n++ {
		numbers = append(numbers, n)
	}
	for n := int64(1000); n < 1e18; n *= 10 {
		numbers = append(numbers, n-1, n, n+7, n/7*22)
	}
	for _, n := range numbers {
		var r Reply
		r.Int(n)
		if string(r.Out) != fmt.Sprintf(":%d\r\n", n) {
			t.Errorf("%d: got %q", n, r.Out)
		}
	}
}
