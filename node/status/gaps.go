package status

import (
	"fmt"
	"maps"
	"slices"
)

// Gaps says, in a sentence each, what the counts of a cluster may lack now. nodes is what Reporter.All returns.
func Gaps(nodes []Node) (gaps []string) {
	unmet := map[string]int{}
	for _, n := range nodes {
		if n.Phase == "lost" || n.Phase == "unreachable" {
			gaps = append(gaps, outOfReach(n.Name))
		}
		for _, name := range n.Missing {
			gaps = append(gaps, outOfReach(name))
		}
		if n.Merging > 0 {
			gaps = append(gaps, fmt.Sprintf("the node %s has yet to merge counts from another", n.Name))
		}
		for _, path := range n.Damaged {
			gaps = append(gaps, fmt.Sprintf("the node %s lost what was in a damaged file, unless other nodes had copies "+
				"(remove %s once that is checked)", n.Name, path))
		}
		for _, region := range n.Regions {
			if region.Behind {
				gaps = append(gaps, fmt.Sprintf("the counts from the region %s are behind", region.Name))
			}
		}
		for name, partitions := range n.Unmet {
			unmet[name] += partitions
		}
	}
	slices.Sort(gaps)
	gaps = slices.Compact(gaps)
	for _, name := range slices.Sorted(maps.Keys(unmet)) {
		gaps = append(gaps, startedEmpty(unmet[name], name))
	}
	return gaps
}

func outOfReach(name string) string { return fmt.Sprintf("the node %s is out of reach", name) }

func startedEmpty(partitions int, name string) string {
	return fmt.Sprintf("%d partitions started empty without the node %s "+
		"(start it on its folder, or send RATELIMIT.FORGET %[2]s if that is gone for good)", partitions, name)
}
