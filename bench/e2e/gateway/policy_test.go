package gateway

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/bench/harness"
	"github.com/ringlimit/ringlimit/resp/client"
	"github.com/ringlimit/ringlimit/resp/client/httplimit"
)

// A door is the gateway or the middleware, in front of an application and a node with some rules.
type door struct {
	*stack
	addr string
}

// eachDoor runs a test through both. The route is given in each one's own words, and has the service api.
func eachDoor(t *testing.T, rules, yaml string, route httplimit.Route, handler http.HandlerFunc, test func(*testing.T, door)) {
	t.Parallel()
	start := func(t *testing.T) *stack {
		t.Parallel()
		node := harness.NodeFor(t, harness.Options{Args: []string{"--rules", writeFile(t, "rules.yaml", rules)}})
		return &stack{node: node, app: startApp(t, handler)}
	}
	t.Run("gateway", func(t *testing.T) {
		s := start(t)
		s.gateway = startGateway(t, s.node.Addr(), "--upstream", s.app.URL, "--trusted-proxies", "127.0.0.1",
			"--user-header", "X-User", "--group-header", "X-Group", "--account-header", "X-Account", "--api-key-header", "X-Api-Key",
			"--config", writeFile(t, "routes.yaml", "routes: [{service: api, "+yaml+"}]"))
		test(t, door{s, s.addr})
	})
	t.Run("middleware", func(t *testing.T) {
		s, route := start(t), route
		route.Service = "api"
		limiter := &httplimit.Limiter{Client: client.New(s.node.ClientFor(t), patient), Identity: httplimit.Identity{
			Proxies:    httplimit.Proxies{netip.MustParsePrefix("127.0.0.1/32")},
			UserHeader: "X-User", GroupHeader: "X-Group", AccountHeader: "X-Account", KeyHeader: "X-Api-Key",
		}}
		server := httptest.NewServer(limiter.Route(route, s.app.Config.Handler))
		t.Cleanup(server.Close)
		test(t, door{s, server.Listener.Addr().String()})
	})
}

func TestEveryPolicyApplies(t *testing.T) {
	const rules = `
rules: [{limits: [4/1h, 50/1d]}]
policies:
  plan: {per: [account], rules: [{limits: [5/calendar year]}, {user: acme, limits: [6/calendar year]}]}
  guessing: {per: [address], rules: [{address: 203.0.113.0/24, limits: [3/1h]}]}`
	eachDoor(t, rules, "", httplimit.Route{}, nil, func(t *testing.T, d door) {
		equal(t, "a user named like the account", passes(t, 9, d.addr, "/", "X-User: acme"), 4)
		first := get(t, d.addr, "/", "X-User: alice", "X-Account: acme")
		contains(t, "RateLimit-Policy", first.header.Get("RateLimit-Policy"), `"api 4/1h";q=4;w=3600, "api 50/1d";q=50;w=86400, "plan";q=6;w=31`)
		contains(t, "RateLimit", first.header.Get("RateLimit"), `"api 4/1h";r=3;t=3600, "api 50/1d";r=49;t=86400, "plan";r=5;t=`)
		equal(t, "the account's other users", passes(t, 9, d.addr, "/", "X-User: u%d", "X-Account: acme"), 5)
		refusal := get(t, d.addr, "/", "X-User: bob", "X-Account: acme")
		contains(t, "the refusal", refusal.body, "The limit is 6/calendar year.")
		contains(t, "the refusal", refusal.body, `"violated-policies":["plan"]`)
		equal(t, "an account named like a user", passes(t, 9, d.addr, "/", "X-User: v%d", "X-Account: user:acme"), 5)
		equal(t, "named users at one address", passes(t, 9, d.addr, "/", "X-User: w%d", "X-Forwarded-For: 203.0.113.1"), 3)
	})
}

func TestAPIKeys(t *testing.T) {
	rules := fmt.Sprintf(`
rules: [{limits: [10/1h]}, {user: %q, limits: [40/1h]}, {user: %q, limits: [2/1h]}, {group: pro, limits: [20/1h]}]
groups: {pro: [%q]}`, httplimit.KeyUser("enterprise"), httplimit.KeyUser("small"), httplimit.KeyUser("member"))
	eachDoor(t, rules, "", httplimit.Route{}, nil, func(t *testing.T, d door) {
		elsewhere := "X-Forwarded-For: 192.0.2.1"
		equal(t, "key A, used up elsewhere", passes(t, 10, d.addr, "/", "X-Api-Key: a", elsewhere), 10)
		equal(t, "key A here", passes(t, 240, d.addr, "/", "X-Api-Key: a"), 0)
		equal(t, "a small key", passes(t, 30, d.addr, "/", "X-Api-Key: small"), 2)
		equal(t, "an enterprise key", passes(t, 30, d.addr, "/", "X-Api-Key: enterprise"), 30)
		equal(t, "key B", passes(t, 4, d.addr, "/", "X-Api-Key: b"), 4)
		equal(t, "made-up keys", passes(t, 30, d.addr, "/", "X-Api-Key: made-up%d"), 6)
		equal(t, "the enterprise key after them", passes(t, 30, d.addr, "/", "X-Api-Key: enterprise"), 10)
		equal(t, "a key in a stored group", passes(t, 30, d.addr, "/", "X-Api-Key: member"), 20)
		equal(t, "no key", passes(t, 30, d.addr, "/"), 10)
		equal(t, "a key whose group a proxy names", passes(t, 30, d.addr, "/", "X-Api-Key: c", "X-Group: pro", "X-Forwarded-For: 192.0.2.2"), 20)
	})
}

// answerAsAsked takes its status and its cost from the query.
func answerAsAsked(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	w.Header()["X-Cost"] = query["header"]
	if query.Has("trailer") {
		w.Header().Set("Trailer", "X-Cost, X-Other")
	}
	if status, err := strconv.Atoi(query.Get("status")); err == nil {
		w.WriteHeader(status)
	}
	_ = http.NewResponseController(w).Flush()
	w.Header()["X-Cost"], w.Header()[http.TrailerPrefix+"X-Cost"] = query["trailer"], query["late"]
	w.Header().Set("X-Other", "kept")
}

func TestOnlyFailuresCount(t *testing.T) {
	route := httplimit.Route{CountStatuses: []int{401, 403}}
	eachDoor(t, "rules: [{limits: [3/1h]}]", "count_statuses: [401, 403]", route, answerAsAsked, func(t *testing.T, d door) {
		equal(t, "good logins", passes(t, 20, d.addr, "/"), 20)
		equal(t, "an error", get(t, d.addr, "/?status=500").status, 500)
		statuses := make([]int, 20)
		var guesses sync.WaitGroup
		for i := range statuses {
			guesses.Go(func() { statuses[i] = get(t, d.addr, "/?status=401").status })
		}
		guesses.Wait()
		slices.Sort(statuses)
		equal(t, "parallel guesses that were answered", slices.Index(statuses, 429), 3)
		equal(t, "a good login after them", get(t, d.addr, "/").status, 429)
	})
}

func TestTheResponseSettlesTheCost(t *testing.T) {
	route := httplimit.Route{CostHeader: "x-cost", Options: []client.Option{client.Cost(10)}}
	eachDoor(t, "rules: [{limits: [1000/1h]}]", "cost: 10, cost_header: x-cost", route, answerAsAsked, func(t *testing.T, d door) {
		for query, want := range map[string]int64{
			"header=3": 3, "header=0": 0, "trailer=250": 250, "late=7": 7, "": 10, "header=-1": 10,
			"header=150.0": 150, "header=1.5e2": 150, "trailer=1.5E%2B2": 150, "header=0.01": 1, "header=4&header=6": 6, "header=NaN": 10, "header=0x1p4": 10,
			"header=1e999": 1000,
		} {
			user := "u" + query
			r := get(t, d.addr, "/?"+query, "X-User: "+user)
			equal(t, "the charge after "+query, d.used(t, user, "api", "1h"), want)
			equal(t, "the client sees the cost of "+query, strings.Contains(fmt.Sprint(r.header, r.trailer), "X-Cost"), false)
			if query == "trailer=250" {
				equal(t, "another trailer", r.trailer.Get("X-Other"), "kept")
			}
		}
		equal(t, "requests that each turn out to cost 1,200", passes(t, 3, d.addr, "/?header=1200"), 1)
	})
}

func TestAConcurrentLimitIsHeldToTheEnd(t *testing.T) {
	const rules = "rules: [{limits: [1000/1h]}, {user: alice, limits: [2 concurrent, 1000/1h]}]"
	stream := func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Upgrade") != "" {
			echoSocket(w, r)
		} else if r.URL.Path == "/stream" {
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		}
	}
	eachDoor(t, rules, "", httplimit.Route{}, stream, func(t *testing.T, d door) {
		const alice = "X-User: alice"
		equal(t, "others first, so that her limit comes as news", passes(t, 3, d.addr, "/"), 3)
		ctx, hangUp := context.WithCancel(t.Context())
		defer hangUp()
		r, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+d.addr+"/stream", nil)
		r.Header.Set("X-User", "alice")
		response, err := http.DefaultClient.Do(r)
		harness.Check(t, err)
		defer response.Body.Close()
		contains(t, "RateLimit-Policy", response.Header.Get("RateLimit-Policy"), `"api 2 concurrent";q=2;qu="concurrent-requests"`)
		equal(t, "her hits", d.used(t, "alice", "api", "1h"), 1)
		equal(t, "one at a time beside the stream", passes(t, 5, d.addr, "/", alice), 5)

		socket := dialSocket(t, d.addr, "alice")
		checkEcho(t, socket, socket)
		contains(t, "a third at once", get(t, d.addr, "/", alice).body, "The limit is 2 concurrent.")
		hangUp()
		eventually(t, "the stream's place is free", func() bool { return get(t, d.addr, "/", alice).status == http.StatusOK })

		second := dialSocket(t, d.addr, "alice")
		defer second.Close()
		equal(t, "beside two WebSockets", passes(t, 1, d.addr, "/", alice), 0)
		harness.Check(t, socket.Close())
		eventually(t, "the WebSocket's place is free", func() bool { return get(t, d.addr, "/", alice).status == http.StatusOK })
	})
}

func TestDelayPaces(t *testing.T) {
	route := httplimit.Route{Options: []client.Option{client.LimitText("10/1s burst 1"), client.Delay(5 * time.Second)}}
	hello := func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") }
	eachDoor(t, "rules: []", "limits: 10/1s burst 1, delay: 5s", route, hello, func(t *testing.T, d door) {
		start := time.Now()
		var senders sync.WaitGroup
		for range 3 {
			senders.Go(func() { equal(t, "passed", passes(t, 2, d.addr, "/"), 2) })
		}
		senders.Wait()
		if took := time.Since(start); took < 490*time.Millisecond {
			t.Errorf("six requests at ten a second took %v", took)
		}
	})
}
