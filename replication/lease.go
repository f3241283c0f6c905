package replication

import (
	"math"
	"time"

	"github.com/ringlimit/ringlimit/replication/custody"
)

// renewLease runs apart from tick so that a long step of the machine does not look like a freeze.
func (c *Cluster) renewLease() {
	c.every(2*custody.TickInterval, func() bool {
		if now := c.Clock.Now(); now.Milliseconds() < c.leaseUntil.Load() {
			c.extendLease(now)
		}
		return true
	})
	c.leaseUntil.Store(math.MaxInt64)
}

// wake comes before any other input after the lease has run out.
func (c *Cluster) wake(now time.Duration) {
	c.Log.Warn("this node was frozen; it checks with its peers before deciding again",
		"frozen_ms", (now+custody.Lease).Milliseconds()-c.leaseUntil.Load())
	c.machine.Woke(now)
	for boot, peer := range c.peers {
		peer.link.Close(errFrozen)
		peer.calls.Close()
		delete(c.peers, boot)
	}
	c.extendLease(now)
}

// shortFreeze is the least gap between renewals of the lease that is taken for a freeze. It costs no partition.
const shortFreeze = 6 * custody.TickInterval

// LastFreeze is the latest time that this node stood still. That may be until now, if it has only just woken.
func (c *Cluster) LastFreeze(now time.Duration) Pause {
	if renewedMs := c.leaseUntil.Load() - custody.Lease.Milliseconds(); renewedMs < (now - shortFreeze).Milliseconds() {
		return Pause{time.Duration(renewedMs) * time.Millisecond, now}
	}
	return *c.lastFreeze.Load()
}

func (c *Cluster) extendLease(now time.Duration) {
	c.lastFreeze.Store(new(c.LastFreeze(now)))
	c.leaseUntil.Store(c.Clock.DeadlineMs(now + custody.Lease))
}

// Decides reports whether this node decides for a partition. The answer holds while the caller has the shard's lock.
func (c *Cluster) Decides(partition int, nowMs int64) bool {
	// The lease first: it is renewed after a freeze only once the machine has given up its partitions.
	return nowMs < c.leaseUntil.Load() && c.machine.Decides(partition)
}
