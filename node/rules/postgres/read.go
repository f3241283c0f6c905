package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/ringlimit/ringlimit/node/rules"
)

var errBadRow = errors.New("bad row")

// A position is a state of the tables.
type position struct {
	history               string // revisions compare only within one run of one server, on one set of tables
	revision, loggedAfter int64
}

// follows reports whether the log leads from earlier to p.
func (p position) follows(earlier position) bool {
	return p.history == earlier.history && p.loggedAfter <= earlier.revision && earlier.revision <= p.revision
}

type rowQuerier interface {
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// readPosition finds no row unless all sixteen triggers are at work. A restore adds them last, after rows that no revision
// counts, so their versions are part of the history.
func readPosition(ctx context.Context, db rowQuerier) (p position, err error) {
	const query = `
		SELECT concat_ws(' ', extract(epoch FROM pg_postmaster_start_time()), s.tableoid, t.versions), revision, logged_after
		FROM ringlimit_state s, (
			SELECT string_agg(xmin::text, ' ' ORDER BY oid) AS versions FROM pg_trigger
			WHERE tgrelid IN (to_regclass('ringlimit_rules'), to_regclass('ringlimit_members'),
					to_regclass('ringlimit_policies'), to_regclass('ringlimit_policy_rules')) AND tgenabled <> 'D'
				AND tgfoid IN (to_regproc('ringlimit_begin_change'), to_regproc('ringlimit_log_change'))
			HAVING count(*) >= 16) t`
	err = db.QueryRow(ctx, query).Scan(&p.history, &p.revision, &p.loggedAfter)
	return p, err
}

// read installs the rules of one snapshot of the database.
func (s *Source) read(ctx context.Context) error {
	now, entries, err := s.fetch(ctx)
	if err == nil {
		err = s.accept(now, entries)
	}
	if isRefusal(err) {
		s.refused, s.refusal = now, err
	}
	return err
}

func (s *Source) accept(now position, change rules.Batch) error {
	if now.revision == 0 && isBlank(change) && s.hasRules() {
		return errBlank
	}
	table := cmp.Or(s.Table(), new(rules.Table))
	if !now.follows(s.at) {
		change = table.Diff(rules.NewTable(change), rules.Definition, rules.Enforced, rules.Shadow, rules.Member)
	}
	table, change = table.With(change)
	if err := table.Check(); err != nil {
		return fmt.Errorf("%w: %w; mend it in SQL", errBadRow, err)
	}
	s.install(change, table)
	s.at, s.refused = now, position{}
	return nil
}

// isBlank leaves out the policies' tables, which may have outlived the others.
func isBlank(all rules.Batch) bool {
	for e := range all.All() {
		if tableOf(e.Key) < policyRulesTable {
			return false
		}
	}
	return true
}

// isRefusal is true of the errors about what the tables hold, which last until they change.
func isRefusal(err error) bool { return errors.Is(err, errBadRow) || errors.Is(err, errBlank) }

// fetch returns the rows that changed since the last read or, if the log does not lead from there, all of them.
func (s *Source) fetch(ctx context.Context) (now position, entries rules.Batch, err error) {
	ctx, progress, stop := untilStalled(ctx)
	defer stop()
	err = pgx.BeginTxFunc(ctx, s.pool, bounded("REPEATABLE READ READ ONLY"), func(tx pgx.Tx) (err error) {
		// TRUNCATE empties a table even for older snapshots, so keep it out before taking ours.
		if _, err = tx.Exec(ctx, `LOCK `+allTables+` IN ACCESS SHARE MODE`); err != nil {
			return err
		}
		if now, err = readPosition(ctx, tx); err != nil {
			return err
		}
		if now.follows(s.at) {
			entries, err = queryEntries(ctx, tx, progress, selectChanged, s.at.revision, now.revision)
		} else {
			entries, err = queryEntries(ctx, tx, progress, selectAll)
		}
		return err
	})
	return now, entries, err
}

func queryEntries(ctx context.Context, tx pgx.Tx, progress func(), query string, args ...any) (entries rules.Batch, err error) {
	rows, _ := tx.Query(ctx, query, args...) // ForEachRow returns the error
	var r row
	_, err = pgx.ForEachRow(rows, r.targets(), func() error {
		progress()
		e, err := r.entry()
		if err != nil {
			return fmt.Errorf("%w (%s): %w; mend it in SQL", errBadRow, e.Key, err)
		}
		entries.Add(e)
		return nil
	})
	return entries, err
}
