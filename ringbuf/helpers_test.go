package ringbuf_test

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/ringlimit/ringlimit/ringbuf/window"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
	"github.com/ringlimit/ringlimit/ringbuf/limit/limittest"
	"github.com/ringlimit/ringlimit/ringbuf/op"
	"github.com/ringlimit/ringlimit/ringbuf/value"
)

const startMs = 1_800_000_000_000 // 15 January 2027, 08:00 UTC

// A replica is one node's copy of a partition, on a clock of its own.
type replica struct {
	testing.TB
	table *ringbuf.Table
	*ringbuf.Shard
	nowMs int64
}

func newReplica(t testing.TB, origin uint64, maxBytes int64) *replica {
	table, err := ringbuf.New(1, maxBytes)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = table.Close() })
	c := &replica{TB: t, table: table, Shard: table.Shard(0)}
	c.SetOrigin(origin)
	c.pass(startMs)
	return c
}

// pass moves the clock. A test has one goroutine, so it needs the lock for nothing else.
func (c *replica) pass(ms int64) {
	c.nowMs += ms
	c.Lock(c.nowMs)
	c.Unlock() //nolint:staticcheck // the lock is what brings the time
}

func (c *replica) key(user string) *ringbuf.Key {
	return new(c.table.Key(ringbuf.Counted, []byte(user), []byte("search")))
}

func (c *replica) pair(user, limits string, cost uint32) limit.Pair {
	parsed, err := limit.ParseList(limits)
	if err != nil {
		c.Fatal(err)
	}
	return limit.Pair{Key: *c.key(user), Limits: parsed, Cost: int64(cost)}
}

func (c *replica) decide(action limit.Action, user, limits string, cost uint32) (d limit.Decision) {
	c.table.MakeRoom(c.nowMs)
	if err := limittest.Decide(c.Shard, action, []limit.Pair{c.pair(user, limits, cost)}, &d); err != nil {
		c.Fatal(err)
	}
	return d
}

// hit makes calls of cost 1, a millisecond apart, and returns how many were allowed.
func (c *replica) hit(user, limits string, calls int) (allowed int) {
	for range calls {
		if c.decide(limit.Take, user, limits, 1).Allowed {
			allowed++
		}
		c.pass(1)
	}
	return allowed
}

func (c *replica) used(user, limits string) int64 {
	d := c.decide(limit.Peek, user, limits, 0)
	return d.Limit - d.Remaining
}

func (c *replica) receipt(id string) *ringbuf.Key {
	return new(c.table.Key(ringbuf.Receipt, []byte(id), nil))
}

func (c *replica) reserve(id, user, limits string, cost uint32) *limit.Call {
	call := &limit.Call{Pairs: []limit.Pair{c.pair(user, limits, cost)}, ID: limit.ID{Key: *c.receipt(id), HoldMs: 60_000}}
	if err := call.Run(c.Shard); err != nil {
		c.Fatal(err)
	}
	return call
}

func (c *replica) settle(id string, cost int64) (found bool) {
	return new(limit.Call).Settle(c.Shard, &limit.ID{Key: *c.receipt(id)}, limit.Final{Cost: cost, Calls: -1}).Found
}

func (c *replica) hits(user, limits string) []window.Hit {
	p := c.pair(user, limits, 0)
	return p.Limits[0].Hits(new(c.Open(&p.Key)), &p)
}

func (c *replica) value(name string) *ringbuf.Record {
	c.table.MakeRoom(c.nowMs)
	return new(c.Open(new(c.table.Key(ringbuf.Value, []byte(name), nil))))
}

func (c *replica) set(name, text string, ttlMs int64) {
	value.Set(c.value(name), value.Value{Data: []byte(text), DeadlineMs: min(c.nowMs+ttlMs, ringbuf.Never)})
}

func (c *replica) get(name string) string {
	v, _ := value.Get(c.value(name))
	return string(v.Data)
}

func (c *replica) export() []byte {
	c.TakeJournal()
	var ops []byte
	for cursor, done := (ringbuf.Cursor{}), false; !done; {
		ops, done = c.Export(ops, &cursor, 4096)
	}
	return ops
}

// load replays ops that left another copy delayMs ago by its clock.
func (c *replica) load(into *ringbuf.Shard, from *replica, ops []byte, delayMs int64) {
	replay := c.table.NewReplay()
	if err := replay.Add(into, ops, c.nowMs-from.nowMs+delayMs); err != nil {
		c.Fatal(err)
	}
	replay.Run(c.nowMs)
}

// fork is a copy that takes over, as one side of a split does.
func (c *replica) fork(origin uint64, delayMs int64) *replica {
	other := newReplica(c.TB, 0, 4<<20)
	other.pass(c.nowMs - startMs + delayMs)
	other.load(other.Shard, c, c.export(), 0)
	other.SetOrigin(origin)
	return other
}

func (c *replica) merge(other *replica) {
	spare := c.table.Spare(0)
	c.load(spare, other, other.export(), 0)
	for cursor := (ringbuf.Cursor{}); !c.Merge(spare, &cursor, 7); {
	}
	spare.Clear()
}

// dump describes every live entry, with its deadline counted from now.
func (c *replica) dump() map[string]string {
	entries := map[string]string{}
	var o op.Op
	for list := op.NewReader(c.export()); list.More(); {
		if err := list.Next(&o); err != nil {
			c.Fatal(err)
		}
		name := fmt.Sprint(o.Action, o.Kind, strconv.Quote(string(o.User)), o.Type, o.ID, o.Dot)
		entries[name] = fmt.Sprintf("%d %d %v %x", o.DeadlineMs-c.nowMs, o.Worth, o.Mark, o.Body)
		if o.Action == op.History {
			entries[name] = fmt.Sprintf("%x", o.Body)
		}
		if o.Type == op.Holds { // in no particular order
			entries[name] = fmt.Sprint(o.DeadlineMs-c.nowMs, c.used(string(o.User), "100 concurrent"))
		}
	}
	return entries
}
