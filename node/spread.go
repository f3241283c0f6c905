package node

import (
	"fmt"
	"slices"

	"github.com/tidwall/redcon"

	"github.com/ringlimit/ringlimit/node/command"
)

// maxKeys bounds a command such as MGET, which becomes a call for each key. It leaves room in a batch for the calls before it.
const maxKeys = MaxBatchCalls / 2

// keyBytes is what a key costs if its value has a kilobyte, which is held twice. Any more is charged as it comes.
const keyBytes = callBytes + 2<<10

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
	keys := args[1:]
	if err := b.awaitKeys(len(keys)); err != nil {
		b.add(row, args[:2]).refuse(err)
		return
	}
	first := len(b.calls)
	b.calls = slices.Grow(b.calls, len(keys))
	for _, key := range keys {
		b.spreadArgs = append(b.spreadArgs, args[0], key)
		c := b.add(row, b.spreadArgs[len(b.spreadArgs)-2:])
		c.unit, c.NoMoved = b.calls[first].unit, len(keys) > 1
	}
	b.calls[first].span, b.indirect = int32(len(keys)), true
}

// awaitKeys makes commands with very many keys take turns.
func (b *Batch) awaitKeys(keys int) error {
	switch {
	case keys > maxKeys:
		return errTooManyKeys
	case keys <= LocalCalls:
		return nil
	}
	return b.account.Reserve(keys * keyBytes)
}

// replyOf returns the reply to the command that became these calls, and reports it if it is an error.
func (b *Batch) replyOf(calls []call) []byte {
	reply := b.join(calls)
	b.noteFailure(calls[0].Command, reply)
	return reply
}

// join makes one reply of those of a command's calls. If any key's call failed, that is the reply.
func (b *Batch) join(calls []call) []byte {
	join := calls[0].Command.Join
	if join == nil {
		return b.replies[calls[0].start:calls[0].end]
	}
	replies, size := make([][]byte, len(calls)), 0
	for i := range calls {
		if replies[i] = b.replies[calls[i].start:calls[i].end]; replies[i][0] == '-' {
			return replies[i]
		}
		size += len(replies[i])
	}
	if size > command.MaxReplyBytes {
		return redcon.AppendError(nil, command.ErrLongReply.Error())
	}
	joined := command.Reply{Out: make([]byte, 0, size+len("*2048\r\n")), RESP3: b.env.RESP3}
	join(&joined, replies)
	b.joinedBytes = size
	b.account.Measure()
	return joined.Out
}
