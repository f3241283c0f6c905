package node

import (
	"fmt"
	"slices"

	"github.com/ringlimit/ringlimit/node/values"
	"github.com/ringlimit/ringlimit/ring"
	"github.com/ringlimit/ringlimit/ringbuf"
)

// maxKeys bounds a command such as MGET, which becomes a call for each key. It leaves room in a batch for the calls before it.
const maxKeys = MaxBatchCalls / 2

var errTooManyKeys = fmt.Errorf("ERR a command can have at most %d keys in ringlimit", maxKeys)

func valueCommands() (commands []*Command) {
	for _, v := range values.Commands {
		commands = append(commands, valueCommand(v))
	}
	return commands
}

func valueCommand(v *values.Command) *Command {
	command := &Command{
		Spec: Spec{Name: v.Name, Arity: v.Arity, Summary: v.Summary, Syntax: v.Syntax, Write: v.Write, FirstKey: 1, LastKey: 1, KeyStep: 1},
		join: v.Join,
		parse: func(b *Batch, c *call) error {
			if v.Join != nil && len(c.args) > 2 { // it was too long to spread
				return errTooManyKeys
			}
			c.once = v.Frees != nil && v.Frees(c.args)
			b.addValueKey(c, c.args[1])
			return nil
		},
		run: func(b *Batch, c *call, s *ringbuf.Shard, out []byte) []byte {
			return v.Run(b.valueCall(c, s), c.args, out)
		},
	}
	if v.Join != nil {
		command.LastKey = -1
	}
	return command
}

func (b *Batch) addValueKey(c *call, name []byte) {
	c.slot = ring.Slot(name)
	p, _ := b.addPair()
	values.SetKey(&p.Key, b.node.Table, name)
}

func (b *Batch) valueCall(c *call, s *ringbuf.Shard) *values.Call {
	b.value.Shard, b.value.Key, b.value.Clock, b.value.RESP3 = s, &c.pairs[0].Key, &b.node.Clock, b.resp3
	return &b.value
}

// Calls is how much of a batch a command takes.
func (c *Command) Calls(args [][]byte) int {
	if c.join == nil || len(args)-1 > maxKeys {
		return 1
	}
	return len(args) - 1
}

// spread adds a call for each key, so that the keys can be anywhere. Those of one slot in a row still run under one lock.
func (b *Batch) spread(command *Command, args [][]byte) {
	s := span{first: len(b.calls), calls: command.Calls(args)}
	if b.spans = append(b.spans, s); s.calls == 1 {
		b.add(command, args)
		return
	}
	for _, key := range args[1:] {
		b.spreadArgs = append(b.spreadArgs, args[0], key)
		b.add(command, b.spreadArgs[len(b.spreadArgs)-2:])
		b.calls[len(b.calls)-1].forward = true
	}
}

// A span is the calls that one command was spread into.
type span struct{ first, calls int }

// joinReplies gives the first call of each span the command's reply, and leaves the others with none.
// If any key's call failed, that is the reply.
func (b *Batch) joinReplies(out []byte) []byte {
	var replies [][]byte
	for _, s := range b.spans {
		calls, start := b.calls[s.first:][:s.calls], len(out)
		replies = replies[:0]
		for i := range calls {
			replies, calls[i].end = append(replies, out[calls[i].start:calls[i].end]), calls[i].start
		}
		if failed := slices.IndexFunc(replies, func(reply []byte) bool { return reply[0] == '-' }); failed >= 0 {
			out = append(out, replies[failed]...)
		} else {
			out = calls[0].command.join(out, replies)
		}
		calls[0].start, calls[0].end = start, len(out)
	}
	return out
}
