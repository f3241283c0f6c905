package ringbuf_test

import (
	"testing"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
	"github.com/ringlimit/ringlimit/ringbuf/limit/limittest"
)

// chargeAndShare makes a call under a rule, and sends what has changed to another table.
func (c *replica) chargeAndShare(to *replica, limits string, cost uint32) {
	pair := c.pair("alice", limits, cost)
	pair.ByRule = true
	if err := limittest.Decide(c.Shard, limit.Take, []limit.Pair{pair}, &limit.Decision{}); err != nil {
		c.Fatal(err)
	}
	ops, _ := c.ExportChanges(nil, new(ringbuf.Warmer))
	if err := to.MergeShared(ops, 0, false, new(ringbuf.Warmer)); err != nil {
		c.Fatal(err)
	}
}

func TestAFlushCostsAnotherRegionNoHits(t *testing.T) {
	for _, limits := range []string{"100/1h", "100/calendar month"} {
		eu, us := newReplica(t, 7, 1<<20), newReplica(t, 8, 1<<20)
		eu.Share(&ringbuf.Scope{Counted: true})
		us.Share(&ringbuf.Scope{Counted: true})
		for _, cost := range []uint32{7, 2} {
			eu.chargeAndShare(us, limits, cost)
			eu.Flush()
		}
		eu.chargeAndShare(us, limits, 1)
		if here, there := eu.used("alice", limits), us.used("alice", limits); here != 1 || there != 10 {
			t.Errorf("%s: the flushed region counts %d and the other %d; want 1 and 10", limits, here, there)
		}
	}
}

func TestARestoreAfterAFlushCountsNoHitTwiceInAnyRegion(t *testing.T) {
	for _, limits := range []string{"100/1h", "100/calendar month"} {
		eu, us, anew := newReplica(t, 7, 1<<20), newReplica(t, 8, 1<<20), newReplica(t, 9, 1<<20)
		for _, region := range []*replica{eu, us, anew} {
			region.Share(&ringbuf.Scope{Counted: true})
		}
		eu.chargeAndShare(us, limits, 7)
		backup := eu.export()
		for range 2 {
			eu.Flush()
			eu.restore(backup)
			eu.chargeAndShare(us, limits, 0)
		}
		us.shareAll(anew)
		anew.restore(eu.export())
		for name, region := range map[string]*replica{"restored": eu, "other": us, "rebuilt": anew} {
			if used := region.used("alice", limits); used != 7 {
				t.Errorf("%s: the %s region counts %d, want 7", limits, name, used)
			}
		}
		limit.Reset(us.Shard, us.key("alice"))
		if us.shareAll(eu); eu.used("alice", limits) != 0 {
			t.Errorf("%s: a reset did not reach the restored count", limits)
		}
	}
}

func (c *replica) shareAll(to *replica) {
	ops, _ := c.ExportShared(nil, &ringbuf.Cursor{}, 100)
	if err := to.MergeShared(ops, 0, false, new(ringbuf.Warmer)); err != nil {
		c.Fatal(err)
	}
}

func TestAnEvictionCostsAnotherRegionNoMoreThanWasEvicted(t *testing.T) {
	for _, limits := range []string{"100/1h", "100/calendar month"} {
		for _, later := range []uint32{2, 7, 20} {
			eu, us := newReplica(t, 7, 1<<20), newReplica(t, 8, 1<<20)
			eu.Share(&ringbuf.Scope{Counted: true})
			us.Share(&ringbuf.Scope{Counted: true})
			us.chargeAndShare(eu, limits, 30)
			eu.chargeAndShare(us, limits, 7)
			for r := eu.Open(eu.key("alice")); r.First() != nil; {
				r.Delete(r.First())
			}
			eu.chargeAndShare(us, limits, later)
			if lost := 37 + int64(later) - us.used("alice", limits); lost < 0 || lost > 7 {
				t.Errorf("%s, then %d: the other region has lost %d hits", limits, later, lost)
			}
		}
	}
}

func TestASettlementHoldsWhileAnotherRegionIsSplit(t *testing.T) {
	eu, us := newReplica(t, 7, 1<<20), newReplica(t, 8, 1<<20)
	reserve := func(c *replica, id string, cost uint32) {
		call := limit.Call{Pairs: []limit.Pair{c.pair("a", month, cost)}, ID: limit.ID{Key: *c.receipt(id), HoldMs: 60_000}}
		call.Pairs[0].ByRule = true
		if err := call.Run(c.Shard); err != nil {
			t.Fatal(err)
		}
	}
	reserve(us, "there", 1000)
	rival := us.fork(9, 0)
	for _, c := range []*replica{eu, us, rival} {
		c.Share(&ringbuf.Scope{Counted: true})
	}
	for _, side := range []*replica{us, rival} { // a SETTLE timed out on one side, and was repeated on the other
		side.settle("there", 10)
		side.shareAll(eu)
	}
	reserve(eu, "here", 500)
	eu.settle("here", 0)
	us.merge(rival)
	us.shareAll(eu)
	if used := eu.used("a", month); used != 10 {
		t.Errorf("%d are billed, want 10", used)
	}
}
