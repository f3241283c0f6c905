package nodetest

import "testing"

// LeastAllocations is the fewest that f makes in any of many runs. A node's own goroutines and a growing table
// allocate now and then, which would upset an average.
func LeastAllocations(f func()) int {
	least := testing.AllocsPerRun(1, f)
	for range 100 {
		least = min(least, testing.AllocsPerRun(1, f))
	}
	return int(least)
}
