package ring

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"sort"

	"github.com/cespare/xxhash/v2"
)

// Member is a node as placement sees it. A member with no zone counts as a
// zone of its own.
type Member struct{ Name, Zone string }

// Place returns, for each partition, the indexes into members of the nodes that
// should hold it, primary first. Names must be distinct; their order does not
// change who is chosen.
//
// A partition gets replicas+1 holders, or every member if there are fewer. They
// are in different zones while zones last. That outranks balance, so the nodes
// of a small zone may hold more than the others.
//
// This is rendezvous hashing with a cap on load. Holders are chosen first and
// primaries among them, since moving a copy costs more than changing its role.
func Place(members []Member, partitions, replicas int) [][]int {
	if len(members) == 0 {
		return make([][]int, partitions)
	}
	nodes, zoneSizes := newNodes(members, partitions)
	copies := min(max(replicas, 0)+1, len(nodes))
	holders := chooseHolders(nodes, zoneSizes, partitions, copies)
	primaries := choosePrimaries(nodes, holders)
	for p, row := range holders {
		at := slices.Index(row, primaries[p][0])
		row[0], row[at] = row[at], row[0]
		for i, n := range row {
			row[i] = nodes[n].member
		}
	}
	return holders
}

// node is a member with all that is derived from its name.
type node struct {
	member         int // index in the caller's list
	zone           int
	hash, zoneHash uint64
	ranking        []int32 // every partition, best score first
}

// newNodes returns the members in an order that depends only on their names,
// and the number of them in each zone.
func newNodes(members []Member, partitions int) (nodes []node, zoneSizes []int) {
	nodes = make([]node, len(members))
	zones := map[Member]int{}
	for i, m := range members {
		key := Member{Zone: m.Zone}
		if m.Zone == "" {
			key = m
		}
		if _, ok := zones[key]; !ok {
			zones[key] = len(zoneSizes)
			zoneSizes = append(zoneSizes, 0)
		}
		zoneSizes[zones[key]]++
		hash := xxhash.Sum64String(m.Name)
		nodes[i] = node{member: i, zone: zones[key], hash: hash, ranking: rank(hash, partitions)}
		nodes[i].zoneHash = xxhash.Sum64String(key.Name + "\x00" + key.Zone)
	}
	slices.SortFunc(nodes, func(a, b node) int {
		return cmp.Or(cmp.Compare(a.hash, b.hash), cmp.Compare(members[a.member].Name, members[b.member].Name))
	})
	return nodes, zoneSizes
}

// rank shuffles the partitions. A node's score for a partition is its position
// here: unlike one hash per pair, that needs no sort and gives every node the
// same set of scores, which halves the variance that the cap has to remove.
func rank(seed uint64, partitions int) []int32 {
	source := rand.NewPCG(seed, seed)
	ranking := make([]int32, partitions)
	for i := range ranking {
		j := source.Uint64() >> 32 * uint64(i+1) >> 32
		ranking[i] = ranking[j]
		ranking[j] = int32(i)
	}
	return ranking
}

func chooseHolders(nodes []node, zoneSizes []int, partitions, copies int) [][]int {
	shares := zoneShares(zoneSizes, partitions, copies)
	caps := make([]int, len(nodes))
	for i, n := range nodes {
		caps[i] = loadCap(shares[n.zone], n.hash)
	}
	spareCopies := max(copies-len(zoneSizes), 0)
	return match(nodes, caps, copies, rule{
		allows: func(_, n int, others []int) bool { return repeatedZones(nodes, n, others) <= spareCopies },
		class: func(_ int, others []int) (zones uint64) {
			for _, n := range others {
				zones += nodes[n].zoneHash
			}
			return zones
		},
	})
}

// repeatedZones counts how many of n and others are not the first in their zone.
func repeatedZones(nodes []node, n int, others []int) (repeats int) {
	for i, a := range others {
		inZone := func(b int) bool { return nodes[a].zone == nodes[b].zone }
		if inZone(n) || slices.ContainsFunc(others[:i], inZone) {
			repeats++
		}
	}
	return repeats
}

func choosePrimaries(nodes []node, holders [][]int) [][]int {
	caps := make([]int, len(nodes))
	for i := range nodes {
		caps[i] = loadCap(len(holders)*unit/len(nodes), unit-1)
	}
	return match(nodes, caps, 1, rule{
		allows: func(p, n int, _ []int) bool { return slices.Contains(holders[p], n) },
		class:  func(p int, _ []int) uint64 { return uint64(p) },
	})
}

// unit is one partition in the fixed-point numbers that shares are given in.
const unit = 1 << 10

// zoneShares returns the fair load of one node of each zone: the same for all,
// except where one copy per zone forces a zone to hold more or less.
func zoneShares(zoneSizes []int, partitions, copies int) []int {
	all := partitions * unit
	shares := make([]int, len(zoneSizes))
	fill := func(level int) (total int) {
		for z, size := range zoneSizes {
			oneCopy := (all + size - 1) / size
			if len(zoneSizes) >= copies {
				shares[z] = min(level, oneCopy)
			} else {
				shares[z] = max(level, oneCopy)
			}
			total += shares[z] * size
		}
		return total
	}
	fill(sort.Search(all, func(level int) bool { return fill(level) >= all*copies }))
	return shares
}

// loadCap returns the most partitions for a node with the given share: up to a
// tenth more. Slack keeps a change of members from rippling through full nodes.
// The dither spreads the points at which nodes' caps step down as the cluster
// grows, so that no single join makes every node shed a partition.
func loadCap(share int, dither uint64) int {
	return max((share+unit-1)/unit, (share+share/10-(unit-1)+int(dither%unit))/unit)
}
