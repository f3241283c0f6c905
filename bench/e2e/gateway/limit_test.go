package gateway

import (
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/bench/harness"
)

const self = "ip:127.0.0.1"

func TestRoutesChargeTheirServices(t *testing.T) {
	t.Parallel()
	s := startStack(t, `[
		{path: /login, service: login, limits: [3 / hour, 9/day]}, {host: admin.example.com, service: admin, limits: 4/1h, cost: 2},
		{path: /health, limits: unlimited}]`, nil)

	first := get(t, s.addr, "/?a=1;b=%zz")
	contains(t, "the application's request", first.body, "GET /?a=1;b=%zz ")
	equal(t, "policy under the default rule", first.header.Get("RateLimit-Policy"), `"default";q=100;w=10`)
	contains(t, "the application's request", get(t, s.addr, "/x/../login").body, "GET /login ")
	equal(t, "logins left", passes(t, 5, s.addr, "/login"), 2)
	for _, target := range []string{"//login", "/x/../login", "/%6Cogin", "/LOGIN/", "/health/../login", "/login;a"} {
		equal(t, target, passes(t, 1, s.addr, target), 0)
	}
	for _, target := range []string{"/health/%2e%2e/login", "/health/..%2flogin", "x:login"} {
		equal(t, target, get(t, s.addr, target).status, http.StatusBadRequest)
	}
	equal(t, "admin requests", passes(t, 5, s.addr, "/", "Host: ADMIN.example.com.:%d"), 2)
	equal(t, "health checks", passes(t, 101, s.addr, "/health"), 101)
	equal(t, "requests that reached the application", s.app.hits.Load(), 1+3+2+101)
	equal(t, "logins counted", s.metric(t, "decisions_total", `service="login"`, `result="allowed"`), 3)
	equal(t, "invalid requests counted", s.metric(t, "decisions_total", `result="invalid"`), 3)

	harness.Check(t, os.WriteFile(s.config, []byte("routes: [{"), 0o600))
	eventually(t, "the routes are stale", func() bool { return s.metric(t, "routes_stale") == 1 })
	equal(t, "logins under the last good routes", passes(t, 1, s.addr, "/login"), 0)
	harness.Check(t, os.WriteFile(s.config, []byte("routes: [{path: /login, service: login, limits: 5/1h}]"), 0o600))
	harness.Check(t, s.WaitLog("routes reloaded"))
	equal(t, "logins under the raised limit", passes(t, 5, s.addr, "/login"), 2)
}

// checkRetryAfter uses up a route of 1 in 2 s, and checks that the refusal's wait is enough and no more than the window.
func checkRetryAfter(t *testing.T, addr, target string) {
	t.Helper()
	var refusal reply
	eventually(t, "a request is refused", func() bool {
		refusal = get(t, addr, target)
		return refusal.status != http.StatusOK
	})
	equal(t, "status", refusal.status, http.StatusTooManyRequests)
	equal(t, "content type", refusal.header.Get("Content-Type"), "application/problem+json")
	contains(t, "the body", refusal.body, "#quota-exceeded")
	contains(t, "RateLimit", refusal.header.Get("RateLimit"), ";r=0;t="+refusal.header.Get("Retry-After"))
	equal(t, "X-RateLimit-Limit", refusal.header.Get("X-RateLimit-Limit"), "1")
	seconds, err := strconv.Atoi(refusal.header.Get("Retry-After"))
	if err != nil || seconds < 1 || seconds > 2 {
		t.Fatalf("Retry-After is %q", refusal.header.Get("Retry-After"))
	}
	time.Sleep(time.Duration(seconds) * time.Second)
	equal(t, "status after the wait", get(t, addr, target).status, http.StatusOK)
}

func TestRetryAfterIsTrue(t *testing.T) {
	t.Parallel()
	checkRetryAfter(t, startStack(t, "[{limits: 1/2s}]", nil).addr, "/")
}

func TestAnUntrustedPeerIsOneUser(t *testing.T) {
	t.Parallel()
	s := startStack(t, "[{limits: 3/1h}]", nil, "--trusted-proxies", "192.0.2.0/24", "--user-header", "X-User", "--group-header", "X-Group")
	claims := []string{"X-Forwarded-For: 198.51.100.%d", "X-User: claimed%d", "X-Group: claimed", "X-Forwarded-Host: claimed", "X-Real-Ip: claimed",
		"X_User: claimed", "x_group: claimed", "X-Forwarded_For: claimed", "X_Forwarded_Proto: claimed", "X-Forwarded-Port: claimed", "X_Real_IP: claimed"}
	if seen := get(t, s.addr, "/", claims...).body; strings.Contains(seen, "claimed") || strings.Contains(seen, "198.51") {
		t.Errorf("the client's claims reached the application:\n%s", seen)
	}
	equal(t, "passed", passes(t, 10, s.addr, "/", claims...), 2)
}

func TestIdentitiesBehindATrustedProxy(t *testing.T) {
	t.Parallel()
	s := startStack(t, "[{limits: 3/1h, on_failure: allow}]", nil,
		"--trusted-proxies", "127.0.0.1", "--trusted-proxies", "10.0.0.0/8", "--user-header", "X-User", "--api-key-header", "X-Api-Key")
	equal(t, "four addresses", passes(t, 4, s.addr, "/", "X-Forwarded-For: 192.0.2.%d"), 4)
	equal(t, "one /64", passes(t, 9, s.addr, "/", "X-Forwarded-For: 2001:db8::%d"), 3)
	equal(t, "one user at many addresses", passes(t, 9, s.addr, "/", "X-User: alice", "X-Forwarded-For: 192.0.2.%d"), 3)
	equal(t, "one key at many addresses", passes(t, 9, s.addr, "/", "X-Api-Key: secret", "X-Forwarded-For: 198.51.100.%d"), 3)
	equal(t, "made-up keys at one address", passes(t, 9, s.addr, "/", "X-Api-Key: key%d", "X-Forwarded-For: 203.0.113.1"), 3)
	equal(t, "a user named like an address", passes(t, 9, s.addr, "/", "X-User: "+self), 3)
	equal(t, "that address's hits", s.used(t, self, "default", "1h"), 0)
	equal(t, "alice's hits", s.used(t, "alice", "default", "1h"), 3)
	equal(t, "the hashed key's hits", s.used(t, "key:2bb80d537b1da3e38bd30361aa855686", "default", "1h"), 3)
	contains(t, "the application's request", get(t, s.addr, "/", "X-Forwarded-For: 192.0.2.99").body, "X-Forwarded-For: 192.0.2.99, 127.0.0.1")

	seen := get(t, s.addr, "/", "X-User: bob", "X_User: claimed", "X_Api_Key: claimed", "X-Forwarded-Port: 443", "Own_Header: kept").body
	equal(t, "a look-alike header reaches the application", strings.Contains(seen, "claimed"), false)
	for _, header := range []string{"X-User: bob", "X-Forwarded-Port: 443", "Own_header: kept"} {
		contains(t, "the application's request", seen, header)
	}

	s.node.Kill()
	equal(t, "an overlong user with the store away", get(t, s.addr, "/", "X-User: "+strings.Repeat("x", 513)).status, http.StatusBadRequest)
	equal(t, "two users", get(t, s.addr, "/", "X-User: a", "X-User: b").status, http.StatusBadRequest)
	if text := s.Log() + s.node.Logs() + get(t, s.admin, "/metrics").body; strings.Contains(text, "secret") {
		t.Errorf("a key shows in the logs or metrics:\n%s", text)
	}
}

func TestTheGroupHeaderPicksTheRule(t *testing.T) {
	t.Parallel()
	rules := writeFile(t, "rules.yaml", "rules: [{limits: [2/1h]}, {group: premium, limits: [5/1h]}, {group: api-key-address, limits: [7/1h]}]")
	g := startGateway(t, harness.NodeFor(t, harness.Options{Args: []string{"--rules", rules}}).Addr(), "--upstream", startApp(t, nil).URL,
		"--trusted-proxies", "127.0.0.1", "--user-header", "X-User", "--group-header", "X-Group", "--api-key-header", "X-Api-Key")
	equal(t, "no group", passes(t, 9, g.addr, "/", "X-User: alice"), 2)
	equal(t, "premium", passes(t, 9, g.addr, "/", "X-User: bob", "X-Group: premium"), 5)
	equal(t, "keys of one address", passes(t, 9, g.addr, "/", "X-Api-Key: %d"), 7)
}

func TestAFrozenStore(t *testing.T) {
	t.Parallel()
	s := startStack(t, `[{path: /open, service: open, on_failure: allow, limits: 1/1h}, {path: /closed, on_failure: deny}, {limits: 5/1h}]`,
		nil, "--store-timeout", "100ms")
	equal(t, "before", passes(t, 2, s.addr, "/"), 2)
	harness.Check(t, s.node.Freeze())
	equal(t, "local", passes(t, 20, s.addr, "/"), 3)
	equal(t, "allow", passes(t, 20, s.addr, "/open"), 20)
	equal(t, "deny", get(t, s.addr, "/closed").status, http.StatusServiceUnavailable)
	equal(t, "readiness", get(t, s.admin, "/readyz").status, http.StatusOK)
	equal(t, "failures are counted", s.metric(t, "store_failures_total") > 0, true)
	harness.Check(t, s.WaitLog("the store did not answer"))
	harness.Check(t, s.node.Thaw())
	eventually(t, "the store decides again", func() bool { return get(t, s.addr, "/closed").status == http.StatusOK })
}

func TestRoutesWithoutAServiceShareNoCount(t *testing.T) {
	t.Parallel()
	s := startStack(t, "[{path: /small, limits: 2/1h}, {path: /large, limits: 100/1h}, {methods: GET, path: /same, limits: 2/1h}, {limits: 9/1h}]", nil)
	equal(t, "the large one", passes(t, 3, s.addr, "/large"), 3)
	equal(t, "the rest", passes(t, 3, s.addr, "/"), 3)
	equal(t, "the small one after them", passes(t, 3, s.addr, "/small"), 2)
	equal(t, "another with the same limit", passes(t, 3, s.addr, "/same"), 2)
	equal(t, "its hits, by a readable name", s.used(t, self, "GET:/same", "1h"), 2)
}

func TestCallsThatTheStoreMissedAreCountedAndDelivered(t *testing.T) {
	t.Parallel()
	s := startStack(t, "[{limits: 100/1h}]", nil)
	equal(t, "before", passes(t, 2, s.addr, "/"), 2)
	harness.Check(t, s.node.Stop())
	equal(t, "meanwhile", passes(t, 20, s.addr, "/"), 20)
	owed := s.metric(t, "owed_calls")
	equal(t, "owed or doubtful", owed+s.metric(t, "doubtful_calls_total"), 20)
	harness.Check(t, s.node.Start())
	eventually(t, "it has caught up", func() bool { return s.metric(t, "caught_up_calls_total") == owed })
	equal(t, "hits", s.used(t, self, "default", "1h"), 2+int64(owed))
	equal(t, "owed or dropped", s.metric(t, "owed_calls")+s.metric(t, "dropped_calls_total"), 0)

	s.node.Kill()
	passes(t, 20, s.addr, "/")
	harness.Check(t, s.Stop())
	contains(t, "the log", s.Log(), "stopping with calls that the store has not recorded")
}
