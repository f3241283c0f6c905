package node

import (
	"slices"

	"github.com/tidwall/redcon"

	"github.com/ringlimit/ringlimit/node/budget"
	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/decide"
	"github.com/ringlimit/ringlimit/node/limits"
	"github.com/ringlimit/ringlimit/node/tally"
	"github.com/ringlimit/ringlimit/replication/forward"
	"github.com/ringlimit/ringlimit/ring"
	"github.com/ringlimit/ringlimit/ringbuf"
)

const (
	// MaxBatchCalls bounds a batch, and so a transaction.
	MaxBatchCalls = forward.MaxCalls
	// LocalCalls is enough to overlap cache misses, and few enough to stay in the cache.
	LocalCalls = 256
	// remoteCalls applies while calls go to peers. A connection then gets one batch done in a round trip.
	remoteCalls = 1024
	// maxPlanBytes bounds what policies make a batch hold. It leaves room for 500 calls under three.
	maxPlanBytes = 2 << 20
)

// A Batch gathers calls so that they share one reading of the clock, overlap their cache misses, and
// travel to other nodes together. It keeps its buffers from run to run, and is for one goroutine at a time.
type Batch struct {
	node   *Node
	env    command.Env
	calls  []call
	limits *limits.Batch

	order     []int32      // the calls' indexes, in the order in which they run
	passed    partitionSet // those passed over
	elsewhere bool         // some call was passed over
	prepared  bool
	warmer    ringbuf.Warmer
	outbox    outbox
	replies   []byte
	memory
	lateness
	locked int // the partition of env.Shard
	asked  asked

	staged          bool // the calls of RATELIMIT and its kin have run in stages
	stagesTravelled bool
	stageHost       stageHost
	scriptSlots     map[int]bool // of the transaction being gathered

	noMoved bool // its client cannot follow a redirection

	immediate command.Call // of RunNow
	typed     *typed

	indirect   bool // the replies of the calls, in the order in which they run, are not those of the commands
	spreadArgs [][]byte
}

// A call is one command of a batch.
type call struct {
	preset     []byte                  // the reply of a call that is not to run
	start, end int                     // of the reply; equal until there is one
	unit       int32                   // shared by the calls whose replies are built together
	span       int32                   // how many calls, from this one on, its command became
	later      func(out []byte) []byte // only of laterRow
	command.Call
}

func (c *call) answered() bool { return c.start != c.end }

// refuse makes an error the reply, so that the call will not run.
func (c *call) refuse(err error) { c.preset = redcon.AppendError(nil, err.Error()) }

// fail appends an error as the reply.
func (c *call) fail(out []byte, err error) []byte {
	c.start, out = len(out), redcon.AppendError(out, err.Error())
	c.end = len(out)
	return out
}

func (c *call) partition() int { return ring.PartitionOf(c.Slot) }

// NewBatch returns an empty batch.
func (n *Node) NewBatch() *Batch {
	b := &Batch{node: n, limits: limits.NewBatch(decide.Node{Table: n.Table, Rules: n.Rules.Set, Tally: n.Tally, Clock: &n.Clock})}
	b.env = command.Env{Commands: n.Commands, Table: n.Table, Clock: &n.Clock, Limiter: b.limits, Node: n}
	b.env.Denials, b.env.Postpone = &tally.ValueRecorder{Tally: n.Tally}, b.postpone
	return b
}

// DoEach implements command.Node.
func (n *Node) DoEach(db uint8, row *command.Command, calls [][][]byte) (replies [][]byte) {
	for some := range slices.Chunk(calls, remoteCalls) {
		b := n.NewBatch() // its replies are never released
		b.env.DB = db
		for _, args := range some {
			b.Add(row, args)
		}
		b.Bind(0) // so that one round answers all, and forwards them even where clients are redirected
		b.runStages()
		b.replies = b.runHere(nil)
		b.finishRound()
		for command := range b.rounds {
			replies = append(replies, b.replyOf(command))
		}
	}
	return replies
}

// Select chooses the database of the calls, and the protocol of their replies. The batch must be empty.
func (b *Batch) Select(db uint8, resp3 bool) { b.env.DB, b.env.RESP3 = db, resp3 }

// SetNoMoved chooses whether calls are forwarded even where clients are redirected.
func (b *Batch) SetNoMoved(noMoved bool) { b.noMoved = noMoved }

// Len is the number of calls gathered.
func (b *Batch) Len() int { return len(b.calls) }

// Full reports whether the batch should run before it gathers more.
func (b *Batch) Full() bool {
	if b.limits.MostBytes() >= maxPlanBytes {
		return true
	}
	return len(b.calls) >= LocalCalls && (!b.elsewhere && !b.stagesTravelled || len(b.calls) >= remoteCalls)
}

// Add gathers a keyed call whose arity has been checked. args must stay unchanged until the batch has run.
func (b *Batch) Add(row *command.Command, args [][]byte) {
	if row.Join != nil {
		b.spread(row, args)
	} else {
		b.add(row, args)
	}
}

// AddUnlessRoaming is Add, but reports false for a call that concerns a whole database. That one is for RunNow.
func (b *Batch) AddUnlessRoaming(row *command.Command, args [][]byte) bool {
	b.Add(row, args)
	if !b.calls[len(b.calls)-1].Roams {
		return true
	}
	b.dropLast()
	return false
}

func (b *Batch) dropLast() { b.calls, b.order = b.calls[:len(b.calls)-1], b.order[:len(b.order)-1] }

func (b *Batch) add(row *command.Command, args [][]byte) *call {
	b.order = append(b.order, int32(len(b.calls)))
	b.calls = slices.Grow(b.calls, 1)[:len(b.calls)+1]
	c := &b.calls[len(b.calls)-1]
	c.start, c.end, c.unit, c.span = 0, 0, int32(len(b.calls)), 1
	c.preset = nil
	if err := c.Start(&b.env, row, args); err != nil {
		c.refuse(err)
	}
	return c
}

func (b *Batch) reset() {
	b.calls, b.order, b.spreadArgs = b.calls[:0], b.order[:0], b.spreadArgs[:0]
	b.prepared, b.staged, b.indirect, b.waiting, b.sentAt = false, false, false, nil, 0
	b.limits.Reset()
	if b.outbox.forwarder != nil {
		b.outbox.failed = partitionSet{}
	}
}

// RunNow appends the reply to a client's command that roams or is not keyed, and whose arity has been checked.
// The batch must be empty, or have come to a reply of AddLater.
func (b *Batch) RunNow(out []byte, client command.Client, row *command.Command, args [][]byte) []byte {
	c := &b.immediate
	b.env.Client, b.env.Out = client, out
	start := len(out)
	if err := c.Start(&b.env, row, args); err != nil {
		b.env.Error(err)
	} else {
		c.Execute()
	}
	out, b.env.Client, b.env.Out = b.env.Out, nil, nil
	if row.Vital {
		b.noteFailure(row, out[start:])
	}
	return out
}

// Run appends the replies to out, in order, and empties the batch. It sends the client whatever makes a piece.
func (b *Batch) Run(out []byte) []byte {
	base, started := len(out), tally.StartTiming()
	b.runStages()
	out = b.runHere(out)
	waits := b.elsewhere || len(b.asked.list) > 0
	if !waits && !b.indirect && len(b.order) == len(b.calls) && len(out)-base < budget.PieceBytes {
		b.node.Tally.EndTiming(started)
		b.noteFailures(out)
		b.reset()
		if b.account.Turn() > 0 {
			b.release()
		}
		return out
	}
	if b.limits.MostBytes() > 0 {
		b.account.Release() // a client that is slow to read must not keep its turn
	}
	b.replies, out = out, append(b.replies[:0], out[:base]...)
	b.finishRound()
	b.node.Tally.EndTiming(started) // later rounds wait for the client
	out = b.sendAll(out)
	b.noteSlowRun()
	b.reset()
	b.release()
	return out
}
