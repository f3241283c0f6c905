package replication

import "time"

// roomReportInterval is how soon a lack of room is logged, and how often a change in it.
const roomReportInterval = 2 * time.Second

// watchRoom logs when the node declines partitions for lack of memory, and when that is over.
func (c *Cluster) watchRoom() {
	reported, givenUp := 0, uint64(0)
	c.every(roomReportInterval, func() bool {
		status := c.Status()
		if status.GivenUp > givenUp {
			c.Log.Error("this node is full of counts that never go, and has given up whole copies of partitions. "+
				"Raise --maxmemory or add nodes", "copies", status.GivenUp-givenUp, "maxmemory", c.Table.Stats().MaxBytes)
			givenUp = status.GivenUp
		}
		switch declined := status.NoRoom; {
		case declined == 0 && reported > 0:
			c.Log.Info("this node has room for all its partitions again")
			reported = 0
		case declined > 2*reported:
			c.Log.Warn("this node has no room for some of its partitions; they stay with other nodes or go without a copy. "+
				"Raise --maxmemory or add nodes", "partitions", declined, "maxmemory", c.Table.Stats().MaxBytes)
			reported = declined
		}
		return true
	})
}
