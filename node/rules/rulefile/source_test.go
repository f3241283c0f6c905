//go:build unix

package rulefile

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringlimit/ringlimit/node/rules"
)

func withLimit(n int) []byte { return fmt.Appendf(nil, "rules:\n  - limits: [%d/1s]\n", n) }

// followFile runs a test on a fake clock, with a source that has read a file in the layout of a ConfigMap.
func followFile(t *testing.T, test func(t *testing.T, path string, expect func(limit int, cause string))) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		path := filepath.Join(dir, "rules.yaml")
		swapData(t, dir, 1)
		check(t, os.Symlink("..data/rules.yaml", path))
		s, err := Open(path, 0, slog.New(slog.DiscardHandler), nil)
		check(t, err)
		go s.Run(t.Context())
		test(t, path, func(limit int, cause string) {
			t.Helper()
			time.Sleep(600 * time.Millisecond)
			synctest.Wait()
			e, _ := s.Table().Get(rules.Key{})
			if err := s.Err(); e.Value() != fmt.Sprint(limit, "/1s") || (err == nil) != (cause == "") || !strings.Contains(fmt.Sprint(err), cause) {
				t.Fatalf("has %s, error %v; want %d, error %q", e, err, limit, cause)
			}
		})
	})
}

func swapData(t *testing.T, dir string, limit int) {
	version := filepath.Join(dir, fmt.Sprint("..v", limit))
	check(t, os.Mkdir(version, 0o700))
	check(t, os.WriteFile(filepath.Join(version, "rules.yaml"), withLimit(limit), 0o600))
	check(t, os.Symlink(version, filepath.Join(dir, "..tmp")))
	check(t, os.Rename(filepath.Join(dir, "..tmp"), filepath.Join(dir, "..data")))
}

func TestEveryWayOfSaving(t *testing.T) {
	followFile(t, func(t *testing.T, path string, expect func(int, string)) {
		swapData(t, filepath.Dir(path), 2)
		expect(2, "")
		check(t, os.WriteFile(path, withLimit(30), 0o600))
		expect(30, "")
		check(t, os.WriteFile(path+"~", withLimit(40), 0o600))
		check(t, os.Rename(path+"~", path))
		expect(40, "")
	})
}

func TestBadFileLeavesTheRules(t *testing.T) {
	followFile(t, func(t *testing.T, path string, expect func(int, string)) {
		check(t, os.WriteFile(path, nil, 0o600))
		expect(1, "no rules in it")
		check(t, os.WriteFile(path, append(withLimit(2), "  - oops: 1"...), 0o600))
		expect(1, "rules.yaml: line 3: unknown field")
		check(t, os.Remove(path))
		expect(1, "no such file")
		check(t, os.WriteFile(path, withLimit(3), 0o600))
		expect(3, "")
	})
}

func TestFileBeingWrittenIsLeft(t *testing.T) {
	followFile(t, func(t *testing.T, path string, expect func(int, string)) {
		text := withLimit(2)
		stop := time.Now().Add(2 * time.Second)
		go func() {
			for ; time.Now().Before(stop); time.Sleep(200 * time.Millisecond) {
				text = append(text, "# more\n"...)
				_ = os.WriteFile(path, text, 0o600) // expect notices a failure
			}
		}()
		for range 3 {
			expect(1, "")
		}
		expect(2, "")
		if runtime.GOOS != "linux" {
			return
		}
		slow, err := os.Create(path)
		check(t, err)
		_, err = slow.Write(withLimit(3))
		check(t, err)
		expect(2, "")
		check(t, slow.Close())
		expect(3, "")
	})
}

func TestUnreadableFileIsTriedAgain(t *testing.T) {
	followFile(t, func(t *testing.T, path string, expect func(int, string)) {
		check(t, os.WriteFile(path, withLimit(2), 0o600))
		var usual syscall.Rlimit
		check(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &usual))
		func() {
			check(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: usual.Max}))
			defer func() { check(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &usual)) }()
			expect(1, "too many open files")
		}()
		expect(2, "")
	})
}
