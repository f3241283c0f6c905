package ringbuf_test

import (
	"strconv"
	"testing"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
	"github.com/ringlimit/ringlimit/ringbuf/limit/limittest"
)

// flood makes keys, a hundred in each millisecond.
func (c *replica) flood(prefix string, keys int, add func(name string)) {
	for i := range keys {
		add(prefix + strconv.Itoa(i))
		if i%100 == 0 {
			c.pass(1)
		}
	}
}

// taker returns what makes one call for a user, without parsing the limit each time.
func (c *replica) taker(limits string, cost uint32) func(user string) {
	pairs := []limit.Pair{c.pair("", limits, cost)}
	return func(user string) {
		c.table.MakeRoom(c.nowMs)
		pairs[0].Key = *c.key(user)
		if err := limittest.Decide(c.Shard, limit.Take, pairs, &limit.Decision{}); err != nil {
			c.Fatal(err)
		}
	}
}

func (c *replica) remembered(prefix string, users int, limits string) (n int) {
	for i := range users {
		if c.used(prefix+strconv.Itoa(i), limits) > 0 {
			n++
		}
	}
	return n
}

func TestATableFullOfLongKeysDoesNotSwitchShortLimitsOff(t *testing.T) {
	for name, filler := range map[string]func(c *replica) func(string){
		"day-long keys":               func(c *replica) func(string) { return c.taker("100/1d", 1) },
		"spent day-long keys":         func(c *replica) func(string) { return c.taker("1/1d", 1) },
		"counters without a deadline": func(c *replica) func(string) { return func(key string) { c.set(key, "1", ringbuf.Never) } },
	} {
		c := newReplica(t, 7, 1<<20)
		fill, admitted := filler(c), 0
		c.flood("old", 30_000, fill)
		for round := range 150 {
			c.flood("new"+strconv.Itoa(round)+"-", 300, fill)
			for user := range 100 {
				admitted += c.hit(strconv.Itoa(user), "100/1m", 1)
			}
		}
		if admitted != 100*100 || c.table.Stats().Evicted == 0 {
			t.Errorf("%s: 100 users were admitted %d times, %+v", name, admitted, c.table.Stats())
		}
	}
}

func TestNoFloodOfLightKeysFreesAUsedQuota(t *testing.T) {
	for _, flooded := range []string{"100/31d", "100/1s", "100/1d burst 100"} {
		for _, quota := range []string{"10/30d", "10/calendar month", "10/1m"} {
			c := newReplica(t, 7, 1<<20)
			c.flood("spent", 1000, c.taker(quota, 10))
			c.flood("half", 1000, c.taker(quota, 5))
			c.flood("flood", 50_000, c.taker(flooded, 1))
			if spent, half := c.remembered("spent", 1000, quota), c.remembered("half", 1000, quota); spent != 1000 || half != 1000 {
				t.Errorf("%s under a flood of %s: %d spent and %d half-spent are left", quota, flooded, spent, half)
			}
		}
	}
}

func TestAFloodOfShortKeysDoesNotEmptyTheLongOnes(t *testing.T) {
	c := newReplica(t, 7, 1<<20)
	c.flood("long", 10_000, c.taker("100/1d", 1))
	c.flood("flood", 100_000, c.taker("100/1m", 1))
	if n := c.remembered("long", 10_000, "100/1d"); n != 10_000 {
		t.Errorf("%d are left", n)
	}
}

func TestMuchReadStringsDoNotOutrankThrottledUsersHoldsOrResets(t *testing.T) {
	c := newReplica(t, 7, 1<<20)
	c.flood("throttled", 1000, func(user string) { c.hit(user, "1/1m", 2) })
	c.reserve("id", "holder", "5 concurrent", 1)
	c.hit("reset", "100/1m", 1)
	stale := c.fork(8, 0)
	limit.Reset(c.Shard, c.key("reset"))
	c.flood("flood", 40_000, func(key string) {
		c.set(key, "1", 600_000)
		for range 20 {
			c.get(key)
		}
	})
	if n, held := c.remembered("throttled", 1000, "1/1m"), c.used("holder", "5 concurrent"); n != 1000 || held != 1 {
		t.Errorf("%d throttled users and %d holds are left", n, held)
	}
	if c.merge(stale); c.used("reset", "100/1m") != 0 {
		t.Error("the reset was undone")
	}
}
