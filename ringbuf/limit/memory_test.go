package limit

import (
	"strconv"
	"testing"

	"github.com/ringlimit/ringlimit/ringbuf"
)

func fill(t testing.TB, table *ringbuf.Table, prefix string, users int, nowMs int64, limit Limit) {
	for i := range users {
		decide(t, table.Shard(i%table.Shards()), nowMs, Take, pairOf(table, prefix+strconv.Itoa(i), 1, limit))
	}
}

func countRemembered(t testing.TB, table *ringbuf.Table, prefix string, users int, nowMs int64, limit Limit) (n int) {
	for i := range users {
		if decide(t, table.Shard(i%table.Shards()), nowMs, Peek, pairOf(table, prefix+strconv.Itoa(i), 1, limit)).ResetMs > 0 {
			n++
		}
	}
	return n
}

func TestSweepReturnsMemoryAndKeepsLiveKeys(t *testing.T) {
	for _, shards := range []int{1, 64} {
		table, day := newTable(t, shards, 256<<20), per(1, dayMs)
		fill(t, table, "brief", 300_000, startMs, per(1, 1000))
		fill(t, table, "long", 5000, startMs, day)
		for range 400 {
			table.Sweep(startMs + 1000)
		}
		stats := table.Stats()
		if stats.Keys != 5000 || stats.Expired != 300_000 || stats.UsedBytes > 1<<20 {
			t.Errorf("%d shards: %+v", shards, stats)
		}
		if n := countRemembered(t, table, "long", 5000, startMs+1000, day); n != 5000 {
			t.Errorf("%d shards: %d live keys are left", shards, n)
		}
	}
}

func TestFloodEvictsNeitherThrottledUsersNorLongQuotas(t *testing.T) {
	for _, shards := range []int{1, 64} {
		table, brief, month := newTable(t, shards, 4<<20), per(1, 10_000), per(1, 30*dayMs)
		fill(t, table, "throttled", 1000, startMs, brief)
		fill(t, table, "throttled", 1000, startMs, brief)
		fill(t, table, "month", 40_000, startMs, month)
		for wave := range int64(30) {
			fill(t, table, "flood"+strconv.FormatInt(wave, 10)+"-", 10_000, startMs+1+wave, brief)
		}
		throttled := countRemembered(t, table, "throttled", 1000, startMs+100, brief)
		monthly := countRemembered(t, table, "month", 40_000, startMs+100, month)
		stats := table.Stats()
		if throttled != 1000 || monthly != 40_000 || stats.UsedBytes > stats.MaxBytes || stats.Evicted != uint64(341_000-stats.Keys) {
			t.Errorf("%d shards: %d throttled and %d monthly are left, %+v", shards, throttled, monthly, stats)
		}
	}
}

func TestExpiredKeysGoBeforeLiveOnes(t *testing.T) {
	table := newTable(t, 16, 4<<20)
	fill(t, table, "old", 50_000, startMs, per(1, 1000))
	fill(t, table, "new", 50_000, startMs+1000, per(1, 1000))
	if stats := table.Stats(); stats.Evicted != 0 || stats.Expired == 0 {
		t.Errorf("%+v", stats)
	}
}

func TestDeniedKeysGoWhenNothingElseIsLeft(t *testing.T) {
	table := newTable(t, 16, 1<<20)
	for i := range 60_000 {
		decide(t, table.Shard(i/2%16), startMs, Take, pairOf(table, strconv.Itoa(i/2), 1, per(1, 1000)))
	}
	if stats := table.Stats(); stats.Keys < 10_000 || stats.UsedBytes > stats.MaxBytes+8<<10 {
		t.Errorf("%+v", stats)
	}
}

func TestMemoryFollowsHitsNotTheLimit(t *testing.T) {
	for _, c := range []struct {
		hits, cost uint32
		wantBytes  int64
	}{{1, 1, 59}, {100, 1, 290}, {300, 1_000_000, 930}} {
		const users = 4000
		table := newTable(t, 1, 64<<20)
		for ms := range int64(c.hits) {
			for user := range users {
				decide(t, table.Shard(0), startMs+ms, Take, pairOf(table, strconv.Itoa(1e11+user), c.cost, per(MaxCount, 10_000)))
			}
		}
		if got := table.Stats().UsedBytes / users; got > c.wantBytes {
			t.Errorf("%d hits take %d bytes a key", c.hits, got)
		}
	}
}
