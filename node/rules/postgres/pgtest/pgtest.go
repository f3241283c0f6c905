//go:build unix

// Package pgtest runs a PostgreSQL server for a test, in a temporary folder and on a Unix socket.
package pgtest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

// Password is in every URL, so that tests can look for it where it must not be.
const Password = "s3cret-pg-password"

const nobody = 65534 // PostgreSQL refuses to run as root

// A Server lasts until its test ends.
type Server struct {
	t         testing.TB
	bin, dir  string
	process   *exec.Cmd
	databases atomic.Int32
}

// Start makes and starts a server. Without PostgreSQL it skips the test, or fails it when CI=true.
func Start(t testing.TB) *Server {
	t.Helper()
	bin, _ := exec.Command("pg_config", "--bindir").Output()
	initdb := need(t, "PostgreSQL, with pg_config on PATH", filepath.Join(strings.TrimSpace(string(bin)), "initdb"))
	s := &Server{t: t, bin: filepath.Dir(initdb)}
	var err error
	s.dir, err = os.MkdirTemp("/tmp", "ringlimit-pg-") // a socket's path must be short
	s.check(err)
	t.Cleanup(func() {
		s.Kill()
		s.check(os.RemoveAll(s.dir))
	})
	if os.Getuid() == 0 {
		s.check(os.Chown(s.dir, nobody, nobody))
	}
	if out, err := s.command("initdb", "--no-sync", "--no-locale", "-E", "UTF8", "-A", "trust", "-U", "ringlimit").CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, out)
	}
	s.Restart()
	return s
}

// need returns the first of some programs that exists.
func need(t testing.TB, what string, programs ...string) string {
	for _, program := range programs {
		if path, err := exec.LookPath(program); err == nil {
			return path
		}
	}
	if os.Getenv("CI") == "true" {
		t.Fatal("this test needs " + what)
	}
	t.Skip("this test needs " + what)
	return ""
}

func (s *Server) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *Server) command(program string, args ...string) *exec.Cmd {
	return s.unprivileged(filepath.Join(s.bin, program), append(args, "-D", "data")...)
}

func (s *Server) unprivileged(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = s.dir
	if os.Getuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	return cmd
}

// Restart starts a server that is not running, and waits until it answers.
func (s *Server) Restart() {
	s.t.Helper()
	s.process = s.command("postgres", "-h", "", "-p", "5432", "-k", s.dir, "-F",
		"-c", "wal_level=logical", "-c", "wal_retrieve_retry_interval=100ms")
	s.check(s.process.Start())
	s.await(s.url("postgres"))
}

func (s *Server) await(url string) {
	s.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		if err := Exec(url, "SELECT"); err == nil || time.Now().After(deadline) {
			s.check(err)
			return
		}
	}
}

// Kill ends every process of the server at once, as a crash does.
func (s *Server) Kill() {
	if s.process != nil && s.process.Process != nil {
		s.check(s.process.Process.Signal(syscall.SIGQUIT))
		_ = s.process.Wait() // any exit status will do
	}
	s.process = nil
}

// Freeze stops the server and its sessions without closing their connections, until thaw is called or the test ends.
func (s *Server) Freeze() (thaw func()) {
	s.t.Helper()
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, s.url("postgres"))
	s.check(err)
	defer conn.Close(ctx)
	s.check(s.process.Process.Signal(syscall.SIGSTOP)) // first, so that no session starts later
	rows, _ := conn.Query(ctx, `SELECT pid FROM pg_stat_activity WHERE pid <> pg_backend_pid()`)
	pids, err := pgx.CollectRows(rows, pgx.RowTo[int])
	signal := func(sig syscall.Signal) {
		for _, pid := range append(pids, s.process.Process.Pid) {
			_ = syscall.Kill(pid, sig) // a session may have ended
		}
	}
	thaw = sync.OnceFunc(func() { signal(syscall.SIGCONT) })
	s.t.Cleanup(thaw)
	s.check(err)
	signal(syscall.SIGSTOP)
	return thaw
}

// NewDatabase returns the URL of a new, empty database.
func (s *Server) NewDatabase() string {
	s.t.Helper()
	name := fmt.Sprintf("test%d", s.databases.Add(1))
	s.check(Exec(s.url("postgres"), "CREATE DATABASE "+name))
	return s.url(name)
}

func (s *Server) url(database string) string {
	return fmt.Sprintf("postgres://ringlimit:%s@/%s?host=%s&port=5432", Password, database, s.dir)
}

// Exec runs statements on a connection of their own.
func Exec(url, sql string) error {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, sql)
	return err
}
