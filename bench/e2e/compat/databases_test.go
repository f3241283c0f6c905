package compat

import (
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/bench/harness"
)

var databaseKeys = flag.Int("database-keys", 20_000, "keys of the database that is handed off; from a million on, stalls are judged too")

// fillKeys runs a command for each of the keys k0, k1 and so on, and checks the replies.
func fillKeys(w *wire, keys int, reply string, command func(key string) []string) {
	w.t.Helper()
	for first := 0; first < keys; first += 2000 {
		var commands [][]string
		for i := first; i < min(first+2000, keys); i++ {
			commands = append(commands, command(fmt.Sprint("k", i)))
		}
		for i, got := range w.send(commands...) {
			if got != reply {
				w.t.Fatalf("%q: got %q, want %q", commands[i], got, reply)
			}
		}
	}
}

func incr(key string) []string { return []string{"INCR", key} }

func TestDatabasesAreApartButShareTheCounts(t *testing.T) {
	t.Parallel()
	const keys = 5000 // more than a step
	w := dial(t, harness.ClusterFor(t, 2, harness.Options{Args: []string{"--cluster-redirect"}}).Nodes[0].Addr(), "2")
	hit := func(user int) string {
		w.want("MULTI", "+OK")
		w.want(fmt.Sprintf("RATELIMIT u%d s LIMIT 9 1h", user), "+QUEUED")
		return strings.Fields(w.do("EXEC"))[4]
	}
	wantRemaining := func(want string) {
		t.Helper()
		for user := range 400 { // some share a partition with a database
			if got := hit(user); got != want {
				t.Fatalf("user %d has %s left, want %s", user, got, want)
			}
		}
	}
	for db := 1; db < 16; db++ {
		w.want(fmt.Sprint("SELECT ", db), "+OK")
		w.want("INCR k0", ":1")
		w.want("RENAME k0 other", "+OK")
	}
	wantRemaining(":8")
	fillKeys(w, keys, ":1", incr)
	w.want("DBSIZE", fmt.Sprint(":", keys+1))
	w.want("FLUSHDB", "+OK")
	w.want("DBSIZE", ":0")
	w.want("SELECT 0", "+OK")
	w.wantError("use a database from 1 to 15", "RENAME", "a", "b")
	wantRemaining(":7")
	w.want("FLUSHDB", "+OK")
	wantRemaining(":8")
	got := w.send([]string{"MULTI"}, []string{"SELECT", "3"}, []string{"KEYS", "*"}, []string{"DEL", "other"}, []string{"DBSIZE"}, []string{"EXEC"})
	if got[5] != "*4 +OK *1 $other :1 :0" {
		t.Errorf("got %q", got)
	}
}

func TestAScriptThatResetsSeesTheWholeDatabase(t *testing.T) {
	t.Parallel()
	scripts := []string{
		`local keys, n = redis.call('keys', KEYS[1]), 0
		for i = 1, #keys, 5000 do n = n + redis.call('del', unpack(keys, i, math.min(i + 4999, #keys))) end
		return n`,
		`local cursor, n = '0', 0
		repeat
			local page = redis.call("SCAN", cursor, "MATCH", KEYS[1], "COUNT", 500)
			cursor = page[1]
			if #page[2] > 0 then n = n + redis.call("DEL", unpack(page[2])) end
		until cursor == '0'
		return n`,
	}
	w := dial(t, harness.ClusterFor(t, 2, harness.Options{}).Nodes[0].Addr(), "2")
	for _, db := range []string{"3", "0"} {
		w.want("SELECT "+db, "+OK")
		w.want("SET spared 1", "+OK")
		for i, script := range scripts {
			keys := []int{20_000, 1200}[i] // more than one call of DEL takes
			fillKeys(w, keys, ":1", incr)
			if got := w.do("EVAL", script, "1", "k*"); got != fmt.Sprint(":", keys) {
				t.Errorf("database %s: got %q", db, got)
			}
			w.want("KEYS *", "*1 $spared")
		}
	}
	w.wantError("can only delete", "EVAL", "redis.call('incr', KEYS[1]) return redis.call('keys', '*')", "1", "a")
	w.wantError("can only delete", "EVAL", "local call = redis.call redis.call('keys', '*') return call('incr', 'a')", "0")
}

func TestValuesAtTheirLimitsAreForwardedAndCopied(t *testing.T) {
	t.Parallel()
	const members = 200_000
	nodes := harness.ClusterFor(t, 2, harness.Options{}).Nodes
	w, long := dial(t, nodes[0].Addr(), "2"), strings.Repeat("x", 4<<20)
	fillKeys(w, members, ":1", func(member string) []string { return []string{"ZADD", "log", member[1:], member} })
	w.wantError("at most 200000 members", "ZADD", "log", "1", "k0", "1", "new")
	w.wantError("at most 1000000 members", append([]string{"ZUNION", "6"}, slices.Repeat([]string{"log"}, 6)...)...)
	w.want("SET text "+long, "+OK")
	w.wantError("at most 4194304 bytes", "SET", "text", long+"x")
	w.wantError("a member 4194304 bytes", "RPUSH", "list", "a", long+"x")
	w.want("HSET hash f "+long, ":1")
	w.wantError("at most 12582912 bytes", append([]string{"HMGET", "hash"}, slices.Repeat([]string{"f"}, 10_000)...)...)
	check := func(n *harness.Node) {
		w := dial(t, n.Addr(), "2")
		w.want("GET text", "$"+long)
		w.want("EXISTS list", ":0")
		w.want("ZSCORE log k0", "$0")
		w.want("ZCOUNT log (500 70000", ":69500")
		if all := w.do("ZRANGE", "log", "0", "-1", "WITHSCORES"); !strings.HasPrefix(all, "*400000 $k0 $0 ") || !strings.HasSuffix(all, "$k199999 $199999") {
			t.Errorf("got %.100q", all)
		}
	}
	check(nodes[0])
	check(nodes[1])
	harness.LetCopiesCatchUp()
	nodes[0].Kill()
	check(nodes[1])
}

// The database moves when a node joins or else when the first one leaves, under a client that counts and scans in it.
func TestADatabaseIsHandedOffExactly(t *testing.T) {
	cluster := harness.ClusterFor(t, 1, harness.Options{Args: []string{"--replicas", "0"}})
	first := dial(t, cluster.Nodes[0].Addr(), "2")
	first.want("SELECT 3", "+OK")
	fillKeys(first, *databaseKeys, ":1", func(key string) []string { return []string{"HINCRBY", key, "n", "1"} })
	page := strings.Fields(first.do("SCAN", "0", "COUNT", "1000"))

	second, err := cluster.Add()
	harness.Check(t, err)
	var calls int
	var longest time.Duration
	countDuring := func(w *wire, event func() error) {
		done := make(chan error, 1)
		go func() { done <- event() }()
		for ; len(done) == 0; calls++ {
			start := time.Now()
			w.want("RPUSH calls x", fmt.Sprint(":", calls%1000+1))
			longest = max(longest, time.Since(start))
			if calls%1000 == 999 {
				w.want("DEL calls", ":1")
			}
		}
		harness.Check(t, <-done)
	}
	countDuring(first, second.Start)
	countDuring(first, cluster.WaitSettled)
	w := dial(t, second.Addr(), "2")
	w.want("SELECT 3", "+OK")
	countDuring(w, cluster.Nodes[0].Stop)
	t.Logf("the longest of %d calls took %v", calls, longest)
	if *databaseKeys >= 1_000_000 && longest > 100*time.Millisecond {
		t.Error("that is a stall")
	}

	w.want("LLEN calls", ":"+strconv.Itoa(calls%1000))
	w.do("DEL", "calls")
	fillKeys(w, *databaseKeys, "$1", func(key string) []string { return []string{"HGET", key, "n"} })
	names := page[3:]
	for page[1] != "$0" {
		page = strings.Fields(w.do("SCAN", page[1][1:], "COUNT", "1000"))
		names = append(names, page[3:]...)
	}
	if scanned := len(slices.Compact(sortedNames(names))); scanned != *databaseKeys {
		t.Errorf("a scan across the hand-off met %d keys", scanned)
	}
}
