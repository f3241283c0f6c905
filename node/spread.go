package node

import (
	"fmt"
	"slices"

	"github.com/ringlimit/ringlimit/node/command"
)

// maxKeys bounds a command such as MGET, which becomes a call for each key. It leaves room in a batch for the calls before it.
const maxKeys = MaxBatchCalls / 2

var errTooManyKeys = fmt.Errorf("ERR a command can have at most %d keys in ringlimit", maxKeys)

// Calls is how much of a batch a command takes.
func Calls(row *command.Command, args [][]byte) int {
	if row.Join == nil || len(args)-1 > maxKeys {
		return 1
	}
	return len(args) - 1
}

// spread adds a call for each key, so that the keys can be anywhere. Those of one slot in a row still run under one lock.
func (b *Batch) spread(row *command.Command, args [][]byte) {
	b.spans = append(b.spans, span{first: len(b.calls), calls: Calls(row, args)})
	keys := args[1:]
	if len(keys) > maxKeys {
		b.add(row, args[:2]).err = errTooManyKeys
		return
	}
	for _, key := range keys {
		b.spreadArgs = append(b.spreadArgs, args[0], key)
		b.add(row, b.spreadArgs[len(b.spreadArgs)-2:]).NoMoved = len(keys) > 1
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
			b.env.Out = out
			calls[0].Command.Join(&b.env.Reply, replies)
			out, b.env.Out = b.env.Out, nil
		}
		calls[0].start, calls[0].end = start, len(out)
	}
	return out
}
