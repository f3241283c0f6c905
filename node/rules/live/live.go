// Package live keeps the rules of a running node. It follows the configured source, carries overrides between nodes
// whatever that source is, and publishes the two as one rules.Set that decisions read with a single atomic load.
package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/embedded"
	"github.com/ringlimit/ringlimit/node/rules/postgres"
	"github.com/ringlimit/ringlimit/node/rules/rulefile"
	"github.com/ringlimit/ringlimit/ringbuf/clock"
)

// The kinds of source.
const (
	Embedded = "embedded"
	File     = "file"
	Postgres = "postgres"
)

// Config says where a node finds its rules.
type Config struct {
	Source  string // empty for the embedded source, a file's path, or a postgres:// URL; may hold a password
	Dir     string // the node's own folder, which exists
	Room    rules.Room
	Cluster Cluster
	Log     *slog.Logger
	Time    *clock.Manual // for tests that set the clock
}

// Rules are those of one node. They are safe for concurrent use.
type Rules struct {
	kind, location string
	room           rules.Room
	log            *slog.Logger
	source         rules.Source
	replica        *embedded.Replica // the source too, when that is embedded
	database       *postgres.Source  // nil unless it is the source
	cluster        Cluster
	peers          *peers
	turns          turns
	opened         time.Time

	set       atomic.Pointer[rules.Set]
	publishMu sync.Mutex // keeps an older set from replacing a newer one

	stop    context.CancelFunc
	running sync.WaitGroup
}

// Open loads what is on disk and starts following the source. The rules may be relied on once Missing returns nil.
func Open(c Config) (*Rules, error) {
	r := &Rules{room: c.Room, log: c.Log, cluster: c.Cluster, opened: time.Now(), peers: newPeers()}
	r.turns.writing = make(chan struct{}, 1)
	var err error
	if r.replica, err = embedded.Open(c.Dir, clock.New().With(c.Time), c.Log, c.Cluster.Joined, r.publish); err != nil {
		return nil, err
	}
	if err := r.openSource(c); err != nil {
		return nil, errors.Join(err, r.replica.Close())
	}
	r.publish()
	var ctx context.Context
	ctx, r.stop = context.WithCancel(context.Background())
	r.running.Go(func() { r.replica.Run(ctx) })
	r.running.Go(func() { r.followPeers(ctx) })
	if r.kind != Embedded {
		r.running.Go(func() { r.source.Run(ctx) })
	}
	return r, nil
}

func (r *Rules) openSource(c Config) (err error) {
	switch {
	case c.Source == "":
		r.kind, r.source = Embedded, r.replica
	case strings.HasPrefix(c.Source, "postgres://"), strings.HasPrefix(c.Source, "postgresql://"):
		if r.database, err = postgres.Open(c.Source, c.Dir, c.Room, c.Log, r.publish); err == nil {
			r.kind, r.source, r.location = Postgres, r.database, r.database.String()
		}
	case looksLikeConnectionString(c.Source):
		err = errors.New("the rules must be a file's path, or a URL that starts with postgres://")
	default:
		r.kind, r.location = File, c.Source
		r.source, err = rulefile.Open(c.Source, c.Room, c.Log, r.publish)
	}
	return err
}

// looksLikeConnectionString keeps a mistyped URL, with its password, out of a "no such file" error.
func looksLikeConnectionString(source string) bool {
	_, afterColon, _ := strings.Cut(source, ":")
	hasLogin := strings.Contains(afterColon, "@")
	hasSettings := strings.Contains(strings.ToLower(source), "password") && strings.Contains(source, "=")
	return strings.Contains(source, "://") || hasLogin || hasSettings
}

// Close stops following. The last Set stays readable.
func (r *Rules) Close() error {
	r.stop()
	r.running.Wait()
	return errors.Join(r.source.Close(), r.replica.Close())
}

// Set returns the rules in force.
func (r *Rules) Set() *rules.Set { return r.set.Load() }

// NowMs reads the clock that overrides end by.
func (r *Rules) NowMs() int64 { return r.replica.NowMs() }

// EndOverrides ends those whose time has come, for a test that has moved the clock.
func (r *Rules) EndOverrides() { r.replica.EndOverrides() }

func (r *Rules) publish() {
	r.publishMu.Lock()
	defer r.publishMu.Unlock()
	set := rules.NewSet(cmp.Or(r.source.Table(), noRules), r.replica.InForce())
	old := r.set.Swap(set)
	r.logOutOfReach(old, set)
	if old != nil && old.Stored != set.Stored && r.kind != Embedded {
		change := old.Stored.Diff(set.Stored, rules.Kinds...)
		Audit(r.log, "rules changed", old.Stored.Describe(change, MaxAuditEdits), slog.String("source", r.location))
	}
}

// MaxAuditEdits is how many entries of one change the log shows.
const MaxAuditEdits = 20

// Audit logs a change, if it has any effect. by says who made it.
func Audit(log *slog.Logger, event string, diff rules.Difference, by slog.Attr) {
	if len(diff.Lines) > 0 {
		log.Info(event, "change", diff.Summary, "edits", diff.Lines, by)
	}
	if diff.Abandoning != "" {
		log.Warn("a change of rules may have abandoned calendar counts; undo it and they carry on", "edit", diff.Abandoning, by)
	}
}

var noRules = new(rules.Table)

func (r *Rules) logOutOfReach(old, set *rules.Set) {
	var before int
	if old != nil {
		before, _ = old.Stored.OutOfReach()
	}
	if n, reason := set.Stored.OutOfReach(); n > before {
		r.log.Warn("some rules match no caller from the gateway", "rules", n, "example", reason)
	}
}

func countRules(t *rules.Table) int { return t.Count(rules.Enforced) + t.Count(rules.Shadow) }

// ErrLoading refuses a write until the node has its rules.
var ErrLoading = errors.New("this node is waiting for its rules or its cluster")

// Update carries out a plan whose change has no overrides in it. It is durable
// when Update returns, and in force at every node that answered in time.
func (r *Rules) Update(ctx context.Context, plan rules.Plan) error {
	if r.kind == Embedded {
		return r.inTurn(ctx, func() error { return r.updateReplica(ctx, r.bounded(plan)) })
	}
	if err := r.source.Update(ctx, r.bounded(plan)); err != nil {
		return err
	}
	r.tellPeers(ctx, message(askRefresh, nil))
	return nil
}

// Room returns the memory for rules.
func (r *Rules) Room() rules.Room { return r.room }

// bounded refuses a plan whose change would not fit.
func (r *Rules) bounded(plan rules.Plan) rules.Plan {
	return func(current *rules.Table) (rules.Batch, error) {
		change, err := plan(current)
		if err != nil {
			return nil, err
		}
		if err := r.room.Admit(current, change); err != nil {
			return nil, fmt.Errorf("%w: %w", rules.ErrRefused, err)
		}
		if err := r.room.Check(len(change)); err != nil {
			return nil, fmt.Errorf("%w: make the change in smaller steps; while it is made, %w", rules.ErrRefused, err)
		}
		return change, nil
	}
}

// UpdateOverrides is Update for overrides, which do not depend on the source and wait for no turn.
func (r *Rules) UpdateOverrides(ctx context.Context, plan rules.Plan) error {
	return r.updateReplica(ctx, plan)
}

func (r *Rules) updateReplica(ctx context.Context, plan rules.Plan) error {
	if !r.cluster.Joined() {
		return ErrLoading
	}
	news, err := r.replica.Write(plan)
	if len(news) > 0 {
		r.tellPeers(ctx, message(askToMerge, news))
	} else if news != nil {
		r.tellPeers(ctx, message(askToPull, nil))
	}
	return err
}

// Replace is Update for a plan that writes all the rules, and so may fill a database that has lost them.
func (r *Rules) Replace(ctx context.Context, plan rules.Plan) error {
	if r.database == nil {
		return r.Update(ctx, plan)
	}
	if err := r.database.Replace(ctx, r.bounded(plan)); err != nil {
		return err
	}
	r.tellPeers(ctx, message(askRefresh, nil))
	return nil
}

// Loaded reports whether the node got its rules, and has joined.
func (r *Rules) Loaded() bool { return r.cluster.Joined() }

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
func (r *Rules) Health() Health {
	set := r.Set()
	return Health{
		Source: r.kind, Location: r.location, Loaded: r.Loaded(), Err: cmp.Or(r.source.Err(), r.replica.Err(), set.Stored.Check()),
		Rules: countRules(set.Stored), Members: set.Stored.Count(rules.Member), Overrides: set.Overrides.Count(rules.Override),
		Disagreeing: r.peers.disagreeing(),
	}
}
