package node

import "errors"

// A call that charges a calendar count under an id asks its shard for a copy. The batch notes that as it lets the shard go,
// and keeps the round's replies back until the cluster has made the copies. It holds no lock meanwhile.

var errUncopied = errors.New("ERR unavailable: the key's node stopped deciding before the call was copied; it may or may not count")

// asked is the partitions for which a copy has been asked since the last beginCopies.
type asked struct {
	set  partitionSet
	list []int
}

func (a *asked) add(partition int) {
	if !a.set.has(partition) {
		a.set.add(partition)
		a.list = append(a.list, partition)
	}
}

// beginCopies returns what to wait with, as Cluster.Copy does, or nil if no call has asked.
func (b *Batch) beginCopies() (await func() bool) {
	partitions := b.asked.list
	if len(partitions) == 0 {
		return nil
	}
	b.asked = asked{}
	return b.node.Cluster.Copy(partitions)
}

// mayHaveAsked reports whether a call that has run here is of a kind that can ask for a copy.
func (c *call) mayHaveAsked() bool {
	return c.preset == nil && (c.Command.Counts || c.Command.RunsOthers || c.Command.Internal)
}

// finishRound follows runHere. The copies are made while the other calls are with their owners.
func (b *Batch) finishRound() {
	await := b.beginCopies()
	b.runElsewhere()
	if await == nil || await() {
		return
	}
	for i := range b.calls {
		c := &b.calls[i]
		if c.mayHaveAsked() && (b.isDecided(c) || c.answered() && !b.passed.has(c.partition())) {
			b.replies = c.fail(b.replies, errUncopied)
		}
	}
}
