package clients

import (
	"context"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/ringlimit/ringlimit/bench/harness"
)

func TestMain(m *testing.M) {
	logging.Disable()
	m.Run()
}

// users returns enough names for every node of a small cluster to own some.
func users(prefix string) []string {
	names := make([]string, 40)
	for i := range names {
		names[i] = fmt.Sprint(prefix, ":", i)
	}
	return names
}

// decide sends a RATELIMIT command that must succeed.
func decide(t *testing.T, client redis.UniversalClient, args ...any) harness.Decision {
	t.Helper()
	d, err := harness.DecisionOf(client.Do(t.Context(), args...))
	harness.Check(t, err)
	return d
}

// wantUsed hits each user through the node, and checks that this makes that many hits.
func wantUsed(t *testing.T, n *harness.Node, names []string, want int64) {
	t.Helper()
	client := n.ClientFor(t)
	for _, user := range names {
		if d := decide(t, client, "RATELIMIT", user, "search", "LIMIT", 50, "1h"); d.Used() != want {
			t.Fatalf("%s at %s: got %+v, want %d used", user, n.Addr(), d, want)
		}
	}
}

// run returns the output of a program that must succeed.
func run(t *testing.T, input, program string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, harness.Need(t, program), args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &stderr
	out, err := cmd.Output()
	if err != nil || stderr.Len() > 0 {
		t.Fatalf("%s: error %v\n%s%s", cmd, err, out, &stderr)
	}
	return string(out)
}

// toolArgs returns the flags that point redis-cli or redis-benchmark at a node, and then the rest.
func toolArgs(n *harness.Node, rest ...string) []string {
	args := []string{"-p", strconv.Itoa(n.Port)}
	if n.Password != "" {
		args = append(args, "-a", n.Password)
	}
	if n.TLS != nil {
		args = append(args, "--tls", "--cacert", n.TLS.CAFile)
	}
	return append(args, rest...)
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got error %v, want one with %q", err, part)
	}
}

// wantRefusal starts a node that must exit at once, with one line that has these parts.
func wantRefusal(t *testing.T, o harness.Options, parts ...string) {
	t.Helper()
	n := harness.NewNodeFor(t, o)
	harness.Check(t, n.Launch())
	wantError(t, n.Wait(), "exit status")
	if strings.Count(n.Log(), "\n") != 1 {
		t.Errorf("want one line, got:\n%s", n.Log())
	}
	wantText(t, n.Log(), parts...)
}
