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

var errAborted = errors.New("EXECABORT Transaction discarded because of previous errors.") //nolint:staticcheck // Redis's words

// A transaction is the commands between MULTI and EXEC.
type transaction struct {
	queued  []node.Queued
	calls   int // a command counts once for each key that it spreads over
	bytes   int
	refusal error // of EXEC

	repliedBytes int // to MULTI and the queued commands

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
			Name: "exec", Arity: 1, Immediate: true, Run: onConn((*conn).refuseExec),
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
	c.transaction.finish()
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
func (t *transaction) finish() {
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
		t.refusal = errAborted
		return
	}
	t.queued = append(t.queued, node.Queued{Command: cmd, Args: t.keep(args)})
}

// heldBytes is 0 for a small transaction, and for none.
func (t *transaction) heldBytes() int {
	if t == nil || t.bytes+len(t.queued)*commandOverheadBytes <= sipBytes {
		return 0
	}
	return t.bytes + len(t.queued)*commandOverheadBytes
}

// refuseExec is all that is left of EXEC by transact.
func (c *conn) refuseExec(*command.Call) error {
	t := c.transaction
	if t == nil {
		return errors.New("ERR EXEC without MULTI")
	}
	c.transaction = nil
	defer t.finish()
	return t.refusal
}
