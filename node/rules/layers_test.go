package rules

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"testing"

	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// usersOfOneShard makes a shard large without a large table.
func usersOfOneShard(n int) (users []string) {
	for i := 0; len(users) < n; i++ {
		if user := fmt.Sprint("user", i); shardOf(nameOf([]byte(user)).hash) == shardOf(nameOf([]byte(marksSubject)).hash) {
			users = append(users, user)
		}
	}
	return users
}

func member(user, group string) Entry {
	return Entry{Key: Key{Kind: Member, User: user}, MemberOf: group}
}

func TestLayersReadAsATableBuiltAtOnce(t *testing.T) {
	users, rng := usersOfOneShard(2000), rand.New(rand.NewPCG(1, 0))
	history := BatchOf(Entry{Key: Key{Group: "g1"}, Limits: perSecond(1)})
	for _, user := range users[:1200] {
		history.Add(member(user, "g0"))
	}
	table, mostLayers := NewTable(history), 0
	for range 150 {
		change := randomMembers(rng, users)
		before, flatBefore := table, NewTable(history)
		history = append(history, change...)
		want, wantApplied := flatBefore.withoutLayers(change)
		var applied Batch
		table, applied = table.With(change)
		mostLayers = max(mostLayers, len(table.shards[shardOf(nameOf([]byte(users[0])).hash)].layers))
		expectSameTable(t, table, want, users)
		if !bytes.Equal(applied, wantApplied) || !bytes.Equal(before.Diff(table, Member), flatBefore.Diff(want, Member)) {
			t.Fatal("the change has another effect")
		}
		if !bytes.Equal(before.Encode(), flatBefore.Encode()) {
			t.Fatal("the table before has changed")
		}
	}
	if mostLayers < 2 {
		t.Errorf("there were at most %d layers", mostLayers)
	}
}

func TestRulesInLayersReadAsATableBuiltAtOnce(t *testing.T) {
	users, rng := usersOfOneShard(400), rand.New(rand.NewPCG(1, 0))
	history := BatchOf(Entry{Key: Key{Kind: Definition, Policy: "p"}, Per: per("user")})
	for _, user := range users[:380] {
		history.Add(Entry{Key: Key{User: user}, Limits: perSecond(1)})
	}
	table, layered := NewTable(history), 0
	for step := range 600 {
		e := Entry{Key: Key{User: users[376+rng.IntN(8)], Policy: []string{"", "p"}[rng.IntN(2)], Service: []string{"", "s"}[rng.IntN(2)]}}
		form := []string{"%d/1s", "%d/1s", "%d/1s", "%d/1s", "%d/1m lockout 1h", "%d/1s, 9/calendar day"}[rng.IntN(6)]
		if e.Deleted = rng.IntN(5) == 0; !e.Deleted {
			e.Limits, _ = limit.ParseList(fmt.Sprintf(form, rng.IntN(9)))
		}
		change := BatchOf(e)
		if step >= 300 {
			change.Stamp(Stamp{Time: uint64(step + rng.IntN(30)), Origin: 1})
		}
		before, flatBefore := table, NewTable(history)
		history = append(history, change...)
		table, _ = table.With(change)
		layered += min(len(table.shards[shardOf(nameOf([]byte(e.User)).hash)].layers), 1)
		for got, want := range map[*Table]*Table{table: NewTable(history), before: flatBefore} {
			next, _ := got.With(BatchOf(member("elsewhere", "g"))) // sums the shards' summaries again
			q := Query{Call: attr.Call{User: []byte(e.User), Service: []byte(e.Service)}}
			gotPolicy, wantPolicy := NewSet(got, got).Policy("p"), NewSet(want, want).Policy("p")
			if got.Digest() != want.Digest() || !reflect.DeepEqual(next.total.policies, want.total.policies) ||
				!reflect.DeepEqual(gotPolicy.Explain(q), wantPolicy.Explain(q)) || !slices.Equal(gotPolicy.Services(q), wantPolicy.Services(q)) {
				t.Fatalf("the tables differ after step %d, %v", step, e)
			}
		}
	}
	if layered < 150 {
		t.Errorf("only %d steps left a layer", layered)
	}
}

func randomMembers(rng *rand.Rand, users []string) (change Batch) {
	for range 1 + rng.IntN(1<<rng.IntN(6)) {
		e := member(users[1150+rng.IntN(1+rng.IntN(850))], fmt.Sprint("g", rng.IntN(3)))
		if rng.IntN(3) == 0 {
			e = Entry{Key: e.Key, Deleted: true}
		}
		change.Add(e)
	}
	if rng.IntN(3) > 0 {
		stamp := Stamp{Time: 1 + rng.Uint64N(1000), Origin: 1 + rng.Uint32N(3)}
		change.Stamp(stamp)
		change = append(change, Mark(stamp)...)
	}
	return change
}

// withoutLayers is With. The deletion of an override that is not there has the shard rebuilt.
func (t *Table) withoutLayers(change Batch) (*Table, Batch) {
	return t.With(append(BatchOf(Entry{Key: Key{Kind: Override, Group: marksSubject}, Deleted: true}), change...))
}

func expectSameTable(t *testing.T, got, want *Table, users []string) {
	t.Helper()
	if !bytes.Equal(got.Encode(), want.Encode()) || got.Digest() != want.Digest() || got.total.live != want.total.live ||
		got.Bytes() != want.Bytes() || got.DeletedBytes() != want.DeletedBytes() {
		t.Fatal("the tables or their summaries differ")
	}
	all := func(Stamp) bool { return true }
	if fmt.Sprint(got.Marks().Seen()) != fmt.Sprint(want.Marks().Seen()) || !bytes.Equal(got.Forget(all), want.Forget(all)) {
		t.Fatal("the marks or the deletions differ")
	}
	same := func(a, b Entry) bool { return a.Key == b.Key && a.MemberOf == b.MemberOf }
	if !slices.EqualFunc(slices.Collect(got.ListMembers().All()), slices.Collect(want.ListMembers().All()), same) {
		t.Fatal("the listings differ")
	}
	set := NewSet(got, got)
	for _, user := range users[1100:] {
		var m Match
		e, _ := want.Get(Key{Kind: Member, User: user})
		if set.Default().Lookup(&Query{Call: attr.Call{User: []byte(user)}}, &m); (m.Limits[0].Max == 1) != (e.MemberOf == "g1") {
			t.Fatalf("%s of the group %q has %v", user, e.MemberOf, m.Limits)
		}
	}
}

// The memory that is allocated stands for the work, whatever the machine's speed.
func TestAddingMembersAndRulesTakesWorkByTheirNumber(t *testing.T) {
	users := usersOfOneShard(16_000)
	bytesEach := func(users []string) uint64 {
		var start, end runtime.MemStats
		runtime.ReadMemStats(&start)
		table := new(Table)
		for some := range slices.Chunk(users, 50) {
			var change Batch
			for _, user := range some {
				change.Add(member(user, "g"))
				change.Add(Entry{Key: Key{User: user}, Limits: perSecond(1)})
			}
			next, _ := table.With(change)
			table.Diff(next, Member)
			table = next
		}
		runtime.ReadMemStats(&end)
		return (end.TotalAlloc - start.TotalAlloc) / uint64(len(users))
	}
	if few, many := bytesEach(users[:1000]), bytesEach(users); many > 3*few {
		t.Errorf("a user takes %d bytes among 1,000, and %d among 16,000", few, many)
	}
}
