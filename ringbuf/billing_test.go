package ringbuf_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

const month = "1000000/calendar month"

func (c *replica) recordBytes(user string) (bytes int) {
	r := c.Open(c.key(user))
	for e := range r.Entries() {
		bytes += 16 + len(r.Data(e))
	}
	return bytes
}

func TestNoNumberOfOriginsCostsACount(t *testing.T) {
	const origins = 5000 // far more than a shard has rows for
	eight := "99999/1d, 99999/7d, 99999 calls/30d, 99999/calendar day, 99999/calendar week, 99999/calendar month, " +
		"99999 calls/calendar month, 99999/calendar year"
	c := newReplica(t, 7, 16<<20)
	c.set("kept", "for ever", ringbuf.Never)
	for origin := range uint64(origins) {
		c.SetOrigin(100 + origin)
		c.set(strconv.FormatUint(origin, 10), "x", ringbuf.Never)
		if c.hit("monthly", month, 2); origin < 300 {
			c.hit("all", eight, 2)
		}
	}
	other := c.fork(8, 0)
	other.hit("all", eight, 1)
	c.merge(other)
	for _, each := range []*replica{c, other} {
		for _, l := range each.pair("all", eight, 0).Limits {
			if d := each.decide(limit.Peek, "all", l.String(), 0); d.Limit-d.Remaining != 601 {
				t.Errorf("%v has counted %d", l, d.Limit-d.Remaining)
			}
		}
		if used, stats := each.used("monthly", month), each.table.Stats(); used != 2*origins || stats.Evicted != 0 || each.get("kept") == "" {
			t.Errorf("the month has %d, %+v", used, stats)
		}
	}
	if bytes := c.recordBytes("monthly"); bytes > 16*origins {
		t.Errorf("%d origins take %d bytes", origins, bytes)
	}
	c.pass(800 * 24 * 3_600_000)
	for range 10 {
		c.table.Sweep(c.nowMs)
	}
	if keys := c.table.Stats().Keys; keys != origins+1 {
		t.Errorf("%d keys are left", keys)
	}
}

// Three sides of a split each may run a call and settle it, and then meet in any order, any number of times.
func TestACallCountsOnceAtItsFinalCostHoweverCopiesMeet(t *testing.T) {
	const limits = "5 concurrent, " + month + ", 1000 calls/calendar month"
	for seed := range uint64(300) {
		rng, first := rand.New(rand.NewPCG(seed, 0)), newReplica(t, 7, 1<<20)
		first.hit("a", month, 3)
		if rng.IntN(2) == 0 {
			first.reserve("id", "a", limits, 1000)
		}
		sides := []*replica{first, first.fork(3, 1), first.fork(9, 2)}
		final, settled := []int64{0, 10, 1000, 2500}[rng.IntN(4)], false
		for _, side := range sides {
			side.reserve("id", "a", limits, 1000)
		}
		for range rng.IntN(8) {
			if side := sides[rng.IntN(3)]; rng.IntN(2) == 0 {
				settled = side.settle("id", final) || settled
			} else if other := sides[rng.IntN(3)]; other != side {
				side.merge(other)
			}
		}
		for _, other := range []int{1, 2, 1} {
			first.merge(sides[other])
		}
		want := "1003 1 1"
		if settled {
			want = fmt.Sprint(3+final, min(final, 1), 0)
		}
		d := first.decide(limit.Peek, "a", "1000 calls/calendar month", 0)
		if got := fmt.Sprint(first.used("a", month), d.Limit-d.Remaining, first.used("a", "5 concurrent")); got != want {
			t.Fatalf("seed %d: cost, calls and places are %s, want %s", seed, got, want)
		}
	}
}

func TestAShardThatStartedEmptySettlesAtOnce(t *testing.T) {
	for _, healAfterMs := range []int64{1000, 3_600_000} {
		old, empty := newReplica(t, 7, 1<<20), newReplica(t, 8, 1<<20)
		empty.SetDoubt(ringbuf.StartedEmpty)
		call := limit.Call{Pairs: []limit.Pair{old.pair("a", month, 1000)}, ID: limit.ID{Key: *old.receipt("id"), HoldMs: 60_000, Use: 5}}
		if err := call.Run(old.Shard); err != nil {
			t.Fatal(err)
		}
		home := limit.Settlement{Final: limit.Final{Cost: 10, Calls: -1}, Admitted: true, LeftMs: 60_000}
		for range 2 {
			call.SettleElsewhere(empty.Shard, &limit.ID{Key: *empty.receipt("id"), Use: 5}, &home, limit.AppendBills(nil, call.Pairs))
		}
		if used := empty.used("a", month); used != 0 {
			t.Errorf("the empty side shows %d", used)
		}
		old.pass(healAfterMs)
		empty.pass(healAfterMs)
		if old.merge(empty); old.used("a", month) != 10 {
			t.Errorf("after %d ms: %d are billed", healAfterMs, old.used("a", month))
		}
	}
}

// A call's first slot cannot know whether a later one has denied it, or was ever reached.
func TestAShardThatStartedEmptyTakesBackASettlementOfACallThatWasNeverCharged(t *testing.T) {
	for _, c := range []struct {
		name            string
		holdMs, apartMs int64
		charged         bool
	}{
		{"never charged", 60_000, 1000, false},
		{"charged", 60_000, 1000, true},
		{"charged, and its receipt has just lapsed", 5000, 6000, true},
	} {
		for _, cost := range []int64{0, 10, 2500} {
			for _, emptyWins := range []bool{false, true} {
				old, empty := newReplica(t, 7, 1<<20), newReplica(t, 8, 1<<20)
				empty.SetDoubt(ringbuf.StartedEmpty)
				old.hit("a", month, 5000)
				id := limit.ID{Key: *old.receipt("id"), HoldMs: uint32(c.holdMs), Use: 5}
				call, want := limit.Call{Pairs: []limit.Pair{old.pair("a", month, 1000)}, ID: id}, int64(5000)
				if c.charged {
					if err := call.Run(old.Shard); err != nil {
						t.Fatal(err)
					}
					want += cost
				}
				home := limit.Settlement{Final: limit.Final{Cost: cost, Calls: -1}, Admitted: true, LeftMs: c.holdMs}
				call.SettleElsewhere(empty.Shard, &limit.ID{Key: *empty.receipt("id"), Use: 5}, &home, limit.AppendBills(nil, call.Pairs))
				old.pass(c.apartMs)
				empty.pass(c.apartMs)
				winner, loser := old, empty
				if emptyWins {
					winner, loser = empty, old
				}
				winner.SetDoubt(ringbuf.Apart)
				for range 2 {
					if winner.merge(loser); winner.used("a", month) != want {
						t.Errorf("%s, settled at %d, the empty side wins: %t: %d are billed", c.name, cost, emptyWins, winner.used("a", month))
					}
				}
			}
		}
	}
}

func TestARestoreSaysWhatAResetKeepsOut(t *testing.T) {
	for _, limits := range []string{month, "100/1h"} {
		c := newReplica(t, 7, 1<<20)
		c.hit("reset", limits, 3)
		c.hit("kept", limits, 3)
		backup := c.export()
		limit.Reset(c.Shard, c.key("reset"))
		c.hit("reset", limits, 1)
		if keptOut := c.restore(backup); keptOut != 1 || c.used("reset", limits) != 1 || c.used("kept", limits) != 3 {
			t.Errorf("%s: %d were kept out, leaving %d", limits, keptOut, c.used("reset", limits))
		}
	}
}

func (c *replica) takeListed(user, limits string) error {
	call := limit.Call{Pairs: []limit.Pair{c.pair(user, limits, 1)}}
	call.Pairs[0].Listed = true
	c.table.MakeRoom(c.nowMs)
	return call.Run(c.Shard)
}

func TestNoFloodEvictsTheCalendarCountsOfCustomers(t *testing.T) {
	for name, flooder := range map[string]func(c *replica) func(string){
		"months":     func(c *replica) func(string) { return c.taker("1/calendar month", 1) },
		"spent days": func(c *replica) func(string) { return c.taker("1/1d", 1) },
		"values":     func(c *replica) func(string) { return func(key string) { c.set(key, "1", 7_200_000) } },
		"large, short values": func(c *replica) func(string) {
			return func(key string) { c.set(key, strings.Repeat("x", 1500), 600_000) }
		},
		"receipts": func(c *replica) func(string) {
			return func(id string) { c.table.MakeRoom(c.nowMs); c.reserve(id, "x", "99999/1s", 1) }
		},
	} {
		c := newReplica(t, 7, 1<<20)
		c.flood("listed", 1000, func(user string) { _ = c.takeListed(user, month) })
		c.flood("busy", 1000, func(user string) { c.hit(user, month, 4) })
		c.flood("flood", 40_000, flooder(c))
		if listed, busy := c.remembered("listed", 1000, month), c.remembered("busy", 1000, month); listed != 1000 || busy != 1000 {
			t.Errorf("a flood of %s leaves %d listed and %d busy", name, listed, busy)
		}
		_, lastEndMs, policies := c.fork(8, 0).Evicted()
		if (lastEndMs != 0) != (name == "months") {
			t.Errorf("after a flood of %s, a copy says that periods until %d lack counts", name, lastEndMs)
		}
		if lastEndMs != 0 && policies != ringbuf.PolicySetOf(nil) {
			t.Errorf("a copy says that the policies %b lack counts", policies)
		}
	}
}

func TestListedCountsFillTheTableAndThenAreRefused(t *testing.T) {
	c, taken := newReplica(t, 7, 1<<20), 0
	c.flood("listed", 20_000, func(user string) {
		switch err := c.takeListed(user, month); {
		case err == nil:
			taken++
		case !errors.Is(err, limit.ErrNoRoom):
			t.Fatal(err)
		}
	})
	if left := c.remembered("listed", 20_000, month); taken < 8000 || taken == 20_000 || left != taken || c.table.Room() < 0 {
		t.Errorf("%d were taken and %d are left, with room for %d bytes", taken, left, c.table.Room())
	}
	admitted := 0
	for range 3 {
		c.flood("short", 200, func(user string) { admitted += c.hit(user, "2/1m", 1) })
	}
	if err := c.takeListed("listed0", month); admitted != 400 || err != nil {
		t.Errorf("short limits admitted %d, and a known customer got %v", admitted, err)
	}
}
