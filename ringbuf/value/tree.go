package value

import (
	"sort"
	"unsafe"

	"github.com/tidwall/btree"
)

const (
	// leafBytes is what an item costs in the tree beside its text, and indexBytes what it costs in the map.
	leafBytes  = 72
	indexBytes = 80
)

// A tree is a large collection. Every kind is sorted by a number: a sorted set by its scores, and the others by
// numbers that keep their items where they were put.
type tree struct {
	kind   Kind
	leaves *btree.BTreeG[leaf]
	byName map[string]leaf // nil for a list
	peak   int             // of the map, which never shrinks
	size   int             // of the items as they are sent
}

type leaf struct {
	order     float64
	text      string // the name, then the value
	nameBytes int
}

func (l leaf) name() string { return l.text[:l.nameBytes] }

func newTree(kind Kind) *tree {
	before := func(a, b leaf) bool { return a.order < b.order || a.order == b.order && a.name() < b.name() }
	t := &tree{kind: kind, leaves: btree.NewBTreeGOptions(before, btree.Options{NoLocks: true})}
	if kind != List {
		t.byName = map[string]leaf{}
	}
	return t
}

// Bytes implements ringbuf.Object.
func (t *tree) Bytes() int { return t.size + t.leaves.Len()*leafBytes + t.peak*indexBytes }

func (t *tree) item(l leaf) Item {
	text := unsafe.Slice(unsafe.StringData(l.text), len(l.text)) // an Item is read-only
	it := Item{Name: text[:l.nameBytes], Value: text[l.nameBytes:]}
	if t.kind == SortedSet {
		it.Score = l.order
	}
	return it
}

func (t *tree) at(rank int) leaf {
	l, _ := t.leaves.GetAt(rank)
	return l
}

// search counts the items that are below.
func (t *tree) search(below func(Item) bool) int {
	// A log is mostly asked about one of its ends.
	if t.leaves.Len() == 0 || !below(t.item(t.at(0))) {
		return 0
	}
	if last, _ := t.leaves.Max(); below(t.item(last)) {
		return t.leaves.Len()
	}
	return sort.Search(t.leaves.Len(), func(rank int) bool { return !below(t.item(t.at(rank))) })
}

func (t *tree) each(from, to int, reverse bool, yield func(Item) bool) {
	left := to - from
	visit := func(l leaf) bool {
		left--
		return yield(t.item(l)) && left > 0
	}
	if reverse {
		t.leaves.Descend(t.at(to-1), visit)
	} else {
		t.leaves.Ascend(t.at(from), visit)
	}
}

// put adds an item after the others, or in the place of its name. In a sorted set its score places it.
func (t *tree) put(it *Item) (added bool) {
	old, found := t.byName[string(it.Name)]
	order := it.Score
	switch {
	case t.kind == SortedSet:
	case found:
		order = old.order
	default:
		order = t.orderAt(t.leaves.Len())
	}
	if found {
		t.remove(old)
	}
	t.add(order, it)
	return !found
}

// orderAt returns a number that sorts just before the item of a rank.
func (t *tree) orderAt(rank int) float64 {
	switch length := t.leaves.Len(); {
	case length == 0:
		return 0
	case rank == 0:
		return t.at(0).order - 1
	case rank == length:
		last, _ := t.leaves.Max()
		return last.order + 1
	}
	low, high := t.at(rank-1).order, t.at(rank).order
	if middle := (low + high) / 2; low < middle && middle < high {
		return middle
	}
	t.renumber()
	return float64(rank) - 0.5
}

// renumber spreads a list out again, after many insertions at one place.
func (t *tree) renumber() {
	leaves := t.leaves.Items()
	t.leaves.Clear()
	for i, l := range leaves {
		l.order = float64(i)
		t.leaves.Load(l)
	}
}

func (t *tree) add(order float64, it *Item) {
	l := leaf{order, string(it.Name) + string(it.Value), len(it.Name)}
	t.leaves.Load(l) // quicker than Set at the end, and the same elsewhere
	t.size += t.kind.itemBytes(it)
	if t.byName != nil {
		t.byName[l.name()] = l
		t.peak = max(t.peak, len(t.byName))
	}
}

func (t *tree) remove(l leaf) {
	t.leaves.Delete(l)
	t.forget(l)
}

func (t *tree) cut(from, to int) {
	for range to - from {
		l, _ := t.leaves.DeleteAt(from)
		t.forget(l)
	}
}

func (t *tree) forget(l leaf) {
	it := t.item(l)
	t.size -= t.kind.itemBytes(&it)
	delete(t.byName, l.name())
}
