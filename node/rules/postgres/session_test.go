//go:build unix

package postgres

import (
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/postgres/pgtest"
)

// openImpatient returns a source that has read a new database, and gives up on a stall after a second.
func openImpatient(t *testing.T, server *pgtest.Server) (s *Source, url string) {
	usual := stallTimeout
	stallTimeout = time.Second
	t.Cleanup(func() { stallTimeout = usual })
	url = server.NewDatabase()
	s, err := Open(url, t.TempDir(), 0, slog.New(slog.DiscardHandler), nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	awaitRules(t, s, 0)
	return s, url
}

func awaitRules(t *testing.T, s *Source, want int) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); s.Refresh(t.Context()) != nil; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal(s.Err())
		}
	}
	if got := s.Table().Count(rules.Enforced); got != want {
		t.Fatalf("%d rules; want %d", got, want)
	}
}

// interruptWrite calls interrupt while a write holds its lock. On a busy machine a write may time out before that.
func interruptWrite(t *testing.T, s *Source, interrupt func()) (err error) {
	for range 20 {
		reached := false
		err = s.Update(t.Context(), func(*rules.Table) (rules.Batch, error) {
			reached = true
			interrupt()
			return rules.BatchOf(rules.Entry{}), nil
		})
		if reached {
			return err
		}
	}
	t.Fatal(err)
	return nil
}

const insertRule = `INSERT INTO ringlimit_rules (service, limits) VALUES ('s', '1/s')`

func TestSilence(t *testing.T) {
	server := pgtest.Start(t)
	t.Run("of the server in the middle of a write", func(t *testing.T) {
		s, url := openImpatient(t, server)
		var thaw func()
		err := interruptWrite(t, s, func() { thaw = server.Freeze() })
		if !errors.Is(err, errSilent) || !errors.Is(s.Refresh(t.Context()), errSilent) {
			t.Errorf("the write gave %v, and the health is %v", err, s.Err())
		}
		thaw()
		if err := pgtest.Exec(url, insertRule); err != nil {
			t.Fatal(err)
		}
		awaitRules(t, s, 1)
	})
	t.Run("of a node that holds the writers' lock", func(t *testing.T) {
		s, url := openImpatient(t, server)
		err := interruptWrite(t, s, func() {
			if err := pgtest.Exec(url, `SET lock_timeout = '30s'; `+insertRule); err != nil {
				t.Errorf("an editor is locked out: %v", err)
			}
		})
		if err == nil {
			t.Error("the write went on without its lock")
		}
		awaitRules(t, s, 1)
	})
}
