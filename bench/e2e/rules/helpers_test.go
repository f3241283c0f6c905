package rules

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/ringlimit/ringlimit/bench/harness"
	"github.com/ringlimit/ringlimit/node/rules/postgres/pgtest"
)

func wordsOf(line string) (words []any) {
	for _, word := range strings.Fields(line) {
		words = append(words, word)
	}
	return words
}

func do(t testing.TB, client *redis.Client, line string) *redis.Cmd {
	return client.Do(t.Context(), wordsOf(line)...)
}

// expect checks that a reply or an error, as Go prints it, starts with want.
func expect(t testing.TB, client *redis.Client, line, want string) {
	t.Helper()
	harness.Check(t, compare(t, client, line, want))
}

func compare(t testing.TB, client *redis.Client, line, want string) error {
	reply, err := do(t, client, line).Result()
	if err != nil {
		reply = err
	}
	if got := fmt.Sprint(reply); !strings.HasPrefix(got, want) {
		return fmt.Errorf("%s gave %s; want %s", line, got, want)
	}
	return nil
}

func await(t testing.TB, client *redis.Client, line, want string) {
	t.Helper()
	harness.Check(t, harness.Eventually(func() error { return compare(t, client, line, want) }))
}

func awaitInfo(t testing.TB, n *harness.Node, field, want string) {
	t.Helper()
	harness.Check(t, harness.Eventually(func() error {
		info, err := n.Info("rules")
		if err == nil && info[field] != want {
			err = fmt.Errorf("%s is not %q in %v", field, want, info)
		}
		return err
	}))
}

// runRules runs `ringlimit rules`, and returns all that it printed.
func runRules(t testing.TB, args ...string) (string, error) {
	out, err := exec.Command(harness.BinaryFor(t, "ringlimit"), append([]string{"rules"}, args...)...).CombinedOutput()
	return string(out), err
}

func mustRunRules(t testing.TB, args ...string) string {
	t.Helper()
	out, err := runRules(t, args...)
	if err != nil {
		t.Fatalf("%v: %v\n%s", args, err, out)
	}
	return out
}

func writeFile(t testing.TB, text string) string {
	path := filepath.Join(t.TempDir(), "rules.yaml")
	harness.Check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// sources gives the value of --rules for each kind of source, with no rules in it.
var sources = map[string]func(testing.TB) string{
	"embedded": func(testing.TB) string { return "" },
	"file":     func(t testing.TB) string { return writeFile(t, "rules: []") },
	"postgres": func(t testing.TB) string { return pgtest.Start(t).NewDatabase() },
	"pgbouncer": func(t testing.TB) string {
		server := pgtest.Start(t)
		return server.BehindPooler(server.NewDatabase())
	},
}

func from(source string) harness.Options {
	return harness.Options{Env: []string{"RINGLIMIT_RULES=" + source}}
}

// A checker is expect or await.
type checker func(t testing.TB, client *redis.Client, line, want string)
