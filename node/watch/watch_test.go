package watch

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestFolderIsFollowed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		s, err := Open(func() (all string, err error) {
			paths, _ := filepath.Glob(filepath.Join(dir, "*"))
			for _, path := range paths {
				text, _ := os.ReadFile(path)
				all += string(text)
			}
			if strings.Contains(all, "!") {
				return "", errors.New("bad")
			}
			return all, nil
		}, dir)
		if err != nil {
			t.Fatal(err)
		}
		reports := make(chan error, 100)
		go s.Run(t.Context(), func(err error) { reports <- err })
		after := func(err error, want string) {
			t.Helper()
			time.Sleep(3 * time.Second)
			if got := fmt.Sprint(s.Current(), " ", s.Err(), " ", len(reports)); err != nil || got != want {
				t.Fatalf("value, error and reports are %q, %v; want %q", got, err, want)
			}
		}
		write := func(name, text string) error { return os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600) }
		after(write("a", "1"), "1 <nil> 1")
		after(write("b", "2"), "12 <nil> 2")
		after(write("a", "!!"), "12 bad 3")
		after(os.Remove(filepath.Join(dir, "a")), "2 <nil> 4")
	})
}
