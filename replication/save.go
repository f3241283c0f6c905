package replication

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/ringlimit/ringlimit/replication/custody"
	"github.com/ringlimit/ringlimit/replication/snapshot"
)

const (
	snapshotFile = "snapshot"
	// snapshotPause follows each write of a periodic snapshot, so that calls get the processor.
	snapshotPause = time.Millisecond
	// arrivalPoll is how often a node looks for partitions that have come to it since its last snapshot.
	arrivalPoll = time.Second
)

func (s *store) snapshotError() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.snapshotErr
}

func (c *Cluster) moment() snapshot.Moment {
	return snapshot.Moment{NodeMs: c.Clock.NowMs(), WallMs: time.Now().UnixMilli()}
}

func (c *Cluster) restore() {
	started := c.Clock.Now()
	c.store.load(snapshotFile, c.Log, func(r io.Reader) error {
		defer func() {
			c.Log.Info("loaded the snapshot", "keys", c.Table.Stats().Keys, "took_ms", (c.Clock.Now() - started).Milliseconds())
		}()
		return snapshot.Read(r, c.Table, c.moment(), func(partition int, version custody.Version) {
			c.step(func(time.Duration) { c.machine.Restore(partition, version) })
		})
	})
}

// keepSnapshot saves at intervals, and as soon as a move is over: the nodes that gave partitions up are about to save without them.
func (c *Cluster) keepSnapshot() {
	if c.SnapshotInterval == 0 {
		return
	}
	due, poll := time.Tick(c.SnapshotInterval), time.Tick(arrivalPoll)
	for received := uint64(0); ; {
		select {
		case <-c.staying.Done():
			return
		case <-due:
		case <-poll:
			status := c.Status()
			if !status.Settled || status.Received == received {
				continue
			}
			received = status.Received
		}
		if err := c.saveSnapshot(c.staying, snapshotPause); err != nil && c.staying.Err() == nil {
			c.Log.Error("decisions go on without a new snapshot", "error", err)
		}
	}
}

func (c *Cluster) holding(partition int) (h custody.Holding) {
	c.step(func(now time.Duration) { h = c.machine.Holding(now, partition) })
	return h
}

// saveSnapshot skips the work if nothing has changed. A node that never became active leaves its file as it found it.
// So does one that has handed everything on, since the takers may not have saved it yet.
func (c *Cluster) saveSnapshot(ctx context.Context, pause time.Duration) (err error) {
	if c.View().Phase < custody.Active {
		return nil
	}
	if c.SnapshotInterval == 0 {
		// One left from an earlier run would bring old counts back at every start.
		return os.RemoveAll(c.store.path(snapshotFile))
	}
	s, state := c.store, make([]custody.Holding, c.Table.Shards())
	for i := range state {
		state[i] = c.holding(i)
	}
	if !slices.ContainsFunc(state, func(h custody.Holding) bool { return h.Held }) {
		return nil
	}
	if _, missing := os.Stat(s.path(snapshotFile)); missing != nil || !slices.EqualFunc(state, s.savedState, custody.Holding.Equal) {
		err = s.replace(snapshotFile, func(w io.Writer) error {
			return snapshot.Write(pacedWriter{ctx, w, pause}, c.Table, c.moment(), c.holding)
		})
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		s.snapshotErr = err.Error()
		return fmt.Errorf("cannot write the snapshot: %w", err)
	}
	s.savedState, s.snapshotErr = state, ""
	return nil
}

type pacedWriter struct {
	ctx   context.Context
	w     io.Writer
	pause time.Duration
}

func (p pacedWriter) Write(b []byte) (int, error) {
	if time.Sleep(p.pause); p.ctx.Err() != nil {
		return 0, p.ctx.Err()
	}
	return p.w.Write(b)
}
