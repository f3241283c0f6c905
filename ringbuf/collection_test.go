package ringbuf_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/op"
	"github.com/ringlimit/ringlimit/ringbuf/value"
)

// A member is an item that owns its bytes.
type member struct {
	name, value string
	score       float64
}

func (c *replica) change(kind value.Kind, do func(*value.Collection)) {
	var items value.Collection
	if !items.Open(*c.value("k"), kind) {
		c.Fatal("the key holds another kind")
	}
	do(&items)
	items.Save()
}

func (c *replica) members(kind value.Kind) (members []member) {
	c.change(kind, func(items *value.Collection) {
		for it := range items.All() {
			members = append(members, member{string(it.Name), string(it.Value), it.Score})
		}
	})
	return members
}

func (c *replica) push(elements ...string) {
	c.change(value.List, func(list *value.Collection) {
		for _, element := range elements {
			list.Insert(list.Len(), []byte(element))
		}
	})
}

func (c *replica) journal() []byte {
	ops, _ := c.TakeJournal()
	return slices.Clone(ops)
}

func journaling(t testing.TB) *replica {
	c := newReplica(t, 7, 64<<20)
	c.SetJournaling(true)
	return c
}

// changeBoth makes one random change to a collection and to its model.
func changeBoth(random *rand.Rand, kind value.Kind, items *value.Collection, model []member) []member {
	m := member{name: strconv.Itoa(random.IntN(400)) + strings.Repeat("x", random.IntN(20)/19*200)}
	switch kind {
	case value.Hash:
		m.value = strings.Repeat("v", random.IntN(40))
	case value.SortedSet:
		m.score = float64(random.IntN(50))
	}
	old := slices.IndexFunc(model, func(other member) bool { return other.name == m.name })
	rank := random.IntN(len(model) + 1)
	switch n := random.IntN(300); {
	case n < 30:
		to := min(rank+1+1000*(n/29), len(model))
		items.Cut(rank, to)
		return slices.Delete(model, rank, to)
	case kind == value.List:
		rank = min(rank, []int{0, 1, rank, rank}[n%4]) // many at one place use up the numbers between two neighbours
		items.Insert(rank, []byte(m.name))
		return slices.Insert(model, rank, m)
	case n < 60:
		items.Remove([]byte(m.name))
		return slices.DeleteFunc(model, func(other member) bool { return other.name == m.name })
	case old >= 0:
		model[old] = m
	default:
		model = append(model, m)
	}
	items.Put(value.Item{Name: []byte(m.name), Value: []byte(m.value), Score: m.score})
	if kind == value.SortedSet {
		slices.SortFunc(model, func(a, b member) int { return cmp.Or(cmp.Compare(a.score, b.score), cmp.Compare(a.name, b.name)) })
	}
	return model
}

func TestCollectionsFollowTheirModelOnEveryCopy(t *testing.T) {
	for seed := range uint64(8) {
		kind, random := value.Hash+value.Kind(seed%4), rand.New(rand.NewPCG(seed, 0))
		primary, follower := journaling(t), newReplica(t, 0, 64<<20)
		var model []member
		for step := range 400 {
			primary.change(kind, func(items *value.Collection) {
				for range 1 + random.IntN(3) {
					model = changeBoth(random, kind, items, model)
				}
			})
			follower.load(follower.Shard, primary, primary.journal(), 0)
			copies := []*replica{primary, follower}
			if step%50 == 0 {
				copies = append(copies, primary.fork(8, 0))
			}
			for i, c := range copies {
				if got := c.members(kind); !slices.Equal(got, model) {
					t.Fatalf("seed %d, step %d, copy %d:\n got %v\nwant %v", seed, step, i, got, model)
				}
			}
		}
	}
}

func TestAFullCollectionShipsOnlyItsChangeAndCountsTowardsTheCap(t *testing.T) {
	c := journaling(t)
	item := func(i int) value.Item { return value.Item{Name: fmt.Appendf(nil, "%020d", i), Score: float64(i)} }
	c.change(value.SortedSet, func(set *value.Collection) {
		for i := range value.MaxItems {
			set.Put(item(i))
		}
		if set.Fits(1, func(int) value.Item { return item(-1) }) || !set.Fits(2, item) {
			t.Error("a full set must refuse a new member, and take old ones")
		}
	})
	if c.journal(); c.Bytes() < 100*value.MaxItems {
		t.Errorf("it counts as %d bytes", c.Bytes())
	}
	c.change(value.SortedSet, func(set *value.Collection) {
		set.Cut(0, 1000)
		set.Put(item(-1))
	})
	value.Expire(c.value("k"), c.nowMs+60_000)
	if ops := c.journal(); len(ops) > 200 {
		t.Errorf("the journal has %d bytes", len(ops))
	}
	if c.set("k", "text", 1000); c.Bytes() > 1<<20 {
		t.Errorf("%d bytes are left after a string took its place", c.Bytes())
	}
}

func TestALogBringsBackACollectionWhoseFirstDeadlineHasPassed(t *testing.T) {
	primary := journaling(t)
	for _, element := range []string{"a", "b", "c"} {
		primary.push(element)
		value.Expire(primary.value("k"), primary.nowMs+10_000)
		primary.pass(8000)
	}
	restarted := newReplica(t, 0, 4<<20)
	restarted.load(restarted.Shard, primary, primary.journal(), 0)
	if got := restarted.members(value.List); len(got) != 3 {
		t.Errorf("got %v", got)
	}
	if restarted.pass(2000); len(restarted.members(value.List)) != 0 {
		t.Error("it outlived its last deadline")
	}
}

func TestACopyThatLostACollectionCatchesUpAsItIsTrimmed(t *testing.T) {
	primary, follower := journaling(t), newReplica(t, 0, 4<<20)
	primary.push("a", "b", "c")
	primary.journal()
	for _, element := range []string{"d", "e", "f"} {
		primary.push(element)
		primary.change(value.List, func(list *value.Collection) { list.Cut(0, 1) })
		follower.load(follower.Shard, primary, primary.journal(), 0)
	}
	if got, want := follower.members(value.List), primary.members(value.List); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAFragmentOfACollectionDoesNotReplaceTheWhole(t *testing.T) {
	for name, test := range map[string]struct {
		trim bool
		want []member
	}{
		"a fragment":             {false, []member{{name: "a"}, {name: "b"}, {name: "c"}, {name: "d"}}},
		"one that has caught up": {true, []member{{name: "d"}, {name: "e"}}},
	} {
		for _, wholeFirst := range []bool{false, true} {
			primary, follower := journaling(t), newReplica(t, 0, 4<<20)
			primary.push("a", "b", "c")
			primary.journal() // the follower has evicted these
			primary.push("d")
			follower.load(follower.Shard, primary, primary.journal(), 0)
			whole := primary.fork(9, 0)
			if test.trim {
				primary.change(value.List, func(list *value.Collection) { list.Cut(0, 3) })
				follower.load(follower.Shard, primary, primary.journal(), 0)
			}
			a, b := follower.fork(8, 0), whole
			a.push("e")
			if wholeFirst {
				a, b = b, a
			}
			a.merge(b)
			if got := a.members(value.List); !slices.Equal(got, test.want) {
				t.Errorf("%s, whole first %v: got %v", name, wholeFirst, got)
			}
		}
	}
}

func TestAChangeThatLeavesACopyNothingDoesNotEndTheWhole(t *testing.T) {
	primary, follower := journaling(t), newReplica(t, 0, 4<<20)
	primary.push("a", "b")
	primary.journal()
	value.Expire(primary.value("k"), primary.nowMs+60_000)
	follower.load(follower.Shard, primary, primary.journal(), 0)
	if primary.merge(follower); len(primary.members(value.List)) != 2 {
		t.Errorf("got %v", primary.members(value.List))
	}
}

func TestOfTwoCollectionsThatWereBothWrittenTheLongerIsKept(t *testing.T) {
	for _, longerFirst := range []bool{false, true} {
		a := newReplica(t, 7, 4<<20)
		a.push("old")
		b := a.fork(8, 0)
		a.push("z")
		b.push("x", "y")
		if longerFirst {
			a, b = b, a
		}
		spare := a.table.Spare(0)
		a.load(spare, b, b.export(), 0)
		for cursor := (ringbuf.Cursor{}); !a.Merge(spare, &cursor, 10); {
		}
		if got := a.members(value.List); !slices.Equal(got, []member{{name: "old"}, {name: "x"}, {name: "y"}}) {
			t.Errorf("got %v", got)
		}
	}
}

// Whatever body is taken leaves a collection that can be exported and taken again.
func FuzzCollectionChanges(f *testing.F) {
	f.Add([]byte{byte(value.List), 1, 9, 1, 'a', 3, 5, 0})
	f.Add([]byte{byte(value.Hash), 0, 1, 'f', 1, 'v', 2, 1, 'g'})
	f.Add([]byte{byte(value.SortedSet), 0, 0, 0, 0, 0, 0, 0, 0xf8, 0x7f, 0})
	f.Fuzz(func(t *testing.T, body []byte) {
		c := newReplica(t, 7, 4<<20)
		c.push("a", "b")
		o := op.Op{Action: op.Change, Type: op.Value, Kind: uint8(ringbuf.Value), User: []byte("k"), DeadlineMs: op.Never, Body: body}
		replay := c.table.NewReplay()
		if replay.Add(c.Shard, new(op.Writer).Append(nil, &o), 0) != nil {
			return
		}
		replay.Run(c.nowMs)
		if kind := value.Kind(body[0] &^ 0x80); !slices.Equal(c.fork(8, 0).members(kind), c.members(kind)) {
			t.Errorf("a copy differs from %v", c.members(kind))
		}
	})
}
