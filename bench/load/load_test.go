//go:build linux

package load

import (
	"bufio"
	"context"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// counter admits the first three calls of each key.
var counter = Command{Args: []string{"INCR", "k" + ID}, KeyArg: 1, Check: func(n []int64) (bool, bool) {
	return n[0] <= 3, len(n) == 1 && n[0] > 0
}}

func runOnce(t *testing.T, config Config, span Span) (*Result, error) {
	t.Helper()
	g, err := Dial(config)
	harness.Check(t, err)
	defer g.Close()
	return g.Run(t.Context(), span)
}

func TestCountsAgreeWithRedis(t *testing.T) {
	s := harness.RedisFor(t, "redis-server", harness.Options{})
	client := s.ClientFor(t)
	for name, config := range map[string]Config{
		"closed loop":                 {Conns: 7, Pipeline: 13},
		"more than the kernel queues": {Conns: 1, Pipeline: 5000},
		"open loop":                   {Rate: 100_000},
	} {
		harness.Check(t, client.FlushAll(t.Context()).Err())
		config.Addr, config.Command, config.Keys, config.Order = s.Addr(), counter, 1000, InTurn
		config.Command.Args = []string{"INCR", Padded(4000)}
		r, err := runOnce(t, config, Span{Calls: 5000})
		harness.Check(t, err)
		if r.Admitted != 3000 || r.Denied != 2000 || r.Errors != 0 {
			t.Errorf("%s: %d admitted, %d denied, %d errors", name, r.Admitted, r.Denied, r.Errors)
		}
		if got := client.Get(t.Context(), Expand(Padded(4000), 999)).Val(); got != "5" {
			t.Errorf("%s: the last key was called %q times", name, got)
		}
	}
}

// fake serves one connection, answering the i-th call of counter with reply(i) and hanging up on "".
func fake(t *testing.T, reply func(i int) string) Config {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Check(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		for lines, i := bufio.NewScanner(conn), 0; lines.Scan(); {
			if strings.HasPrefix(lines.Text(), "k") {
				if n, _ := conn.Write([]byte(reply(i))); n == 0 {
					return
				}
				i++
			}
		}
	}()
	return Config{Addr: listener.Addr().String(), Command: counter, Keys: 1, Conns: 1, Pipeline: 1}
}

func TestBadRepliesFailTheRun(t *testing.T) {
	for reply, want := range map[string]string{
		":0\r\n":       "wrong reply [0]",
		"+OK\r\n":      "not a number",
		"$-1\r\n":      "not a number",
		"*0\r\n":       "not a number",
		":1\r\n:1\r\n": "a reply to no call",
		"":             "EOF",
	} {
		_, err := runOnce(t, fake(t, func(int) string { return reply }), Span{Calls: 1})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", reply, err, want)
		}
	}
}

func TestErrorRepliesAreCounted(t *testing.T) {
	r, err := runOnce(t, fake(t, func(i int) string { return "-ERR " + strconv.Itoa(i) + "\r\n" }), Span{Calls: 3})
	harness.Check(t, err)
	if r.Errors != 3 || r.FirstError != "ERR 0" || r.Decisions() != 0 {
		t.Errorf("got %+v", r)
	}
}

// A closed loop would show this stall in one call of a hundred.
func TestOpenLoopChargesAStallToEveryCallItDelays(t *testing.T) {
	const stall = 200 * time.Millisecond
	config := fake(t, func(i int) string {
		if i == 0 {
			time.Sleep(stall)
		}
		return ":1\r\n"
	})
	config.Rate = 1000
	r, err := runOnce(t, config, Span{Duration: stall / 2})
	harness.Check(t, err)
	if r.Decisions() != 100 || r.Latency(1) < stall/2 || r.Latency(100) < stall {
		t.Errorf("%d calls took from %v to %v", r.Decisions(), r.Latency(1), r.Latency(100))
	}
}

func TestContextEndsARun(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	g, err := Dial(fake(t, func(int) string { cancel(); return ":1\r\n" }))
	harness.Check(t, err)
	defer g.Close()
	r, err := g.Run(ctx, Span{})
	harness.Check(t, err)
	if r.Admitted < 1 || r.Admitted > 2 {
		t.Errorf("admitted %d calls, want the one in flight and at most one more", r.Admitted)
	}
}

func FuzzRepliesCutAnywhere(f *testing.F) {
	f.Add([]byte("*6\r\n:1\r\n:100\r\n:99\r\n:-1\r\n:10000\r\n:10000\r\n"))
	f.Add([]byte("*4\r\n:1\r\n:99\r\n$2\r\n-1\r\n$5\r\n0.125\r\n"))
	f.Add([]byte(":12\r\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if len(data) == 0 {
			return
		}
		_, length, _ := parseNumbers(nil, data)
		for cut := 1; cut < length; cut++ {
			if _, n, err := parseNumbers(nil, data[:cut]); n != 0 || err != nil {
				t.Fatalf("%q is the start of a reply, but gave %d, %v", data[:cut], n, err)
			}
		}
	})
}

func TestOrders(t *testing.T) {
	const draws = 100_000
	for order, want := range map[Order][2]int{Uniform: {0, 10}, Zipf: {20_000, 23_000}, InTurn: {10, 10}} {
		draw, first := order.ids(1_000_000), 0
		for range draws {
			if draw() < 10 {
				first++
			}
		}
		if first < want[0] || first > want[1] {
			t.Errorf("order %d gave the first ten keys %d of %d calls, want %v", order, first, draws, want)
		}
	}
}

func TestMarks(t *testing.T) {
	if got := Expand(Email+"/"+Service, 1234); got != "user.100000001234@example.com/34" {
		t.Errorf("got %q", got)
	}
	serial := compile(Command{Args: []string{Serial}})
	if a, b := serial.stamp(nil, 0), serial.stamp(nil, 0); string(a) == string(b) {
		t.Errorf("two calls are both %q", a)
	}
}
