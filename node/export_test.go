package node

import "time"

// HoldUp makes the calls of the batch's next run as late as if they had waited so long in a frozen node.
func (b *Batch) HoldUp(d time.Duration) { b.sentAt = b.node.Clock.Now() - d }
