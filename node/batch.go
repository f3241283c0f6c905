package node

import (
	"cmp"
	"slices"

	"github.com/ringlimit/ringlimit/node/decide"

	"github.com/ringlimit/ringlimit/node/budget"
	"github.com/ringlimit/ringlimit/node/command"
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
	remote    *remote
	replies   []byte
	memory
	lateness
	locked int // the partition of env.Shard
	asked  asked

	staged          bool // the calls of RATELIMIT and its kin have run in stages
	stagesTravelled bool
	stageHost       *stageHost
	scriptSlots     map[int]bool // of the transaction being gathered

	immediate [2]command.Call // of RunNow: a command, and one that it runs
	depth     int
	results   [][]byte // of RunTransaction
	typed     *typed

	joins      bool // some command has become a call for each key
	spreadArgs [][]byte
}

// A call is one command of a batch.
type call struct {
	err        error // from parsing; it is the reply
	start, end int   // of the reply; equal until there is one
	unit       int32 // shared by the calls whose replies are built together
	span       int32 // how many calls, from this one on, its command became
	command.Call
}

func (c *call) answered() bool { return c.start != c.end }

func (c *call) partition() int { return ring.PartitionOf(c.Slot) }

// NewBatch returns an empty batch.
func (n *Node) NewBatch() *Batch {
	b := &Batch{node: n, limits: limits.NewBatch(decide.Node{Table: n.Table, Rules: n.Rules.Set, Tally: n.Tally, Clock: &n.Clock})}
	b.env = command.Env{Commands: n.Commands, Table: n.Table, Clock: &n.Clock, Limiter: b.limits, Node: n}
	b.env.Denials = &tally.ValueRecorder{Tally: n.Tally}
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
		replies = append(replies, b.RunTransaction()...) // a transaction is forwarded even where clients are redirected
	}
	return replies
}

// Select chooses the database of the calls, and the protocol of their replies. The batch must be empty.
func (b *Batch) Select(db uint8, resp3 bool) { b.env.DB, b.env.RESP3 = db, resp3 }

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
	last := len(b.calls) - 1
	if !b.calls[last].Roams {
		return true
	}
	b.calls, b.order = b.calls[:last], b.order[:last]
	return false
}

func (b *Batch) add(row *command.Command, args [][]byte) *call {
	b.order = append(b.order, int32(len(b.calls)))
	b.calls = slices.Grow(b.calls, 1)[:len(b.calls)+1]
	c := &b.calls[len(b.calls)-1]
	c.start, c.end, c.unit, c.span = 0, 0, int32(len(b.calls)), 1
	c.err = c.Start(&b.env, row, args)
	return c
}

func (b *Batch) reset() {
	b.calls, b.order, b.spreadArgs = b.calls[:0], b.order[:0], b.spreadArgs[:0]
	b.prepared, b.staged, b.joins, b.waiting, b.sentAt = false, false, false, nil, 0
	b.limits.Reset()
	if b.stageHost != nil {
		b.stageHost.failed = partitionSet{}
	}
}

// RunNow appends the reply to a client's command that roams or is not keyed, and whose arity has been checked.
// The batch must be empty. The command may itself use the batch, as EXEC does.
func (b *Batch) RunNow(out []byte, client command.Client, row *command.Command, args [][]byte) []byte {
	c := &b.immediate[b.depth]
	b.depth++
	b.env.Client, b.env.Out = client, out
	start := len(out)
	if err := c.Start(&b.env, row, args); err != nil {
		b.env.Error(err)
	} else {
		c.Execute()
	}
	b.depth--
	out, b.env.Client, b.env.Out = b.env.Out, nil, nil
	if row.Vital {
		b.noteFailure(row, out[start:])
	}
	return out
}

// Run appends the replies to out, in order, and empties the batch. It sends the client whatever makes a piece.
func (b *Batch) Run(out []byte) []byte {
	base, started := len(out), tally.StartTiming()
	b.runStages(false)
	out = b.runHere(out)
	waits := b.elsewhere || len(b.asked.list) > 0
	if !waits && !b.joins && len(b.order) == len(b.calls) && len(out)-base < budget.PieceBytes {
		b.node.Tally.EndTiming(started)
		b.noteFailures(out)
		b.reset()
		if b.charged+b.reserved > 0 {
			b.Release()
		}
		return out
	}
	if b.limits.MostBytes() > 0 {
		b.unreserve() // a client that is slow to read must not keep its turn
	}
	b.replies, out = out, append(b.replies[:0], out[:base]...)
	b.finishRound(false)
	b.node.Tally.EndTiming(started) // later rounds wait for the client
	out = b.runRounds(out)
	b.noteSlowRun()
	b.reset()
	b.Release()
	return out
}

// RunTransaction is Run, but the calls of each partition run together with nothing between them.
// It returns a reply for each command added, good until Release.
func (b *Batch) RunTransaction() [][]byte {
	clear(b.scriptSlots)
	b.runStages(true)
	slices.SortStableFunc(b.order, func(i, j int32) int { return cmp.Compare(b.calls[i].partition(), b.calls[j].partition()) })
	for i := range b.calls {
		b.calls[i].unit = 0
	}
	b.runFirstUnit()
	b.finishRound(true)
	b.noteSlowRun()
	b.results = b.results[:0]
	for i := 0; i < len(b.calls); i += int(b.calls[i].span) {
		b.results = append(b.results, b.replyOf(b.calls[i:][:b.calls[i].span]))
	}
	b.reset()
	b.unreserve()
	b.charge()
	return b.results
}
