package node

import (
	"bytes"
	"errors"
	"strconv"

	"github.com/tidwall/redcon"

	"github.com/ringlimit/ringlimit/ring"
	"github.com/ringlimit/ringlimit/ringbuf"
)

// flushPartition forgets the keys of the partition that has a slot.
var flushPartition = &Command{
	Spec: Spec{Name: "flushpartition", Arity: 2},
	once: true,
	parse: func(_ *Batch, c *call) error {
		slot, err := ringbuf.ParseCount(c.args[1])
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
	for _, reply := range b.RunTransaction() {
		if reply[0] == '-' {
			return errors.New(string(bytes.TrimSpace(reply[1:])))
		}
	}
	return nil
}
