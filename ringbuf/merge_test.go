package ringbuf_test

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
	"github.com/ringlimit/ringlimit/ringbuf/limit/limittest"
	"github.com/ringlimit/ringlimit/ringbuf/value"
)

var sums = []string{"1000/30d", "1000/1m", "1000/calendar month"}

// split runs before on one copy, and during on that and on one that has taken over. It then heals them, each way round
// and twice over, and wants check to give the same every time.
func split[T comparable](t *testing.T, before func(c *replica), during func(old, taker *replica), check func(c *replica) T, want T) {
	t.Helper()
	for _, takerLeads := range []bool{true, false} {
		old := newReplica(t, 7, 4<<20)
		before(old)
		stale, taker := old.fork(9, 3), old.fork(8, 5)
		during(old, taker)
		a, b := old, taker
		if takerLeads {
			a, b = taker, old
		}
		for round, step := range [][2]*replica{{a, b}, {a, b}, {a, stale}, {b, a}, {stale, b}} {
			step[0].merge(step[1])
			if got := check(step[0]); got != want {
				t.Fatalf("taker leads %v, merge %d: got %v, want %v", takerLeads, round, got, want)
			}
		}
	}
}

func TestHealedCountsAreTheSumLessWhatWasGivenBack(t *testing.T) {
	for _, l := range sums {
		refund := func(c *replica, cost uint32) { c.decide(limit.Refund, "a", l, cost) }
		reset := func(c *replica) { limit.Reset(c.Shard, c.key("a")) }
		for name, c := range map[string]struct {
			during func(old, taker *replica)
			want   int64
		}{
			"both admit":            {func(old, taker *replica) { old.hit("a", l, 200); taker.hit("a", l, 100) }, 800},
			"the taker resets":      {func(_, taker *replica) { reset(taker) }, 0},
			"the origin resets":     {func(old, _ *replica) { reset(old) }, 0},
			"a reset, then hits":    {func(_, taker *replica) { reset(taker); taker.hit("a", l, 7) }, 7},
			"a reset beside hits":   {func(old, taker *replica) { reset(taker); old.hit("a", l, 200) }, 200},
			"the taker refunds":     {func(_, taker *replica) { refund(taker, 30) }, 470},
			"the origin refunds":    {func(old, _ *replica) { refund(old, 30) }, 470},
			"a refund beside hits":  {func(old, taker *replica) { refund(taker, 30); old.hit("a", l, 200) }, 670},
			"refunds on both sides": {func(old, taker *replica) { refund(old, 20); refund(taker, 30) }, 470},
			"the taker flushes":     {func(_, taker *replica) { taker.Flush(); taker.hit("a", l, 3) }, 3},
			"the origin flushes":    {func(old, _ *replica) { old.Flush(); old.hit("a", l, 3) }, 3},
			"a flush beside hits":   {func(old, taker *replica) { old.Flush(); taker.hit("a", l, 3) }, 3},
		} {
			t.Run(l+" "+name, func(t *testing.T) {
				split(t, func(c *replica) { c.hit("a", l, 500) }, c.during, func(c *replica) int64 { return c.used("a", l) }, c.want)
			})
		}
	}
}

func TestASettlementSurvivesAndFreesOnce(t *testing.T) {
	for _, l := range append(sums, "1/1h burst 500") {
		before := func(c *replica) {
			c.reserve("first", "a", l, 100)
			c.hit("a", l, 150)
		}
		settle := func(c *replica) { c.settle("first", 40) }
		check := func(c *replica) int64 {
			settle(c)
			return c.used("a", l)
		}
		split(t, before, func(_, taker *replica) { settle(taker) }, check, 190)
		split(t, before, func(old, taker *replica) { settle(old); settle(taker) }, check, 190)
	}
}

func TestHoldsMergeByIDAndSettledWins(t *testing.T) {
	const l = "50 concurrent"
	before := func(c *replica) {
		for i := range 10 {
			c.reserve(strconv.Itoa(i), "a", l, 1)
		}
	}
	during := func(old, taker *replica) {
		old.settle("1", -1)
		taker.settle("2", -1)
		taker.settle("3", -1)
		old.reserve("old", "a", l, 1)
		taker.reserve("taker", "a", l, 1)
	}
	split(t, before, during, func(c *replica) int64 { return c.used("a", l) }, 9)
}

func TestBucketsAndLockoutsKeepTheStricterUnlessOnlyOneSideWrote(t *testing.T) {
	const l = "1/1h burst 100"
	before, used := func(c *replica) { c.hit("a", l, 50) }, func(c *replica) int64 { return c.used("a", l) }
	split(t, before, func(old, taker *replica) { old.hit("a", l, 20); taker.hit("a", l, 10) }, used, 70)
	split(t, before, func(_, taker *replica) { taker.decide(limit.Refund, "a", l, 20) }, used, 30)
	split(t, before, func(old, _ *replica) { limit.Reset(old.Shard, old.key("a")); old.hit("a", l, 1) }, used, 1)

	const locking = "1/1ms lockout 1h"
	lock := func(c *replica) {
		c.decide(limit.Take, "a", locking, 1)
		c.decide(limit.Take, "a", locking, 1)
		c.pass(50)
	}
	allowed := func(c *replica) bool { return c.decide(limit.Peek, "a", locking, 1).Allowed }
	split(t, func(*replica) {}, func(old, _ *replica) { lock(old) }, allowed, false)
	split(t, lock, func(_, taker *replica) { limit.Reset(taker.Shard, taker.key("a")) }, allowed, true)
}

func TestAValueFollowsTheOnlySideThatWroteOrElseTheGreater(t *testing.T) {
	before, get := func(c *replica) { c.set("k", "50", 60_000) }, func(c *replica) string { return c.get("k") }
	split(t, before, func(_, taker *replica) { taker.set("k", "7", 60_000) }, get, "7")
	split(t, before, func(old, _ *replica) { old.set("k", "7", 60_000) }, get, "7")
	split(t, before, func(_, taker *replica) { value.Delete(taker.value("k")) }, get, "")
	split(t, before, func(_, taker *replica) { taker.Flush() }, get, "")
	split(t, before, func(old, taker *replica) { old.set("k", "51", 60_000); value.Delete(taker.value("k")) }, get, "51")
	for _, c := range [][2]string{{"9", "10"}, {"-10", "-9"}, {"9.5", "10.25"}, {"text", "1"}, {"9007199254740992", "9007199254740993"}} {
		split(t, before, func(old, taker *replica) { old.set("k", c[0], 2000); taker.set("k", c[1], 1000) }, func(r *replica) bool {
			v, _ := value.Peek(r.value("k"))
			return string(v.Data) == c[1] && v.DeadlineMs == r.nowMs+2000
		}, true)
	}
}

func TestACopyThatLacksHitsCostsNoCount(t *testing.T) {
	const l = "1000/1h"
	whole := newReplica(t, 7, 1<<20)
	whole.hit("a", l, 20)
	whole.decide(limit.Refund, "a", l, 5)
	whole.pass(1_800_000)
	whole.hit("a", l, 10)

	aheadOfTime := newReplica(t, 8, 1<<20)
	aheadOfTime.load(aheadOfTime.Shard, whole, whole.export(), -2_000_000)
	evicted := newReplica(t, 9, 1<<20)
	whole.SetJournaling(true)
	whole.hit("a", l, 1)
	ops, _ := whole.TakeJournal()
	evicted.load(evicted.Shard, whole, ops, 0)

	for _, partial := range []*replica{aheadOfTime, evicted} {
		whole.merge(partial)
		partial.merge(whole)
		if whole.used("a", l) != 26 || partial.used("a", l) != 26 {
			t.Errorf("origin %d: %d and %d", partial.Origin(), whole.used("a", l), partial.used("a", l))
		}
	}
}

func TestALateMarkTakesNothingFromAPartThatBeganAgain(t *testing.T) {
	const l = "100/10s"
	old := newReplica(t, 7, 1<<20)
	old.hit("a", l, 3)
	taker := old.fork(8, 0)
	limit.Reset(taker.Shard, taker.key("a"))
	old.pass(10_000)
	taker.pass(9_900) // so its mark has 100 ms left
	old.hit("a", l, 5)
	old.merge(taker)
	if used := old.used("a", l); used != 5 {
		t.Errorf("%d hits are left", used)
	}
}

func TestARuleChangeOnBothSidesDoublesNothing(t *testing.T) {
	take := func(c *replica, limits string, action limit.Action) int64 {
		p, d := c.pair("a", limits, 1), limit.Decision{}
		p.ByRule = true
		if err := limittest.Decide(c.Shard, action, []limit.Pair{p}, &d); err != nil {
			t.Fatal(err)
		}
		return d.Limit - d.Remaining
	}
	split(t, func(c *replica) { take(c, "9/1h", limit.Take); take(c, "9/1h", limit.Take) },
		func(old, taker *replica) { take(old, "9/2h", limit.Take); take(taker, "9/2h", limit.Take) },
		func(c *replica) int64 { return take(c, "9/2h", limit.Peek) }, 4)
}

func TestCopiesThatMeetInAnyOrderReachTheSum(t *testing.T) {
	for seed := range uint64(60) {
		rng, l, admitted := rand.New(rand.NewPCG(seed, 5)), []string{"100000/1h", "100000/calendar year"}[seed%2], 0
		copies := []*replica{newReplica(t, 7, 1<<20), newReplica(t, 8, 1<<20), newReplica(t, 9, 1<<20)}
		for step := range uint64(60) {
			switch c := copies[rng.IntN(3)]; rng.IntN(5) {
			case 0:
				c.SetOrigin(100 + step)
			case 1, 2:
				c.merge(copies[rng.IntN(3)])
			default:
				admitted += c.hit("a", l, rng.IntN(150))
			}
		}
		for _, step := range [][2]int{{0, 1}, {0, 2}, {1, 0}, {2, 1}} {
			copies[step[0]].merge(copies[step[1]])
		}
		for _, c := range copies {
			if used := c.used("a", l); used != int64(admitted) {
				t.Fatalf("seed %d: %d, want %d", seed, used, admitted)
			}
		}
	}
}

func TestAValueThatExpiredEarlierThanItsOldCopyStaysGone(t *testing.T) {
	for name, shorten := range map[string]func(c *replica){
		"deleted and set": func(c *replica) { value.Delete(c.value("k")); c.set("k", "7", 1000) },
		"set":             func(c *replica) { c.set("k", "7", 1000) },
		"given less time": func(c *replica) { value.Expire(c.value("k"), c.nowMs+1000) },
	} {
		t.Run(name, func(t *testing.T) {
			for _, ttlMs := range []int64{60_000, ringbuf.Never} {
				before := func(c *replica) { c.set("k", "50", ttlMs); c.set("kept", "1", ttlMs) }
				get := func(c *replica) string { return c.get("k") + c.get("kept") }
				split(t, before, func(_, taker *replica) { shorten(taker); taker.pass(2000) }, get, "1")
				split(t, before, func(old, _ *replica) { shorten(old); old.pass(2000) }, get, "1")
				split(t, before, func(old, taker *replica) { old.set("k", "2", ttlMs); shorten(taker); taker.pass(2000) },
					func(c *replica) bool { return c.get("k") != "" }, true)
			}
		})
	}
}

func TestADeletedValueGivesItsMemoryBack(t *testing.T) {
	const keys = 500
	c := newReplica(t, 7, 4<<20)
	for i := range keys {
		c.set(strconv.Itoa(i), string(make([]byte, 6*i)), ringbuf.Never)
	}
	copied := c.fork(8, 0)
	c.SetJournaling(true)
	for i := range keys {
		value.Delete(c.value(strconv.Itoa(i)))
	}
	ops, _ := c.TakeJournal()
	copied.load(copied.Shard, c, ops, 0)
	for _, each := range []*replica{c, copied} {
		if stats := each.table.Stats(); stats.UsedBytes > 100*keys || stats.Keys != 0 || stats.Expired != 0 {
			t.Errorf("origin %d: %+v", each.Origin(), stats)
		}
	}
}

func TestACopyThatLostValuesCostsNone(t *testing.T) {
	const keys = 2000
	whole := newReplica(t, 7, 4<<20)
	for i := range keys {
		whole.set(strconv.Itoa(i), "1", 60_000)
	}
	evicted, aheadOfTime := newReplica(t, 8, 32<<10), newReplica(t, 9, 4<<20)
	evicted.load(evicted.Shard, whole, whole.export(), 0)
	aheadOfTime.load(aheadOfTime.Shard, whole, whole.export(), -120_000)
	aheadOfTime.Distrust()
	for _, partial := range []*replica{evicted, aheadOfTime} {
		roomy, other := partial.fork(10, 0), whole.fork(11, 0)
		other.merge(roomy)
		roomy.merge(whole)
		for i := range keys {
			if name := strconv.Itoa(i); other.get(name) != "1" || roomy.get(name) != "1" {
				t.Fatalf("origin %d: key %d is gone", partial.Origin(), i)
			}
		}
	}
}

func TestValuesThatWereEachDeletedElsewhereStayGone(t *testing.T) {
	a, b, c := newReplica(t, 7, 1<<20), newReplica(t, 8, 1<<20), newReplica(t, 9, 1<<20)
	a.set("k", "1", 60_000)
	b.set("k", "2", 60_000)
	staleA, staleB := a.fork(10, 0), b.fork(11, 0)
	c.merge(a)
	value.Delete(c.value("k"))
	value.Delete(b.value("k"))
	c.merge(staleB) // each deletion now meets the write that it had not seen
	b.merge(staleA)
	if c.merge(b); c.get("k") != "" {
		t.Errorf("%q came back", c.get("k"))
	}
}

func TestACountIsOneKeyHoweverManyPartsItHas(t *testing.T) {
	for _, l := range sums {
		before := func(c *replica) { c.hit("a", l, 5) }
		bothAdmit := func(old, taker *replica) { old.hit("a", l, 2); taker.hit("a", l, 1) }
		split(t, before, bothAdmit, (*replica).Keys, 1)

		for name, end := range map[string]func(c *replica){
			"reset":    func(c *replica) { limit.Reset(c.Shard, c.key("a")) },
			"refunded": func(c *replica) { c.decide(limit.Refund, "a", l, 1); c.decide(limit.Refund, "a", l, 5) },
			"expired": func(c *replica) {
				c.pass(100 * 24 * 3_600_000)
				c.table.Sweep(c.nowMs)
			},
		} {
			old := newReplica(t, 7, 4<<20)
			before(old)
			taker := old.fork(8, 5)
			taker.hit("a", l, 1)
			if end(taker); taker.Keys() != 0 {
				t.Errorf("%s, %s: %d keys are left", l, name, taker.Keys())
			}
		}
	}
}
