package resp

import (
	"errors"
	"fmt"
	"sync"

	"github.com/ringlimit/ringlimit/node"
	"github.com/ringlimit/ringlimit/node/command"
)

const (
	maxTransactionCommands = node.MaxBatchCalls
	maxTransactionBytes    = 2 * command.MaxBytes // the largest command fits, with the overhead of its words
	// wordOverheadBytes is what a word costs beyond its text.
	wordOverheadBytes = 24
	// commandOverheadBytes is what a queued command costs beyond its words.
	commandOverheadBytes = 64
)

// A transaction is the commands between MULTI and EXEC.
type transaction struct {
	queued  []node.Queued
	calls   int // a command counts once for each key that it spreads over
	bytes   int
	charged int // to the client's account
	aborted bool

	repliedBytes int       // to MULTI and the queued commands
	preamble     [1][]byte // the rest of those, once it has joined the batch

	words [][]byte // where the next words go
	text  []byte

	// A limiter's transaction fits these, and so allocates nothing.
	queuedRoom [6]node.Queued
	wordRoom   [24][]byte
	textRoom   [512]byte
}

var transactions = sync.Pool{New: func() any { return new(transaction) }}

func newTransaction() *transaction {
	t := transactions.Get().(*transaction)
	t.queued, t.words, t.text = t.queuedRoom[:0], t.wordRoom[:0], t.textRoom[:0]
	return t
}

func transactionCommands() []*command.Command {
	return []*command.Command{
		{Name: "multi", Arity: 1, Immediate: true, Run: nestedMulti, Summary: "Starts a transaction."},
		{
			Name: "exec", Arity: 1, Immediate: true, Run: onConn((*conn).exec),
			Summary: "Runs a transaction. The commands of each hash slot are atomic together.",
		},
		{Name: "discard", Arity: 1, Immediate: true, Run: onConn((*conn).discard), Summary: "Drops a transaction."},
	}
}

// nestedMulti is all that is left of MULTI by transact.
func nestedMulti(*command.Call) error { return errors.New("ERR MULTI calls can not be nested") }

func (c *conn) discard(call *command.Call) error {
	if c.transaction == nil {
		return errors.New("ERR DISCARD without MULTI")
	}
	c.finish(c.transaction)
	c.transaction = nil
	return command.ReplyOK(call)
}

// keep copies a command's words. Those of a small transaction fit the room that it comes with.
func (t *transaction) keep(args [][]byte) [][]byte {
	if len(args) > cap(t.words)-len(t.words) {
		t.words = make([][]byte, 0, max(len(args), len(t.wordRoom)))
	}
	for _, arg := range args {
		if len(arg) > cap(t.text)-len(t.text) {
			t.text = make([]byte, 0, len(arg))
		}
		t.text = append(t.text, arg...)
		t.words = append(t.words, t.text[len(t.text)-len(arg):len(t.text):len(t.text)])
	}
	return t.words[len(t.words)-len(args) : len(t.words) : len(t.words)]
}

// finish ends a transaction, whose words are then no longer good.
func (c *conn) finish(t *transaction) {
	c.account.Add(-t.charged)
	*t = transaction{}
	transactions.Put(t)
}

func (c *conn) enqueue(cmd *command.Command, args [][]byte) {
	t := c.transaction
	for _, arg := range args {
		t.bytes += len(arg) + wordOverheadBytes
	}
	t.calls += node.Calls(cmd, args)
	if t.calls > maxTransactionCommands || t.bytes > maxTransactionBytes {
		c.runBatch()
		c.fail(cmd, fmt.Sprintf("ERR a transaction can have at most %d commands or keys, and %d bytes",
			maxTransactionCommands, maxTransactionBytes))
		t.aborted = true
		return
	}
	t.queued = append(t.queued, node.Queued{Command: cmd, Args: t.keep(args)})
	if bytes := t.bytes + len(t.queued)*commandOverheadBytes; bytes-t.charged > sipBytes {
		c.account.Add(bytes - t.charged)
		t.charged = bytes
	}
}

func (c *conn) exec(call *command.Call) error {
	t := c.transaction
	if t == nil {
		return errors.New("ERR EXEC without MULTI")
	}
	c.transaction = nil
	defer c.finish(t)
	if t.aborted {
		return errors.New("EXECABORT Transaction discarded because of previous errors.") //nolint:staticcheck // Redis's words
	}
	room := c.batch.PlanBytes(t.queued)
	if err := c.account.CheckAlone(room + t.charged); err != nil {
		return err
	}
	if err := c.batch.AwaitTurn(room); err != nil {
		return err
	}
	call.Array(len(t.queued))
	c.out = call.Out // the queued commands reply as the connection's others do
	for queued := t.queued; len(queued) > 0; {
		_ = c.batch.AwaitTurn(room) // a transaction that has begun runs to its end, with or without room
		queued = queued[c.execPart(queued):]
	}
	call.Out = c.out
	c.shrinkBatch(t.calls > node.LocalCalls)
	return nil
}

// changesLater reports whether later keyed commands must see the effect of one that is not, as they must FLUSHALL's.
func changesLater(q *node.Queued) bool {
	return q.Write || q.Keyed() || q.Name == "hello" || q.Name == "select"
}

// gather gives the batch the keyed commands up to the first other one that later ones must wait for, and returns those.
func (c *conn) gather(queued []node.Queued) []node.Queued {
	for i := range queued {
		switch q := &queued[i]; {
		case q.Keyed() && c.db != 0:
			c.batch.Add(q.Command, q.Args)
			q.Batched = true
		case q.Keyed() && c.batch.AddUnlessRoaming(q.Command, q.Args):
			q.Batched = true
		case changesLater(q):
			return queued[:i+1]
		}
		if q := &queued[i]; q.Batched && !c.batch.KeepsOrder(q.Command) {
			q.Batched = false
			return queued[:i]
		}
	}
	return queued
}

// execPart runs the commands that can go together, and returns how many those were.
func (c *conn) execPart(queued []node.Queued) int {
	queued = c.gather(queued)
	replies := c.batch.RunTransaction()
	for _, q := range queued {
		if q.Batched {
			c.out, _ = c.account.Append(c.out, replies[0]) // a client that has gone still has its transaction run
			replies = replies[1:]
		} else {
			c.out = c.batch.RunNow(c.out, c, q.Command, q.Args)
		}
		c.flushIfFull()
	}
	c.batch.Release()
	return len(queued)
}
