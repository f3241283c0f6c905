package gateway

import (
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ringlimit/ringlimit/bench/harness"
	"github.com/ringlimit/ringlimit/resp/client"
	"github.com/ringlimit/ringlimit/resp/client/httplimit"
)

// patient never falls back merely because the machine is busy.
var patient = client.Config{Timeout: harness.Patience}

// stock makes a go-redis client with its default time-outs and retries.
func stock(t testing.TB, cluster bool, addrs ...string) redis.UniversalClient {
	rdb := redis.NewUniversalClient(&redis.UniversalOptions{Addrs: addrs, IsClusterMode: cluster})
	t.Cleanup(func() { _ = rdb.Close() })
	return rdb
}

func nodeOf(t testing.TB, cluster *harness.Cluster, user string) *harness.Node {
	t.Helper()
	master, err := stock(t, true, cluster.Addrs()...).(*redis.ClusterClient).MasterForKey(t.Context(), user)
	harness.Check(t, err)
	for _, node := range cluster.Nodes {
		if node.Addr() == master.Options().Addr {
			return node
		}
	}
	t.Fatalf("%s is no node", master.Options().Addr)
	return nil
}

func TestConcurrentCallsAreExactOnEveryKindOfClient(t *testing.T) {
	t.Parallel()
	cluster := harness.ClusterFor(t, 3, harness.Options{})
	addrs := cluster.Addrs()
	ring := redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"a": addrs[0], "b": addrs[1]}})
	defer ring.Close()
	for service, rdb := range map[string]redis.UniversalClient{"plain": stock(t, false, addrs[0]), "cluster": stock(t, true, addrs...), "ring": ring} {
		limits := client.New(rdb, patient)
		var passed [20]atomic.Int64
		var callers sync.WaitGroup
		for caller := range 200 {
			callers.Go(func() {
				user := int64(caller % len(passed))
				for range 10 {
					result, err := limits.Allow(t.Context(), strconv.FormatInt(user, 10), service, client.Limit(user, time.Hour))
					if err != nil || result.Source != client.FromStore || result.Limit != user {
						t.Errorf("%s, user %d: got %+v, %v", service, user, result, err)
					}
					if result.Allowed {
						passed[user].Add(1)
					}
				}
			})
		}
		callers.Wait()
		for user := range passed {
			equal(t, service, passed[user].Load(), int64(user))
		}
	}
}

func TestAClusterClientFollowsRedirects(t *testing.T) {
	t.Parallel()
	cluster := harness.ClusterFor(t, 1, harness.Options{Args: []string{"--cluster-redirect"}})
	limits := client.New(stock(t, true, cluster.Addrs()...), patient)
	for round := range int64(2) {
		for user := range 20 {
			result, err := limits.Allow(t.Context(), strconv.Itoa(user), "s", client.Limit(5, time.Hour))
			harness.Check(t, err)
			equal(t, "remaining", result.Remaining, 4-round)
			equal(t, "source", result.Source, client.FromStore)
		}
		harness.Check(t, cluster.Grow(1))
	}
}

var decision = regexp.MustCompile(`^\*[67]\r\n:`)

// lossyLink relays to a node, and hangs up in place of passing on any decision. It counts those.
func lossyLink(t *testing.T, node string, lost *atomic.Int64) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	relay := func(front net.Conn) {
		defer front.Close()
		back, err := net.Dial("tcp", node)
		if err != nil {
			return
		}
		defer back.Close()
		go func() { _, _ = io.Copy(back, front) }()
		for buffer := make([]byte, 1<<16); err == nil; {
			var n int
			if n, err = back.Read(buffer); decision.Match(buffer[:n]) {
				lost.Add(1)
				return
			}
			_, _ = front.Write(buffer[:n])
		}
	}
	go func() {
		for front, err := listener.Accept(); err == nil; front, err = listener.Accept() {
			go relay(front)
		}
	}()
	return listener.Addr().String()
}

func TestALostReplyRepeatsNothing(t *testing.T) {
	t.Parallel()
	node := harness.NodeFor(t, harness.Options{})
	var lost atomic.Int64
	link := lossyLink(t, node.Addr(), &lost)
	cluster := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{link}, NewClient: func(o *redis.Options) *redis.Client {
		o.Addr = link
		return redis.NewClient(o)
	}})
	defer cluster.Close()
	direct, limit := client.New(node.ClientFor(t), patient), client.Limit(100, time.Hour)
	for user, rdb := range map[string]redis.UniversalClient{"plain": stock(t, false, link), "cluster": cluster} {
		lossy := client.New(rdb, patient)
		result, err := lossy.Allow(t.Context(), user, "s", limit, client.Cost(20))
		harness.Check(t, err)
		equal(t, "source", result.Source, client.FromLocal)
		_, err = lossy.Refund(t.Context(), user, "s", limit, client.Cost(3))
		equal(t, "the refund is unavailable", errors.Is(err, client.ErrUnavailable), true)
		result, err = direct.Peek(t.Context(), user, "s", limit)
		harness.Check(t, err)
		equal(t, user, result.Remaining, 83)
	}
	equal(t, "commands that reached the node", lost.Load(), 4)
}

// The time-out is far below go-redis's own, and a stock client ignores contexts, so only ours can end these calls.
func TestAFrozenStoreUnderAStockClient(t *testing.T) {
	t.Parallel()
	node := harness.NodeFor(t, harness.Options{})
	rdb := redis.NewClient(&redis.Options{Addr: node.Addr(), ReadTimeout: time.Hour, PoolTimeout: time.Hour, PoolSize: 1})
	defer rdb.Close()
	harness.Check(t, rdb.Ping(t.Context()).Err())
	harness.Check(t, node.Freeze())
	limits, passed := client.New(rdb, client.Config{}), 0
	for range 200 {
		result, err := limits.Allow(t.Context(), "alice", "s", client.Limit(5, time.Hour))
		harness.Check(t, err)
		if result.Allowed {
			passed++
		}
	}
	equal(t, "passed", passed, 5)
	equal(t, "the caller's client obeys contexts", rdb.Options().ContextTimeoutEnabled, false)
	harness.Check(t, node.Thaw())
	eventually(t, "the store decides again", func() bool {
		result, _ := limits.Peek(t.Context(), "alice", "s")
		return result.Source == client.FromStore
	})
}

func TestAFrozenNodeTroublesOnlyItsOwnUsers(t *testing.T) {
	t.Parallel()
	cluster := harness.ClusterFor(t, 3, harness.Options{})
	frozen, other := nodeOf(t, cluster, "alice"), 0
	for nodeOf(t, cluster, strconv.Itoa(other)) == frozen {
		other++
	}
	limits := client.New(stock(t, true, cluster.Addrs()...), client.Config{Timeout: 500 * time.Millisecond})
	allow := func(user string) client.Result {
		result, err := limits.Allow(t.Context(), user, "s", client.Limit(5, time.Hour))
		harness.Check(t, err)
		return result
	}
	eventually(t, "the store decides", func() bool { return allow(strconv.Itoa(other)).Source == client.FromStore })
	harness.Check(t, frozen.Freeze())
	passed := 0
	for range 50 {
		if allow("alice").Allowed {
			passed++
		}
	}
	equal(t, "passed", passed, 5)
	equal(t, "source for another node's user", allow(strconv.Itoa(other)).Source, client.FromStore)
	eventually(t, "another node decides for alice", func() bool { return allow("alice").Source == client.FromStore })
}

func TestMiddleware(t *testing.T) {
	t.Parallel()
	limiter := &httplimit.Limiter{Client: client.New(harness.NodeFor(t, harness.Options{}).ClientFor(t), patient)}
	bySession := &httplimit.Limiter{Client: limiter.Client, Caller: func(r *http.Request) (httplimit.Caller, error) {
		return httplimit.Caller{Name: r.Header.Get("Session")}, nil
	}}
	mux, ok := http.NewServeMux(), http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	mux.Handle("/brief", limiter.Handler("brief", ok, client.Limit(1, 2*time.Second)))
	mux.Handle("/session", bySession.Handler("session", ok, client.Limit(2, time.Hour)))
	server := httptest.NewServer(mux)
	defer server.Close()
	addr := server.Listener.Addr().String()
	checkRetryAfter(t, addr, "/brief")
	equal(t, "one session", passes(t, 5, addr, "/session", "Session: a"), 2)
	equal(t, "five sessions", passes(t, 5, addr, "/session", "Session: %d"), 5)
	equal(t, "no session", get(t, addr, "/session").status, http.StatusBadRequest)
}

// The manual's first program is built in a module of its own, by the manual's commands.
func TestTheClientInAnotherModule(t *testing.T) {
	t.Parallel()
	root, err := harness.Root()
	harness.Check(t, err)
	manual := shipped(t, "docs/client.md", "127.0.0.1:6379", harness.NodeFor(t, harness.Options{}).Addr(),
		"../ringlimit", root, "client.Config{}", "client.Config{Timeout: 20e9}")
	block := func(language string) string {
		_, rest, _ := strings.Cut(manual, "```"+language+"\n")
		text, _, _ := strings.Cut(rest, "```")
		return text
	}
	dir := filepath.Dir(writeFile(t, "main.go", block("go")))
	script := exec.CommandContext(t.Context(), "sh", "-ec", "go mod init example\n"+block("sh")+"go build -ldflags=-s\n./example\ngo version -m example")
	script.Dir, script.Env = dir, append(os.Environ(), "GOWORK=off")
	out, err := script.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	contains(t, "the output", string(out), "true 99 store")
	_, linked, _ := strings.Cut(string(out), "true 99 store")
	for _, module := range []string{"memberlist", "grpc", "pgx", "redcon", "prometheus"} {
		equal(t, "links "+module, strings.Contains(linked, module), false)
	}
}
