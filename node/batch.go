package node

import (
	"cmp"
	"slices"

	"github.com/tidwall/redcon"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/script"
	"github.com/ringlimit/ringlimit/node/tally"
	"github.com/ringlimit/ringlimit/node/values"
	"github.com/ringlimit/ringlimit/replication"
	"github.com/ringlimit/ringlimit/ring"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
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
	node  *Node
	resp3 bool
	calls []call

	// The calls' parsed arguments are slices of these.
	pairs  []limit.Pair
	terms  []terms
	limits []limit.Limit

	order     []int32                      // the calls' indexes, in the order in which they run
	passed    [ring.Partitions / 64]uint64 // a bit for each partition passed over
	elsewhere bool                         // some call was passed over
	warmer    ringbuf.Warmer
	decisions decisionWriter
	recorder  tally.Recorder
	remote    *remote
	replies   []byte

	ruleWarmer  rules.Warmer
	wanted      []wanted
	shadowed    bool // some call of this run has a shadow rule
	shadowPairs []limit.Pair

	value      values.Call
	spans      []span
	spreadArgs [][]byte
	allowance  script.Allowance
}

// A call is one command of a batch.
type call struct {
	command    *Command
	args       [][]byte // with the name
	pairs      []limit.Pair
	terms      []terms // one for each pair
	err        error   // from parsing; it is the reply
	script     *script.Script
	once       bool // as Command.once, for these arguments
	forward    bool // it is never answered MOVED
	slot       int
	start, end int // of the reply; equal until there is one
}

func (c *call) partition() int { return ring.PartitionOf(c.slot) }

// NewBatch returns an empty batch.
func (n *Node) NewBatch() *Batch { return &Batch{node: n} }

// SetRESP3 chooses the protocol of the replies. The batch must be empty.
func (b *Batch) SetRESP3(on bool) { b.resp3 = on }

// Len is the number of calls gathered.
func (b *Batch) Len() int { return len(b.calls) }

// Full reports whether the batch should run before it gathers more.
func (b *Batch) Full() bool {
	return len(b.calls) >= LocalCalls && (!b.elsewhere || len(b.calls) >= remoteCalls)
}

// Add gathers a call whose arity has been checked. args must stay unchanged until the batch has run.
func (b *Batch) Add(command *Command, args [][]byte) {
	if command.join != nil {
		b.spread(command, args)
	} else {
		b.add(command, args)
	}
}

func (b *Batch) add(command *Command, args [][]byte) {
	b.order = append(b.order, int32(len(b.calls)))
	if len(b.calls) == cap(b.calls) {
		b.calls = slices.Grow(b.calls, 1)
	}
	b.calls = b.calls[:len(b.calls)+1]
	c := &b.calls[len(b.calls)-1]
	c.command, c.args, c.slot, c.start, c.end = command, args, 0, 0, 0
	c.once, c.forward = command.once, false
	first := len(b.pairs)
	c.err = command.parse(b, c)
	c.pairs, c.terms = b.pairs[first:], b.terms[first:]
}

// addPair gives the call being parsed one more pair, whose key the caller sets.
func (b *Batch) addPair() (*limit.Pair, *terms) {
	b.pairs = append(b.pairs, limit.Pair{})
	b.terms = append(b.terms, terms{})
	return &b.pairs[len(b.pairs)-1], &b.terms[len(b.terms)-1]
}

func (b *Batch) reset() {
	b.calls, b.order, b.pairs, b.terms, b.limits = b.calls[:0], b.order[:0], b.pairs[:0], b.terms[:0], b.limits[:0]
	b.spans, b.spreadArgs, b.allowance = b.spans[:0], b.spreadArgs[:0], script.Allowance{}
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
		}
		if b.decides(partition, nowMs) {
			out = c.command.run(b, c, held, out)
		}
		c.end = len(out)
	}
	if held != nil {
		held.Unlock()
	}
	b.recorder.Flush(n.Tally)
	b.shadowed = false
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
	set := b.node.Rules.Set()
	many := len(b.calls) > 1
	warmRules := many && set.NeedsWarming()
	b.wanted = b.wanted[:0]
	for i := range b.calls {
		c := &b.calls[i]
		if partition := c.partition(); c.err == nil && b.decides(partition, nowMs) {
			for j := range c.pairs {
				p, t := &c.pairs[j], &c.terms[j]
				if many {
					b.warmer.Add(b.node.Table.Shard(partition), &p.Key)
				}
				if warmRules {
					b.ruleWarmer.Add(set, p.Key.User, p.Key.Service, &t.hint)
					b.wanted = append(b.wanted, wanted{p, t})
				} else {
					b.findLimits(set, p, t)
				}
			}
		}
	}
	b.ruleWarmer.Run()
	for _, w := range b.wanted {
		b.findLimits(set, w.pair, w.terms)
	}
	b.warmer.Run()
}

// wanted is a pair whose rule is being fetched.
type wanted struct {
	pair  *limit.Pair
	terms *terms
}
