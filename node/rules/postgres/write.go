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
func (s *Source) Update(ctx context.Context, plan func(*rules.Table) rules.Batch) error {
	return s.update(ctx, plan, false)
}

// Replace is Update for a plan that writes all the rules, and so may fill tables that were lost.
func (s *Source) Replace(ctx context.Context, plan func(*rules.Table) rules.Batch) error {
	quick, cancel := context.WithTimeout(ctx, quickTimeout)
	defer cancel()
	if err := s.migrate(quick, true); err != nil {
		return unchanged(err)
	}
	return s.update(ctx, plan, true)
}

func unchanged(err error) error { return fmt.Errorf("nothing was changed: %w", explain(err)) }

func (s *Source) update(ctx context.Context, plan func(*rules.Table) rules.Batch, whole bool) error {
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
	if err == nil {
		err = write(working, tx, progress, plan(current))
	}
	if err != nil {
		return unchanged(err)
	}
	if err := tx.Commit(working); err != nil {
		return fmt.Errorf("the change may or may not be stored: %w", explain(err))
	}
	if err := s.Refresh(ctx); err != nil {
		return fmt.Errorf("the change is stored, but not yet in force: %w", err)
	}
	return nil
}

// lock keeps other writers out, and returns what the tables hold.
func (s *Source) lock(ctx context.Context, tx pgx.Tx, whole bool) (*rules.Table, error) {
	// The tables come first, as they do in plain SQL, or a TRUNCATE would deadlock with us.
	const lock = `LOCK ringlimit_rules, ringlimit_members IN ROW EXCLUSIVE MODE; SELECT FROM ringlimit_state FOR UPDATE`
	if _, err := tx.Exec(ctx, lock); err != nil {
		return nil, err
	}
	if err := s.Refresh(ctx); !whole || !errors.Is(err, errBlank) {
		return s.Table(), err
	}
	// The tables stop being blank even if the plan has no rules for them.
	_, err := tx.Exec(ctx, `UPDATE ringlimit_state SET revision = revision + 1`)
	return new(rules.Table), err
}

func write(ctx context.Context, tx pgx.Tx, progress func(), change rules.Batch) error {
	var pending edit
	for e := range change.All() {
		progress()
		if names := e.User + " " + e.Group + " " + e.Service + " " + e.MemberOf; !utf8.ValidString(names) || strings.Contains(names, "\x00") {
			return fmt.Errorf("%s: PostgreSQL holds only names that are UTF-8 text without NUL", e.Key)
		}
		if pending.add(e); pending.rows == rowsPerTrip {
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
	put, drop, join, leave columns
	rows                   int
}

func (d *edit) add(e rules.Entry) {
	d.rows++
	switch member := e.Kind == rules.Member; {
	case member && e.Deleted:
		d.leave.add(e, "")
	case member:
		d.join.add(e, e.MemberOf)
	case e.Deleted:
		d.drop.add(e, "")
	default:
		d.put.add(e, e.Value())
	}
}

func (d *edit) send(ctx context.Context, tx pgx.Tx) error {
	var statements pgx.Batch
	d.drop.queue(&statements, `DELETE FROM ringlimit_rules r USING c
		WHERE (r.user_id, r.group_name, r.service, r.shadow) = (c.user_id, c.group_name, c.service, c.shadow)`)
	d.put.queue(&statements, `INSERT INTO ringlimit_rules (user_id, group_name, service, shadow, limits) SELECT * FROM c
		ON CONFLICT (user_id, group_name, service, shadow) DO UPDATE SET limits = excluded.limits`)
	d.leave.queue(&statements, `DELETE FROM ringlimit_members m USING c WHERE m.user_id = c.user_id`)
	d.join.queue(&statements, `INSERT INTO ringlimit_members (user_id, group_name) SELECT user_id, value FROM c
		ON CONFLICT (user_id) DO UPDATE SET group_name = excluded.group_name`)
	*d = edit{}
	return tx.SendBatch(ctx, &statements).Close()
}

// columns holds entries with distinct keys, as the arrays that one statement takes.
type columns struct {
	users, groups, services, values []string
	shadows                         []bool
}

func (c *columns) add(e rules.Entry, value string) {
	c.users, c.groups, c.services = append(c.users, e.User), append(c.groups, e.Group), append(c.services, e.Service)
	c.shadows, c.values = append(c.shadows, e.Kind == rules.Shadow), append(c.values, value)
}

// queue adds a statement that reads the entries as the table c.
func (c *columns) queue(statements *pgx.Batch, statement string) {
	const with = `WITH c (user_id, group_name, service, shadow, value) AS (
		SELECT * FROM unnest($1::text[], $2::text[], $3::text[], $4::boolean[], $5::text[])) `
	if len(c.users) > 0 {
		statements.Queue(with+statement, c.users, c.groups, c.services, c.shadows, c.values)
	}
}
