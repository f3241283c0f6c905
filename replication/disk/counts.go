package disk

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ringlimit/ringlimit/replication/custody"
	"github.com/ringlimit/ringlimit/ringbuf"
)

const (
	// writeDelay is how long records gather before they are written.
	writeDelay   = 20 * time.Millisecond
	syncInterval = time.Second
	// maxWriteWait is how far behind the log may be for a reply to wait for it.
	maxWriteWait = time.Second
	// An export pauses after each paceBytes, so that calls get the processor, and waits for the disk after each
	// exportAheadBytes.
	paceBytes        = 256 << 10
	pacePause        = time.Millisecond
	exportAheadBytes = maxQueuedBytes / 4
	// minLogBytes keeps a small, busy table from being saved all the time. So much loads in a few seconds.
	minLogBytes = 512 << 20
	// A start that loads manyLogs takes its snapshot at once. The node may be crashing before the usual one, and each
	// run leaves another log.
	manyLogs = 8
	// A snapshot that fails is tried again after a pause, which doubles up to maxRetryPause.
	maxRetryPause = 30 * time.Second
	// clockStepMs is the step of the wall clock after which the times in the files need a new anchor.
	clockStepMs = 1000
)

// Config is what Counts needs.
type Config struct {
	Name   string // of the node
	Folder *Folder
	Table  *ringbuf.Table
	// SnapshotInterval is the longest that a change goes without a snapshot. 0 keeps counts off the disk.
	SnapshotInterval time.Duration
	Now              func() Moment
	// Step runs an input of the node's machine.
	Step func(input func(m *custody.Machine, now time.Duration))
}

// Counts keeps a node's partitions on disk: it loads them, writes the log, and decides when a snapshot is due.
type Counts struct {
	Config
	log    log
	wanted chan struct{} // signals that the machine has partitions to export
	hurry  chan struct{} // signals that somebody waits for the log
	report report
	saved  *lastSnapshot // nil before this run's first
	// untidy says that the node loaded a log, or a file that is now set aside.
	untidy  bool
	piledUp bool // it loaded manyLogs, and has yet to try a snapshot
	// mended is how many of the batches that the log refused are in a snapshot.
	mended atomic.Uint64
}

type lastSnapshot struct {
	at      Moment
	written uint64 // by the log, when it ended
}

// NewCounts touches no file.
func NewCounts(config Config) *Counts {
	c := &Counts{Config: config, wanted: make(chan struct{}, 1), hurry: make(chan struct{}, 1)}
	c.log.folder, c.log.filled = config.Folder, make(chan struct{}, 1)
	c.log.header = func(number uint64) header { return header{number, c.Table.Shards(), c.Now()} }
	return c
}

// Log is for the machine's Config.
func (c *Counts) Log() custody.Log {
	if c.SnapshotInterval == 0 {
		return nil
	}
	return &c.log.queue
}

// Wake is to be called when the machine is Saving.
func (c *Counts) Wake() { signal(c.wanted) }

// Run keeps the files up to date until ctx ends. It follows Load.
func (c *Counts) Run(ctx context.Context) {
	if c.SnapshotInterval == 0 {
		return
	}
	var loops sync.WaitGroup
	loops.Go(func() { c.write(ctx) })
	loops.Go(func() { every(ctx, syncInterval, c.log.sync) })
	loops.Go(func() { every(ctx, reportInterval, c.updateReport) })
	c.keep(ctx)
	loops.Wait()
}

func every(ctx context.Context, interval time.Duration, f func()) {
	for tick := time.Tick(interval); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			f()
		}
	}
}

func (c *Counts) write(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.log.filled:
			select {
			case <-c.hurry:
			case <-time.After(writeDelay):
			}
			if broken := c.log.closed.Load(); c.log.flush() != nil && !broken {
				c.Folder.log.Error("decisions go on without the log, until a snapshot succeeds", "error", c.log.err())
			}
		}
	}
}

// AwaitWrite returns once the log's file has every record so far. It is false if the log is off, broken or behind.
func (c *Counts) AwaitWrite() bool {
	if c.SnapshotInterval == 0 {
		return false
	}
	if written := c.log.emptied(); written != nil {
		signal(c.hurry)
		select {
		case <-written:
		case <-time.After(maxWriteWait - c.log.lag()):
			return false
		}
	}
	return !c.log.closed.Load() && !c.hasGaps()
}

// keep makes the exports: of partitions that have just come, and of all when a snapshot is due.
func (c *Counts) keep(ctx context.Context) {
	interval, poll := time.Tick(c.SnapshotInterval), time.Tick(time.Second)
	for pause := time.Second; ctx.Err() == nil; {
		var due bool
		select {
		case <-ctx.Done():
		case <-c.wanted:
			_ = c.export(ctx, pacePause)
			due = c.piledUp
		case <-interval:
			due = c.changed()
		case <-poll:
			due = c.untidy || c.log.err() != nil || c.hasGaps() && c.log.lag() < maxLag || c.outgrown()
		}
		if !due || !c.mayReplace() {
			continue
		}
		c.piledUp = false
		if err := c.snapshot(ctx, pacePause); err == nil {
			pause = time.Second
		} else if ctx.Err() == nil {
			c.Folder.log.Error("decisions go on without a new snapshot", "error", err)
			sleep(ctx, pause)
			pause = min(2*pause, maxRetryPause)
		}
	}
}

func sleep(ctx context.Context, length time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(length):
	}
}

// changed reports whether a new snapshot would differ from the last.
func (c *Counts) changed() (changed bool) {
	if c.saved == nil || c.log.err() != nil {
		return true
	}
	now, then := c.Now(), c.saved.at
	stepMs := (now.WallMs - then.WallMs) - (now.NodeMs - then.NodeMs)
	c.Step(func(m *custody.Machine, _ time.Duration) { changed = m.Unsaved() })
	return changed || max(stepMs, -stepMs) > clockStepMs
}

func (c *Counts) hasGaps() bool { return c.log.refused.Load() != c.mended.Load() }

// outgrown reports whether the log is larger than the table, or than the room that is left for a snapshot.
func (c *Counts) outgrown() bool {
	logBytes := c.log.written.Load()
	if c.saved != nil {
		logBytes -= c.saved.written
	}
	most := uint64(max(c.Table.Stats().UsedBytes, minLogBytes))
	var disk unix.Statfs_t
	if unix.Statfs(c.Folder.dir, &disk) == nil {
		most = min(most, disk.Bavail*uint64(disk.Bsize))
	}
	return logBytes > most
}

// mayReplace is false for a node that never became active, which leaves its files as it found them. So does one that
// has handed everything on, in case the takers crash at once.
func (c *Counts) mayReplace() (may bool) {
	c.Step(func(m *custody.Machine, _ time.Duration) { may = m.Phase() >= custody.Active && m.Holds() })
	return may
}

func (c *Counts) snapshot(ctx context.Context, pause time.Duration) error {
	at := c.Now()
	c.log.beginSnapshot()
	var refused uint64
	c.Step(func(m *custody.Machine, _ time.Duration) {
		if c.log.closed.Swap(false) {
			m.LogLost()
		}
		m.SaveAll()
		refused = c.log.refused.Load()
	})
	c.saved = nil
	err := c.export(ctx, pause)
	if err == nil {
		err = c.log.endSnapshot()
	}
	if err != nil {
		return fmt.Errorf("cannot write the snapshot: %w", err)
	}
	c.saved, c.untidy = &lastSnapshot{at, c.log.written.Load()}, false
	c.mended.Store(refused)
	return nil
}

// export runs until the machine has nothing left to save.
func (c *Counts) export(ctx context.Context, pause time.Duration) error {
	paced, ahead := 0, 0
	for saving := true; saving; {
		c.Step(func(m *custody.Machine, now time.Duration) {
			exported := m.SaveSome(now)
			paced, ahead, saving = paced+exported, ahead+exported, m.Saving()
		})
		if paced >= paceBytes {
			time.Sleep(pause)
			paced = 0
		}
		if ahead >= exportAheadBytes || c.log.closed.Load() {
			if err := c.log.flush(); err != nil {
				return err
			}
			ahead = 0
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return nil
}

// Close writes the last snapshot. It follows the machine's Stop, and the end of Run.
func (c *Counts) Close() error {
	if c.SnapshotInterval == 0 {
		return c.remove()
	}
	c.log.sync()
	var err error
	if c.mayReplace() && c.changed() {
		err = c.snapshot(context.Background(), 0)
	} else {
		err = c.log.flush()
		c.log.sync()
	}
	if err = errors.Join(err, c.log.closeFile()); err == nil {
		c.noteOriginsLost(c.leaveOrigins())
	}
	return err
}

// remove takes away an earlier run's files, which would bring old counts back at every start.
func (c *Counts) remove() error {
	var active bool
	c.Step(func(m *custody.Machine, _ time.Duration) { active = m.Phase() >= custody.Active })
	if !active {
		return nil
	}
	if err := c.Folder.hold(); err != nil {
		return err
	}
	return errors.Join(c.Folder.removeLogs(math.MaxUint64), os.RemoveAll(c.Folder.path(snapshotFile)))
}
