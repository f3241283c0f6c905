package ring

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/cespare/xxhash/v2"
)

var nameSets = flag.Int("name-sets", 1, "how many sets of node names to measure placement on")

// cluster returns n members, dealt in turn to the zones.
func cluster(prefix string, n int, zones ...string) []Member {
	members := make([]Member, n)
	for i := range members {
		members[i] = Member{fmt.Sprint(prefix, i), zones[i%len(zones)]}
	}
	return members
}

func zoneCount(members []Member) int {
	zones := map[string]bool{}
	for _, m := range members {
		if m.Zone == "" {
			m.Zone = "only " + m.Name
		}
		zones[m.Zone] = true
	}
	return len(zones)
}

// place calls Place, checks what must hold for any members, and returns the holders.
func place(t *testing.T, members []Member, partitions, replicas int) [][]Member {
	t.Helper()
	copies := min(replicas+1, len(members))
	zones := min(copies, zoneCount(members))
	table := make([][]Member, partitions)
	for p, row := range Place(members, partitions, replicas) {
		for _, i := range row {
			if !slices.Contains(table[p], members[i]) {
				table[p] = append(table[p], members[i])
			}
		}
		if len(row) != copies || len(table[p]) != copies || zoneCount(table[p]) != zones {
			t.Fatalf("%v: partition %d is on %v, want %d nodes in %d zones", members, p, row, copies, zones)
		}
	}
	return table
}

func primariesOf(table [][]Member) (primaries [][]Member) {
	for _, row := range table {
		primaries = append(primaries, row[:1])
	}
	return primaries
}

// busiest returns the highest load among members, over their mean.
func busiest(table [][]Member, members []Member) float64 {
	load := map[Member]int{}
	for _, m := range slices.Concat(table...) {
		load[m]++
	}
	most, total := 0, 0
	for _, m := range members {
		most, total = max(most, load[m]), total+load[m]
	}
	return float64(most*len(members)) / float64(total)
}

// moved returns the copies that are on a new node after a join, over the fair
// share of one of n nodes, which is the least that a join can move.
func moved(before, after [][]Member, n int) float64 {
	count := 0
	for p, row := range after {
		for _, m := range row {
			if !slices.Contains(before[p], m) {
				count++
			}
		}
	}
	return float64(count*n) / float64(len(after)*len(after[0]))
}

// figures is a series of measurements.
type figures []float64

func (f figures) String() string {
	slices.Sort(f)
	return fmt.Sprintf("median %.2f, 99th percentile %.2f, worst %.3f", f[len(f)/2], f[len(f)*99/100], f[len(f)-1])
}

func TestBalanceAndMovementFrom3To100Nodes(t *testing.T) {
	for _, zones := range [][]string{{"a", "b", "c"}, {""}} {
		var primaryLoad, copyLoad, copyMoves, primaryMoves figures
		for set := range *nameSets {
			members := cluster(fmt.Sprintf("10.0.%d.", set), 100, zones...)
			var before [][]Member
			for n := 3; n <= len(members); n++ {
				after := place(t, members[:n], Partitions, 1)
				primaryLoad = append(primaryLoad, busiest(primariesOf(after), members[:n]))
				copyLoad = append(copyLoad, busiest(after, members[:n]))
				if before != nil {
					copyMoves = append(copyMoves, moved(before, after, n))
					primaryMoves = append(primaryMoves, moved(primariesOf(before), primariesOf(after), n))
				}
				before = after
			}
		}
		if slices.Max(primaryLoad) > 1.1 || slices.Max(copyLoad) > 1.1 || slices.Max(copyMoves) > 2.5 {
			t.Error("want loads of at most 1.1 and copies moved of at most 2.5")
		}
		t.Logf("zones %q\nprimary load: %v\ncopy load: %v\ncopies moved: %v\nprimaries changed: %v",
			zones, primaryLoad, copyLoad, copyMoves, primaryMoves)
	}
}

func TestUnequalZonesAreEachBalanced(t *testing.T) {
	for _, sizes := range [][]int{{1, 9}, {2, 3, 12}, {3, 3, 4}, {1, 1, 30}, {10, 20}} {
		var zones [][]Member
		for z, size := range sizes {
			zones = append(zones, cluster(fmt.Sprint(z, "-"), size, fmt.Sprint(z)))
		}
		members := slices.Concat(zones...)
		for replicas := range 4 {
			table := place(t, members, Partitions, replicas)
			if got := busiest(primariesOf(table), members); got > 1.1 {
				t.Errorf("zones %v, %d replicas: primary load %.2f", sizes, replicas, got)
			}
			for z, zone := range zones {
				if got := busiest(table, zone); got > 1.2 {
					t.Errorf("zones %v, %d replicas: load %.2f within zone %d", sizes, replicas, got, z)
				}
			}
		}
	}
}

func TestAnyMembersInAnyOrder(t *testing.T) {
	for seed := range uint64(3000) {
		r := rand.New(rand.NewPCG(seed, 0))
		members := cluster(fmt.Sprint(seed, "-"), r.IntN(12), "")
		zones := []string{"a", "b", "a", "", "c", "d"}[:1+r.IntN(6)]
		for i := range members {
			members[i].Zone = zones[r.IntN(len(zones))]
		}
		partitions, replicas := 1+r.IntN(40), r.IntN(5)
		want := place(t, members, partitions, replicas)
		r.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
		if !slices.EqualFunc(place(t, members, partitions, replicas), want, slices.Equal) {
			t.Fatalf("seed %d: the order of members changed the placement", seed)
		}
	}
}

// Nodes of two releases must choose the same holders, or they would hand
// partitions back and forth throughout an upgrade.
func TestPlacementIsPinned(t *testing.T) {
	digest := xxhash.New()
	for _, n := range []int{3, 4, 10, 94} {
		for replicas := range 4 {
			fmt.Fprint(digest, Place(cluster("n", n, "a", "b", "a", "c"), Partitions, replicas))
			fmt.Fprint(digest, Place(cluster("n", n, "a", ""), Partitions, replicas))
		}
	}
	if got := digest.Sum64(); got != 0xddaa7dca0525e2bb {
		t.Errorf("digest = %#x", got)
	}
}

func BenchmarkPlace(b *testing.B) {
	for name, members := range map[string][]Member{
		"3":           cluster("n", 3, "a", "b", "c"),
		"4":           cluster("n", 4, "a", "b", "c"),
		"94":          cluster("n", 94, "a", "b", "c"),
		"100":         cluster("n", 100, "a", "b", "c"),
		"100-unequal": append(cluster("n", 98, "a"), cluster("m", 2, "b", "c")...),
		"100-half":    cluster("n", 100, "a", "b", "a", "c"),
	} {
		for _, replicas := range []int{1, 2, 3} {
			b.Run(fmt.Sprintf("nodes=%s/replicas=%d", name, replicas), func(b *testing.B) {
				for b.Loop() {
					Place(members, Partitions, replicas)
				}
			})
		}
	}
}
