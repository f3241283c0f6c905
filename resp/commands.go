package resp

import (
	"errors"
	"slices"

	"github.com/ringlimit/ringlimit/node"
	"github.com/ringlimit/ringlimit/node/command"
)

// rows are the commands that concern a connection or this server. The node has the rest.
func rows() []*command.Command {
	return slices.Concat(connectionCommands(), transactionCommands(), serverCommands(), clusterCommands(), sentinelCommands())
}

// HasCommand returns a test for the names, in any letter case, of the commands that a node answers.
func HasCommand() func(name string) bool {
	table := node.CommandNames().With(rows()...)
	return func(name string) bool {
		word := []byte(name)
		if command.Is(word, "subscribe") || command.Is(word, "unsubscribe") {
			return false // they are answered for a few channels only
		}
		return table.Find(word) != nil || findProbe([][]byte{word}) != nil
	}
}

// connOf is the connection that sent one of this package's commands.
func connOf(call *command.Call) *conn { return call.Client.(*conn) }

// onConn makes a handler of a connection's method.
func onConn(method func(*conn, *command.Call) error) command.Handler {
	return func(call *command.Call) error { return method(connOf(call), call) }
}

// dispatch gathers a keyed command into the batch. Any other runs the batch first, so that order is kept.
func (c *conn) dispatch(args [][]byte) {
	if string(c.lastName) != string(args[0]) || c.lastCommand == nil {
		c.lookUp(args[0])
	}
	row := c.lastCommand
	if row == nil {
		row = findProbe(args)
	}
	err := c.check(row, args)
	if err == nil && row.Subcommands != nil && c.begin(row, args) {
		return
	}
	if c.begun != nil {
		c.finishBegun()
	}
	if err == nil && c.transaction == nil && row.Keyed() && c.batch.AddUnlessRoaming(row, args) {
		return
	}
	if err == nil && c.transact(row, args) {
		return
	}
	c.runBatch()
	switch {
	case err != nil:
		c.fail(row, err.Error())
		if c.transaction != nil {
			c.transaction.refusal = errAborted
		}
	default:
		c.flushIfFull()
		c.out = c.batch.RunNow(c.out, c, row, args)
	}
}

// lookUp finds a command other than the last.
func (c *conn) lookUp(name []byte) {
	row := c.server.commands.Find(name)
	c.lastCommand = row
	if row == nil {
		return
	}
	c.lastName = append(c.lastName[:0], name...)
	if row.Counts && c.scripting || row.RunsOthers && !c.scripting {
		c.runBatch()
		c.scripting = row.RunsOthers
	}
}

var errNoAuth = errors.New("NOAUTH Authentication required.") //nolint:staticcheck // Redis's words

// check returns the error for a command that cannot run.
func (c *conn) check(row *command.Command, args [][]byte) error {
	switch {
	case !c.authenticated() && (row == nil || !row.BeforeAuth):
		return errNoAuth
	case row == nil:
		return c.unknownCommand(args)
	case !row.Accepts(len(args)):
		return command.WrongArity(row.Name)
	case c.wantsCache && row.Name != "multi":
		c.wantsCache = false
		return errNoCaching
	}
	return row.Permit(c.credential, args)
}

// quotedArgs is how many arguments of an unknown command its error repeats.
const quotedArgs = 3

// unknownCommand returns the error, in the words that clients' fallbacks look for.
func (c *conn) unknownCommand(args [][]byte) error {
	c.server.commands.Unknown.Note(args[0], c.Addr())
	problem := "ERR unknown command " + command.Quote(args[0]) + ", with args beginning with: "
	for _, arg := range args[1:min(len(args), 1+quotedArgs)] {
		problem += command.Quote(arg) + " "
	}
	return errors.New(problem + command.LeftOut)
}
