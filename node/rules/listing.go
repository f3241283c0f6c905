package rules

import (
	"bytes"
	"cmp"
	"container/heap"
	"iter"
	"slices"

	"github.com/ringlimit/ringlimit/node/rules/attr"
)

// listedBytes is the memory that a Listing takes for each entry.
const listedBytes = 4

// A Listing is a table's entries in the order that people read them: rules by policy and from general to particular,
// or members by group. It holds only their places, so that a million can be written out a piece at a time.
type Listing struct {
	parts []listed
}

// listed is one shard's part of a Listing.
type listed struct {
	shard  *shard
	places []uint32 // sorted
}

func (l listed) record(at uint32) record { return hit{l.shard, at}.record() }

// ListingBytes returns the memory that a Listing of some kinds takes.
func (t *Table) ListingBytes(wanted ...Kind) (bytes int) {
	for _, kind := range wanted {
		bytes += t.Count(kind) * listedBytes
	}
	return bytes
}

// ListRules lists rules of some kinds. Stored rules whose policy does not exist are left out.
func (t *Table) ListRules(wanted ...Kind) Listing {
	return t.list(wanted, func(r record) bool {
		return len(r.policy()) == 0 || r.temporary() || t.usage(string(r.policy())).definition != nil
	})
}

// ListMembers lists the members of all groups.
func (t *Table) ListMembers() Listing {
	return t.list([]Kind{Member}, func(record) bool { return true })
}

// ListProfiles lists the profiles of one kind, by name.
func (t *Table) ListProfiles(kind Kind) Listing {
	return t.list([]Kind{kind}, func(record) bool { return true })
}

// ListMembersOf lists the members of one group.
func (t *Table) ListMembersOf(group string) Listing {
	return t.list([]Kind{Member}, func(r record) bool { return string(r.value()) == group })
}

func (t *Table) list(wanted []Kind, keep func(record) bool) (l Listing) {
	room := make([]uint32, 0, t.ListingBytes(wanted...)/listedBytes)
	for h, r := range t.live(wanted) {
		if !keep(r) {
			continue
		}
		if len(l.parts) == 0 || l.parts[len(l.parts)-1].shard != h.shard {
			room = room[len(room):]
			l.parts = append(l.parts, listed{shard: h.shard})
		}
		room = append(room, h.at)
		l.parts[len(l.parts)-1].places = room
	}
	for _, part := range l.parts {
		slices.SortFunc(part.places, func(a, b uint32) int { return compareListed(part.record(a), part.record(b)) })
	}
	return l
}

// generalFirst ranks rules by their subject.
func generalFirst(r record) int {
	return slices.Index([]string{"", attr.Group, attr.Address, attr.User}, r.shape().form().subject)
}

func compareListed(a, b record) int {
	first := bytes.Compare(a.policy(), b.policy())
	if first == 0 && a.shape() != b.shape() {
		first = generalFirst(a) - generalFirst(b)
	}
	subjectA, withA := a.conditions()
	subjectB, withB := b.conditions()
	if a.kind() == Member {
		first = bytes.Compare(a.value(), b.value())
	} else if a.shape().form().subject == attr.Address {
		first = cmp.Or(first, len(subjectA)-len(subjectB)) // IPv4 first
	}
	if c := cmp.Or(first, bytes.Compare(subjectA, subjectB)); c != 0 {
		return c
	}
	return cmp.Or(bytes.Compare(a.service(), b.service()), bytes.Compare(withA, withB), cmp.Compare(a.kind(), b.kind()))
}

// Len returns the number of entries.
func (l Listing) Len() (n int) {
	for _, part := range l.parts {
		n += len(part.places)
	}
	return n
}

// All yields the entries in order, by merging the shards' parts.
func (l Listing) All() iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		rest := partHeap(slices.Clone(l.parts))
		for heap.Init(&rest); len(rest) > 0; heap.Fix(&rest, 0) {
			top := &rest[0]
			if !yield(hit{top.shard, top.places[0]}.entry()) {
				return
			}
			if top.places = top.places[1:]; len(top.places) == 0 {
				*top = rest.Pop().(listed)
			}
		}
	}
}

// A partHeap has on top the part whose next entry comes first.
type partHeap []listed

func (h partHeap) Len() int      { return len(h) }
func (h partHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *partHeap) Push(x any)   { *h = append(*h, x.(listed)) }

func (h partHeap) Less(i, j int) bool {
	return compareListed(h[i].record(h[i].places[0]), h[j].record(h[j].places[0])) < 0
}

func (h *partHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
