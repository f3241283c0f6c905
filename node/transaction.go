package node

import (
	"cmp"
	"slices"

	"github.com/ringlimit/ringlimit/node/command"
)

// A Queued is a command of a transaction.
type Queued struct {
	*command.Command
	Args [][]byte
}

// Bind makes a transaction of the calls from first on: those of each partition will run together, with nothing between
// them. If it has calls of RATELIMIT or its kin, it must be all that the batch has when it runs.
func (b *Batch) Bind(first int) {
	calls, once, counts := b.calls[first:], false, false
	for i := range calls {
		once, counts = once || calls[i].Once, counts || calls[i].Index >= 0
	}
	for i := range calls {
		c := &calls[i]
		c.unit, c.Once, c.NoMoved = calls[0].unit, once, true // it is tried again whole or not at all
		if c.partition() != calls[0].partition() {
			b.indirect = true
		}
	}
	if b.indirect {
		b.sortUnits(b.order[first:])
	}
	clear(b.scriptSlots)
	if counts && b.awaitPlans() && b.limits.NeedsStages() {
		b.limits.StageAsTransaction(b.beginStages())
	}
}

// sortUnits brings together each unit's calls of one partition.
func (b *Batch) sortUnits(order []int32) {
	slices.SortStableFunc(order, func(i, j int32) int {
		x, y := &b.calls[i], &b.calls[j]
		return cmp.Or(cmp.Compare(x.unit, y.unit), cmp.Compare(x.partition(), y.partition()))
	})
}

// KeepsOrder is for each command that a transaction has just added. It takes back a call whose stages would run ahead
// of an earlier script that can reach the same counts, and is then false: the batch must run first.
func (b *Batch) KeepsOrder(row *command.Command) bool {
	switch c := &b.calls[len(b.calls)-1]; {
	case c.preset != nil:
	case row.RunsOthers && b.scriptSlots == nil:
		b.scriptSlots = map[int]bool{c.Slot: true}
	case row.RunsOthers:
		b.scriptSlots[c.Slot] = true
	case row.Counts && len(b.scriptSlots) > 0 && b.limits.DropIfStagedIn(b.beginStages(), b.scriptSlots):
		b.dropLast()
		return false
	}
	return true
}

// These rows stand for calls that need no shard.
var replyRow, laterRow = &command.Command{}, &command.Command{}

// AddReply puts some text among the replies. It must not be empty.
func (b *Batch) AddReply(text []byte) { b.add(replyRow, nil).preset = text }

// AddLater keeps a place among the replies. reply fills it when its turn comes, and may use RunNow.
func (b *Batch) AddLater(reply func(out []byte) []byte) {
	c := b.add(laterRow, nil)
	c.preset, c.later, b.indirect = []byte("+\r\n"), reply, true
}
