package node

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/tidwall/redcon"

	"github.com/ringlimit/ringlimit/ring"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// flushPartition forgets the keys of the partition that has a slot.
var flushPartition = &Command{
	Spec: Spec{Name: "flushpartition", Arity: 2},
	once: true,
	parse: func(_ *Batch, c *call) error {
		slot, err := limit.ParseCount(c.args[1])
		c.slot = int(slot % ring.Slots)
		return badValue("slot", c.args[1], err)
	},
	run: func(_ *Batch, _ *call, s *ringbuf.Shard, out []byte) []byte {
		s.Clear()
		return redcon.AppendOK(out)
	},
}

// FlushAll forgets every key of the cluster. Its error is a reply.
func (n *Node) FlushAll() error {
	b := n.NewBatch()
	for slot := 0; slot < ring.Slots; slot += ring.Slots / ring.Partitions {
		b.Add(flushPartition, [][]byte{nil, strconv.AppendInt(nil, int64(slot), 10)})
	}
	failed := slices.DeleteFunc(b.RunTransaction(), func(reply []byte) bool { return reply[0] != '-' })
	switch {
	case len(failed) == 0:
		return nil
	case len(failed) == ring.Partitions && n.Loading():
		return errLoading
	}
	return fmt.Errorf("ERR unavailable: %d of %d partitions may have kept their counts, and the rest were flushed; send it again",
		len(failed), ring.Partitions)
}
