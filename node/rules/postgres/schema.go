package postgres

import (
	"context"
	_ "embed"
	"errors"

	"github.com/jackc/pgx/v5"
)

//go:embed migrations/001.sql
var migration1 string

//go:embed migrations/002.sql
var migration2 string

//go:embed migrations/003.sql
var migration3 string

// migrations may only add: nodes of the release before keep using the same database.
var migrations = []string{migration1, migration2, migration3}

// migrationLock is the advisory lock under which one of several starting nodes migrates.
const migrationLock = 0x72696e676c696d69

// None of these states of the database means "no rules".
var (
	errSchemaGone = errors.New(
		"the ringlimit tables are missing from the database; restore them, or run `ringlimit rules apply` to make them anew")
	errIncomplete = errors.New("the ringlimit tables are incomplete, or their triggers are missing or disabled; " +
		"finish restoring them, or drop them all and run `ringlimit rules apply`")
	errBlank = errors.New("the ringlimit tables were made anew and are empty; restore them, or run `ringlimit rules apply`")
)

var errDeaf = errors.New("changes made with session_replication_role = replica would go unseen; " +
	"as the tables' owner, run SELECT ringlimit_enable_replica_triggers()")

// enableReplicaTriggers mends errDeaf. It waits for writers, so it must not run inside a write.
func (s *Source) enableReplicaTriggers(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, quickTimeout)
	defer cancel()
	return pgx.BeginTxFunc(ctx, s.pool, bounded("READ COMMITTED"), func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, `SELECT ringlimit_enable_replica_triggers()`)
		return err
	})
}

// migrate brings the schema up to date. It changes nothing in a schema that is current or newer.
func (s *Source) migrate(ctx context.Context, mayCreate bool) error {
	return pgx.BeginTxFunc(ctx, s.pool, bounded("READ COMMITTED"), func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock($1)`, int64(migrationLock)); err != nil {
			return err
		}
		version, err := schemaVersion(ctx, tx)
		if err != nil || version >= len(migrations) {
			return err
		}
		if version == 0 && !mayCreate {
			return errSchemaGone
		}
		for _, script := range migrations[version:] {
			if _, err := tx.Exec(ctx, script); err != nil {
				return err
			}
		}
		_, err = tx.Exec(ctx, `UPDATE ringlimit_state SET schema_version = $1`, len(migrations))
		return err
	})
}

func schemaVersion(ctx context.Context, tx pgx.Tx) (version int, err error) {
	// Unlike to_regclass, a query of the catalog sees a table that was made while this node waited for the lock.
	const exists = `SELECT EXISTS (
		SELECT FROM pg_tables WHERE tablename = 'ringlimit_state' AND schemaname = ANY (current_schemas(false)))`
	var found bool
	if err := tx.QueryRow(ctx, exists).Scan(&found); err != nil || !found {
		return 0, err
	}
	err = tx.QueryRow(ctx, `SELECT schema_version FROM ringlimit_state`).Scan(&version)
	return version, err
}
