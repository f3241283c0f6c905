package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"

	"github.com/ringlimit/ringlimit/node/rules"
)

// Update implements rules.Source. It holds the lock that every writer's trigger takes, so plan sees the very rules
// that its change is made to.
func (s *Source) Update(ctx context.Context, plan rules.Plan) error {
	return s.update(ctx, plan, false)
}

// Replace is Update for a plan that writes all the rules, and so may fill tables that were lost.
func (s *Source) Replace(ctx context.Context, plan rules.Plan) error {
	quick, cancel := context.WithTimeout(ctx, quickTimeout)
	defer cancel()
	if err := s.migrate(quick, true); err != nil {
		return unchanged(err)
	}
	return s.update(ctx, plan, true)
}

func unchanged(err error) error {
	if isViolation(err) {
		return fmt.Errorf("%w: %w", rules.ErrRefused, err)
	}
	return fmt.Errorf("nothing was changed: %w", explain(err))
}

func (s *Source) update(ctx context.Context, plan rules.Plan, whole bool) error {
	quick, cancel := context.WithTimeout(ctx, quickTimeout)
	defer cancel()
	if err := s.writing.take(quick); err != nil {
		return unchanged(err)
	}
	defer s.writing.release()
	tx, err := s.pool.BeginTx(quick, bounded("READ COMMITTED"))
	if err != nil {
		return unchanged(err)
	}
	working, progress, stop := untilStalled(ctx)
	defer stop()
	defer func() { _ = tx.Rollback(working) }()
	current, err := s.lock(working, tx, whole)
	if err != nil {
		return unchanged(err)
	}
	change, err := plan(current)
	if err != nil {
		return err
	}
	if whole { // the plan has not seen the rows that are held back
		change = rules.Append(change, s.heldBack().besides(change).asIn(current))
	}
	if err := write(working, tx, progress, change); err != nil {
		return unchanged(err)
	}
	if err := tx.Commit(working); isViolation(err) {
		return unchanged(err)
	} else if err != nil {
		return fmt.Errorf("the change may or may not be stored: %w", explain(err))
	}
	err = s.Refresh(ctx)
	if held := s.heldBack(); err == nil && len(held.besides(change)) < len(held) {
		err = held.err()
	}
	if err != nil {
		return fmt.Errorf("the change is stored, but not yet in force: %w", err)
	}
	return nil
}

// lock keeps other writers out, and returns what the tables hold.
func (s *Source) lock(ctx context.Context, tx pgx.Tx, whole bool) (*rules.Table, error) {
	// The tables come first, as they do in plain SQL, or a TRUNCATE would deadlock with us.
	const lock = `LOCK ` + allTables + ` IN ROW EXCLUSIVE MODE; SELECT FROM ringlimit_state FOR UPDATE`
	if _, err := tx.Exec(ctx, lock); err != nil {
		return nil, err
	}
	if err := s.Refresh(ctx); !whole || !errors.Is(err, errBlank) {
		return s.Table(), err
	}
	// This counts as a revision, so the tables stop being blank even if the plan has no rules for them.
	_, err := tx.Exec(ctx, `DELETE FROM ringlimit_policy_rules; DELETE FROM ringlimit_attribute_rules;
		DELETE FROM ringlimit_policies; DELETE FROM ringlimit_profiles; DELETE FROM ringlimit_names`)
	return new(rules.Table), err
}

func write(ctx context.Context, tx pgx.Tx, progress func(), change rules.Batch) error {
	var pending edit
	for e := range change.All() {
		progress()
		names := e.User + " " + e.Group + " " + e.Service + " " + e.MemberOf
		for _, value := range (e.With + e.Profile).All() {
			names += " " + value
		}
		if !utf8.ValidString(names) || strings.Contains(names, "\x00") {
			return fmt.Errorf("%s: %w", e.Key, errNotText)
		}
		pending.add(e)
		if pending.rows == rowsPerTrip {
			if err := pending.send(ctx, tx); err != nil {
				return err
			}
		}
	}
	return pending.send(ctx, tx)
}

// rowsPerTrip bounds the memory of a large write.
const rowsPerTrip = 20_000

// An edit is entries waiting to be written.
type edit struct {
	put, drop [tables]columns
	rows      int
}

func (d *edit) add(e rules.Entry) {
	d.rows++
	if e.Deleted {
		d.drop[tableOf(e.Key)].add(e)
	} else {
		d.put[tableOf(e.Key)].add(e)
	}
}

func (d *edit) send(ctx context.Context, tx pgx.Tx) error {
	var statements pgx.Batch
	for table, write := range writes {
		d.drop[table].queue(&statements, write.drop)
		d.put[table].queue(&statements, write.put)
	}
	*d = edit{}
	return tx.SendBatch(ctx, &statements).Close()
}
