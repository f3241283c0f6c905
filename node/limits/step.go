package limits

import (
	"bytes"
	"errors"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/decide"
)

// StepCommand carries a step to another node. Its argument is the order, and its reply resultMark and then the result.
var StepCommand = &command.Command{Name: "step", Arity: 2, Write: true, Internal: true, Parse: parseStep, Run: serveStep}

const resultMark = '='

func parseStep(c *command.Call) (err error) {
	c.Index, c.Slot, err = batchOf(c).AddOrder(c.Args[1])
	return err
}

func serveStep(c *command.Call) error {
	c.Out = batchOf(c).Serve(append(c.Out, resultMark), c.Index, decide.Place{Shard: c.Shard, LateMs: c.LateMs})
	return nil
}

// ReadStepReply takes the reply to a StepCommand apart.
func ReadStepReply(reply []byte) decide.Reply {
	if reply[0] != resultMark {
		return decide.Reply{Err: errors.New(string(bytes.TrimSpace(reply[1:])))}
	}
	return decide.Reply{Result: reply[1:]}
}
