package compat

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// spreadKeys are enough for every node of a small cluster to own some.
func spreadKeys(prefix string) (keys []string) {
	for i := range 60 {
		keys = append(keys, prefix+strconv.Itoa(i))
	}
	return keys
}

func (w *wire) wantForEach(prefix, command, reply string) {
	w.t.Helper()
	for _, key := range spreadKeys(prefix) {
		w.want(fmt.Sprintf(command, key), reply)
	}
}

func TestScriptsAndValuesOutliveTheirNodes(t *testing.T) {
	cluster := harness.ClusterFor(t, 2, harness.Options{})
	first := dial(t, cluster.Nodes[0].Addr(), "2")
	sha := first.do("SCRIPT", "LOAD", "return redis.call('incr', KEYS[1])")[1:]
	count, take := "EVALSHA "+sha+" 1 %s", "CL.THROTTLE %s 9 1 1000000"
	first.wantForEach("n", count, ":1")
	first.wantForEach("b", take, "*5 :0 :10 :9 :-1 :1000000")

	harness.Check(t, cluster.Grow(1))
	crash(t, cluster, cluster.Nodes[0])
	late := dial(t, cluster.Nodes[2].Addr(), "2")
	late.wantForEach("n", "EVALSHA "+strings.ToUpper(sha)+" 1 %s", ":2")

	harness.Check(t, cluster.WaitSettled())
	harness.Check(t, cluster.Nodes[1].Restart())
	harness.Check(t, cluster.WaitSettled())
	restarted := dial(t, cluster.Nodes[1].Addr(), "2")
	restarted.wantForEach("n", count, ":3")
	for _, key := range spreadKeys("b") {
		if got := restarted.do(strings.Fields(fmt.Sprintf(take, key))...); !strings.HasPrefix(got, "*5 :0 :10 :8 :-1 ") {
			t.Fatalf("bucket %s: got %q, want 8 remaining", key, got)
		}
	}

	restarted.want("SCRIPT FLUSH", "+OK")
	late.want("SCRIPT EXISTS "+sha, "*1 :0")
	late.wantError("NOSCRIPT", "EVALSHA", sha, "1", "n1")
}

func TestValuesComeBackFromTheSnapshot(t *testing.T) {
	n := harness.NodeFor(t, harness.Options{})
	w, long := dial(t, n.Addr(), "2"), strings.Repeat("k", 1500)
	w.want("SET lasting v", "+OK")
	w.want("INCREX "+long+" BYINT 7 EX 100000", "*2 :7 :7")
	harness.Check(t, n.Restart())
	w = dial(t, n.Addr(), "2")
	w.want("MGET lasting "+long, "*2 $v $7")
	w.want("TTL lasting", ":-1")
	w.want("EXPIRE "+long+" 100010 GT", ":1")
	w.want("EXPIRE "+long+" 99000 GT", ":0")
}

func TestCommandsOnOneSlotAreAtomic(t *testing.T) {
	cluster := harness.ClusterFor(t, 3, harness.Options{})
	script := redis.NewScript("redis.call('incr', KEYS[1]) return redis.call('incr', KEYS[2])")
	const rounds = 200
	keys := []string{"{t}a", "{t}b"}
	var clients sync.WaitGroup
	for _, n := range slices.Concat(cluster.Nodes, cluster.Nodes) {
		client := n.ClientFor(t)
		clients.Go(func() {
			for range rounds {
				pipe := client.TxPipeline()
				a, b := pipe.Incr(t.Context(), keys[0]), pipe.Incr(t.Context(), keys[1])
				_, err := pipe.Exec(t.Context())
				ran := script.Run(t.Context(), client, keys)
				both := client.MGet(t.Context(), keys...).Val()
				if err != nil || ran.Err() != nil || a.Val() != b.Val() || len(both) != 2 || both[0] != both[1] {
					t.Errorf("the counters parted: %v, %v, %v, %v", a, b, ran, both)
					return
				}
			}
		})
	}
	clients.Wait()
	dial(t, cluster.Nodes[0].Addr(), "2").want("GET {t}b", "$"+strconv.Itoa(2*rounds*6))
}

func TestRedirectModeStillFansOut(t *testing.T) {
	cluster := harness.ClusterFor(t, 2, harness.Options{Args: []string{"--cluster-redirect"}})
	w, keys := dial(t, cluster.Nodes[0].Addr(), "2"), spreadKeys("k")
	client, moved := target{addr: cluster.Nodes[0].Addr(), cluster: true}.client(t), 0
	for _, key := range keys {
		harness.Check(t, client.Set(t.Context(), key, 1, 0).Err())
		if strings.HasPrefix(w.do("GET", key), "-MOVED") {
			moved++
		}
	}
	if moved == 0 || moved == len(keys) {
		t.Errorf("%d of %d keys were MOVED", moved, len(keys))
	}
	w.want("DEL "+strings.Join(keys, " "), ":"+strconv.Itoa(len(keys)))
}

// A library that takes a script's error to mean "allow" leaves no other trace.
func TestUnknownCommandsInScriptsAreCounted(t *testing.T) {
	w := dial(t, harness.NodeFor(t, harness.Options{}).Addr(), "2")
	w.do("EVAL", "redis.pcall('xadd', KEYS[1], '*', 'hit', 1)", "1", "k")
	if stats := w.do("INFO", "stats"); !strings.Contains(stats, "unknown_commands:1\r") {
		t.Errorf("INFO gave %q", stats)
	}
}

func TestLimitsAndRefusals(t *testing.T) {
	w := dial(t, harness.ClusterFor(t, 2, harness.Options{}).Nodes[0].Addr(), "3")
	w.want("SET k "+strings.Repeat("v", 1024), "+OK")
	w.wantError("at most 4194304 bytes", "SET", "k", strings.Repeat("w", 4<<20+1), "GET")
	most := append([]string{"MGET"}, slices.Repeat([]string{"k"}, 2048)...)
	if got := w.do(most...); strings.Count(got, "v") != 2048*1024 {
		t.Errorf("MGET of 2,048 keys: got %.100q", got)
	}
	w.wantError("at most 2048 keys", append(most, "k")...)
	if got := w.send([]string{"MULTI"}, most, most, []string{"GET", "k"}, []string{"EXEC"}); !strings.HasPrefix(got[4], "-EXECABORT") {
		t.Errorf("a transaction of 4,097 keys: got %.100q", got)
	}

	w.wantError("unknown command 'XADD', with args beginning with: 'k' (ringlimit has only", "XADD", "k")
	w.wantError("docs/migration.md", "EVAL", "return redis.call('xadd', KEYS[1])", "1", "k")
	w.wantError("CROSSSLOT", "EVAL", "return 1", "2", "a", "b")
	w.wantError("Pass the key in KEYS, or use a database from 1 to 15", "EVAL", "return redis.call('incr', 'a')", "0")
	w.wantError("cannot reply a verbatim_string", "EVAL", "return {verbatim_string = {format = 'txt', string = 'hi'}}", "0")
	w.wantError("Write commands are not allowed", "EVAL_RO", "return redis.call('del', KEYS[1])", "1", "k")

	w.want("RATELIMIT k s LIMIT 1 1h", "*6 :1 :1 :0 :0 :3600000 :3600000")
	w.want("DEL k k", ":1")
	w.want("RATELIMIT.RESET k s", ":1")

	w.wantError("cannot be cached", "CLIENT", "TRACKING", "ON")
	w.want("CLIENT TRACKING ON OPTIN", "+OK")
	for _, read := range [][][]string{{{"GET", "k"}}, {{"MULTI"}, {"PTTL", "k"}, {"GET", "k"}, {"EXEC"}}} {
		if got := w.send(append([][]string{{"CLIENT", "CACHING", "YES"}}, read...)...); got[len(read)][0] != '-' {
			t.Errorf("a read for a client's cache: got %q", got)
		}
	}
	w.want("GET k", "_")
}
