package ringbuf_test

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
	"github.com/ringlimit/ringlimit/ringbuf/op"
	"github.com/ringlimit/ringlimit/ringbuf/value"
)

var everyKind = []string{
	"60/500ms", "60/10s", "60/10s, 90 calls/2h", "50/calendar day", "9/1s burst 4 lockout 300ms", "3 concurrent, 60/10s",
}

func (c *replica) randomChange(rng *rand.Rand) {
	user, limits := strconv.Itoa(rng.IntN(1+rng.IntN(400))), everyKind[rng.IntN(len(everyKind))]
	id, cost := user+"-"+strconv.Itoa(rng.IntN(4)), 1+rng.Uint32N(2)
	switch rng.IntN(30) {
	case 0:
		limit.Reset(c.Shard, c.key(user))
	case 1:
		c.decide(limit.Refund, user, limits, cost)
	case 2, 3:
		c.set(user, strings.Repeat("v", rng.IntN(1000)), 1+rng.Int64N(3000))
	case 4:
		value.Delete(c.value(user))
	case 5, 6, 7:
		c.reserve(id, user, limits, cost)
	case 8, 9:
		c.settle(id, rng.Int64N(5)-1)
	default:
		c.decide(limit.Take, user, limits, cost)
	}
}

func TestExportAndJournalRebuildAChangingShard(t *testing.T) {
	for seed := range uint64(10) {
		rng, from, to := rand.New(rand.NewPCG(seed, 3)), newReplica(t, 7, 8<<20), newReplica(t, 0, 8<<20)
		to.pass(123_456)
		cursor, done := ringbuf.Cursor{}, false
		for step := range 8000 {
			gapMs := rng.Int64N(2)
			from.pass(gapMs)
			to.pass(gapMs)
			from.randomChange(rng)
			if step%50 == 0 {
				from.table.Sweep(from.nowMs)
			}
			from.SetJournaling(step >= 4000)
			if step >= 4000 && step%10 == 9 {
				ops, _ := from.TakeJournal()
				if ops = slices.Clone(ops); !done {
					ops, done = from.Export(ops, &cursor, 1500)
				}
				to.load(to.Shard, from, ops, 0)
			}
		}
		want, got := from.dump(), to.dump()
		if len(want) < 300 || len(got) != len(want) || !done {
			t.Errorf("seed %d: the copy has %d entries, the source %d", seed, len(got), len(want))
		}
		for name := range want {
			if got[name] != want[name] {
				t.Fatalf("seed %d: %s\n got %s\nwant %s", seed, name, got[name], want[name])
			}
		}
	}
}

func TestLateHitsDoNotOverfillACopy(t *testing.T) {
	from, to := newReplica(t, 7, 1<<20), newReplica(t, 0, 1<<20)
	from.SetJournaling(true)
	for i := range int64(101) {
		nowMs, delayMs := startMs+2*i, int64(5)
		if i == 100 {
			nowMs, delayMs = startMs+10_000, 0
		}
		from.pass(nowMs - from.nowMs)
		to.pass(nowMs + delayMs - to.nowMs)
		from.decide(limit.Take, "a", "100/10s", 1)
		ops, _ := from.TakeJournal()
		to.load(to.Shard, from, ops, 0)
	}
	if hits := to.hits("a", "100/10s"); len(hits) != 100 || hits[0].TimeMs != startMs+7 || hits[0].Weight != 1 {
		t.Errorf("the copy was folded: %v", hits)
	}
}

func TestALogWithoutBriefOpsKeepsLongWindowsAndResets(t *testing.T) {
	for _, skip := range []bool{true, false} {
		from, to := newReplica(t, 7, 1<<20), newReplica(t, 0, 1<<20)
		from.hit("b", "9/10s", 2)
		to.load(to.Shard, from, from.export(), 0)
		from.SetJournaling(true)
		from.SkipBrief(skip)
		from.hit("a", "9/10s, 9/11s", 3)
		limit.Reset(from.Shard, from.key("b"))
		ops, _ := from.TakeJournal()
		if !skip {
			ops = op.DropBrief(nil, ops)
		}
		to.load(to.Shard, from, ops, 0)
		if got := [...]int64{to.used("a", "9/10s"), to.used("a", "9/11s"), to.used("b", "9/10s")}; got != [...]int64{0, 3, 0} {
			t.Errorf("skipping %v: %v", skip, got)
		}
	}
}

func TestARecordHoldsManyFullRingsUnderTheLongestNames(t *testing.T) {
	c, user := newReplica(t, 7, 1<<20), strings.Repeat("u", op.MaxKeyBytes)
	limits := "4000000000/1h, 4000000000/2h, 4000000000/3h, 4000000000/4h, 4000000000/5h, 4000000000/6h, 4000000000/7h, 4000000000/8h"
	for range 100 {
		c.decide(limit.Take, user, limits, 1_000_000)
		c.pass(1)
	}
	other := c.fork(8, 0)
	for l := range strings.SplitSeq(limits, ",") {
		if c.used(user, l) != 100_000_000 || other.used(user, l) != 100_000_000 {
			t.Errorf("%s: %d, and %d in a copy", l, c.used(user, l), other.used(user, l))
		}
	}
	c.pass(8 * 3_600_000)
	c.table.Sweep(c.nowMs)
	if stats := c.table.Stats(); stats.UsedBytes != 0 || stats.Keys != 0 {
		t.Errorf("after expiry: %+v", stats)
	}
}

func FuzzReplay(f *testing.F) {
	seed, rng := newReplica(f, 7, 1<<20), rand.New(rand.NewPCG(1, 1))
	seed.SetJournaling(true)
	for range 60 {
		seed.randomChange(rng)
		ops, _ := seed.TakeJournal()
		f.Add(slices.Clone(ops), int64(3))
	}
	f.Fuzz(func(t *testing.T, ops []byte, shiftMs int64) {
		c := newReplica(t, 8, 1<<20)
		replay := c.table.NewReplay()
		if replay.Add(c.Shard, ops, shiftMs) != nil {
			return
		}
		replay.Run(c.nowMs)
		c.merge(c) // fails if accepted ops gave a shard whose export is refused
		for range 20 {
			c.randomChange(rng)
		}
	})
}

func TestHitsOfOneBatchOnOneCountAreOneOp(t *testing.T) {
	for _, limits := range []string{"900/1m", "900/calendar day"} {
		from, to := journaling(t), newReplica(t, 0, 1<<20)
		var sizes []int
		for _, hits := range []int{1, 100} {
			for range hits {
				from.decide(limit.Take, "a", limits, 2)
			}
			ops := from.journal()
			to.load(to.Shard, from, ops, 0)
			sizes = append(sizes, len(ops))
		}
		if used := to.used("a", limits); used != 202 || sizes[1] >= 2*sizes[0] {
			t.Errorf("%s: the copy has %d, from journals of %v bytes", limits, used, sizes)
		}
	}
}

func TestHitsThatOverfillASlotStayApartInTheJournal(t *testing.T) {
	from, to := journaling(t), newReplica(t, 0, 1<<20)
	limits := []limit.Limit{{Max: 9, WindowMs: limit.MaxWindowMs}}
	for range 5 {
		call := limit.Call{Pairs: []limit.Pair{{Key: *from.key("a"), Limits: limits, Cost: limit.MaxCount, Force: true}}}
		if err := call.Run(from.Shard); err != nil {
			t.Fatal(err)
		}
	}
	to.load(to.Shard, from, from.journal(), 0)
	if got, want := to.used("a", "9/31d"), from.used("a", "9/31d"); got != want {
		t.Errorf("the copy has %d, the source %d", got, want)
	}
}
