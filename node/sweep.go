package node

import (
	"time"

	"golang.org/x/time/rate"
)

// evictionLogPause is the least time between two lines about evictions.
const evictionLogPause = 10 * time.Second

// sweep looks after the table: it reclaims what has expired, passes on any step of the wall clock, and logs evictions in sum.
func (n *Node) sweep() {
	pause, warnings, logged := time.NewTimer(0), rate.Sometimes{Interval: evictionLogPause}, uint64(0)
	defer pause.Stop()
	for {
		select {
		case <-n.ctx.Done():
			return
		case <-pause.C:
		}
		n.Table.SetWallStep(n.Clock.StepMs())
		pause.Reset(n.Table.Sweep(n.Clock.NowMs()))
		if evicted := n.Table.Evicted(); evicted > logged {
			warnings.Do(func() {
				n.Config.Log.Warn("reached --maxmemory and evicted live keys, whose users get fresh quota; raise it or add nodes",
					"keys", evicted-logged, "since_start", evicted, "maxmemory", n.Config.MaxMemory)
				logged = evicted
			})
		}
	}
}
