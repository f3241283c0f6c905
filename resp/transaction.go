package resp

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/ringlimit/ringlimit/node"
	"github.com/ringlimit/ringlimit/node/command"
)

const (
	maxTransactionCommands = node.MaxBatchCalls
	maxTransactionBytes    = 2 << 20
	// wordOverheadBytes is what a word costs beyond its text.
	wordOverheadBytes = 24
	// commandOverheadBytes is what a queued command costs beyond its words.
	commandOverheadBytes = 64
)

// A transaction is the commands between MULTI and EXEC.
type transaction struct {
	queued  []queuedCommand
	calls   int // a command counts once for each key that it spreads over
	bytes   int
	charged int // to the client's account
	aborted bool
}

type queuedCommand struct {
	*command.Command
	args [][]byte
}

func transactionCommands() []*command.Command {
	return []*command.Command{
		{Name: "multi", Arity: 1, Immediate: true, Run: onConn((*conn).multi), Summary: "Starts a transaction."},
		{
			Name: "exec", Arity: 1, Immediate: true, Run: onConn((*conn).exec),
			Summary: "Runs a transaction. The commands of each hash slot are atomic together.",
		},
		{Name: "discard", Arity: 1, Immediate: true, Run: onConn((*conn).discard), Summary: "Drops a transaction."},
	}
}

func (c *conn) multi(call *command.Call) error {
	if c.transaction != nil {
		return errors.New("ERR MULTI calls can not be nested")
	}
	c.transaction = &transaction{}
	return command.ReplyOK(call)
}

func (c *conn) discard(call *command.Call) error {
	if c.transaction == nil {
		return errors.New("ERR DISCARD without MULTI")
	}
	c.account.Add(-c.transaction.charged)
	c.transaction = nil
	return command.ReplyOK(call)
}

func (c *conn) enqueue(cmd *command.Command, args [][]byte) {
	t := c.transaction
	for _, arg := range args {
		t.bytes += len(arg) + wordOverheadBytes
	}
	t.calls += node.Calls(cmd, args)
	if t.calls > maxTransactionCommands || t.bytes > maxTransactionBytes {
		c.fail(cmd, fmt.Sprintf("ERR a transaction can have at most %d commands or keys, and %d bytes",
			maxTransactionCommands, maxTransactionBytes))
		t.aborted = true
		return
	}
	kept := make([][]byte, len(args))
	for i, arg := range args {
		kept[i] = bytes.Clone(arg)
	}
	t.queued = append(t.queued, queuedCommand{cmd, kept})
	if bytes := t.bytes + len(t.queued)*commandOverheadBytes; bytes-t.charged > sipBytes {
		c.account.Add(bytes - t.charged)
		t.charged = bytes
	}
	c.out = append(c.out, "+QUEUED\r\n"...)
}

func (c *conn) exec(call *command.Call) error {
	t := c.transaction
	if t == nil {
		return errors.New("ERR EXEC without MULTI")
	}
	c.transaction = nil
	defer c.account.Add(-t.charged)
	if t.aborted {
		return errors.New("EXECABORT Transaction discarded because of previous errors.") //nolint:staticcheck // Redis's words
	}
	call.Array(len(t.queued))
	c.out = call.Out // the queued commands reply as the connection's others do
	for queued := t.queued; len(queued) > 0; {
		queued = queued[c.execPart(queued):]
	}
	call.Out = c.out
	if t.calls > node.LocalCalls {
		c.batch = c.newBatch() // let the large buffers go
	}
	return nil
}

// changesLater reports whether later keyed commands must see this one's effect, as they must FLUSHALL's.
func (q queuedCommand) changesLater() bool { return !q.Keyed() && (q.Write || q.Name == "hello") }

// execPart runs commands up to the first that changes later ones, and returns how many it ran.
func (c *conn) execPart(queued []queuedCommand) int {
	if i := slices.IndexFunc(queued, queuedCommand.changesLater); i >= 0 {
		queued = queued[:i+1]
	}
	for _, q := range queued {
		if q.Keyed() {
			c.batch.Add(q.Command, q.args)
		}
	}
	replies := c.batch.RunTransaction()
	defer c.batch.Release()
	for _, q := range queued {
		if q.Keyed() {
			c.out, _ = c.batch.Append(c.out, replies[0]) // a client that has gone still has its transaction run
			replies = replies[1:]
		} else {
			c.out = c.batch.RunNow(c.out, c, q.Command, q.args)
		}
		c.flushIfFull()
	}
	return len(queued)
}
