package disk

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/ringlimit/ringlimit/replication/custody"
)

const (
	reportInterval = 100 * time.Millisecond
	// maxLag is how long a record may wait for the disk, if a crash is to cost at most 100 ms.
	maxLag = 70 * time.Millisecond
	// reportFor is how long a shortfall is reported after its end, so that one that comes and goes shows as one.
	reportFor = 10 * time.Second
)

// A Shortfall says what a crash of every copy would cost, beyond the last 100 ms.
type Shortfall uint8

// The shortfalls, from the least.
const (
	None Shortfall = iota
	ShortWindows
	Latest
	Writes
	shortfalls
)

func (s Shortfall) String() string {
	return [...]string{"none", "short-windows", "latest-writes", "any-writes"}[s]
}

// Explain says it of a node, and gives the cause.
func (s Shortfall) Explain() string {
	return [...]string{
		None:         "logs every write",
		ShortWindows: "leaves windows of 10 s or less out of its log, as writes come faster than the log's budget",
		Latest:       "logs writes over 100 ms late, as its disk is slow",
		Writes:       "leaves writes out of its log until the next snapshot, as its disk is failing or too slow",
	}[s]
}

// Status describes a node's files.
type Status struct {
	LogLeavesOut Shortfall
	LogBytes     uint64 // written since the node started, snapshots included
	// SnapshotError is why the files are not being kept up to date, or "".
	SnapshotError string
	// Damaged has the paths of the files of counts that are kept aside. Until they are removed, counts may be missing.
	Damaged []string
}

// A report is what the node says of its log.
type report struct {
	mu      sync.Mutex // guards the rest
	seenAt  [shortfalls]time.Time
	shown   Shortfall
	damaged []string // as Load found them; the slice is never changed
}

// Status describes the files now.
func (c *Counts) Status() Status {
	s := Status{LogBytes: c.log.written.Load()}
	if err := c.log.err(); err != nil {
		s.SnapshotError = err.Error()
	}
	c.report.mu.Lock()
	s.LogLeavesOut = c.report.shown
	damaged := c.report.damaged
	c.report.mu.Unlock()
	for _, name := range damaged {
		if c.Folder.has(name) {
			s.Damaged = append(s.Damaged, c.Folder.path(name))
		}
	}
	return s
}

func (c *Counts) findDamaged() error {
	names, err := c.Folder.damagedCounts()
	c.report.mu.Lock()
	defer c.report.mu.Unlock()
	c.report.damaged = names
	return err
}

func (c *Counts) updateReport() {
	var short bool
	c.Step(func(m *custody.Machine, now time.Duration) { short = m.ReviewLog(now) })
	r, now := &c.report, time.Now()
	r.mu.Lock()
	defer r.mu.Unlock()
	seen := [shortfalls]bool{true, short, c.log.lag() > maxLag, c.hasGaps() || c.log.err() != nil}
	before := r.shown
	for s := range shortfalls {
		if seen[s] {
			r.seenAt[s] = now
		}
		if now.Sub(r.seenAt[s]) < reportFor {
			r.shown = s
		}
	}
	if r.shown != before {
		levels := [...]slog.Level{slog.LevelInfo, slog.LevelWarn, slog.LevelWarn, slog.LevelError}
		c.Folder.log.Log(context.Background(), levels[r.shown], "this node "+r.shown.Explain(), "log_leaves_out", r.shown.String())
	}
}
