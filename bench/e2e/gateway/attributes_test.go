package gateway

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"

	"github.com/ringlimit/ringlimit/bench/harness"
	"github.com/ringlimit/ringlimit/resp/client"
)

// spent lists what a call's counts hold, but for the default policy's and the shares.
func spent(t *testing.T, limits *client.Client, user, service string, options ...client.Option) string {
	t.Helper()
	result, err := limits.Peek(t.Context(), user, service, append(options, client.Detail())...)
	harness.Check(t, err)
	var texts []string
	for _, row := range result.Rows() {
		if row.Policy != "default" && !row.Share {
			texts = append(texts, fmt.Sprintf("%s %d of %s", row.Policy, row.Capacity-row.Remaining, row.Text))
		}
	}
	return strings.Join(texts, "; ")
}

// tokenApp gives as its costs what the request asks it to, and echoes the body.
func tokenApp(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	for _, name := range []string{"X-Input", "X-Output"} {
		if cost := r.Header.Get("Use-" + name); cost != "" {
			w.Header().Set(name, cost)
		}
	}
	_, _ = w.Write(body)
}

func TestTheRulesOfAModelAPIOnThreeNodes(t *testing.T) {
	t.Parallel()
	// Hours for minutes, so that nothing expires on a busy machine.
	rules := writeFile(t, "rules.yaml", shipped(t, "node/rules/rulefile/testdata/model-api.yaml", "/1m", "/1h"))
	cluster := harness.ClusterFor(t, 3, harness.Options{Args: []string{"--rules", rules}})
	g := startGateway(t, cluster.Nodes[0].Addr(), "--upstream", startApp(t, tokenApp).URL, "--denial-cache", "1m",
		"--trusted-proxies", "127.0.0.1", "--user-header", "X-User", "--config", writeFile(t, "routes.yaml", `
routes:
  - {path: /login, service: login}
  - path: /chat
    service: chat
    with: {model: {json: model}, project: {header: X-Project}, plan: {query: plan}}
    cost: {input: 900, output: 4000}
    cost_header: {input: X-Input, output: X-Output}`))
	limits := client.New(cluster.Nodes[1].ClientFor(t), client.Config{Timeout: harness.Patience})
	chat := func(user, body string, headers ...string) reply {
		t.Helper()
		r, err := request(g.addr, http.MethodPost, "/chat?plan=pro", body, append(headers, "X-User: "+user, "Content-Type: application/json")...)
		harness.Check(t, err)
		return r
	}
	big, small := `{"model": "big-2"}`, `{"model": "small-1"}`

	// The key's profile gives its account and project, and the account's gives the plan.
	reservation, err := limits.Reserve(t.Context(), "key-1", "chat", client.With("model", "big-2"),
		client.Costs{"input": 900, "output": 4000}.Option())
	harness.Check(t, err)
	harness.Check(t, reservation.FinishCosts(t.Context(), client.Costs{"output": 210}))
	r := chat("key-1", big, "X-Project: other", "Use-X-Input: 100", "Use-X-Output: 40")
	equal(t, "the body", r.body, big)
	equal(t, "a cost's header", r.header.Get("X-Input"), "")
	contains(t, "RateLimit", r.header.Get("RateLimit"), `"project 2000000 input/1h";r=1999000;`)
	equal(t, "the soft limit in RateLimit", strings.Contains(r.header.Get("RateLimit"), "budget"), false)
	equal(t, "acme", spent(t, limits, "key-1", "chat", client.With("model", "big-2")),
		"budget 6750 of 500000000/calendar month from 15 soft; project 2 of 5000 calls/1h; project 1000 of 2000000 input/1h; "+
			"provider 1000 of 2000000 input/1h")

	// A stranger cannot choose a plan. Each project and model has its own counts, and all spend one trial.
	r = chat("trial", small, "X-Project: a", "Use-X-Output: 49000")
	contains(t, "RateLimit-Policy", r.header.Get("RateLimit-Policy"), `"budget";q=5000000, `)
	for range 2 {
		r = chat("trial", small, "X-Project: a")
		equal(t, "over the project's output", r.status, http.StatusTooManyRequests)
		contains(t, "the refusal", r.body, "50000 output/1h")
	}
	equal(t, "in another project", chat("trial", small, "X-Project: b").status, http.StatusOK)
	equal(t, "the trial", spent(t, limits, "trial", "chat", client.With("model", "small-1"), client.With("project", "a")),
		"budget 32070 of 5000000 total; project 1 of 500 calls/1h; project 900 of 200000 input/1h; project 49000 of 50000 output/1h; "+
			"provider 1800 of 2000000 input/1h")
	equal(t, "with another model", chat("trial", big, "X-Project: a", "Use-X-Output: 330000").status, http.StatusOK)
	r = chat("trial", big, "X-Project: c")
	equal(t, "once the trial is spent", fmt.Sprint(r.status, r.header["X-Ratelimit-Reset"], r.header["Retry-After"], r.header["X-Should-Retry"]),
		"429 [-1] [] [false]")
	contains(t, "the refusal", r.body, "The limit is 5000000 total. Too little of it is left")

	equal(t, "two models", chat("key-1", `{"model": "small-1", "model": "big-2"}`).status, http.StatusBadRequest)
	equal(t, "two projects", chat("key-1", big, "X-Project: a", "X-Project: b").status, http.StatusBadRequest)
	equal(t, "a long model", chat("key-1", `{"model": "`+strings.Repeat("x", 513)+`"}`).status, http.StatusBadRequest)
	equal(t, "a large body", chat("key-1", big+strings.Repeat(" ", 1<<20)).status, http.StatusRequestEntityTooLarge)
	equal(t, "guesses", passes(t, 7, g.addr, "/login", "X-User: alice", "X-Forwarded-For: 192.0.2.1"), 5)
	equal(t, "from another address", passes(t, 7, g.addr, "/login", "X-User: alice", "X-Forwarded-For: 192.0.2.2"), 5)
}

func TestEveryDoorGivesARoutesAttributes(t *testing.T) {
	t.Parallel()
	id, auth, envoyAddr := newIssuer(t, "one"), freeAddr(t), freeAddr(t)
	rules := writeFile(t, "rules.yaml", "policies: {p: {per: [org, repo, q], rules: [{limits: [9/1h]}]}}")
	node := harness.NodeFor(t, harness.Options{Args: []string{"--rules", rules}})
	routes := `routes: [{path: "/repos/{id}", with: {org: {claim: org.id}, repo: {path: id}, q: {query: k}}}]`
	g := startGateway(t, node.Addr(), slices.Concat(tokenFlags, []string{
		"--upstream", startApp(t, nil).URL, "--jwt-keys", writeFile(t, "keys.json", id.keys()), "--config", writeFile(t, "routes.yaml", routes),
		"--auth-listen", auth, "--envoy-listen", envoyAddr, "--trusted-proxies", "127.0.0.1",
	})...)
	e := &envoy{t: t, service: rls.NewRateLimitServiceClient(dialGRPC(t, envoyAddr)), domain: "ringlimit"}
	forwarded := func(uri, bearer string) int {
		return get(t, auth, "/check", bearer, "X-Forwarded-Method: GET", "X-Forwarded-Host: a", "X-Forwarded-For: 192.0.2.7",
			"X-Forwarded-Uri: "+uri).status
	}
	alice := claims{"sub": "alice", "org": claims{"id": 7}}
	bearer := id.bearer(alice)

	equal(t, "the proxy", get(t, g.addr, "/repos/web?k=1", bearer).status, http.StatusOK)
	equal(t, "forward-auth", forwarded("/repos/WEB/issues?k=1", bearer), http.StatusOK)
	token := strings.TrimPrefix(bearer, "Authorization: Bearer ")
	equal(t, "Envoy", e.ask(descriptor("remote_address=192.0.2.1 path=/repos/w%65b?k=1 authorization="+token)).OverallCode, rls.RateLimitResponse_OK)
	equal(t, "a bad token", get(t, g.addr, "/repos/web?k=1", newIssuer(t, "one").bearer(alice)).status, http.StatusOK)
	equal(t, "two values", forwarded("/repos/web?k=1&k=2", bearer), http.StatusBadRequest)
	equal(t, "two in a claim", forwarded("/repos/web?k=1", id.bearer(claims{"sub": "bob", "org": claims{"id": []int{7, 8}}})), http.StatusBadRequest)

	limits := client.New(node.ClientFor(t), client.Config{Timeout: time.Minute})
	repo, q := client.With("repo", "web"), client.With("q", "1")
	equal(t, "the organisation", spent(t, limits, "anyone", "default", repo, q, client.With("org", "7")), "p 3 of 9/1h")
	equal(t, "none", spent(t, limits, "anyone", "default", repo, q), "p 1 of 9/1h")
}
