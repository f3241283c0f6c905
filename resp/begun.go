package resp

import "github.com/ringlimit/ringlimit/node/command"

// Writes of rules wait for a disk. Those that follow each other in a pipeline all begin before the first is waited for,
// so that they share the wait. Any other command finishes them first.

// begin takes a command that can begin now and reply later.
func (c *conn) begin(row *command.Command, args [][]byte) bool {
	if c.transaction != nil || len(args) < 2 {
		return false
	}
	sub := row.Subcommand(args[1])
	if sub == nil || sub.Begin == nil || !sub.Accepts(len(args)) {
		return false
	}
	if len(c.begun) == 0 {
		c.runBatch()
	}
	c.begun = append(c.begun, sub.Begin(c.credential, args))
	return true
}

// finishBegun replies to them in order.
func (c *conn) finishBegun() {
	for _, finish := range c.begun {
		c.out = c.batch.RunNow(c.out, c, &command.Command{Run: finish}, nil)
	}
	c.begun = nil
}
