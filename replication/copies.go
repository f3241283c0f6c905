package replication

import (
	"time"

	"github.com/ringlimit/ringlimit/replication/custody"
)

// Copy sends the writes of some partitions to their copies now. It keeps the slice, and the caller holds no shard's lock.
//
// await is to be called once. It returns when those writes would outlast this node: a copy has them, or else the log.
// If the log is off or behind, it counts that and returns all the same. It is false if the node has stopped deciding
// and may be alone with the writes, which then must not be answered for.
func (c *Cluster) Copy(partitions []int) (await func() bool) {
	verdict := make(chan custody.Verdict, 1)
	begin := func(now time.Duration) {
		c.machine.Await(now, partitions, func(v custody.Verdict) { verdict <- v })
	}
	var locked []int
	c.step(func(now time.Duration) {
		c.machine.FlushSome(now, partitions)
		if locked = append(locked, c.machine.PassedOver()...); len(locked) == 0 {
			begin(now)
		}
	})
	for _, partition := range locked {
		c.flushWhenFree(partition)
	}
	if len(locked) > 0 {
		c.step(begin)
	}
	return func() bool {
		select {
		case v := <-verdict:
			if v == custody.Uncopied && !c.counts.AwaitWrite() {
				c.uncopied.Add(1)
			}
			return v != custody.Refused
		case <-c.ctx.Done():
			return false
		}
	}
}
