package limit

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/window"
)

const startMs = 1_800_000_000_000

func newTable(t testing.TB, shards int, maxBytes int64) *ringbuf.Table {
	t.Helper()
	table, err := ringbuf.New(shards, maxBytes)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = table.Close() })
	return table
}

func pairOf(table *ringbuf.Table, user string, cost uint32, limits ...Limit) Pair {
	return Pair{Key: table.Key(ringbuf.Counted, []byte(user), []byte("search")), Limits: limits, Cost: int64(cost)}
}

func decide(t testing.TB, s *ringbuf.Shard, nowMs int64, action Action, pairs ...Pair) (d Decision) {
	s.Table().MakeRoom(nowMs)
	s.Lock(nowMs)
	defer s.Unlock()
	if err := Decide(s, action, pairs, &d); err != nil {
		t.Fatal(err)
	}
	return d
}

func per(most, windowMs uint32) Limit { return Limit{Max: int64(most), WindowMs: windowMs} }

type hit struct{ TimeMs, Weight int64 }

// A log is the plain list of hits that a ring must agree with.
type log []hit

func (l log) used(nowMs, windowMs int64) (total int64) {
	for _, h := range l {
		if h.TimeMs+windowMs > nowMs {
			total += h.Weight
		}
	}
	return total
}

func (l log) wait(nowMs int64, limit Limit, cost int64) int64 {
	window := int64(limit.WindowMs)
	if cost == 0 || l.used(nowMs, window)+cost <= limit.Max {
		return 0
	}
	for _, h := range l {
		if at := h.TimeMs + window; at > nowMs && l.used(at, window)+cost <= limit.Max {
			return at - nowMs
		}
	}
	return -1
}

func (l log) refund(nowMs int64, p Pair) {
	left := p.Cost
	for i := range slices.Backward(l) {
		if nowMs-l[i].TimeMs >= p.AgeMs {
			taken := min(left, l[i].Weight)
			l[i].Weight, left = l[i].Weight-taken, left-taken
		}
	}
}

type logKey struct {
	user     string
	windowMs uint32
}

type model map[logKey]log

func (m model) decide(nowMs int64, action Action, pairs []Pair) Decision {
	fits := true
	for _, p := range pairs {
		for _, limit := range p.Limits {
			key := logKey{string(p.Key.User), limit.WindowMs}
			m[key] = slices.DeleteFunc(m[key], func(h hit) bool { return h.Weight == 0 || h.TimeMs+int64(limit.WindowMs) <= nowMs })
			fits = fits && (action == Refund || m[key].wait(nowMs, limit, p.Cost) == 0)
		}
	}
	all := []Decision{}
	for i, p := range pairs {
		for _, limit := range p.Limits {
			all = append(all, m.act(nowMs, action, fits, i, p, limit))
		}
	}
	if len(all) == 0 {
		return Decision{Allowed: true, Limit: -1, Remaining: -1}
	}
	d := slices.MaxFunc(all, func(a, b Decision) int { return int(a.RetryMs&ringbuf.Never - b.RetryMs&ringbuf.Never) })
	if d.RetryMs == 0 {
		d = slices.MinFunc(all, func(a, b Decision) int { return int(a.Remaining - b.Remaining) })
	}
	d.Allowed = fits && d.RetryMs == 0
	return d
}

func (m model) act(nowMs int64, action Action, fits bool, i int, p Pair, limit Limit) Decision {
	key, next, window := logKey{string(p.Key.User), limit.WindowMs}, p.Cost, int64(limit.WindowMs)
	switch {
	case action == Refund:
		m[key].refund(nowMs, p)
		next = 1
	case action == Take && fits:
		m[key], next = append(m[key], hit{nowMs, p.Cost}), 0
	case action == Take && p.Force:
		m[key], next = append(m[key], hit{nowMs, p.Cost}), 1
	}
	d := Decision{Pair: i, Limit: limit.Max, WindowMs: window, RetryMs: m[key].wait(nowMs, limit, next)}
	d.Remaining = max(0, d.Limit-m[key].used(nowMs, window))
	for _, h := range m[key] {
		if h.Weight > 0 {
			d.ResetMs = h.TimeMs + window - nowMs
		}
	}
	return d
}

var testWindows = []uint32{1, 7, 1000, 10_000, 16_384, 3_600_000, dayMs, MaxWindowMs}

// randomCall keeps every ring within its slots: no limit admits more than 100 hits, and FORCE is rare and costly.
func randomCall(rng *rand.Rand, table *ringbuf.Table, unit uint32) (Action, []Pair) {
	var pairs []Pair
	for _, user := range rng.Perm(6)[:1+rng.IntN(5)/3] {
		p := pairOf(table, fmt.Sprintf("%0*d", 1+user*user*20, user), unit*[]uint32{1, 1, 1, 1, 1, 2, 0, 40}[rng.IntN(8)])
		for range []int{1, 1, 1, 2, 3, 0}[rng.IntN(6)] {
			p.Limits = append(p.Limits, per(unit*[]uint32{100, 100, 99, 30, 5, 0}[rng.IntN(6)], testWindows[rng.IntN(len(testWindows))]))
		}
		p.Limits = Normalize(p.Limits)
		pairs = append(pairs, p)
	}
	action := []Action{Take, Take, Take, Take, Take, Take, Peek, Refund}[rng.IntN(8)]
	if action == Refund {
		pairs[0].AgeMs = int64(rng.IntN(2) * rng.IntN(3000))
	}
	return action, pairs
}

func randomGap(rng *rand.Rand) int64 {
	if rng.IntN(1000) == 0 {
		return rng.Int64N(50 * dayMs)
	}
	return []int64{0, 0, 1, 2, 30}[rng.IntN(5)]
}

func (m model) nearlyFull(p Pair) bool {
	return slices.ContainsFunc(p.Limits, func(l Limit) bool { return len(m[logKey{string(p.Key.User), l.WindowMs}]) >= window.Slots-1 })
}

func TestAnswersMatchAPlainListOfHits(t *testing.T) {
	for seed := range uint64(24) {
		rng, table, want, now := rand.New(rand.NewPCG(seed, 1)), newTable(t, 1, 1<<20), model{}, int64(startMs)
		if seed%2 == 1 {
			table.CollideAll()
		}
		unit := []uint32{1, 1000, 1_000_000}[seed%3]
		for step := range 10_000 {
			now += randomGap(rng)
			action, pairs := randomCall(rng, table, unit)
			pairs[0].Force = rng.IntN(20) == 0 && !want.nearlyFull(pairs[0])
			if got, want := decide(t, table.Shard(0), now, action, pairs...), want.decide(now, action, pairs); got != want {
				t.Fatalf("seed %d step %d: action %d %+v\n got %+v\nwant %+v", seed, step, action, pairs, got, want)
			}
			if step%100 == 0 {
				table.Sweep(now)
			}
		}
	}
}

func TestFoldedRingIsNeverOverAndAtMostOneCellLate(t *testing.T) {
	for seed := range uint64(40) {
		rng, table, now := rand.New(rand.NewPCG(seed, 2)), newTable(t, 1, 1<<20), int64(startMs)
		limit := per([]uint32{101, 256, 1000, MaxCount}[seed%4], []uint32{150, 1000, 10_000, 99_000, MaxWindowMs}[seed%5])
		window, admitted := int64(limit.WindowMs), log{}
		cell := (window + 98) / 99
		for step := range 3000 {
			now += rng.Int64N(window/300 + 2)
			cost := 1 + rng.Uint32N(uint32(limit.Max/300+1))
			d := decide(t, table.Shard(0), now, Take, pairOf(table, "alice", cost, limit))
			admitted = slices.DeleteFunc(admitted, func(h hit) bool { return h.TimeMs+window+cell <= now })
			if d.Allowed {
				admitted = append(admitted, hit{now, int64(cost)})
			}
			if used := d.Limit - d.Remaining; used < admitted.used(now, window) || used > admitted.used(now, window+cell) {
				t.Fatalf("seed %d step %d: used %d, want %d to %d", seed, step, used, admitted.used(now, window), admitted.used(now, window+cell))
			}
			if !d.Allowed && d.Remaining >= int64(cost) {
				t.Fatalf("seed %d step %d: denied cost %d with %d remaining", seed, step, cost, d.Remaining)
			}
		}
	}
}
