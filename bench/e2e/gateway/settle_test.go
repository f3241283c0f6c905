package gateway

import (
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/bench/harness"
	"github.com/ringlimit/ringlimit/resp/client"
	"github.com/ringlimit/ringlimit/resp/client/httplimit"
)

func TestHeadersTellWhatRemainsAfterTheResponse(t *testing.T) {
	route := httplimit.Route{CostHeader: "X-Cost", CountStatuses: []int{200}, Options: []client.Option{client.Cost(10)}}
	const rules = "rules: [{limits: [1000/1h, 500 calls/1h, 2000/1d burst 2000]}]"
	eachDoor(t, rules, "cost: 10, cost_header: X-Cost, count_statuses: 2xx", route, answerAsAsked, func(t *testing.T, d door) {
		for query, want := range map[string]string{
			"header=1000": "0 of 1000", "header=5000": "0 of 1000", "header=900": "100 of 1000", "header=1": "499 of 500",
			"status=500": "500 of 500", "header=10": "499 of 500", "trailer=1000": "499 of 500",
		} {
			h := get(t, d.addr, "/?"+query, "X-User: "+query).header
			equal(t, query, h.Get("X-RateLimit-Remaining")+" of "+h.Get("X-RateLimit-Limit"), want)
		}
		state := get(t, d.addr, "/?header=1000").header.Get("RateLimit")
		contains(t, "RateLimit", state, `"api 1000/1h";r=0;t=3600`)
		contains(t, "RateLimit", state, `burst 2000";r=1000;t=43200`)
	})
}

// answerInGRPC gives the status in the query, in the place that the query names.
func answerInGRPC(w http.ResponseWriter, r *http.Request) {
	code, place := r.URL.Query().Get("code"), r.URL.Query().Get("in")
	w.Header().Set("Content-Type", "application/grpc")
	switch place {
	case "header":
		w.Header().Set("Grpc-Status", code)
	case "trailer":
		_ = http.NewResponseController(w).Flush()
		w.Header().Set(http.TrailerPrefix+"Grpc-Status", code)
	case "body":
		w.Header().Set("Content-Type", "application/grpc-web")
		fmt.Fprintf(w, "\x80\x00\x00\x00%cgrpc-status:%s\r\n", 14+len(code), code)
	}
}

func TestGRPCStatusesCount(t *testing.T) {
	route := httplimit.Route{CountStatuses: []int{401}}
	eachDoor(t, "rules: [{limits: [3/1h]}]", "count_statuses: [401]", route, answerInGRPC, func(t *testing.T, d door) {
		for _, place := range []string{"header", "trailer", "body"} {
			user := "X-User: " + place
			equal(t, "good logins, by the "+place, passes(t, 5, d.addr, "/?code=0&in="+place, user), 5)
			equal(t, "other failures, by the "+place, passes(t, 5, d.addr, "/?code=5&in="+place, user), 5)
			equal(t, "guesses, by the "+place, passes(t, 5, d.addr, "/?code=16&in="+place, user), 3)
		}
		equal(t, "calls that end without a status", passes(t, 5, d.addr, "/"), 3)
	})
}

func TestWaitersWhoLeaveAreNotCharged(t *testing.T) {
	const limits = "1/10s burst 1, 1000/1h"
	route := httplimit.Route{Options: []client.Option{client.LimitText(limits), client.Delay(30 * time.Second)}}
	eachDoor(t, "rules: []", "limits: ["+limits+"], delay: 30s", route, nil, func(t *testing.T, d door) {
		first, err := request(d.addr, http.MethodPost, "/", "a body")
		harness.Check(t, err)
		contains(t, "the application's request", first.body, "a body")
		requests := []string{"GET / HTTP/1.1\r\nHost: a\r\n\r\n"}
		if d.gateway != nil { // the middleware leaves a body to its handler
			requests = append(requests, "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 4\r\n\r\nbody")
		}
		for _, text := range requests {
			waiter := send(t, d.addr, []byte(text))
			eventually(t, "it waits", func() bool { return d.used(t, self, "api", "1h") == 2 })
			harness.Check(t, waiter.Close())
			eventually(t, "it is undone", func() bool { return d.used(t, self, "api", "1h") == 1 })
		}
		next, err := d.node.ClientFor(t).Do(t.Context(), "RATELIMIT.PEEK", self, "api", "LIMIT", "1/10s burst 1").Int64Slice()
		harness.Check(t, err)
		equal(t, "the next request is first in line", next[3] <= 10_000, true)
		equal(t, "requests served", d.app.hits.Load(), 1)
	})
}

func TestAResponseThatCostsNothingIsStillACall(t *testing.T) {
	route := httplimit.Route{CostHeader: "X-Cost"}
	eachDoor(t, "rules: [{limits: [1000/1m, 2 calls/1m]}]", "cost_header: X-Cost", route, answerAsAsked, func(t *testing.T, d door) {
		equal(t, "passed", passes(t, 5, d.addr, "/?header=0"), 2)
		equal(t, "tokens", d.used(t, self, "api", "1m"), 0)
	})
}

func TestLoginsInFlightStartNoLockout(t *testing.T) {
	var gates sync.Map // by user: closed when their logins may end
	login := func(w http.ResponseWriter, r *http.Request) {
		if gate, ok := gates.Load(r.Header.Get("X-User")); ok {
			<-gate.(chan struct{})
		}
		answerAsAsked(w, r)
	}
	route := httplimit.Route{CountStatuses: []int{401}}
	eachDoor(t, "rules: [{limits: [3/15m lockout 1h]}]", "count_statuses: [401]", route, login, func(t *testing.T, d door) {
		for i, status := range []int{200, 200, 200, 401} {
			name, gate, replies := t.Name()+strconv.Itoa(i), make(chan struct{}), make(chan reply, 4)
			gates.Store(name, gate)
			target, user := fmt.Sprint("/?status=", status), "X-User: "+name
			for range cap(replies) {
				go func() { replies <- get(t, d.addr, target, user) }()
			}
			fourth := <-replies
			close(gate)
			equal(t, "the fourth", fmt.Sprint(fourth.status, fourth.header["Retry-After"], fourth.header["X-Should-Retry"]), "429 [1] []")
			contains(t, "its RateLimit", fourth.header.Get("RateLimit"), ";r=0;t=1")
			for range 3 {
				equal(t, "the others", (<-replies).status, status)
			}
			if status == http.StatusOK {
				equal(t, "its retry", get(t, d.addr, target, user).status, http.StatusOK)
				continue
			}
			eventually(t, "wrong passwords lock out", func() bool { return waitOf(get(t, d.addr, target, user)) > 3500 })
		}
	})
}

func waitOf(r reply) (seconds int) {
	seconds, _ = strconv.Atoi(r.header.Get("Retry-After"))
	return seconds
}

func TestABlockTellsWhenItEnds(t *testing.T) {
	t.Parallel()
	e := startEnvoyService(t, "127.0.0.1")
	harness.Check(t, e.node.ClientFor(t).Do(t.Context(), "RATELIMIT.RULE", "SET", "USER", self, "LIMIT", "0/1h", "FOR", "50s").Err())
	r := get(t, e.addr, "/")
	equal(t, "the wait is the block's", waitOf(r) > 25 && waitOf(r) <= 50, true)
	equal(t, "whether to retry", r.header.Get("X-Should-Retry"), "")
	contains(t, "the body", r.body, fmt.Sprintf("Try again in %d s.", waitOf(r)))
	contains(t, "RateLimit", r.header.Get("RateLimit"), fmt.Sprintf(";t=%d", waitOf(r)))
	wait := e.ask(descriptor("remote_address=127.0.0.1")).Statuses[0].DurationUntilReset.Seconds
	equal(t, "Envoy's wait is the block's", wait > 25 && wait <= 50, true)
}

func TestAnUnlistedKeyIsBilledOnce(t *testing.T) {
	const rules = "rules: [{limits: [10/1h]}]\npolicies: {plan: {per: [account], rules: [{limits: [4/calendar year]}]}}"
	eachDoor(t, rules, "", httplimit.Route{}, nil, func(t *testing.T, d door) {
		equal(t, "a key", passes(t, 6, d.addr, "/", "X-Api-Key: ApiKey a"), 4)
		equal(t, "the same key, spelt otherwise", passes(t, 1, d.addr, "/", "X-Api-Key: apikey  a"), 0)
		equal(t, "a stranger at its address", passes(t, 6, d.addr, "/", "X-Api-Key: b"), 4)
		equal(t, "made-up keys, up to the address's own limit", passes(t, 6, d.addr, "/", "X-Api-Key: c%d"), 2)
		rows, err := d.node.Usage("plan")
		harness.Check(t, err)
		var billed int64
		for _, row := range rows {
			billed += row.Used
		}
		equal(t, "calls billed", billed, 10)
	})
}
