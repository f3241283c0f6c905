package resp

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/redcon"

	"github.com/ringlimit/ringlimit/node"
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
	return row.Name == "exec" && c.transaction.refusal == nil && c.exec(c.transaction)
}

// isShort reports whether a transaction can share a batch with other calls.
func (t *transaction) isShort() bool {
	isOdd := func(q node.Queued) bool { return q.Keys.First == 0 || q.Parse != nil || q.Join != nil }
	return len(t.queued) <= maxJoinedCommands && t.heldBytes() == 0 && !slices.ContainsFunc(t.queued, isOdd)
}

// exec reports false if it refuses the transaction.
func (c *conn) exec(t *transaction) bool {
	if t.isShort() {
		c.batch.AddReply(preambles[len(t.queued)][t.repliedBytes:])
		c.gather(t.queued)
		c.transaction, c.joined = nil, append(c.joined, t)
		return true
	}
	c.runBatch()
	c.flushIfFull()
	room := c.batch.PlanBytes(t.queued)
	if t.refusal = c.account.CheckAlone(room + t.heldBytes()); t.refusal == nil {
		t.refusal = c.account.Reserve(room)
	}
	if t.refusal != nil {
		return false
	}
	c.transaction, c.joined = nil, append(c.joined, t)
	c.out = redcon.AppendArray(c.out, len(t.queued))
	c.runParts(t.queued, room)
	c.shrinkBatch(t.calls > node.LocalCalls)
	c.settleTransactions()
	return true
}

// runParts runs a transaction to its end, even if the client has gone, unless some part finds no room.
func (c *conn) runParts(queued []node.Queued, room int) {
	for len(queued) > 0 {
		if err := c.account.Reserve(room); err != nil {
			for _, q := range queued {
				c.fail(q.Command, err.Error())
			}
			return
		}
		queued = queued[c.gather(queued):]
		c.out = c.batch.Run(c.out)
		if len(queued) > 0 && !queued[0].Counts { // a call that counts only had to wait for a script
			c.out, queued = c.batch.RunNow(c.out, c, queued[0].Command, queued[0].Args), queued[1:]
		}
		c.flushIfFull()
	}
}

// gather binds in the batch the commands that can run together, and returns how many those are.
func (c *conn) gather(queued []node.Queued) (taken int) {
	first := c.batch.Len()
	for taken < len(queued) && c.take(queued[taken]) {
		taken++
	}
	c.batch.Bind(first)
	return taken
}

// take reports false for a command that must see the effect of earlier ones, and whose effect later ones must see.
func (c *conn) take(q node.Queued) bool {
	switch {
	case q.Keyed() && c.db != 0:
		c.batch.Add(q.Command, q.Args)
		return c.batch.KeepsOrder(q.Command)
	case q.Keyed():
		return c.batch.AddUnlessRoaming(q.Command, q.Args) && c.batch.KeepsOrder(q.Command)
	case q.Write || q.Name == "hello" || q.Name == "select":
		return false
	}
	c.batch.AddLater(func(out []byte) []byte { return c.batch.RunNow(out, c, q.Command, q.Args) })
	return true
}

// settleTransactions follows a run of the batch. It ends the transactions that were in it, and answers an open one so far.
func (c *conn) settleTransactions() {
	for _, t := range c.joined {
		t.finish()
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
