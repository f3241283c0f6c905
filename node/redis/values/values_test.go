package values

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/tally"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/clock"
)

// A fixture is one shard whose time the test sets. The replies themselves are compared with Redis's in bench/e2e/compat.
type fixture struct {
	t       testing.TB
	table   *ringbuf.Table
	clock   clock.Clock
	nowMs   int64
	denials *tally.ValueRecorder
}

func newFixture(t testing.TB, nowMs int64) *fixture {
	table, err := ringbuf.New(1, 4<<20)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = table.Close() })
	return &fixture{t, table, clock.New(), nowMs, &tally.ValueRecorder{Tally: tally.New(nil, 0)}}
}

var (
	keyed = slices.DeleteFunc(Commands(), func(c *command.Command) bool { return !c.Keyed() })
	find  = command.NewTable(nil, keyed...).Find
)

func (s *fixture) run(row *command.Command, args [][]byte) string {
	env := &command.Env{Table: s.table, Clock: &s.clock, Shard: s.table.Shard(0), Denials: s.denials}
	var c command.Call
	if err := c.Start(env, row, args); err != nil {
		return "-" + err.Error()
	}
	s.table.MakeRoom(s.nowMs)
	env.Shard.Lock(s.nowMs)
	defer env.Shard.Unlock()
	c.Execute()
	return strings.Join(strings.Fields(string(env.Out)), " ")
}

func (s *fixture) do(line string) string {
	args := bytes.Fields([]byte(line))
	return s.run(find(args[0]), args)
}

func (s *fixture) want(line, reply string) {
	s.t.Helper()
	if got := s.do(line); got != reply {
		s.t.Errorf("%s: got %q, want %q", line, got, reply)
	}
}

// mergeFrom brings in another fixture's keys, as after a split.
func (s *fixture) mergeFrom(other *fixture) {
	from, spare, live := other.table.Shard(0), s.table.Spare(0), s.table.Shard(0)
	from.Lock(other.nowMs)
	ops, _ := from.Export(nil, &ringbuf.Cursor{}, 1<<20)
	from.Unlock()
	replay := s.table.NewReplay()
	if err := replay.Add(spare, ops, s.nowMs-other.nowMs); err != nil {
		s.t.Fatal(err)
	}
	replay.Run(s.nowMs)
	live.Lock(s.nowMs)
	spare.Lock(s.nowMs)
	live.Merge(spare, &ringbuf.Cursor{}, 1000)
	spare.Unlock()
	live.Unlock()
}

const start = 1_800_000_000_000

func TestDeadlinesAreExact(t *testing.T) {
	s := newFixture(t, start)
	s.want("SET k 1 PX 1500", "+OK")
	s.want("TTL k", ":2")
	s.nowMs++
	s.want("TTL k", ":1")
	s.nowMs += 1498
	s.want("INCR k", ":2")
	s.want("PTTL k", ":1")
	s.nowMs++
	s.want("INCR k", ":1")
	s.want("PTTL k", ":-1")
	s.want("PEXPIREAT k 9223372036854775807", ":1")
	s.want("PERSIST k", ":1")
}

// The first figures are the vectors of redis-cell's own tests and README.
func TestThrottle(t *testing.T) {
	s := newFixture(t, start)
	s.want("CL.THROTTLE readme 15 30 60", "*5 :0 :16 :15 :-1 :2")
	s.want("CL.THROTTLE k 4 1 1 6", "*5 :1 :5 :5 :-1 :0")
	s.want("CL.THROTTLE k 4 1 1 0", "*5 :0 :5 :5 :-1 :0")
	s.want("EXISTS k", ":0")
	for i := 1; i <= 5; i++ {
		s.want("CL.THROTTLE k 4 1 1", fmt.Sprintf("*5 :0 :5 :%d :-1 :%d", 5-i, i))
	}
	s.want("CL.THROTTLE k 4 1 1", "*5 :1 :5 :0 :1 :5")
	s.want("EXPIRE k 1000", ":1")
	s.nowMs += 999
	s.want("CL.THROTTLE k 4 1 1", "*5 :1 :5 :0 :1 :5")
	s.nowMs++
	s.want("CL.THROTTLE k 4 1 1", "*5 :0 :5 :0 :-1 :5")
	s.want("DEL k", ":1")
	s.want("CL.THROTTLE k 4 1 1 5", "*5 :0 :5 :0 :-1 :5")

	s.want("SET text v", "+OK")
	for command, want := range map[string]error{
		"text 1 1 1": errWrongType, "k 1 0 1": errZeroRate, "k 1 1 0": errZeroRate, "k 1 1": errThrottleUsage, "k 1 1 1 -1": command.ErrNotInteger,
		"k 9223372036854775807 1 1": command.ErrNotInteger, "k 1 1 9223372036854775807": command.ErrNotInteger,
	} {
		s.want("CL.THROTTLE "+command, "-"+want.Error())
	}
}

func TestThrottleKeepsFractionsOfAMillisecond(t *testing.T) {
	s, admitted := newFixture(t, start), 0
	for ; s.nowMs <= start+60_000; s.nowMs++ {
		for strings.HasPrefix(s.do("CL.THROTTLE k 9 70 1"), "*5 :0") {
			admitted++
		}
	}
	if admitted != 10+60*70 {
		t.Errorf("admitted %d", admitted)
	}
}

func TestMergeAcrossClocksLowersNoCount(t *testing.T) {
	for _, skew := range []time.Duration{-time.Hour, time.Hour} {
		a, b := newFixture(t, start), newFixture(t, start+skew.Milliseconds())
		a.do("SET n 9 EX 50")
		b.do("SET n 10 EX 20")
		a.do("CL.THROTTLE bucket 9 1 1 2")
		b.do("CL.THROTTLE bucket 9 1 1 7")
		a.mergeFrom(b)
		b.mergeFrom(a)
		for _, s := range []*fixture{a, b} {
			s.want("GET n", "$2 10")
			s.want("TTL n", ":50")
			s.want("CL.THROTTLE bucket 9 1 1 0", "*5 :0 :10 :3 :-1 :7")
		}
	}
}

func TestAFloodDoesNotFreeAThrottledCaller(t *testing.T) {
	primary, s := newFixture(t, start), newFixture(t, start)
	for range 20 {
		primary.do("INCREX busy EX 5")
	}
	for range 2 {
		primary.do("INCREX bounded UBOUND 1 EX 5")
		primary.do("CL.THROTTLE bucket 0 1 5")
	}
	primary.do("INCREX quiet EX 5")
	s.mergeFrom(primary) // a copy must know as much
	for i := range 200_000 {
		s.do("SETEX " + strconv.Itoa(i) + " 10 1")
	}
	for key, want := range map[string]string{"busy": ":1", "bounded": ":1", "bucket": ":1", "quiet": ":0"} {
		s.want("EXISTS "+key, want)
	}
}

func TestOnlyCallsThatGiveQuotaBackRunOnce(t *testing.T) {
	for line, want := range map[string]bool{
		"INCR k": false, "INCRBY k 2": false, "EXPIRE k 5": false, "INCREX k UBOUND 5": false, "SET k 0 NX": false,
		"DECR k": true, "INCRBY k -2": true, "INCREX k BYINT -1": true, "DEL k": true, "EXPIRE k 0": true,
	} {
		args := bytes.Fields([]byte(line))
		if frees := find(args[0]).Frees; (frees != nil && frees(args)) != want {
			t.Errorf("%s: want %v", line, want)
		}
	}
}

func FuzzFailedCommandChangesNothing(f *testing.F) {
	f.Add(uint8(6), "1", "5 GET EX 10")
	f.Add(uint8(15), "1.5", "BYFLOAT 1e4000 UBOUND inf SATURATE PXAT 5")
	f.Add(uint8(slices.Index(keyed, find([]byte("cl.throttle")))), "bucket:1999999", "4 1 1 2")
	s := newFixture(f, start)
	f.Fuzz(func(t *testing.T, which uint8, value, options string) {
		row, args := keyed[int(which)%len(keyed)], bytes.Fields([]byte("name k "+options))
		if len(args) != row.Arity && (row.Arity > 0 || len(args) < -row.Arity) {
			return
		}
		s.run(find([]byte("set")), [][]byte{nil, []byte("k"), []byte(value)})
		before := s.do("GET k") + s.do("PTTL k")
		if reply := s.run(row, args); reply[0] == '-' && s.do("GET k")+s.do("PTTL k") != before {
			t.Errorf("%s failed with %s, and changed the key", row.Name, reply)
		}
	})
}
