package routes

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"
)

func TestReloadKeepsTheLastGoodRoutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "routes.yaml")
		write := func(text string) error { return os.WriteFile(path, []byte(text), 0o600) }
		if err := write("routes: [{service: one}]"); err != nil {
			t.Fatal(err)
		}
		source, err := Open(path, Defaults{})
		if err != nil {
			t.Fatal(err)
		}
		go source.Run(t.Context(), func(error) {})
		after := func(err error, polls time.Duration, service string, stale bool) {
			t.Helper()
			time.Sleep(polls * 300 * time.Millisecond)
			synctest.Wait()
			if got := serviceOf(source.Current(), "", "GET", "/"); err != nil || got != service || (source.Err() != nil) != stale {
				t.Fatalf("got %s, stale %v, error %v; want %s, stale %v", got, source.Err(), err, service, stale)
			}
		}
		after(write("routes: [{service: partial}]"), 1, "one", false)
		after(write("routes: [{service: two}]"), 2, "two", false)
		after(write("routes: [{"), 2, "two", true)
		after(write("routes: [{service: two}]"), 2, "two", false)
		after(write(""), 2, "two", true)
		after(write("routes: [{service: three}]"), 2, "three", false)
		after(os.Remove(path), 2, "three", true)
		after(write("routes: []"), 2, DefaultService, false)
	})
}
