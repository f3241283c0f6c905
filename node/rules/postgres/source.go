// Package postgres is the rule source that lives in a PostgreSQL database.
//
// Triggers count every statement that changes the tables, ours or plain SQL, as a revision, and log the keys it
// touched. A node polls the revision, which also proves the connection and passes through a connection pooler, and
// reads only those keys, in one snapshot. After any error, or when the server or the tables are not the ones it last
// read, it reads everything, because revisions may have been rewound. The last good rules are kept on disk, and a bad
// row holds back only itself (see heldBack).
package postgres

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/journal"
	"github.com/ringlimit/ringlimit/replication/disk/section"
)

const (
	cacheName      = "rules-postgres.journal"
	pollInterval   = 200 * time.Millisecond
	retryInterval  = 500 * time.Millisecond
	repairInterval = 2 * time.Second // writers wait during a repair
	closeTimeout   = time.Second
)

var (
	errUnread = errors.New("not yet read from PostgreSQL")
	errBusy   = errors.New("this node is still waiting for PostgreSQL to finish an earlier request")
)

// A Source follows one database. It is a rules.Source.
type Source struct {
	rules.Published
	label   string
	pool    *pgxpool.Pool
	log     *slog.Logger
	room    rules.Room
	held    atomic.Pointer[heldBack] // stored under reading
	hasRead atomic.Bool
	writing turn // one writer at a time, so that it always finds a second connection to refresh with

	reading  turn // guards what follows
	cache    *journal.Journal
	cacheErr error
	at       position // of Table; zero when the next read must be of everything
	refused  position // where the tables were refused, which is not read again
	refusal  error
	failing  bool // the last read did not succeed
}

// A turn is a mutex that a context can stop waiting for.
type turn chan struct{}

func (t turn) take(ctx context.Context) error {
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return errBusy
	}
}

func (t turn) release() { <-t }

// Open loads the last good copy from dir, if there is one. It does not connect.
func Open(url, dir string, room rules.Room, log *slog.Logger, onChange func()) (*Source, error) {
	config, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	db := config.ConnConfig
	s := &Source{
		label: "postgres://" + net.JoinHostPort(db.Host, strconv.Itoa(int(db.Port))) + "/" + db.Database,
		log:   log, room: room, writing: make(turn, 1), reading: make(turn, 1),
	}
	cache, saved, found, err := journal.Open(filepath.Join(dir, cacheName), s.label)
	if _, newer := errors.AsType[*section.NewerError](err); newer {
		return nil, err
	} else if err != nil {
		log.Warn("ignoring the saved copy of the rules", "error", err)
	} else if found {
		s.Publish(rules.NewTable(saved))
	}
	s.cache, s.OnChange = cache, onChange
	s.Report(errUnread)
	s.pool, err = pgxpool.NewWithConfig(context.Background(), config)
	return s, err
}

// errURL says nothing of the URL, since a malformed one can put its password in any part.
var errURL = errors.New("the PostgreSQL URL, or a file that it names, is not valid; write " +
	"postgres://user:password@host:5432/database, and percent-encode any of @ / ? # % & in the password")

func parseURL(url string) (*pgxpool.Config, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil || hasStrayAt(url) {
		return nil, errURL
	}
	config.MaxConns = 2
	config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeExec // a pooler does not keep prepared statements
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = quickTimeout
	}
	if params := config.ConnConfig.RuntimeParams; params["application_name"] == "" {
		params["application_name"] = "ringlimit"
	}
	config.ConnConfig.RuntimeParams["client_encoding"] = "UTF8"
	return config, nil
}

// hasStrayAt finds a password with an unescaped @, / or ?, part of which would be shown as the host or the database.
func hasStrayAt(url string) bool {
	_, rest, _ := strings.Cut(url, "://")
	if end := strings.IndexAny(rest, "@/?#"); end >= 0 {
		return strings.Contains(rest[end+1:], "@")
	}
	return false
}

// String names the database without credentials.
func (s *Source) String() string { return s.label }

// HasRead reports whether Table has come from the database, and not only from the saved copy.
func (s *Source) HasRead() bool { return s.hasRead.Load() }

// Run implements rules.Source.
func (s *Source) Run(ctx context.Context) {
	for {
		wait := pollInterval
		if s.Refresh(ctx) != nil {
			wait = retryInterval
		} else if errors.Is(s.Err(), errDeaf) && s.enableReplicaTriggers(ctx) != nil {
			wait = repairInterval
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
	}
}

// Refresh brings Table up to date with the database.
func (s *Source) Refresh(ctx context.Context) error {
	if err := s.reading.take(ctx); err != nil {
		return err
	}
	defer s.reading.release()
	err := explain(s.catchUp(ctx))
	if err != nil && ctx.Err() != nil {
		return err // the caller gave up, which says nothing of the database
	}
	if err != nil && !isRefusal(err) {
		s.at, s.refused = position{}, position{}
	}
	trouble := errors.Join(s.cacheErr, s.heldBack().err())
	if s.at.deaf {
		trouble = errors.Join(trouble, errDeaf)
	}
	s.report(err, trouble)
	return err
}

// report takes why the rules could not be read, and what else is wrong. It logs changes of state, but not each new
// wording of an outage, which has a new port number every time.
func (s *Source) report(err, trouble error) {
	wasFailing := s.failing
	s.failing = err != nil
	switch news := s.Report(errors.Join(err, trouble)); {
	case !news:
	case err == nil && trouble == nil:
		s.log.Info("rules are up to date", "source", s.label)
	case err == nil:
		s.log.Error("the rules are being followed, but need attention", "source", s.label, "error", trouble)
	case !wasFailing || isRefusal(err):
		s.log.Error("cannot follow the rules; the last good ones stay in force", "source", s.label, "error", err)
	}
}

func (s *Source) catchUp(ctx context.Context) error {
	quick, cancel := context.WithTimeout(ctx, quickTimeout)
	defer cancel()
	if s.at == (position{}) && s.refused == (position{}) {
		// Tables that vanish under a node with rules are being restored, or this is the wrong database.
		if err := s.migrate(quick, !s.hasRules()); err != nil {
			return err
		}
	}
	switch now, err := readPosition(quick, s.pool); {
	case err != nil:
		return err
	case now == s.refused:
		return s.refusal
	case now == s.at && (s.cacheErr != nil || s.cache.Lost()):
		s.install(nil, s.Table())
		return nil
	case now == s.at:
		return nil
	}
	return s.read(ctx)
}

func (s *Source) hasRules() bool { return s.Table() != nil && s.Table().Bytes() > 0 }

// install puts a table in force, and then saves the change that led to it.
func (s *Source) install(change rules.Batch, table *rules.Table) {
	s.Publish(table)
	if s.cacheErr = s.cache.Append(change, table, 0); s.cacheErr != nil {
		s.cacheErr = fmt.Errorf("cannot save a copy of the rules: %w", s.cacheErr)
	}
}

// Close implements rules.Source.
func (s *Source) Close() error {
	closed := make(chan error, 1)
	go func() {
		s.pool.Close()
		s.reading <- struct{}{}
		defer s.reading.release()
		closed <- s.cache.Close()
	}()
	select {
	case err := <-closed:
		return err
	case <-time.After(closeTimeout): // the pool waits 15 s for a silent server, and the copy on disk is complete
		return nil
	}
}
