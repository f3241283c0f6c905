package node

import (
	"fmt"
	"slices"

	"github.com/ringlimit/ringlimit/node/budget"
	"github.com/ringlimit/ringlimit/node/command"
)

// A batch whose replies are long runs in rounds. Each round runs calls, here and on their owners, until about a piece
// of replies has been built on each node, and then sends the client those that are next in order.
//
// A round ends only between units. A unit is what must be atomic: a call, the calls of one MGET, or a transaction.
// So a unit's replies are held whole, and have a limit.

const (
	// shortReplyBytes is the size of reply that is never refused.
	shortReplyBytes = 256
	// callBytes is about what a batch holds for a call beside its reply. Under freeBytes in all, that is not charged.
	callBytes = 400
	freeBytes = 8 << 10
	// These are the largest buffers that a batch keeps for its next run.
	keptCalls      = remoteCalls * 3 / 2
	keptReplyBytes = 4 * budget.PieceBytes
)

var errLostReply = fmt.Errorf("%w; this command has run", command.ErrLongReply)

// memory is what a batch has of its client's account.
type memory struct {
	account     *budget.Account
	joinedBytes int   // of the last reply that was made of several
	waiting     *call // whose long reply found no room, so that the round ended before it
	wanted      int   // by that call
	// overflowed is set once the unit that is running has passed MaxReplyBytes. Its other reads are not worth doing.
	overflowed bool
}

// SetAccount chooses who pays for long replies, and is sent their pieces. Without one they are built whole.
func (b *Batch) SetAccount(account *budget.Account) { b.account = account }

// HeldBytes is what the batch holds beyond its client's turn.
func (b *Batch) HeldBytes() int {
	if len(b.calls) == 0 {
		return 0
	}
	bytes := len(b.calls)*callBytes + len(b.replies)
	if len(b.replies) >= budget.PieceBytes { // it may wait for long, so count all that it has borrowed
		bytes = cap(b.calls)*callBytes + cap(b.replies) + b.outbox.bytes()
	}
	if bytes += b.limits.Bytes(); bytes < freeBytes {
		return 0
	}
	return max(bytes-b.account.Turn(), 0) + b.joinedBytes
}

// PlanBytes is the most that policies can make a batch hold for the commands of a transaction, which it cannot cut short.
func (b *Batch) PlanBytes(commands []Queued) (bytes int) {
	for _, q := range commands {
		if q.Counts {
			bytes += b.limits.MostBytesOfWords(q.Args)
		}
	}
	return bytes
}

// awaitPlans waits for the room that the gathered calls may take under policies. If none comes, it refuses those calls.
func (b *Batch) awaitPlans() (admitted bool) {
	bytes := b.limits.MostBytes()
	if bytes < freeBytes {
		return true
	}
	b.account.Measure()
	err := b.account.Reserve(bytes)
	if err != nil {
		b.limits.Reset()
		for i := range b.calls {
			if c := &b.calls[i]; c.Index >= 0 {
				c.refuse(err)
			}
		}
	}
	b.account.Measure()
	return err == nil
}

// release lets go of the replies of an empty batch.
func (b *Batch) release() {
	b.replies, b.joinedBytes = b.replies[:0], 0
	if cap(b.replies) > keptReplyBytes {
		b.replies = nil
	}
	if cap(b.calls) > keptCalls {
		b.calls, b.spreadArgs, b.outbox = nil, nil, outbox{}
	}
	b.account.Release()
	b.account.Measure()
}

// admit decides on a reply that has just taken out past a piece. Its unit's replies start at unitStart.
// It returns out with the reply, with an error in its place, or with neither if the call has to wait for room.
func (b *Batch) admit(c *call, out []byte, unitStart int) []byte {
	size := len(out) - c.start
	switch {
	case size <= shortReplyBytes:
	case len(out)-unitStart > command.MaxReplyBytes && c.Command.Write:
		return c.fail(out[:c.start], errLostReply)
	case len(out)-unitStart > command.MaxReplyBytes:
		b.overflowed = true
		return c.fail(out[:c.start], command.ErrLongReply)
	case size > budget.PieceBytes && !c.Command.Write && b.postpone(&c.Call, size): // a read can be done again
		return out[:c.start]
	}
	return out
}

// postpone ends the round before a call whose reply finds no room, unless that would split a unit.
func (b *Batch) postpone(running *command.Call, replyBytes int) bool {
	for _, i := range b.order {
		if c := &b.calls[i]; &c.Call == running && b.alone(c) && !b.account.TryReserve(replyBytes) {
			b.waiting, b.wanted = c, replyBytes
			return true
		}
	}
	return false
}

// alone reports whether a call is all that this round has of its unit.
func (b *Batch) alone(c *call) bool {
	return !slices.ContainsFunc(b.order, func(i int32) bool { return b.calls[i].unit == c.unit && &b.calls[i] != c })
}

// awaitRoom waits for the room that the first call left to run has found missing, if any.
func (b *Batch) awaitRoom(first *call) {
	if b.waiting == first {
		if err := b.account.Reserve(b.wanted); err != nil {
			first.refuse(err)
		}
	}
	b.waiting = nil
}

// sendAll appends the replies of a batch whose first round has run. If the client goes, the rest is left undone.
func (b *Batch) sendAll(out []byte) []byte {
	for command := range b.rounds {
		var err error
		if first := &command[0]; first.Command == laterRow {
			b.account.Release() // it may want a turn of its own
			out, err = b.account.Spill(first.later(out))
		} else {
			out, err = b.account.Append(out, b.replyOf(command))
		}
		if err != nil {
			break
		}
	}
	return out
}

// rounds yields the calls of each command in order, and runs further rounds as it needs them.
func (b *Batch) rounds(yield func(command []call) bool) {
	for next := 0; next < len(b.calls); {
		command := b.calls[next:][:b.calls[next].span]
		if allAnswered(command) {
			if !yield(command) {
				return
			}
			next += len(command)
			continue
		}
		b.dropSent(next)
		if b.account.Pace() != nil {
			return
		}
		b.planRound(next)
		b.sortUnits(b.order)
		b.outbox.failed = partitionSet{} // the client may have taken long
		b.awaitRoom(&b.calls[b.order[0]])
		b.replies = b.runHere(b.replies)
		b.finishRound()
	}
}

func allAnswered(calls []call) bool {
	for i := range calls {
		if !calls[i].answered() {
			return false
		}
	}
	return true
}

// dropSent keeps only the replies that wait for an earlier call's.
func (b *Batch) dropSent(sent int) {
	var kept []byte
	b.joinedBytes = 0
	for i := sent; i < len(b.calls); i++ {
		if c := &b.calls[i]; c.answered() {
			reply := b.replies[c.start:c.end]
			c.start, c.end, kept = len(kept), len(kept)+len(reply), append(kept, reply...)
		}
	}
	if cap(b.replies) > keptReplyBytes {
		b.replies = kept
	} else {
		b.replies = append(b.replies[:0], kept...)
	}
	b.account.Release()
	b.account.Measure()
}

// planRound chooses the calls to run next. While many replies wait, those are only the calls that they wait for.
func (b *Batch) planRound(sent int) {
	b.order = b.order[:0]
	for i := sent; i < len(b.calls); i++ {
		switch c := &b.calls[i]; {
		case !c.answered():
			b.order = append(b.order, int32(i))
		case len(b.replies) >= budget.PieceBytes && c.unit != b.calls[sent].unit:
			b.order = slices.DeleteFunc(b.order, func(j int32) bool { return b.calls[j].unit == c.unit })
			return
		}
	}
}
