package resp

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/ringlimit/ringlimit/node"
)

const (
	maxTransactionCommands = node.MaxBatchCalls
	maxTransactionBytes    = 2 << 20
	// wordOverheadBytes is what a word costs beyond its text.
	wordOverheadBytes = 24
)

// A transaction is the commands between MULTI and EXEC.
type transaction struct {
	queued  []queuedCommand
	calls   int // a command counts once for each key that it spreads over
	bytes   int
	aborted bool
}

type queuedCommand struct {
	*command
	args [][]byte
}

func transactionCommands() []command {
	return []command{
		{Spec: spec("multi", 1, "", "Starts a transaction."), run: multi, immediate: true},
		{Spec: spec("exec", 1, "", "Runs a transaction. The commands of each hash slot are atomic together."), run: exec, immediate: true},
		{Spec: spec("discard", 1, "", "Drops a transaction."), run: discard, immediate: true},
	}
}

func multi(c *conn, _ [][]byte) {
	if c.transaction != nil {
		c.fail("ERR MULTI calls can not be nested")
		return
	}
	c.transaction = &transaction{}
	c.ok()
}

func discard(c *conn, _ [][]byte) {
	if c.transaction == nil {
		c.fail("ERR DISCARD without MULTI")
		return
	}
	c.transaction = nil
	c.ok()
}

func (c *conn) enqueue(cmd *command, args [][]byte) {
	t := c.transaction
	for _, arg := range args {
		t.bytes += len(arg) + wordOverheadBytes
	}
	if cmd.keyed != nil {
		t.calls += cmd.keyed.Calls(args) - 1
	}
	if t.calls++; t.calls > maxTransactionCommands || t.bytes > maxTransactionBytes {
		c.fail(fmt.Sprintf("ERR a transaction can have at most %d commands or keys, and %d bytes", maxTransactionCommands, maxTransactionBytes))
		t.aborted = true
		return
	}
	kept := make([][]byte, len(args))
	for i, arg := range args {
		kept[i] = bytes.Clone(arg)
	}
	t.queued = append(t.queued, queuedCommand{cmd, kept})
	c.simple("QUEUED")
}

func exec(c *conn, _ [][]byte) {
	t := c.transaction
	c.transaction = nil
	switch {
	case t == nil:
		c.fail("ERR EXEC without MULTI")
	case t.aborted:
		c.fail("EXECABORT Transaction discarded because of previous errors.")
	default:
		c.array(len(t.queued))
		for queued := t.queued; len(queued) > 0; {
			queued = queued[c.execPart(queued):]
		}
	}
	if t != nil && t.calls > node.LocalCalls {
		c.batch = c.newBatch() // let the large buffers go
	}
}

// changesLater reports whether later keyed commands must see this one's effect, as they must FLUSHALL's.
func (q queuedCommand) changesLater() bool { return q.keyed == nil && (q.Write || q.Name == "hello") }

// execPart runs commands up to the first that changes later ones, and returns how many it ran.
func (c *conn) execPart(queued []queuedCommand) int {
	if i := slices.IndexFunc(queued, queuedCommand.changesLater); i >= 0 {
		queued = queued[:i+1]
	}
	for _, q := range queued {
		if q.keyed != nil {
			c.batch.Add(q.keyed, q.args)
		}
	}
	replies := c.batch.RunTransaction()
	for _, q := range queued {
		if q.keyed != nil {
			c.out, replies = append(c.out, replies[0]...), replies[1:]
		} else {
			q.run(c, q.args)
		}
		c.flushIfFull()
	}
	return len(queued)
}
