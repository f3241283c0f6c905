package replication

import (
	"runtime"
	"time"

	"github.com/ringlimit/ringlimit/replication/custody"
)

func signal(ch chan struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

// step runs one input of the machine, and publishes what it changed.
func (c *Cluster) step(input func(now time.Duration)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.Clock.Now()
	if now.Milliseconds() >= c.leaseUntil.Load() {
		c.wake(now)
	}
	input(now)
	if c.machine.Revision() != c.revision {
		c.publish()
	}
	if c.machine.Merging() {
		signal(c.merging)
	}
	if c.machine.Saving() {
		c.counts.Wake()
	}
}

// every calls f at intervals until it returns false or the cluster closes.
func (c *Cluster) every(interval time.Duration, f func() (again bool)) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-c.ctx.Done():
			return
		case <-ticker.C:
			if !f() {
				return
			}
		}
	}
}

func (c *Cluster) tick() {
	c.every(custody.TickInterval, func() bool {
		c.step(func(now time.Duration) {
			c.machine.SetLost(c.View().lostNames()) // a loss lapses with time
			c.machine.Tick(now)
			if !c.ready.Load() && c.machine.Status(now).Placed {
				c.ready.Store(true)
			}
		})
		return true
	})
}

func (c *Cluster) flush() {
	for {
		select {
		case <-c.ctx.Done():
			return
		case <-c.dirty:
			if len(c.View().Peers) == 0 {
				time.Sleep(loneFlushDelay)
			} else {
				time.Sleep(flushDelay)
			}
			c.step(func(now time.Duration) {
				c.machine.Flush(now)
				for _, partition := range c.machine.PassedOver() {
					c.workers.Go(func() { c.flushWhenFree(partition) })
				}
			})
		}
	}
}

// flushWhenFree waits for a shard without holding up the machine.
func (c *Cluster) flushWhenFree(partition int) {
	shard := c.Table.Shard(partition)
	shard.Lock(c.Clock.NowMs())
	shard.Unlock()
	c.step(func(now time.Duration) { c.machine.FlushPartition(now, partition) })
}

// merge goes a piece at a time, so that the machine's other work comes in between.
func (c *Cluster) merge() {
	for {
		select {
		case <-c.ctx.Done():
			return
		case <-c.merging:
			c.step(c.machine.MergeSome)
			runtime.Gosched()
		}
	}
}
