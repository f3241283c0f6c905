package compat

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// fetch gets a page. A header is given as its name and its value.
func fetch(url string, header ...string) (status int, body string, err error) {
	request, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return 0, "", err
	}
	if len(header) > 0 {
		request.Header.Set(header[0], header[1])
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, string(text), err
}

var troubleMetric = regexp.MustCompile(`(?m)^ringlimit_(?:error_replies_total\{cause="(\w+)"\}|(unknown)_commands_total) (\d+)$`)

// trouble sums the counters behind the alerts on errors and unknown commands. It leaves out those that are 0.
func trouble(t *testing.T, nodes ...*harness.Node) map[string]int {
	t.Helper()
	counts := map[string]int{}
	for _, n := range nodes {
		_, metrics, err := fetch(n.URL("/metrics"))
		harness.Check(t, err)
		matches := troubleMetric.FindAllStringSubmatch(metrics, -1)
		if len(matches) < 2 {
			t.Fatalf("the counters are missing from:\n%s", metrics)
		}
		for _, match := range matches {
			if count, _ := strconv.Atoi(match[3]); count > 0 {
				counts[match[1]+match[2]] += count
			}
		}
	}
	return counts
}

func wantNoAlert(t *testing.T, nodes ...*harness.Node) {
	t.Helper()
	if counts := trouble(t, nodes...); len(counts) > 0 {
		t.Errorf("the nodes have counted %v", counts)
	}
}

func TestEveryErrorOfALimiterLeavesATrace(t *testing.T) {
	cluster := harness.ClusterFor(t, 2, harness.Options{})
	entry := cluster.Nodes[0]
	w, want := dial(t, entry.Addr(), "2"), map[string]int{}
	for _, key := range spreadKeys("k") {
		w.want("SET "+key+" text", "+OK")
		for cause, commands := range map[string][][]string{
			"cross_slot": {{"EVAL", "return 1", "2", key, "other"}, {"EVAL", "return redis.call('get', 'other')", "1", key}},
			"too_large":  {{"EVAL", "return ('v'):rep(1e7)", "1", key}},
			"script":     {{"EVAL", "return nil + 1", "1", key}, {"EVAL", "(", "1", key}, {"SCRIPT", "LOAD", "("}},
			"wrong_type": {{"CL.THROTTLE", key, "1", "1", "1"}},
			"other":      {{"INCR", key}, {"INCR"}, {"SELECT", "99"}, {"RATELIMIT", key, "s", "COST", "x"}},
			"auth":       {{"AUTH", "nobody", "hunter2"}, {"HELLO", "2", "AUTH", "nobody", "hunter2"}},
		} {
			for _, command := range commands {
				w.wantError("", command...)
				want[cause]++
			}
		}
		w.send([]string{"MULTI"}, []string{"INCR", key}, []string{"EXEC"})
		want["other"]++
	}
	if got := trouble(t, entry); !maps.Equal(got, want) {
		t.Errorf("the node that was asked counts %v, want %v", got, want)
	}
	wantNoAlert(t, cluster.Nodes[1])
	for cause := range want {
		harness.Check(t, entry.WaitLog(fmt.Sprintf(`"cause":%q`, cause)))
	}
	if log := entry.Log(); strings.Count(log, w.conn.LocalAddr().String()) != len(want) || strings.Contains(log, "hunter2") {
		t.Errorf("want a line for each cause that names the client, and no password:\n%s", log)
	}
}

func TestErrorsThatAScriptCatchesLeaveATrace(t *testing.T) {
	n := harness.NodeFor(t, harness.Options{})
	w := dial(t, n.Addr(), "2")
	for _, source := range []string{
		"redis.pcall('incr', 'other')", "pcall(redis.call, 'incr', 'other')", "redis.pcall('xadd', KEYS[1])",
		"redis.call('set', KEYS[1], 'text') redis.pcall('incr', KEYS[1])", // Redis refuses this too
	} {
		if got := w.do("EVAL", source+" return 1", "1", "k"); got != ":1" {
			t.Errorf("%s: got %q", source, got)
		}
	}
	if got, want := trouble(t, n), map[string]int{"cross_slot": 2, "unknown": 1}; !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if stats := w.do("INFO", "stats"); !strings.Contains(stats, "unknown_commands:1\r\nerror_replies:2\r") {
		t.Errorf("INFO gave %q", stats)
	}
}

func TestAMissingPasswordCountsOnlyForALimiter(t *testing.T) {
	n := harness.NodeFor(t, harness.Options{Password: "secret"})
	w := dial(t, n.Addr(), "2")
	w.wantError("NOAUTH", "PING")
	wantNoAlert(t, n)
	w.wantError("NOAUTH", "INCR", "k")
	if got := trouble(t, n); got["auth"] != 1 {
		t.Errorf("got %v", got)
	}
}

func TestProbesGetTheRepliesOfAnIdleRedisAndRaiseNothing(t *testing.T) {
	n := harness.NodeFor(t, harness.Options{})
	reference := harness.RedisFor(t, "redis-server", harness.Options{Args: []string{"--slowlog-log-slower-than", "-1"}})
	for _, protocol := range []string{"2", "3"} {
		ours, theirs := dial(t, n.Addr(), protocol), dial(t, reference.Addr(), protocol)
		for _, probe := range []string{
			"SLOWLOG LEN", "slowlog get 1", "SLOWLOG RESET", "LATENCY LATEST", "LATENCY HISTORY command", "LATENCY HISTOGRAM set",
			"LATENCY RESET", "PUBSUB CHANNELS nothing", "ROLE", "UNWATCH", "SUBSCRIBE __Booksleeve_MasterChanged",
		} {
			ours.want(probe, theirs.do(strings.Fields(probe)...))
		}
	}
	w := dial(t, n.Addr(), "2")
	w.wantError("NOSCRIPT", "EVALSHA", strings.Repeat("0", 40), "1", "k")
	w.wantError("NOPROTO", "HELLO", "4")
	w.wantError("unknown subcommand", "CLIENT", "MAINT_NOTIFICATIONS", "ON")
	wantNoAlert(t, n)

	w.wantError("unknown command", "SUBSCRIBE", "news")
	if got := trouble(t, n); got["unknown"] != 1 {
		t.Errorf("a real subscription: got %v", got)
	}
}
