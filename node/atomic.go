package node

import (
	"errors"

	"github.com/ringlimit/ringlimit/node/command"
)

// A Queued is a command of a transaction.
type Queued struct {
	*command.Command
	Args    [][]byte
	Batched bool // for the caller: its reply is among those of RunTransaction
}

// errPreamble marks a call that does nothing, and whose reply is its one word.
var errPreamble = errors.New("a preamble")

var preambleRow = &command.Command{Parse: func(*command.Call) error { return errPreamble }}

// AddAtomic gathers a transaction among the batch's other calls, so that a pipeline of them shares the waits for memory and
// for peers. The one word of preamble goes before its replies. It reports false, and adds nothing, unless all the commands
// are plain ones of one partition. The rest are for RunTransaction.
func (b *Batch) AddAtomic(preamble [][]byte, commands []Queued) bool {
	before, once := len(b.calls), false
	b.add(preambleRow, preamble)
	for _, q := range commands {
		plain := q.Keys.First > 0 && q.Parse == nil && q.Join == nil
		if !plain || b.add(q.Command, q.Args).partition() != b.calls[before+1].partition() {
			b.calls, b.order = b.calls[:before], b.order[:before]
			return false
		}
		once = once || b.calls[len(b.calls)-1].Once
	}
	for i := before + 1; i < len(b.calls); i++ {
		c := &b.calls[i]
		c.unit, c.Once, c.NoMoved = b.calls[before+1].unit, once, true
	}
	return true
}

// refuse appends the reply to a call that is not to run.
func (c *call) refuse(out []byte) []byte {
	if c.Command == preambleRow {
		return append(out, c.Args[0]...)
	}
	return c.fail(out, c.err)
}
