package node

import (
	"time"

	"github.com/ringlimit/ringlimit/replication"
)

// A call can run long after its client gave up on it, repeated it elsewhere and settled it. So that it is not taken for a
// new call with the same id, a batch knows how long ago its calls may have been sent.

// minLate is the least wait that counts. Under it, a client is more likely to be using a settled id again.
const minLate = 400 * time.Millisecond

// lateness is on the node's Clock.Now.
type lateness struct {
	sentAt time.Duration // 0 until the batch begins to run
	// slowRun is the batch's last run, if that kept its connection's later calls waiting.
	slowRun replication.Pause
	beganAt time.Duration
}

// noteTime comes before each round or stage.
func (b *Batch) noteTime(now time.Duration) {
	if b.sentAt == 0 {
		b.beganAt = b.node.Cluster.LastFreeze(now).Earliest(now)
		b.sentAt = min(b.beganAt, b.slowRun.Earliest(now))
	}
	b.env.LateMs = 0
	if late := now - b.sentAt; late >= minLate {
		b.env.LateMs = late.Milliseconds() + 1
	}
}

// noteSlowRun is for the end of a run that may have waited.
func (b *Batch) noteSlowRun() {
	if now := b.node.Clock.Now(); now-b.beganAt >= minLate {
		b.slowRun = replication.Pause{From: b.beganAt, Until: now}
	}
}
