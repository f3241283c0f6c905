package rules

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"math"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

func perSecond(n int) []limit.Limit { return []limit.Limit{{Max: int64(n), WindowMs: 1000}} }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func per(text string) attr.Per { return must(attr.ParsePer(text)) }

var allKinds = []Kind{Enforced, Shadow, Override, Member, Definition}

// precedence lists the keys that match a call, best first.
func precedence(kind Kind, policy, user, group, service string, address netip.Addr) (keys []Key) {
	for _, bits := range []int{128, 64, 33, 32, 30, 8, 0} {
		if r, _ := address.Prefix(bits); r.IsValid() {
			keys = append(keys, Key{Address: r, Service: service}, Key{Address: r})
		}
	}
	group = cmp.Or(group, "matches no rule")
	keys = append(keys, Key{User: user, Service: service}, Key{User: user},
		Key{Group: group, Service: service}, Key{Service: service}, Key{Group: group}, Key{})
	for i := range keys {
		keys[i].Kind, keys[i].Policy = kind, policy
	}
	return keys
}

// model is the plainest statement of the rules.
type model map[Key]Entry

func (m model) lookup(policy string, per attr.Per, q Query) (match Match) {
	if per.NeedsAddress() && !q.Address.IsValid() {
		return match
	}
	user, group := string(q.User), string(q.Group)
	if per.Has(attr.Account) {
		user = cmp.Or(string(q.Account), user)
	}
	if member, ok := m[Key{Kind: Member, User: user}]; ok {
		group = member.MemberOf
	}
	first := func(kind Kind) (e Entry, rank int, found bool) {
		for rank, key := range precedence(kind, policy, user, group, string(q.Service), q.Address) {
			if e, found = m[key]; found {
				return e, rank, true
			}
		}
		return e, math.MaxInt, false
	}
	rule, rank, found := first(Enforced)
	match = Match{Limits: rule.Limits, Found: found}
	match.Blocked = rule.Address.IsValid() && slices.Equal(rule.Limits, perSecond(0))
	if !found && policy == "" {
		match = Match{Limits: []limit.Limit{Default}, Found: true}
	}
	if shadow, shadowRank, _ := first(Shadow); shadowRank <= rank {
		match.Shadow = shadow.Limits
	}
	if override, _, found := first(Override); found {
		match = Match{Limits: override.Limits, Shadow: match.Shadow, Lifted: match.Limits, Found: true, Override: true}
	}
	return match
}

func warm(s *Set, q *Query) {
	var w Warmer
	w.Add(s, q)
	w.Run()
}

func oneOf[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

// randomName draws users, groups and services from one pool, so that a mix-up between them shows.
func randomName(rng *rand.Rand) string { return oneOf(rng, "a", "b", "ab", "a:b", "\x00", "c") }

func randomAddress(rng *rand.Rand) netip.Addr {
	return netip.MustParseAddr(oneOf(rng, "10.0.0.1", "10.0.0.2", "10.1.0.1", "192.0.2.7", "2001:db8::1", "2001:db8:1::1", "a00:1::"))
}

func randomEntry(rng *rand.Rand) Entry {
	kind, policy := oneOf(rng, allKinds...), oneOf(rng, "", "", "a", "b")
	keys := precedence(kind, policy, randomName(rng), randomName(rng), randomName(rng), oneOf(rng, netip.Addr{}, randomAddress(rng)))
	e := Entry{Key: oneOf(rng, keys...), Deleted: rng.IntN(2) == 0}
	switch {
	case kind == Member:
		e.Key, e.MemberOf = Key{Kind: Member, User: randomName(rng)}, randomName(rng)
	case kind == Definition:
		e.Key, e.Per = Key{Kind: Definition, Policy: oneOf(rng, "a", "b")}, attr.BriefPer(rng.IntN(5), rng.IntN(2) == 0)
	case rng.IntN(5) > 0:
		e.Limits = perSecond(oneOf(rng, 0, rng.IntN(1000), rng.IntN(1000)))
	}
	return e
}

func randomQuery(rng *rand.Rand) Query {
	optional := func() []byte { return []byte(oneOf(rng, "", randomName(rng))) }
	return Query{Call: attr.Call{
		User: []byte(randomName(rng)), Service: []byte(randomName(rng)), Group: optional(), Account: optional(),
		Address: oneOf(rng, netip.Addr{}, randomAddress(rng)),
	}}
}

func (m model) check(t *testing.T, set *Set, q Query) {
	t.Helper()
	for _, policy := range []string{"", "a", "b"} {
		definition, defined := m[Key{Kind: Definition, Policy: policy}]
		if policy == "" {
			definition.Per, defined = attr.DefaultPer, true
		}
		p := set.Policy(policy)
		if defined != (p != nil) {
			t.Fatalf("policy %q is %v", policy, p)
		}
		if !defined {
			continue
		}
		var got Match
		p.Lookup(&q, &got)
		want, explained := m.lookup(policy, definition.Per, q), p.Explain(q).Deciding()
		// The model has no counts; the tests of packages limits and laws show the effect of these.
		want.Reach, want.ShadowReach, want.pattern, want.UntilMs = got.Reach, got.ShadowReach, got.pattern, got.UntilMs
		if !reflect.DeepEqual(got, want) || want.Found != (explained != nil) || want.Found && !slices.Equal(explained.Limits, want.Limits) {
			t.Fatalf("policy %q, %+v gave %+v, by %v; want %+v", policy, q, got, explained, want)
		}
	}
}

func TestTableMatchesModel(t *testing.T) {
	for seed := range uint64(40) {
		rng := rand.New(rand.NewPCG(seed, 0))
		table, m := new(Table), model{}
		for range 60 {
			var change Batch
			for range rng.IntN(8) {
				e := randomEntry(rng)
				if m[e.Key] = e; e.Deleted {
					delete(m, e.Key)
				}
				change.Add(e)
			}
			table, _ = table.With(change)
			set := NewSet(table, table)
			for range 20 {
				q := randomQuery(rng)
				if rng.IntN(2) == 0 {
					warm(set, &q)
				}
				m.check(t, set, q)
			}
		}
		if got, want := sorted(table.All(allKinds...)), sorted(maps.Values(m)); !reflect.DeepEqual(got, want) {
			t.Fatalf("seed %d: holds %v; want %v", seed, got, want)
		}
	}
}

func TestListingsAreInOrder(t *testing.T) {
	var b Batch
	for i := range 3000 {
		b.Add(Entry{Key: Key{Kind: Kind(i % 2), User: fmt.Sprint(i / 4), Service: fmt.Sprint(i % 3)}})
		b.Add(Entry{Key: Key{Kind: Member, User: fmt.Sprint(i)}, MemberOf: fmt.Sprint(i % 7)})
	}
	b.Add(Entry{Key: Key{Group: "g"}})
	table := NewTable(b)
	members := sorted(table.All(Member))
	slices.SortStableFunc(members, func(a, b *Entry) int { return strings.Compare(a.MemberOf, b.MemberOf) })
	withOrphan, _ := table.With(BatchOf(Entry{Key: Key{Policy: "gone"}}))
	for listing, want := range map[*Listing][]*Entry{
		new(withOrphan.ListRules(Enforced, Shadow)): sorted(table.All(Enforced, Shadow)),
		new(table.ListMembers()):                    members,
		new(table.ListMembersOf("0")):               members[:429],
	} {
		if got := slices.Collect(listing.All()); listing.Len() != len(want) || fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("listed %.200v; want %.200v", fmt.Sprint(got), fmt.Sprint(want))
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
	if got, want := sorted(inOrder.All(allKinds...)), sorted(maps.Values(newest)); !reflect.DeepEqual(got, want) {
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
		got, applied := from.With(from.Diff(want, Enforced, Shadow, Member))
		if !reflect.DeepEqual(sorted(got.All(Enforced, Shadow, Member)), sorted(want.All(Enforced, Shadow, Member))) ||
			!reflect.DeepEqual(sorted(got.All(Override)), sorted(from.All(Override))) {
			t.Fatal("the difference did not lead to the wanted rules with the old overrides")
		}
		if len(applied) != len(from.Diff(want, Enforced, Shadow, Member)) || len(got.Diff(want, Enforced, Shadow, Member)) > 0 {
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
	set, service := NewSet(table, table), []byte("service7")
	var m Match
	for i := range 100_000 {
		want := i
		if i >= 50_000 {
			want = 7
		}
		q := Query{Call: attr.Call{User: fmt.Append(nil, "user:", i), Service: service}}
		warm(set, &q)
		if set.Default().Lookup(&q, &m); !slices.Equal(m.Limits, perSecond(want)) {
			t.Fatalf("user %d has %v", i, m.Limits)
		}
	}
	next, _ := table.With(BatchOf(Entry{Key: Key{Kind: Override, Group: "one more"}}))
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

func TestLookupAllocatesNothing(t *testing.T) {
	rng := rand.New(rand.NewPCG(4, 0))
	var b Batch
	for range 2000 {
		b.Add(randomEntry(rng))
	}
	b.Add(Entry{Key: Key{Kind: Definition, Policy: "a"}, Per: per("subnet")})
	table := NewTable(b)
	set, buffer := NewSet(table, table), make([]byte, 0, 100)
	var w Warmer
	for _, user := range []string{"a", "ip:10.0.0.1", "ip:2001:db8::/64"} {
		q, address := &Query{Call: attr.Call{User: []byte(user), Service: []byte("b"), Account: []byte("c")}}, []byte("2001:db8::1")
		if n := testing.AllocsPerRun(100, func() {
			_, _ = attr.ParseAddress(address)
			w.Add(set, q)
			w.Run()
			for _, p := range set.Policies() {
				var m Match
				p.Lookup(q, &m)
				p.Key(buffer, q, limit.Unit{})
			}
		}); n != 0 {
			t.Errorf("a look-up of %s allocates %v times", user, n)
		}
	}
}

func TestNamesSpreadOverShards(t *testing.T) {
	for _, form := range []string{"%d", "user:%d", "%d@example.com", "%08x-0000-4000-8000-000000000000", "%0200d", "{a}%-40d."} {
		var counts [Shards]int
		for i := range 200 * Shards {
			counts[shardOf(nameOf(fmt.Appendf(nil, form, i)).hash)]++
		}
		if most := slices.Max(counts[:]); most > 270 {
			t.Errorf("%s: a shard has %d names; the mean is 200", form, most)
		}
	}
}

// Nodes of different releases compare these values.
func TestEncodingIsStable(t *testing.T) {
	b := BatchOf(Entry{Key: Key{Kind: Override, Policy: "p", User: "u", Service: "s"}, Limits: perSecond(5), UntilMs: 9})
	b.Stamp(Stamp{1, 2})
	got := fmt.Sprintf("%x %x %x", []byte(b), shardOf(nameOf([]byte("alice")).hash), manyUsers(3).Digest())
	if want := "1201010001000400000000000000707573352f31730100000000000000020000000900000000000000 4d f30733c2305e82fa"; got != want {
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
		for e := range table.All(allKinds...) {
			if got, _ := table.Get(e.Key); e.Validate() != nil || !reflect.DeepEqual(got, e) {
				t.Fatalf("accepted %v and found %v", e, got)
			}
		}
	})
}

// BenchmarkLookup calls for a million users, of whom none, a tenth or all have a rule.
func BenchmarkLookup(b *testing.B) {
	for _, ruled := range []int{0, 100_000, 1_000_000} {
		b.Run(fmt.Sprint(ruled), func(b *testing.B) {
			table := manyUsers(ruled)
			set, rng := NewSet(table, table), rand.New(rand.NewPCG(5, 0))
			var users, services [1 << 16][]byte
			for i := range users {
				users[i], services[i] = fmt.Append(nil, "user:", rng.IntN(1_000_000)), fmt.Append(nil, "service", rng.IntN(100))
			}
			var m Match
			var w Warmer
			var queries [64]Query
			for n := 0; b.Loop(); n++ {
				if n%len(queries) == 0 {
					for j := range queries {
						q := &queries[j]
						q.User, q.Service, q.Hint = users[uint16(n+j)], services[uint16(n+j)], Hint{}
						if set.NeedsWarming() {
							w.Add(set, q)
						}
					}
					w.Run()
				}
				set.Default().Lookup(&queries[n%len(queries)], &m)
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

func TestAWindowIsNarrowUnlessAllRulesForItsCountCoverTheSameCalls(t *testing.T) {
	minute := []limit.Limit{{Max: 5, WindowMs: 60_000}}
	blocked := Entry{Key: Key{Policy: "p", Address: netip.MustParsePrefix("10.0.0.0/8")}, Limits: perSecond(0)}
	for _, c := range []struct {
		per    attr.Per
		other  Key
		narrow bool
	}{
		{per("account"), Key{Policy: "p", User: "v"}, true},
		{per("account"), Key{Policy: "p", Service: "b"}, true},
		{per("account"), Key{Policy: "p", User: "v", Service: "a"}, false},
		{per("account,service"), Key{Policy: "p", Service: "b"}, false},
		{per("service"), Key{Policy: "p", User: "v", Service: "a"}, true},
	} {
		table := NewTable(BatchOf(Entry{Key: Key{Kind: Definition, Policy: "p"}, Per: c.per}, blocked,
			Entry{Key: Key{Policy: "p", Service: "a"}, Limits: minute}, Entry{Key: c.other, Limits: minute}))
		var m Match
		NewSet(table, table).Policy("p").Lookup(&Query{Call: attr.Call{User: []byte("u"), Service: []byte("a")}}, &m)
		if !m.Found || m.Narrow != c.narrow {
			t.Errorf("per %s, beside %v: %+v", c.per, c.other, m)
		}
	}
}

// sorted collects entries in the order of their keys.
func sorted(entries iter.Seq[Entry]) (all []*Entry) {
	for e := range entries {
		all = append(all, &e)
	}
	slices.SortFunc(all, func(a, b *Entry) int { return a.Compare(b.Key) })
	return all
}
