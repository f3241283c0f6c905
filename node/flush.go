package node

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/ring"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// flushPartition forgets the keys of the partition that has a slot.
var flushPartition = &command.Command{
	Name: "flushpartition", Arity: 2, Write: true, Internal: true, Frees: command.Always,
	Parse: func(c *command.Call) error {
		slot, err := limit.ParseCount(c.Args[1])
		c.Slot = int(slot % ring.Slots)
		return command.BadValue("slot", c.Args[1], err)
	},
	Run: func(c *command.Call) error {
		c.Shard.Flush()
		return command.ReplyOK(c)
	},
}

func (n *Node) flushRows() []*command.Command {
	row := func(name string) *command.Command {
		return &command.Command{
			Name: name, Arity: -1, Write: true, Admin: true, Run: n.flush,
			Syntax: "[ASYNC | SYNC]", Summary: "Forgets every count of the whole cluster. Rules stay.",
		}
	}
	return []*command.Command{row("flushall"), row("flushdb"), flushPartition}
}

func (n *Node) flush(c *command.Call) error {
	if !command.IsFlushMode(c.Args[1:]) {
		return command.ErrSyntax
	}
	if err := n.flushAll(); err != nil {
		n.Config.Log.Warn("a client's flush did not finish", "client", c.Client.Addr(), "error", err)
		return err
	}
	n.Config.Log.Warn("a client flushed every count", "client", c.Client.Addr())
	return command.ReplyOK(c)
}

// flushAll forgets every key of the cluster. Its error is a reply.
func (n *Node) flushAll() error {
	b := n.NewBatch()
	for slot := 0; slot < ring.Slots; slot += ring.Slots / ring.Partitions {
		b.Add(flushPartition, [][]byte{nil, strconv.AppendInt(nil, int64(slot), 10)})
	}
	failed := slices.DeleteFunc(b.RunTransaction(), func(reply []byte) bool { return reply[0] != '-' })
	switch {
	case len(failed) == 0:
		return nil
	case len(failed) == ring.Partitions && n.Cluster.Loading():
		return command.ErrLoading
	}
	return fmt.Errorf("ERR unavailable: %d of %d partitions may have kept their counts, and the rest were flushed; send it again",
		len(failed), ring.Partitions)
}
