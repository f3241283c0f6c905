package resp

import (
	"fmt"
	"strings"

	"github.com/ringlimit/ringlimit/node/command"
)

// A limiter sends a short transaction for each call, often many in a pipeline. Running the batch at each of their commands
// would leave nothing to overlap. So the replies to MULTI and to the queued commands are held back, and at EXEC a short
// transaction joins the batch with those replies before it. Whatever else runs the batch writes them out.

const (
	maxJoinedCommands = 16
	okReply           = "+OK\r\n"
	queuedReply       = "+QUEUED\r\n"
)

// preambles are what precedes the replies of a transaction's commands, by their number.
var preambles = func() (texts [maxJoinedCommands + 1][]byte) {
	for n := range texts {
		texts[n] = fmt.Appendf(nil, "%s%s*%d\r\n", okReply, strings.Repeat(queuedReply, n), n)
	}
	return texts
}()

// transact takes a command of a transaction, if that needs no reply yet.
func (c *conn) transact(row *command.Command, args [][]byte) bool {
	switch {
	case c.transaction == nil:
		if row.Name == "multi" {
			c.transaction = newTransaction()
		}
		return c.transaction != nil
	case !row.Immediate:
		c.enqueue(row, args)
		return true
	}
	return row.Name == "exec" && c.joinBatch(c.transaction)
}

func (c *conn) joinBatch(t *transaction) bool {
	if t.aborted || len(t.queued) > maxJoinedCommands || t.charged > 0 {
		return false
	}
	t.preamble[0] = preambles[len(t.queued)][t.repliedBytes:]
	if !c.batch.AddAtomic(t.preamble[:], t.queued) {
		return false
	}
	c.transaction, c.joined = nil, append(c.joined, t)
	return true
}

// settleTransactions follows a run of the batch. It ends the transactions that were in it, and answers an open one so far.
func (c *conn) settleTransactions() {
	for _, t := range c.joined {
		c.finish(t)
	}
	clear(c.joined)
	c.joined = c.joined[:0]
	t := c.transaction
	if t == nil {
		return
	}
	if t.repliedBytes == 0 {
		c.out, t.repliedBytes = append(c.out, okReply...), len(okReply)
	}
	for ; t.repliedBytes < len(okReply)+len(t.queued)*len(queuedReply); t.repliedBytes += len(queuedReply) {
		c.out = append(c.out, queuedReply...)
	}
}
