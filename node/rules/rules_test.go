package rules

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

func perSecond(n int) []limit.Limit { return []limit.Limit{{Max: int64(n), WindowMs: 1000}} }

func TestParseLimits(t *testing.T) {
	for text, want := range map[string]string{
		"100/s": "100/1s", "5/min": "5/1m", "1000 / 1h": "1000/1h", " 7/10 ": "7/10s", "5/MIN": "5/1m", "3/2 Hours": "3/2h",
		"1/day": "1/1d", "0/500ms": "0/500ms", "2/ms": "2/1ms", "2/1m30s": "2/1m30s", "2/10 s": "2/10s", " UNLIMITED": "unlimited",
		"20/1h, 9/60s,5/1m": "5/1m, 20/1h",
	} {
		if limits, err := limit.ParseList(text); err != nil || limit.FormatList(limits) != want {
			t.Errorf("%q gave %v, %v; want %s", text, limits, err, want)
		}
	}
	for text, cause := range map[string]string{
		"": "count and a window", "100": "count and a window", "1,000/s": "count and a window", "-1/s": "whole number",
		"1.5/s": "whole number", "5/M": "ambiguous", "5/": "units", "5/month": "calendar month", "5/1.5s": "units", "5/0s": "1ms to 31d",
		"5/32d": "1ms to 31d", "5/1 0s": "units", "unlimited, 5/s": "count and a window",
		"1/1,1/2,1/3,1/4,1/5,1/6,1/7,1/8,1/9": "at most 8",
	} {
		if _, err := limit.ParseList(text); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q gave %v; want %q", text, err, cause)
		}
	}
}

// precedence lists the keys that match a call, best first.
func precedence(kind Kind, user, group, service string) []Key {
	keys := []Key{{kind, user, "", service}, {kind, user, "", ""}}
	if group == "" {
		group = "matches no rule"
	}
	return append(keys, Key{kind, "", group, service}, Key{kind, "", "", service}, Key{kind, "", group, ""}, Key{Kind: kind})
}

// model is the plainest statement of the rules.
type model map[Key]Entry

type found struct {
	Limits, Shadow []limit.Limit
	Override       bool
}

func (f *found) lookup(s *Set, user, service, group []byte, hint Hint) {
	var m Match
	s.Lookup(user, service, group, hint, &m)
	if f.Limits, f.Shadow, f.Override = m.AppendLimits(f.Limits[:0]), f.Shadow[:0], m.Override; m.HasShadow() {
		f.Shadow = m.AppendShadow(f.Shadow)
	}
}

func warm(s *Set, user, service []byte) (hint Hint) {
	var w Warmer
	w.Add(s, user, service, &hint)
	w.Run()
	return hint
}

func (m model) lookup(user, service, group string) found {
	if member, ok := m[Key{Kind: Member, User: user}]; ok {
		group = member.MemberOf
	}
	first := func(kind Kind) (limits []limit.Limit, rank int) {
		keys := precedence(kind, user, group, service)
		if rank = slices.IndexFunc(keys, func(k Key) bool { _, ok := m[k]; return ok }); rank < 0 {
			return []limit.Limit{Default}, len(keys)
		}
		return m[keys[rank]].Limits, rank
	}
	limits, rank := first(Enforced)
	match := found{Limits: limits}
	if shadow, shadowRank := first(Shadow); shadowRank <= min(rank, 5) {
		match.Shadow = shadow
	}
	if override, rank := first(Override); rank <= 5 {
		match.Limits, match.Override = override, true
	}
	return match
}

// randomName draws users, groups and services from one pool, so that a mix-up between them shows.
func randomName(rng *rand.Rand) string {
	return []string{"a", "b", "ab", "a:b", "\x00", "c"}[rng.IntN(6)]
}

func randomEntry(rng *rand.Rand) Entry {
	kind := Kind(rng.IntN(int(kinds)))
	e := Entry{Key: precedence(kind, randomName(rng), randomName(rng), randomName(rng))[rng.IntN(6)], Deleted: rng.IntN(2) == 0}
	if kind == Member {
		e.Key, e.MemberOf = Key{Kind: Member, User: randomName(rng)}, randomName(rng)
	} else if rng.IntN(5) > 0 {
		e.Limits = perSecond(rng.IntN(1000))
	}
	return e
}

func TestTableMatchesModel(t *testing.T) {
	for seed := range uint64(40) {
		rng := rand.New(rand.NewPCG(seed, 0))
		table, m := new(Table), model{}
		var got found
		for range 60 {
			var change Batch
			for range rng.IntN(5) {
				e := randomEntry(rng)
				if m[e.Key] = e; e.Deleted {
					delete(m, e.Key)
				}
				change.Add(e)
			}
			table, _ = table.With(change)
			set := &Set{table, table}
			for range 20 {
				user, service, group := randomName(rng), randomName(rng), []string{"", randomName(rng)}[rng.IntN(2)]
				var hint Hint
				if rng.IntN(2) == 0 {
					hint = warm(set, []byte(user), []byte(service))
				}
				got.lookup(set, []byte(user), []byte(service), []byte(group), hint)
				want := m.lookup(user, service, group)
				if !slices.Equal(got.Limits, want.Limits) || !slices.Equal(got.Shadow, want.Shadow) || got.Override != want.Override ||
					!slices.Equal(set.Explain(user, service, group).Limits(), want.Limits) {
					t.Fatalf("seed %d: %q %q %q gave %v; want %v", seed, user, service, group, got, want)
				}
			}
		}
		if got, want := Sort(table.All(Enforced, Shadow, Override, Member)), Sort(maps.Values(m)); !reflect.DeepEqual(got, want) {
			t.Fatalf("seed %d: holds %v; want %v", seed, got, want)
		}
	}
}

func TestStampedChangesMergeInAnyOrder(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	var changes []Batch
	newest := model{}
	for i := range 500 {
		e := randomEntry(rng)
		if newest[e.Key] = e; e.Deleted {
			delete(newest, e.Key)
		}
		changes = append(changes, BatchOf(e))
		changes[i].Stamp(Stamp{Time: uint64(1 + i/3), Origin: uint32(i % 3)})
	}
	inOrder := NewTable(slices.Concat(changes...))
	if got, want := Sort(inOrder.All(Enforced, Shadow, Override, Member)), Sort(maps.Values(newest)); !reflect.DeepEqual(got, want) {
		t.Fatalf("holds %v; want %v", got, want)
	}
	changes = append(changes, changes...)
	rng.Shuffle(len(changes), func(i, j int) { changes[i], changes[j] = changes[j], changes[i] })
	shuffled := new(Table)
	for some := range slices.Chunk(changes, 7) {
		shuffled, _ = shuffled.With(slices.Concat(some...))
	}
	if shuffled.Digest() != inOrder.Digest() || !slices.Equal(shuffled.Encode(), inOrder.Encode()) {
		t.Fatal("the order of changes altered the result")
	}
}

func TestDiffLeadsToTheWantedRules(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 0))
	random := func() (b Batch) {
		for range 200 {
			b.Add(randomEntry(rng))
		}
		return b
	}
	for range 50 {
		from, want := NewTable(random()), NewTable(random())
		got, applied := from.With(from.Diff(want))
		if !reflect.DeepEqual(Sort(got.All(Enforced, Shadow, Member)), Sort(want.All(Enforced, Shadow, Member))) ||
			!reflect.DeepEqual(Sort(got.All(Override)), Sort(from.All(Override))) {
			t.Fatal("the difference did not lead to the wanted rules with the old overrides")
		}
		if len(applied) != len(from.Diff(want)) || len(got.Diff(want)) > 0 {
			t.Fatal("the difference has needless entries")
		}
	}
}

func manyUsers(users int) *Table {
	var b Batch
	for i := range 100 {
		b.Add(Entry{Key: Key{Service: fmt.Sprint("service", i)}, Limits: perSecond(i)})
	}
	for i := range users {
		b.Add(Entry{Key: Key{User: fmt.Sprint("user:", i)}, Limits: perSecond(i)})
	}
	return NewTable(b)
}

func TestLargeTable(t *testing.T) {
	table := manyUsers(50_000)
	set, service := &Set{table, table}, []byte("service7")
	var m found
	for i := range 100_000 {
		want := i
		if i >= 50_000 {
			want = 7
		}
		user := fmt.Append(nil, "user:", i)
		if m.lookup(set, user, service, nil, warm(set, user, service)); !slices.Equal(m.Limits, perSecond(want)) {
			t.Fatalf("user %d has %v", i, m.Limits)
		}
	}
	user := []byte("user:1")
	var w Warmer
	var hint Hint
	if n := testing.AllocsPerRun(100, func() {
		w.Add(set, user, service, &hint)
		w.Run()
		m.lookup(set, user, service, service, hint)
	}); n != 0 {
		t.Errorf("a look-up allocates %v times", n)
	}
	next, _ := table.With(BatchOf(Entry{Key: Key{User: "one more"}}))
	rebuilt := 0
	for i := range Shards {
		if &next.shards[i].data[0] != &table.shards[i].data[0] {
			rebuilt++
		}
	}
	if rebuilt != 1 {
		t.Errorf("one write rebuilt %d shards", rebuilt)
	}
}

func TestNamesSpreadOverShards(t *testing.T) {
	for _, form := range []string{"%d", "user:%d", "%d@example.com", "%08x-0000-4000-8000-000000000000", "%0200d", "{a}%-40d."} {
		var counts [Shards]int
		for i := range 200 * Shards {
			counts[shardOf(keyHash(0, nameHash(fmt.Appendf(nil, form, i)), 0))]++
		}
		if most := slices.Max(counts[:]); most > 270 {
			t.Errorf("%s: a shard has %d names; the mean is 200", form, most)
		}
	}
}

func TestEveryByteOfANameCounts(t *testing.T) {
	for size := 1; size < 40; size++ {
		data := []byte("abcdefghijklmnopqrstuvwxyz0123456789ABCD")
		name := slices.Clone(data[:size])
		for i := range name {
			same := ringbuf.StartsWith(data, name)
			name[i]++
			if !same || ringbuf.StartsWith(data, name) || nameHash(name) == nameHash(data[:size]) {
				t.Fatalf("byte %d of %d is not compared or not hashed", i, size)
			}
			name[i]--
		}
	}
}

// Nodes of different releases compare these values.
func TestEncodingIsStable(t *testing.T) {
	b := BatchOf(Entry{Key: Key{Kind: Override, User: "u", Service: "s"}, Limits: perSecond(5), UntilMs: 9})
	b.Stamp(Stamp{1, 2})
	got := fmt.Sprintf("%x %x %x", []byte(b), b.first().hash(), manyUsers(3).Digest()+nameHash([]byte("short"))+nameHash(b))
	if want := "0c00010001000800757305000000e80300000100000000000000020000000900000000000000 531d4faa057e8066 f9573c70576e2dbd"; got != want {
		t.Errorf("got %s; want %s", got, want)
	}
}

func FuzzParseBatch(f *testing.F) {
	rng := rand.New(rand.NewPCG(3, 0))
	for range 10 {
		f.Add([]byte(BatchOf(randomEntry(rng), randomEntry(rng))))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		b, err := ParseBatch(data)
		if err != nil {
			return
		}
		table := NewTable(b)
		for e := range table.All(Enforced, Shadow, Override, Member) {
			if got, _ := table.Get(e.Key); e.Validate() != nil || !reflect.DeepEqual(got, e) {
				t.Fatalf("accepted %v and found %v", e, got)
			}
		}
	})
}

func BenchmarkLookup(b *testing.B) {
	for name, table := range map[string]*Table{"services": manyUsers(0), "100k": manyUsers(100_000), "1M": manyUsers(1_000_000)} {
		b.Run(name, func(b *testing.B) {
			set, service := &Set{table, table}, []byte("service7")
			var users []byte
			for i := range 1 << 16 {
				users = fmt.Appendf(users, "user:%d", 10_000+i*7919%90_000)
			}
			var m found
			var w Warmer
			var hints [64]Hint
			for n := 0; b.Loop(); n++ {
				rest := users[n&(1<<16-1)*10:]
				if n%len(hints) == 0 && set.NeedsWarming() {
					clear(hints[:])
					for j := range hints {
						w.Add(set, rest[10*j:][:10], service, &hints[j])
					}
					w.Run()
				}
				m.lookup(set, rest[:10], service, nil, hints[n%len(hints)])
			}
		})
	}
}

func BenchmarkWrite(b *testing.B) {
	for _, users := range []int{1000, 100_000, 1_000_000} {
		b.Run(fmt.Sprint(users), func(b *testing.B) {
			table := manyUsers(users)
			for i := 0; b.Loop(); i++ {
				table.With(BatchOf(Entry{Key: Key{User: fmt.Sprint("new", i)}}))
			}
		})
	}
}
