package command

import (
	"fmt"
	"iter"
	"slices"
	"strconv"

	"github.com/ringlimit/ringlimit/ring"
)

// PartitionArgs returns the words of an internal command that LocatePartition parses. Its name is left nil.
func PartitionArgs(partition int, more ...[]byte) [][]byte {
	return append([][]byte{nil, strconv.AppendInt(nil, int64(partition), 10)}, more...)
}

// LocatePartition is the Parse of an internal command whose first argument is a partition.
func LocatePartition(c *Call) error {
	partition, ok := ParseInt(c.Args[1])
	if !ok || partition < 0 || partition >= ring.Partitions {
		return fmt.Errorf("ERR the partition must be from 0 to %d", ring.Partitions-1)
	}
	c.Slot = ring.FirstSlot(int(partition))
	return nil
}

// A Place is how far a walk has got in a partition. An empty cursor is the start, and after a step it is the end.
type Place struct {
	Partition int
	Cursor    []byte
}

// Walk takes some partitions to their ends side by side, wherever they are. step is an internal command whose arguments
// are a partition, a cursor and more. The loop gets each reply with the index of its place, whose cursor it must move on.
func Walk(n Node, db uint8, step *Command, places []Place, more ...[]byte) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		open := make([]int, len(places))
		for i := range open {
			open[i] = i
		}
		for len(open) > 0 {
			calls := make([][][]byte, len(open))
			for j, i := range open {
				calls[j] = append(PartitionArgs(places[i].Partition, places[i].Cursor), more...)
			}
			for j, reply := range n.DoEach(db, step, calls) {
				if !yield(open[j], reply) {
					return
				}
			}
			open = slices.DeleteFunc(open, func(i int) bool { return len(places[i].Cursor) == 0 })
		}
	}
}
