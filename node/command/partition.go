package command

import (
	"fmt"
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
