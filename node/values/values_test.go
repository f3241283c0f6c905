package values

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/replication"
	"github.com/ringlimit/ringlimit/ringbuf"
)

// A store is one shard whose time the test sets. The replies themselves are compared with Redis's in bench/compat.
type store struct {
	t     testing.TB
	table *ringbuf.Table
	clock replication.Clock
	nowMs int64
}

func newStore(t testing.TB, nowMs int64) *store {
	table, err := ringbuf.New(1, 4<<20)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = table.Close() })
	return &store{t, table, replication.NewClock(), nowMs}
}

func find(name []byte) *Command {
	return Commands[slices.IndexFunc(Commands, func(c *Command) bool { return bytes.EqualFold([]byte(c.Name), name) })]
}

func (s *store) run(command *Command, args [][]byte) string {
	key, shard := ringbuf.Key{}, s.table.Shard(0)
	SetKey(&key, s.table, args[1])
	s.table.MakeRoom(s.nowMs)
	shard.Lock(s.nowMs)
	defer shard.Unlock()
	reply := command.Run(&Call{Shard: shard, Key: &key, Clock: &s.clock}, args, nil)
	return strings.Join(strings.Fields(string(reply)), " ")
}

func (s *store) do(command string) string {
	args := bytes.Fields([]byte(command))
	return s.run(find(args[0]), args)
}

func (s *store) want(command, reply string) {
	s.t.Helper()
	if got := s.do(command); got != reply {
		s.t.Errorf("%s: got %q, want %q", command, got, reply)
	}
}

// mergeFrom brings in another store's keys, as after a split.
func (s *store) mergeFrom(other *store) {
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
	s := newStore(t, start)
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

func TestIntegerReplies(t *testing.T) {
	for n := int64(-12); n < 1200; n++ {
		if got := string(appendInt(nil, n)); got != fmt.Sprintf(":%d\r\n", n) {
			t.Errorf("%d: got %q", n, got)
		}
	}
}

// The first figures are the vectors of redis-cell's own tests and README.
func TestThrottle(t *testing.T) {
	s := newStore(t, start)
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
		"text 1 1 1": errNotBucket, "k 1 0 1": errZeroRate, "k 1 1 0": errZeroRate, "k 1 1": errThrottleUsage, "k 1 1 1 -1": ErrNotInteger,
		"k 9223372036854775807 1 1": ErrNotInteger, "k 1 1 9223372036854775807": ErrNotInteger,
	} {
		s.want("CL.THROTTLE "+command, "-"+want.Error())
	}
}

func TestThrottleKeepsFractionsOfAMillisecond(t *testing.T) {
	s, admitted := newStore(t, start), 0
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
		a, b := newStore(t, start), newStore(t, start+skew.Milliseconds())
		a.do("SET n 9 EX 50")
		b.do("SET n 10 EX 20")
		a.do("CL.THROTTLE bucket 9 1 1 2")
		b.do("CL.THROTTLE bucket 9 1 1 7")
		a.mergeFrom(b)
		b.mergeFrom(a)
		for _, s := range []*store{a, b} {
			s.want("GET n", "$2 10")
			s.want("TTL n", ":50")
			s.want("CL.THROTTLE bucket 9 1 1 0", "*5 :0 :10 :3 :-1 :7")
		}
	}
}

func TestAFloodDoesNotFreeAThrottledCaller(t *testing.T) {
	primary, s := newStore(t, start), newStore(t, start)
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
	f.Add(uint8(len(Commands)-1), "bucket:1999999", "4 1 1 2")
	s := newStore(f, start)
	f.Fuzz(func(t *testing.T, which uint8, value, options string) {
		command, args := Commands[int(which)%len(Commands)], bytes.Fields([]byte("name k "+options))
		if len(args) != command.Arity && (command.Arity > 0 || len(args) < -command.Arity) {
			return
		}
		s.run(find([]byte("set")), [][]byte{nil, []byte("k"), []byte(value)})
		before := s.do("GET k") + s.do("PTTL k")
		if reply := s.run(command, args); reply[0] == '-' && s.do("GET k")+s.do("PTTL k") != before {
			t.Errorf("%s failed with %s, and changed the key", command.Name, reply)
		}
	})
}
