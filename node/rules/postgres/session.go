package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// quickTimeout bounds connecting, polling and waiting for a lock.
const quickTimeout = 3 * time.Second

// stallTimeout is how long the node and the server wait for each other inside a transaction. Tests shorten it.
var stallTimeout = 20 * time.Second

// bounded begins a transaction that the server ends if this node goes silent. Its locks would otherwise stop the
// other nodes and every editor until TCP gave up, which takes hours.
func bounded(mode string) pgx.TxOptions {
	return pgx.TxOptions{BeginQuery: fmt.Sprintf(
		"BEGIN ISOLATION LEVEL %s; SET LOCAL lock_timeout = %d; SET LOCAL idle_in_transaction_session_timeout = %d",
		mode, quickTimeout.Milliseconds(), stallTimeout.Milliseconds())}
}

// untilStalled returns a context for work of any size, which ends once progress goes uncalled for stallTimeout.
func untilStalled(parent context.Context) (ctx context.Context, progress, stop func()) {
	ctx, cancel := context.WithCancel(parent)
	timer := time.AfterFunc(stallTimeout, cancel)
	return ctx, func() { timer.Reset(stallTimeout) }, func() { timer.Stop(); cancel() }
}

var (
	errSilent  = errors.New("PostgreSQL is not answering")
	errLocked  = errors.New("another transaction in PostgreSQL holds the ringlimit tables")
	errNotText = errors.New("PostgreSQL holds only names that are UTF-8 text without NUL")
)

// isViolation is true of an error about what a row holds.
func isViolation(err error) bool {
	const dataException, constraintViolation = "22", "23"
	if reported, ok := errors.AsType[*pgconn.PgError](err); ok {
		return strings.HasPrefix(reported.Code, dataException) || strings.HasPrefix(reported.Code, constraintViolation)
	}
	return errors.Is(err, errNotText)
}

// explain puts the driver's errors in an operator's terms.
func explain(err error) error {
	const lockNotAvailable, undefinedTable = "55P03", "42P01"
	var code string
	if reported, ok := errors.AsType[*pgconn.PgError](err); ok {
		code = reported.Code
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		return errSilent
	case code == lockNotAvailable:
		return errLocked
	case code == undefinedTable, errors.Is(err, pgx.ErrNoRows):
		return errIncomplete
	}
	return err
}
