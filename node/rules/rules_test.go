package rules

import (
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"os"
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

func TestListingsAreInOrder(t *testing.T) {
	var b Batch
	for i := range 3000 {
		b.Add(Entry{Key: Key{Kind: Kind(i % 2), User: fmt.Sprint(i / 4), Service: fmt.Sprint(i % 3)}})
		b.Add(Entry{Key: Key{Kind: Member, User: fmt.Sprint(i)}, MemberOf: fmt.Sprint(i % 7)})
	}
	for _, text := range []string{"group=g", "group=g plan=pro", "model=b*", "user=1 model=a", "user=1 service=1 plan=p"} {
		b.Add(rule("", text, "1/1s"))
	}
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

// The records have every form and kind of the journal's second version. The text is how their release listed them.
func TestRecordsOfTheLastReleaseOpenWhole(t *testing.T) {
	records := must(os.ReadFile("testdata/journal2.records"))
	table := NewTable(must(ParseBatch(records)))
	got := fmt.Sprintf("%x\n", table.Digest())
	for _, e := range sorted(table.All(allKinds...)) {
		got += e.String() + "\n"
	}
	if want := must(os.ReadFile("testdata/journal2.txt")); got != string(want) || !slices.Equal(table.Encode(), records) {
		t.Errorf("got\n%s", got)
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
		_, _ = table.Check(), NewSet(table, table).Overlaps()
		for e := range table.All(allKinds...) {
			if got, _ := table.Get(e.Key); e.Validate() != nil || !reflect.DeepEqual(got, e) {
				t.Fatalf("accepted %v and found %v", e, got)
			}
		}
	})
}

// sorted collects entries in the order of their keys.
func sorted(entries iter.Seq[Entry]) (all []*Entry) {
	for e := range entries {
		all = append(all, &e)
	}
	slices.SortFunc(all, func(a, b *Entry) int { return a.Compare(b.Key) })
	return all
}
