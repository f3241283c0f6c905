package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/ringlimit/ringlimit/node/rules"
)

var errTooLarge = errors.New("the tables are too large")

// A position is a state of the tables.
type position struct {
	history               string // revisions compare only within one run of one server, on one set of tables
	revision, loggedAfter int64
	deaf                  bool // the triggers for replica sessions would not fire in them
}

// follows reports whether the log leads from earlier to p.
func (p position) follows(earlier position) bool {
	return p.history == earlier.history && p.loggedAfter <= earlier.revision && earlier.revision <= p.revision
}

type rowQuerier interface {
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// readPosition finds no row unless all 31 triggers for ordinary sessions are at work, and the 14 for replica
// sessions are there. A restore adds them last, after rows that no revision counts, so their versions are part of the history.
func readPosition(ctx context.Context, db rowQuerier) (p position, err error) {
	const query = `
		SELECT concat_ws(' ', extract(epoch FROM pg_postmaster_start_time()), s.tableoid, t.versions), revision, logged_after, deaf
		FROM ringlimit_state s, (
			SELECT string_agg(xmin::text, ' ' ORDER BY oid) AS versions, bool_or(replica AND tgenabled IN ('O', 'D')) AS deaf
			FROM pg_trigger, LATERAL (SELECT tgfoid = to_regproc('ringlimit_replica_change') AS replica) r
			WHERE tgrelid IN (to_regclass('ringlimit_rules'), to_regclass('ringlimit_members'),
					to_regclass('ringlimit_policies'), to_regclass('ringlimit_policy_rules'),
					to_regclass('ringlimit_attribute_rules'), to_regclass('ringlimit_profiles'), to_regclass('ringlimit_names'))
				AND (replica OR tgenabled IN ('O', 'A')
					AND tgfoid IN (to_regproc('ringlimit_begin_change'), to_regproc('ringlimit_log_change'),
						to_regproc('ringlimit_log_attribute_change')))
			HAVING count(*) >= 45) t`
	err = db.QueryRow(ctx, query).Scan(&p.history, &p.revision, &p.loggedAfter, &p.deaf)
	return p, err
}

// A snapshot is what one read has found.
type snapshot struct {
	at      position
	whole   bool // it has all the rows, and not only those that changed
	entries rules.Batch
	bad     heldBack
}

// read installs the rules of one snapshot of the database.
func (s *Source) read(ctx context.Context) error {
	found, err := s.fetch(ctx)
	if err == nil {
		err = s.accept(found)
	}
	if isRefusal(err) {
		s.refused, s.refusal = found.at, err
	}
	return err
}

func (s *Source) accept(found snapshot) error {
	if found.at.revision == 0 && isBlank(found.entries) && s.hasRules() {
		return errBlank
	}
	table, change, held := cmp.Or(s.Table(), new(rules.Table)), found.entries, found.bad
	if found.whole {
		change = table.Diff(rules.NewTable(change), rules.Kinds...)
	}
	if err := s.room.Admit(table, change); err != nil {
		return fmt.Errorf("%w: %w", errTooLarge, err)
	}
	held.holdDeletions(table, change, s.heldBack())
	next, change := table.With(rules.Append(change, held.asIn(table)))
	held.holdPolicies(table, next)
	next, undone := next.With(held.asIn(table))
	s.held.Store(&held)
	s.install(rules.Append(change, undone), next)
	s.at, s.refused = found.at, position{}
	s.hasRead.Store(true)
	return nil
}

// isBlank leaves out the later tables, which may have outlived the first two.
func isBlank(all rules.Batch) bool {
	for e := range all.All() {
		if tableOf(e.Key) < policyRulesTable {
			return false
		}
	}
	return true
}

// isRefusal is true of the errors about what the tables hold, which last until they change.
func isRefusal(err error) bool { return errors.Is(err, errTooLarge) || errors.Is(err, errBlank) }

// fetch returns the rows that changed since the last read or, if those would not do, all of them.
func (s *Source) fetch(ctx context.Context) (found snapshot, err error) {
	ctx, progress, stop := untilStalled(ctx)
	defer stop()
	found.bad = heldBack{}
	inForceBytes := cmp.Or(s.Table(), new(rules.Table)).Bytes()
	err = pgx.BeginTxFunc(ctx, s.pool, bounded("REPEATABLE READ READ ONLY"), func(tx pgx.Tx) (err error) {
		// TRUNCATE empties a table even for older snapshots, so keep it out before taking ours.
		if _, err = tx.Exec(ctx, `LOCK `+allTables+` IN ACCESS SHARE MODE`); err != nil {
			return err
		}
		if found.at, err = readPosition(ctx, tx); err != nil {
			return err
		}
		found.whole = !found.at.follows(s.at) || len(s.heldBack()) > 0
		var r row
		_, err = pgx.ForEachRow(s.query(ctx, tx, &found), r.targets(), func() error {
			progress()
			found.add(&r)
			if err := s.room.Check(len(found.entries)); err != nil && len(found.entries) > inForceBytes {
				return fmt.Errorf("%w: %w", errTooLarge, err)
			}
			return nil
		})
		return err
	})
	return found, err
}

// query leaves its error in the rows.
func (s *Source) query(ctx context.Context, tx pgx.Tx, found *snapshot) (rows pgx.Rows) {
	if found.whole {
		rows, _ = tx.Query(ctx, selectAll)
	} else {
		rows, _ = tx.Query(ctx, selectChanged, s.at.revision, found.at.revision)
	}
	return rows
}

func (s *snapshot) add(r *row) {
	if e, err := r.entry(); err == nil {
		s.entries.Add(e)
	} else if !e.Deleted {
		s.bad[e.Key] = err
	}
}
