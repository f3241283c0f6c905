package clients

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// onTerminal runs redis-cli on a pseudo-terminal, where it gives hints and does not buffer.
// The file it returns is the keyboard.
func onTerminal(t *testing.T, n *harness.Node, flags ...string) (*harness.Process, *os.File) {
	harness.Need(t, "redis-cli")
	fifo := filepath.Join(t.TempDir(), "keyboard")
	run(t, "", "mkfifo", fifo)
	keyboard, err := os.OpenFile(fifo, os.O_RDWR, 0)
	harness.Check(t, err)
	t.Cleanup(func() { keyboard.Close() })
	if !strings.Contains(run(t, "", "script", "--version"), "util-linux") {
		harness.Missing(t, "script from util-linux")
	}
	return harness.ProcessFor(t, harness.Command{
		Args: []string{"sh", "-c", `exec script -qfc "stty cols 250; exec redis-cli $1" /dev/null <"$0"`, fifo, strings.Join(toolArgs(n, flags...), " ")},
		Env:  []string{"TERM=xterm", "REDISCLI_HISTFILE=/dev/null", "REDISCLI_RCFILE=/dev/null"},
	}), keyboard
}

func TestRedisCLIGivesHints(t *testing.T) {
	t.Parallel()
	n := harness.NodeFor(t, harness.Options{})
	cli, keyboard := onTerminal(t, n)
	harness.Check(t, cli.WaitLog(n.Addr()+">"))
	for _, step := range []struct{ typed, shown string }{
		{"RATELIMIT ", "user service"},
		{"alice search ", "[COST "},
		{"\r", "(integer) 99"},
	} {
		_, err := keyboard.WriteString(step.typed)
		harness.Check(t, err)
		harness.Check(t, cli.WaitLog(step.shown))
	}
}

func TestRedisCLIStat(t *testing.T) {
	t.Parallel()
	n := harness.NodeFor(t, harness.Options{})
	names := users("stat")
	wantUsed(t, n, names, 1)
	cli, _ := onTerminal(t, n, "--stat", "-i", "0.05")
	row := regexp.MustCompile(fmt.Sprintf(`(?m)^%d +[\d.]+[BKMG] +[1-9]\d* +0 +[1-9]\d* \(\+\d+\) +[1-9]`, len(names)))
	harness.Check(t, cli.WaitFor(func() error {
		if !row.MatchString(cli.Log()) {
			return fmt.Errorf("no row like %s", row)
		}
		return nil
	}))
}

func TestRedisCLIPipe(t *testing.T) {
	t.Parallel()
	n := harness.NodeFor(t, harness.Options{})
	input := strings.Repeat("RATELIMIT alice search LIMIT 1000000 1h\r\n", 50_000)
	wantText(t, run(t, input, "redis-cli", toolArgs(n, "--pipe")...), "errors: 0, replies: 50000")
	wantTotal(t, n, "alice", 50_000)
}

func TestRedisBenchmark(t *testing.T) {
	t.Parallel()
	for name, o := range map[string]harness.Options{
		"plain":             {},
		"TLS with password": {Password: "sesame", TLS: harness.CertificatesFor(t)},
	} {
		t.Run(name, func(t *testing.T) {
			n := harness.NodeFor(t, o)
			wantText(t, run(t, "", "redis-benchmark", toolArgs(n, "-q", "-n", "500", "-t", "ping")...), "PING_INLINE", "PING_MBULK")
			run(t, "", "redis-benchmark", toolArgs(n, "-q", "-n", "2000", "RATELIMIT", "alice", "search", "LIMIT", "1000000", "1h")...)
			wantTotal(t, n, "alice", 2000)
		})
	}
}

// wantTotal checks a user's hits in the hour under a limit of a million.
func wantTotal(t *testing.T, n *harness.Node, user string, want int64) {
	t.Helper()
	if d := decide(t, n.ClientFor(t), "RATELIMIT.PEEK", user, "search", "LIMIT", 1_000_000, "1h"); d.Used() != want {
		t.Errorf("%s has %d hits, want %d", user, d.Used(), want)
	}
}
