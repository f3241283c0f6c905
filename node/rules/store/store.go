// Package store keeps the rules of a running node. It follows the configured source, carries overrides between nodes
// whatever that source is, and publishes the two as one rules.Set that decisions read with a single atomic load.
package store

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/embedded"
	"github.com/ringlimit/ringlimit/node/rules/postgres"
	"github.com/ringlimit/ringlimit/node/rules/rulefile"
)

// The kinds of source.
const (
	Embedded = "embedded"
	File     = "file"
	Postgres = "postgres"
)

// Config says where a Store finds its rules.
type Config struct {
	Source  string // empty for the embedded source, a file's path, or a postgres:// URL; may hold a password
	Dir     string // the node's own folder, which exists
	Cluster Cluster
	Log     *slog.Logger
}

// A Store is safe for concurrent use.
type Store struct {
	kind, location string
	log            *slog.Logger
	source         rules.Source
	replica        *embedded.Replica // the source too, when that is embedded
	database       *postgres.Source  // nil unless it is the source
	cluster        Cluster
	peers          *peers
	opened         time.Time

	set       atomic.Pointer[rules.Set]
	publishMu sync.Mutex // keeps an older set from replacing a newer one

	stop    context.CancelFunc
	running sync.WaitGroup
}

// Open loads what is on disk and starts following the source. The rules may be relied on once Missing returns nil.
func Open(c Config) (*Store, error) {
	s := &Store{log: c.Log, cluster: c.Cluster, opened: time.Now(), peers: newPeers()}
	var err error
	if s.replica, err = embedded.Open(c.Dir, c.Log, s.publish); err != nil {
		return nil, err
	}
	if err := s.openSource(c); err != nil {
		return nil, errors.Join(err, s.replica.Close())
	}
	s.publish()
	var ctx context.Context
	ctx, s.stop = context.WithCancel(context.Background())
	s.running.Go(func() { s.replica.Run(ctx) })
	s.running.Go(func() { s.followPeers(ctx) })
	if s.kind != Embedded {
		s.running.Go(func() { s.source.Run(ctx) })
	}
	return s, nil
}

func (s *Store) openSource(c Config) (err error) {
	switch {
	case c.Source == "":
		s.kind, s.source = Embedded, s.replica
	case strings.HasPrefix(c.Source, "postgres://"), strings.HasPrefix(c.Source, "postgresql://"):
		if s.database, err = postgres.Open(c.Source, c.Dir, c.Log, s.publish); err == nil {
			s.kind, s.source, s.location = Postgres, s.database, s.database.String()
		}
	case looksLikeConnectionString(c.Source):
		err = errors.New("the rules must be a file's path, or a URL that starts with postgres://")
	default:
		s.kind, s.location = File, c.Source
		s.source, err = rulefile.Open(c.Source, c.Log, s.publish)
	}
	return err
}

// looksLikeConnectionString keeps a mistyped URL, with its password, out of a "no such file" error.
func looksLikeConnectionString(source string) bool {
	colon := strings.Index(source, ":")
	return strings.Contains(source, "://") || strings.Contains(strings.ToLower(source), "password") && strings.Contains(source, "=") ||
		colon >= 0 && strings.Contains(source[colon:], "@")
}

// Close stops the store. Its last Set stays readable.
func (s *Store) Close() error {
	s.stop()
	s.running.Wait()
	return errors.Join(s.source.Close(), s.replica.Close())
}

// Set returns the rules in force.
func (s *Store) Set() *rules.Set { return s.set.Load() }

// NowMs reads the clock that overrides end by.
func (s *Store) NowMs() int64 { return s.replica.NowMs() }

func (s *Store) publish() {
	s.publishMu.Lock()
	defer s.publishMu.Unlock()
	set := &rules.Set{Stored: s.source.Table(), Overrides: s.replica.Table()}
	if set.Stored == nil {
		set.Stored = new(rules.Table)
	}
	old := s.set.Swap(set)
	if old != nil && old.Stored != set.Stored && s.kind != Embedded {
		s.log.Info("rules changed", "source", s.location, "rules", countRules(set.Stored), "members", set.Stored.Count(rules.Member))
	}
}

func countRules(t *rules.Table) int { return t.Count(rules.Enforced) + t.Count(rules.Shadow) }

// ErrLoading refuses a write until the node has its rules.
var ErrLoading = errors.New("this node is waiting for its rules or its cluster")

// Update makes the change that plan returns for the current rules, which must have no overrides in it. It is durable
// when Update returns, and in force at every node that answered in time.
func (s *Store) Update(ctx context.Context, plan func(current *rules.Table) rules.Batch) error {
	if s.kind == Embedded {
		return s.updateReplica(ctx, plan)
	}
	if err := s.source.Update(ctx, plan); err != nil {
		return err
	}
	s.tellPeers(ctx, message(askRefresh, nil))
	return nil
}

// UpdateOverrides is Update for overrides, which do not depend on the source.
func (s *Store) UpdateOverrides(ctx context.Context, plan func(current *rules.Table) rules.Batch) error {
	return s.updateReplica(ctx, plan)
}

func (s *Store) updateReplica(ctx context.Context, plan func(*rules.Table) rules.Batch) error {
	if !s.cluster.Joined() {
		return ErrLoading
	}
	change, err := s.replica.Write(plan)
	if len(change) > embedded.MaxMessageBytes {
		s.tellPeers(ctx, message(askToPull, nil))
	} else if len(change) > 0 {
		s.tellPeers(ctx, message(askToMerge, change))
	}
	return err
}

// Replace makes want the whole of the rules and memberships. It returns the rules before, and the change to them.
func (s *Store) Replace(ctx context.Context, want *rules.Table) (before *rules.Table, change rules.Batch, err error) {
	plan := func(current *rules.Table) rules.Batch {
		before, change = current, current.Diff(want)
		return change
	}
	if s.database == nil {
		err = s.Update(ctx, plan)
	} else if err = s.database.Replace(ctx, plan); err == nil {
		s.tellPeers(ctx, message(askRefresh, nil))
	}
	return before, change, err
}

// Health is the state of a node's rules. It never holds a password.
type Health struct {
	Source                    string // Embedded, File or Postgres
	Location                  string // the file or the database
	Loaded                    bool   // the node got its rules, and has joined
	Err                       error  // why the rules may be out of date or unsaved; may name a user
	Rules, Members, Overrides int
	Disagreeing               []string // peers that have another source, or keep reading other rules from it
}

// Health reports the current state.
func (s *Store) Health() Health {
	set := s.Set()
	h := Health{
		Source: s.kind, Location: s.location, Loaded: s.cluster.Joined(), Err: s.source.Err(),
		Rules: countRules(set.Stored), Members: set.Stored.Count(rules.Member), Overrides: set.Overrides.Count(rules.Override),
		Disagreeing: s.peers.disagreeing(),
	}
	if h.Err == nil {
		h.Err = s.replica.Err()
	}
	return h
}
