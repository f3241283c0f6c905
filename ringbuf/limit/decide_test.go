package limit

import (
	"errors"
	"testing"

	"github.com/ringlimit/ringlimit/ringbuf"
)

func TestExactlyTheLimitPasses(t *testing.T) {
	for _, limit := range []uint32{0, 1, 99, 100, 101, 256, 1000} {
		for _, gapMs := range []int64{0, 1, 7} {
			table, passed := newTable(t, 1, 1<<20), uint32(0)
			for i := range int64(limit + 50) {
				if decide(t, table.Shard(0), startMs+i*gapMs, Take, pairOf(table, "a", 1, per(limit, 60_000))).Allowed {
					passed++
				}
			}
			if passed != limit {
				t.Errorf("limit %d, %d ms apart: %d passed", limit, gapMs, passed)
			}
		}
	}
}

func TestDenialsDoNotDelayRecovery(t *testing.T) {
	table, passed := newTable(t, 1, 1<<20), 0
	for second := range int64(90) {
		if decide(t, table.Shard(0), startMs+second*1000, Take, pairOf(table, "a", 1, per(10, 30_000))).Allowed {
			passed++
		}
	}
	if passed != 30 {
		t.Errorf("%d passed, want 30", passed)
	}
}

func TestLongWindowDoesNotWrap(t *testing.T) {
	table := newTable(t, 1, 1<<20)
	for _, step := range []struct {
		atMs    int64
		allowed bool
	}{{0, true}, {25 * dayMs, false}, {30*dayMs - 1, false}, {1 << 32, true}, {1<<33 + 5, true}} {
		if d := decide(t, table.Shard(0), startMs+step.atMs, Take, pairOf(table, "a", 1, per(1, 30*dayMs))); d.Allowed != step.allowed {
			t.Errorf("at %d: %+v", step.atMs, d)
		}
	}
}

func TestOnlyARecordedHitCreatesAKey(t *testing.T) {
	table := newTable(t, 1, 1<<20)
	s, limit := table.Shard(0), per(10, 1000)
	decide(t, s, startMs, Take, pairOf(table, "denied", 11, limit))
	decide(t, s, startMs, Take, pairOf(table, "free", 0, limit))
	decide(t, s, startMs, Take, pairOf(table, "unlimited", 1))
	decide(t, s, startMs, Peek, pairOf(table, "peek", 1, limit))
	decide(t, s, startMs, Refund, pairOf(table, "refund", 1, limit))
	if stats := table.Stats(); stats.Keys != 0 || stats.UsedBytes != 0 {
		t.Errorf("%+v", stats)
	}
}

func TestNinthLiveWindowIsAnError(t *testing.T) {
	table := newTable(t, 1, 1<<20)
	s := table.Shard(0)
	for i := range uint32(MaxWindows) {
		decide(t, s, startMs, Take, pairOf(table, "a", 1, per(5, 1000+i)))
	}
	call := []Pair{pairOf(table, "a", 1, per(5, 1001), per(5, 9000))}
	if err := Decide(s, Take, call, &Decision{}); !errors.Is(err, ErrTooManyWindows) {
		t.Fatalf("got %v", err)
	}
	if d := decide(t, s, startMs+1000, Take, call...); d.Remaining != 3 {
		t.Errorf("after the first window expired: %+v", d)
	}
	if !Reset(s, &call[0].Key) || Reset(s, &call[0].Key) || s.Keys() != 0 {
		t.Errorf("Delete left %d keys", s.Keys())
	}
}

func TestForcedWeightBeyond32BitsIsNeverGivenBackEarly(t *testing.T) {
	for windowMs, exact := range map[uint32]bool{10_000: true, dayMs: true, MaxWindowMs: false} {
		table := newTable(t, 1, 1<<20)
		p := pairOf(table, "a", MaxCount, per(MaxCount, windowMs))
		p.Force = true
		for range 3 {
			decide(t, table.Shard(0), startMs, Take, p)
		}
		for left := 2; left >= 0; left-- {
			if d := decide(t, table.Shard(0), startMs, Refund, p); d.Allowed != (exact && left == 0) {
				t.Errorf("window %d, %d charges left: %+v", windowMs, left, d)
			}
		}
	}
}

func TestNamesAreComparedWhole(t *testing.T) {
	table := newTable(t, 1, 1<<20)
	table.CollideAll()
	for _, key := range []ringbuf.Key{
		table.Key(ringbuf.Counted, []byte("a:b"), []byte("c")), table.Key(ringbuf.Counted, []byte("a"), []byte("b:c")),
		table.Key(ringbuf.Counted, []byte("a:"), []byte("bc")), table.Key(ringbuf.Shadow, []byte("a:b"), []byte("c")),
	} {
		if !decide(t, table.Shard(0), startMs, Take, Pair{Key: key, Cost: 1, Limits: []Limit{per(1, 1000)}}).Allowed {
			t.Errorf("%q %q shares a count", key.User, key.Service)
		}
	}
}
