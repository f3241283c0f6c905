package ringbuf

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// dump describes every live key, with its times moved by shiftMs.
func dump(s *Shard, nowMs, shiftMs int64) map[string][]Hit {
	s.Lock(nowMs + shiftMs)
	defer s.Unlock()
	keys, c := map[string][]Hit{}, Cursor{}
	for r := s.next(&c); r != nil; r = s.next(&c) {
		key := r.key()
		name := string(key.User) + "/" + FormatWindow(r.window) + "/" + strconv.Itoa(int(r.flags&^flagWide))
		switch {
		case r.deadline() <= s.now:
		case key.Kind == Value:
			keys[name+string(r.value())] = []Hit{{TimeMs: r.deadline() - shiftMs}}
		default:
			var g ring
			s.openRing(&g, &key, r.window)
			for _, h := range g.hits(nil) {
				keys[name] = append(keys[name], Hit{h.TimeMs - shiftMs, h.Weight})
			}
		}
	}
	return keys
}

func randomChange(t *testing.T, rng *rand.Rand, table *Table, nowMs int64) {
	s, user := table.Shard(0), strconv.Itoa(rng.IntN(1+rng.IntN(400)))
	p := pairOf(table, user, 1+rng.Uint32N(2), Limit{60, []uint32{500, 10_000}[rng.IntN(2)]})
	switch rng.IntN(30) {
	case 0:
		s.Delete(&p.Key)
	case 1:
		decide(t, s, nowMs, Refund, p)
	case 2:
		key := table.Key(Value, []byte(user), nil)
		s.Set(&key, []byte(strings.Repeat("v", rng.IntN(MaxValueBytes))), nowMs+rng.Int64N(3000))
	default:
		decide(t, s, nowMs, Take, p)
	}
}

func TestExportAndJournalRebuildAChangingShard(t *testing.T) {
	const shiftMs = -123_456
	for seed := range uint64(20) {
		rng, from, to, now := rand.New(rand.NewPCG(seed, 3)), newTable(t, 1, 8<<20), newTable(t, 1, 8<<20), int64(startMs)
		s, replay, cursor := from.Shard(0), to.NewReplay(), Cursor{}
		for step := range 8000 {
			now += rng.Int64N(2)
			randomChange(t, rng, from, now)
			if step%50 == 0 {
				from.Sweep(now)
			}
			s.SetJournaling(step >= 4000)
			if step >= 4000 && step%10 == 9 {
				ops, _ := s.TakeJournal()
				ops, _ = s.Export(slices.Clone(ops), &cursor, 500)
				if err := replay.Add(to.Shard(0), ops, shiftMs); err != nil {
					t.Fatal(err)
				}
				replay.Run(now + shiftMs)
			}
		}
		if want, got := dump(s, now, 0), dump(to.Shard(0), now, shiftMs); len(want) < 300 || !reflect.DeepEqual(got, want) {
			t.Fatalf("seed %d: the copy has %d keys, the source %d, or they differ", seed, len(got), len(want))
		}
	}
}

func TestLateHitsDoNotOverfillACopy(t *testing.T) {
	from, to := newTable(t, 1, 1<<20), newTable(t, 1, 1<<20)
	from.Shard(0).SetJournaling(true)
	replay, p := to.NewReplay(), pairOf(from, "a", 1, Limit{100, 10_000})
	for i := range int64(101) {
		now, delayMs := startMs+2*i, int64(5)
		if i == 100 {
			now, delayMs = startMs+10_000, 0
		}
		decide(t, from.Shard(0), now, Take, p)
		ops, _ := from.Shard(0).TakeJournal()
		if err := replay.Add(to.Shard(0), ops, delayMs); err != nil {
			t.Fatal(err)
		}
		replay.Run(now + delayMs)
	}
	key := to.Key(Counted, p.Key.User, p.Key.Service)
	if hits := to.Shard(0).Windows(&key)[0].Hits; len(hits) != 100 || hits[0] != (Hit{startMs + 7, 1}) {
		t.Errorf("the copy was folded: %v", hits)
	}
}

func TestMergeIsIdempotentCommutativeAssociativeAndTakesTheLarger(t *testing.T) {
	rng := rand.New(rand.NewPCG(4, 4))
	random := func() (hits []Hit) {
		for at := rng.Int64N(20); at < 40; at += 1 + rng.Int64N(12) {
			hits = append(hits, Hit{at, 1 + rng.Int64N(4)})
		}
		return hits
	}
	merge := func(a, b []Hit) []Hit { return mergeHits(nil, a, b) }
	for range 2000 {
		a, b, c := random(), random(), random()
		ab := merge(a, b)
		if !slices.Equal(merge(a, a), a) || !slices.Equal(ab, merge(b, a)) || !slices.Equal(merge(ab, c), merge(a, merge(b, c))) {
			t.Fatalf("%v %v %v", a, b, c)
		}
		for at := range int64(41) {
			if log(ab).used(at, 1) != max(log(a).used(at, 1), log(b).used(at, 1)) {
				t.Fatalf("at %d: %v and %v give %v", at, a, b, ab)
			}
		}
	}
}

func TestMergedCounterKeepsTheLargerValueAndLaterDeadline(t *testing.T) {
	for _, c := range [][2]string{{"9", "10"}, {"-10", "-9"}, {"9.5", "10.25"}, {"text", "1"}, {"9007199254740992", "9007199254740993"}} {
		for side := range 2 {
			table := newTable(t, 1, 1<<20)
			key := table.Key(Value, []byte("k"), nil)
			table.Shard(0).Set(&key, []byte(c[side]), 2000)
			table.Spare(0).Set(&key, []byte(c[1-side]), 1000)
			table.Shard(0).Merge(table.Spare(0), &Cursor{}, 10)
			if value, deadline, _ := table.Shard(0).Get(&key); string(value) != c[1] || deadline != 2000 {
				t.Errorf("%q: %q until %d", c, value, deadline)
			}
		}
	}
}

func FuzzReplay(f *testing.F) {
	seed := newTable(f, 1, 1<<20)
	seed.Shard(0).SetJournaling(true)
	for _, action := range []Action{Take, Take, Take, Refund} {
		decide(f, seed.Shard(0), startMs, action, pairOf(seed, "a", 1, Limit{2, 1000}))
	}
	ops, _ := seed.Shard(0).TakeJournal()
	f.Add(ops, int64(3))
	f.Fuzz(func(t *testing.T, ops []byte, shiftMs int64) {
		table := newTable(t, 1, 1<<20)
		replay := table.NewReplay()
		if replay.Add(table.Shard(0), ops, shiftMs) != nil {
			return
		}
		replay.Run(startMs)
		again, _ := table.Shard(0).Export(nil, &Cursor{}, 1<<20)
		if err := replay.Add(table.Spare(0), again, 0); err != nil {
			t.Fatalf("accepted ops gave a shard that exports %v", err)
		}
	})
}
