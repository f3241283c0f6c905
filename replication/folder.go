package replication

import (
	"time"

	"github.com/ringlimit/ringlimit/replication/custody"
	"github.com/ringlimit/ringlimit/replication/disk"
)

// openFolder takes the folder, and reads who this node is to look for.
func (c *Cluster) openFolder() (err error) {
	if c.folder, err = disk.Open(c.Dir, c.Log); err != nil {
		return err
	}
	if c.members, err = c.folder.Members(c.Name); err != nil {
		c.folder.Close()
		return err
	}
	c.identity = loadIdentity(c.members.Cluster())
	c.counts = disk.NewCounts(disk.Config{
		Name: c.Name, Folder: c.folder, Table: c.Table, SnapshotInterval: c.SnapshotInterval,
		Now: func() disk.Moment { return disk.Moment{NodeMs: c.Clock.NowMs(), WallMs: time.Now().UnixMilli()} },
		Step: func(input func(*custody.Machine, time.Duration)) {
			c.step(func(now time.Duration) { input(c.machine, now) })
		},
	})
	return nil
}

func (c *Cluster) loadCounts() error {
	started := c.Clock.Now()
	if err := c.counts.Load(); err != nil {
		return err
	}
	if keys := c.Table.Stats().Keys; keys > 0 {
		c.Log.Info("loaded the snapshot", "keys", keys, "took_ms", (c.Clock.Now() - started).Milliseconds())
	}
	return nil
}

func (c *Cluster) keepCounts() { c.counts.Run(c.ctx) }
