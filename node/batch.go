package node

import (
	"cmp"
	"slices"

	"github.com/tidwall/redcon"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/limits"
	"github.com/ringlimit/ringlimit/node/tally"
	"github.com/ringlimit/ringlimit/replication"
	"github.com/ringlimit/ringlimit/ring"
	"github.com/ringlimit/ringlimit/ringbuf"
)

const (
	// MaxBatchCalls bounds a batch, and so a transaction.
	MaxBatchCalls = replication.MaxCalls
	// LocalCalls is enough to overlap cache misses, and few enough to stay in the cache.
	LocalCalls = 256
	// remoteCalls applies while calls go to peers. A connection then gets one batch done in a round trip.
	remoteCalls = 1024
)

// A Batch gathers calls so that they share one reading of the clock, overlap their cache misses, and
// travel to other nodes together. It keeps its buffers from run to run, and is for one goroutine at a time.
type Batch struct {
	node   *Node
	env    command.Env
	calls  []call
	limits *limits.Batch

	order     []int32                      // the calls' indexes, in the order in which they run
	passed    [ring.Partitions / 64]uint64 // a bit for each partition passed over
	elsewhere bool                         // some call was passed over
	warmer    ringbuf.Warmer
	remote    *remote
	replies   []byte

	spans      []span
	spreadArgs [][]byte
}

// A call is one command of a batch.
type call struct {
	err        error // from parsing; it is the reply
	start, end int   // of the reply; equal until there is one
	command.Call
}

func (c *call) partition() int { return ring.PartitionOf(c.Slot) }

// NewBatch returns an empty batch.
func (n *Node) NewBatch() *Batch {
	b := &Batch{node: n, limits: limits.NewBatch(n.Table, n.Rules.Set, n.Tally)}
	b.env = command.Env{Commands: n.Commands, Table: n.Table, Clock: &n.Clock, Limiter: b.limits}
	return b
}

// Do runs one keyed command for the node itself, wherever its slot is, and returns the reply.
func (n *Node) Do(row *command.Command, args ...[]byte) []byte {
	b := n.NewBatch()
	b.Add(row, append([][]byte{nil}, args...))
	return b.RunTransaction()[0] // a transaction is forwarded even where clients are redirected
}

// SetRESP3 chooses the protocol of the replies. The batch must be empty.
func (b *Batch) SetRESP3(on bool) { b.env.RESP3 = on }

// Len is the number of calls gathered.
func (b *Batch) Len() int { return len(b.calls) }

// Full reports whether the batch should run before it gathers more.
func (b *Batch) Full() bool {
	return len(b.calls) >= LocalCalls && (!b.elsewhere || len(b.calls) >= remoteCalls)
}

// Add gathers a keyed call whose arity has been checked. args must stay unchanged until the batch has run.
func (b *Batch) Add(row *command.Command, args [][]byte) {
	if row.Join != nil {
		b.spread(row, args)
	} else {
		b.add(row, args)
	}
}

func (b *Batch) add(row *command.Command, args [][]byte) *call {
	b.order = append(b.order, int32(len(b.calls)))
	b.calls = slices.Grow(b.calls, 1)[:len(b.calls)+1]
	c := &b.calls[len(b.calls)-1]
	c.start, c.end = 0, 0
	c.err = c.Start(&b.env, row, args)
	return c
}

func (b *Batch) reset() {
	b.calls, b.order, b.spans, b.spreadArgs = b.calls[:0], b.order[:0], b.spans[:0], b.spreadArgs[:0]
	b.limits.Reset()
}

// RunNow appends the reply to a client's command that is not keyed, and whose arity has been checked.
// The batch must be empty. The command may itself use the batch, as EXEC does.
func (b *Batch) RunNow(out []byte, client command.Client, row *command.Command, args [][]byte) []byte {
	var c command.Call
	b.env.Client, b.env.Out = client, out
	if err := c.Start(&b.env, row, args); err != nil {
		b.env.Error(err)
	} else {
		c.Execute()
	}
	out, b.env.Client, b.env.Out = b.env.Out, nil, nil
	return out
}

func (b *Batch) execute(c *call, out []byte) []byte {
	b.env.Out = out
	c.Execute()
	out, b.env.Out = b.env.Out, nil
	return out
}

// Run appends the replies to out, in order, and empties the batch.
func (b *Batch) Run(out []byte) []byte {
	defer b.node.Tally.EndTiming(tally.StartTiming())
	base := len(out)
	if out = b.runHere(out); b.elsewhere {
		out = b.runElsewhere(out, false)
	}
	if b.elsewhere || len(b.spans) > 0 {
		out = b.joinReplies(out)
		b.replies, out = append(b.replies[:0], out[base:]...), out[:base]
		for i := range b.calls {
			out = append(out, b.replies[b.calls[i].start-base:b.calls[i].end-base]...)
		}
	}
	b.reset()
	return out
}

// RunTransaction is Run, but the calls of each partition run together with nothing between them.
// It returns a reply for each command added, good until the batch runs again.
func (b *Batch) RunTransaction() [][]byte {
	slices.SortStableFunc(b.order, func(i, j int32) int { return cmp.Compare(b.calls[i].partition(), b.calls[j].partition()) })
	if b.replies = b.runHere(b.replies[:0]); b.elsewhere {
		b.replies = b.runElsewhere(b.replies, true)
	}
	b.replies = b.joinReplies(b.replies)
	replies := make([][]byte, 0, len(b.calls))
	for i := range b.calls {
		if c := &b.calls[i]; c.start != c.end {
			replies = append(replies, b.replies[c.start:c.end])
		}
	}
	b.reset()
	return replies
}

// runHere answers the calls that this node decides, and those that are wrong.
// Neighbours in one partition run under one hold of its lock.
func (b *Batch) runHere(out []byte) []byte {
	n, nowMs := b.node, b.node.Clock.NowMs()
	if b.elsewhere {
		b.elsewhere, b.passed = false, [len(b.passed)]uint64{}
	}
	n.Table.MakeRoom(nowMs)
	b.prepare(nowMs)
	var held *ringbuf.Shard
	for _, i := range b.order {
		c := &b.calls[i]
		c.start = len(out)
		if c.err != nil {
			out = redcon.AppendError(out, c.err.Error())
			c.end = len(out)
			continue
		}
		partition := c.partition()
		if shard := n.Table.Shard(partition); shard != held {
			if held != nil {
				held.Unlock()
			}
			held = shard
			held.Lock(nowMs)
			b.env.Shard, b.env.ScriptSteps = held, 0
		}
		if b.decides(partition, nowMs) {
			out = b.execute(c, out)
		}
		c.end = len(out)
	}
	if held != nil {
		held.Unlock()
	}
	b.limits.Flush()
	return out
}

// decides stays false for a partition once it has been false, or a later call could overtake an earlier.
func (b *Batch) decides(partition int, nowMs int64) bool {
	word, bit := &b.passed[partition/64], uint64(1)<<(partition%64)
	if *word&bit == 0 && b.node.Cluster.Decides(partition, nowMs) {
		return true
	}
	*word |= bit
	b.elsewhere = true
	return false
}

// prepare does, for the calls that will run here, what needs no lock. A lock makes the processor finish
// each step before the next; without one, the steps of many calls overlap.
func (b *Batch) prepare(nowMs int64) {
	if len(b.calls) == 1 {
		return // there is nothing to overlap
	}
	for i := range b.calls {
		c := &b.calls[i]
		switch partition := c.partition(); {
		case c.err != nil || !b.decides(partition, nowMs):
		case c.HasKey:
			b.warmer.Add(b.node.Table.Shard(partition), &c.Key)
		case c.Index >= 0:
			b.limits.Prepare(&c.Call, b.node.Table.Shard(partition), &b.warmer)
		}
	}
	b.limits.FindRules()
	b.warmer.Run()
}
