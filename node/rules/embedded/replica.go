// Package embedded is the rule source that needs no set-up: each node keeps a replica on disk, and the replicas
// converge. It also carries temporary overrides when the other rules come from a file or PostgreSQL.
//
// Every write gets a stamp from a hybrid logical clock, and the newest stamp wins for each key. A deletion is an entry
// like any other, until there are so many that they are forgotten. A replica also knows which writes it has seen (see
// rules.Seen), so a rule cannot come back from a node that was away, however long.
// Replicas converge in whatever order they hear from each other.
//
// An override's end is held on this process's steady clock, stored as wall-clock time, and sent as time remaining.
// An end that has come is a deletion, which spreads. The wall clock of a starting node may be wrong, so until that node
// has joined it deletes none, and takes the ends that running peers have.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"path/filepath"
	"sync"
	"time"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/journal"
	"github.com/ringlimit/ringlimit/replication/disk/section"
	"github.com/ringlimit/ringlimit/ringbuf/clock"
)

// FileName is the journal's name in the node's folder.
const FileName = "rules.journal"

const (
	logicalBits   = 16 // of a stamp's time, below the milliseconds
	retryInterval = time.Second
	firstOrigin   = journal.OldEndOrigin + 1
)

func stampTime(t time.Time) uint64 { return uint64(t.UnixMilli()) << logicalBits }

// A Replica is one node's copy. It is a rules.Source.
type Replica struct {
	rules.Published
	log     *slog.Logger
	clock   clock.Clock
	started time.Time
	joined  func() bool
	origin  uint32
	wake    chan struct{} // tells Run that the next expiry may have moved

	mu       sync.Mutex // guards what follows, and orders changes to the table
	journal  *journal.Journal
	lastTime uint64 // the latest stamp seen
	ownTime  uint64 // the stamp of this origin's last write
}

// Open loads the replica kept in dir, or starts an empty one.
func Open(dir string, clock clock.Clock, log *slog.Logger, joined func() bool, onChange func()) (*Replica, error) {
	j, saved, _, err := journal.Open(filepath.Join(dir, FileName), "embedded")
	if _, newer := errors.AsType[*section.NewerError](err); newer {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("%w; restore it, or move it away to take the rules from the other nodes", err)
	}
	r := &Replica{
		log: log, clock: clock, started: time.Now(), joined: joined, wake: make(chan struct{}, 1),
		origin: firstOrigin + rand.Uint32N(math.MaxUint32-firstOrigin), journal: j, lastTime: saved.Newest(),
	}
	r.Publish(rules.NewTable(saved))
	r.OnChange = onChange
	return r, nil
}

// NowMs reads the clock that overrides end by. A step of the wall clock does not move it.
func (r *Replica) NowMs() int64 { return r.clock.NowMs() }

// InForce is Table without the overrides whose end has come.
func (r *Replica) InForce() *rules.Table {
	table := r.Table()
	if ended := table.Expired(r.NowMs()); len(ended) > 0 {
		table, _ = table.With(ended)
	}
	return table
}

// Update implements rules.Source.
func (r *Replica) Update(_ context.Context, plan rules.Plan) error {
	_, err := r.Write(plan)
	return err
}

// Write is Update that also returns the news for Merge at the peers, or nil if there is none:
//
//	origin:4 time of its write before:8 the stamped change, in which overrides end by the time remaining
//
// The news of a change that is too large for a message is empty, and the peers must pull.
func (r *Replica) Write(plan rules.Plan) (news []byte, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change, err := plan(r.Table())
	if err != nil || len(change) == 0 {
		return nil, err
	}
	r.lastTime = max(r.lastTime+1, stampTime(time.Now()))
	stamp := rules.Stamp{Time: r.lastTime, Origin: r.origin}
	change.Stamp(stamp)
	next, applied := r.Table().With(rules.Append(change, rules.Mark(stamp)))
	if err := r.save(applied, next); err != nil {
		return nil, fmt.Errorf("nothing was changed: %w", err)
	}
	r.publish(next, applied)
	news = le.AppendUint64(le.AppendUint32(nil, r.origin), r.ownTime)
	r.ownTime = stamp.Time
	if len(applied) > MaxMessageBytes {
		return []byte{}, nil
	}
	news = append(news, applied...)
	rules.Batch(news[newsHeaderBytes:]).Shift(-r.NowMs())
	return news, nil
}

const newsHeaderBytes = 12

// Merge takes in the news of a peer's Write.
func (r *Replica) Merge(news []byte) error {
	if len(news) < newsHeaderBytes {
		return errMalformed
	}
	before := rules.Stamp{Origin: le.Uint32(news), Time: le.Uint64(news[4:])}
	write, err := rules.ParseBatch(news[newsHeaderBytes:])
	if err != nil {
		return err
	}
	r.merge(func(current *rules.Table) rules.Batch {
		seen := current.Marks().Seen()
		change := write.Unseen(seen).Shifted(r.NowMs())
		if seen.Covers(before) { // otherwise a write was missed, and the next pull brings it
			change = append(change, rules.Mark(rules.Stamp{Time: write.Newest(), Origin: before.Origin})...)
		}
		return change
	})
	return nil
}

func (r *Replica) merge(changeFor func(current *rules.Table) rules.Batch) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change := changeFor(r.Table())
	r.lastTime = max(r.lastTime, change.Newest())
	r.accept(change)
}

// accept puts in force a change that is already decided, even if it cannot be saved; Run goes on trying.
func (r *Replica) accept(change rules.Batch) {
	next, applied := r.Table().With(change)
	if len(applied) == 0 && r.Err() == nil && !r.journal.Lost() {
		return
	}
	if r.joined() {
		var expired rules.Batch
		next, expired = next.With(next.Expired(r.NowMs()))
		applied = rules.Append(applied, expired)
	}
	_ = r.save(applied, next) // save reports it
	r.publish(next, applied)
}

func (r *Replica) save(change rules.Batch, result *rules.Table) error {
	err := r.journal.Append(change, result, time.Now().UnixMilli()-r.NowMs())
	if err != nil {
		err = fmt.Errorf("cannot save the rules: %w", err)
		if r.Err() == nil {
			r.log.Error("rules are not being saved", "error", err)
		}
	}
	r.Report(err)
	return err
}

func (r *Replica) publish(next *rules.Table, applied rules.Batch) {
	old := r.Table()
	r.Publish(next)
	if old.Count(rules.Override)+next.Count(rules.Override) == 0 {
		return
	}
	for e := range applied.All() {
		if e.Kind == rules.Override {
			r.logOverride(e, old, next)
		}
	}
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

func (r *Replica) logOverride(e rules.Entry, old, next *rules.Table) {
	if !e.Deleted {
		left := time.Duration(e.UntilMs-r.NowMs()) * time.Millisecond
		r.log.Warn("override in force", "override", e.String(), "for", left.Round(time.Second).String())
		return
	}
	_, goesOn := next.Get(e.Key)
	if was, ok := old.Get(e.Key); ok && !goesOn {
		r.log.Warn("override ended", "override", was.String())
	}
}

// Run ends overrides on time, saves again what failed or was lost, and forgets deletions.
func (r *Replica) Run(ctx context.Context) {
	for forgetting := time.Tick(forgetInterval); ; {
		wait, table := retryInterval, r.Table()
		if !r.joined() {
			table = r.InForce()
		}
		if untilMs, ok := table.NextExpiry(); ok {
			wait = min(wait, time.Duration(untilMs-r.NowMs())*time.Millisecond)
		}
		select {
		case <-ctx.Done():
			return
		case <-r.wake:
		case <-forgetting:
			r.forget()
		case <-time.After(wait):
			r.EndOverrides()
		}
	}
}

// EndOverrides deletes those whose end has come.
func (r *Replica) EndOverrides() {
	r.mu.Lock()
	defer r.mu.Unlock()
	ended := r.Table().Expired(r.NowMs())
	if len(ended) > 0 && !r.joined() {
		ended = nil
		r.OnChange() // InForce has changed
	}
	r.accept(ended)
}

// Close releases the journal.
func (r *Replica) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.journal.Close()
}
