package node

import (
	"github.com/ringlimit/ringlimit/node/budget"
	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/ring"
)

// runHere answers the calls of b.order that this node decides, and those that are wrong. Neighbours in one partition run
// under one hold of its lock. It stops when it has appended a piece, and cuts b.order to the calls that it has reached.
func (b *Batch) runHere(out []byte) []byte {
	nowMs := b.beginRound()
	if !b.prepared {
		b.prepare(nowMs)
	}
	full, unit, unitStart := len(out)+budget.PieceBytes, int32(-1), 0
	for reached, i := range b.order {
		c := &b.calls[i]
		if c.unit != unit {
			if len(out) >= full {
				b.order = b.order[:reached]
				break
			}
			unit, unitStart, b.overflowed = c.unit, len(out), false
		}
		c.start = len(out)
		out = b.runCall(c, out, nowMs)
		if len(out) >= full {
			out = b.admit(c, out, unitStart)
		}
		c.end = len(out)
		if b.waiting == c {
			b.order = b.order[:reached]
			break
		}
	}
	b.unlock()
	b.limits.Flush()
	b.env.Denials.Flush()
	return out
}

// runCall appends a call's reply, unless another node decides it. It leaves the call's shard locked.
func (b *Batch) runCall(c *call, out []byte, nowMs int64) []byte {
	if b.overflowed && c.preset == nil && !c.Command.Write {
		c.refuse(command.ErrLongReply)
	}
	if c.preset != nil {
		return append(out, c.preset...)
	}
	if b.isDecided(c) || b.lock(c.partition(), nowMs) {
		b.env.Out = out
		c.Execute()
		out, b.env.Out = b.env.Out, nil
	}
	return out
}

// lock makes a partition's shard the one that the batch holds, and reports whether this node decides for it.
func (b *Batch) lock(partition int, nowMs int64) bool {
	if shard := b.node.Table.Shard(partition); shard != b.env.Shard {
		b.unlock()
		shard.Lock(nowMs)
		b.env.Shard, b.locked, b.env.ScriptWork = shard, partition, command.ScriptWork{}
	}
	return b.decides(partition, nowMs)
}

func (b *Batch) unlock() {
	if b.env.Shard != nil {
		if b.env.Shard.TakeCopyAsked() {
			b.asked.add(b.locked)
		}
		b.env.Shard.Unlock()
		b.env.Shard = nil
	}
}

func (b *Batch) beginRound() (nowMs int64) {
	now := b.node.Clock.Now()
	b.noteTime(now)
	nowMs = b.node.Clock.MsAt(now)
	if b.elsewhere {
		b.elsewhere, b.passed = false, partitionSet{}
	}
	b.node.Table.MakeRoom(nowMs)
	return nowMs
}

// A partitionSet has a bit for each partition.
type partitionSet [ring.Partitions / 64]uint64

func (s *partitionSet) has(partition int) bool {
	return s[uint(partition)/64]&(1<<(uint(partition)%64)) != 0
}

func (s *partitionSet) add(partition int) { s[uint(partition)/64] |= 1 << (uint(partition) % 64) }

// decides stays false for a partition once it has been false, or a later call could overtake an earlier.
func (b *Batch) decides(partition int, nowMs int64) bool {
	if !b.passed.has(partition) && b.node.Cluster.Decides(partition, nowMs) {
		return true
	}
	b.passed.add(partition)
	b.elsewhere = true
	return false
}

// prepare does, for the calls that will run here, what needs no lock. A lock makes the processor finish
// each step before the next; without one, the steps of many calls overlap.
func (b *Batch) prepare(nowMs int64) {
	b.prepared = true
	if len(b.calls) == 1 {
		return // there is nothing to overlap
	}
	for i := range b.calls {
		c := &b.calls[i]
		switch partition := c.partition(); {
		case c.preset != nil || b.isDecided(c) || !b.decides(partition, nowMs):
		case c.HasKey:
			b.warmer.Add(b.node.Table.Shard(partition), &c.Key)
		case c.Index >= 0:
			b.limits.Want(c.Index)
		}
	}
	b.limits.Prepare(&b.warmer)
	b.warmer.Run()
}
