package gateway

import (
	"fmt"
	"net"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/ringlimit/ringlimit/bench/harness"
)

const (
	origin     = "https://app.example.com"
	ownRefusal = `{content_type: application/json, body: "{\"wait\":\n{retry_after}}", status: 403, headers: {X-Wait: "{retry_after} s"}}`
)

// checkOwnRefusal needs a route of 1/1h with ownRefusal.
func checkOwnRefusal(t *testing.T, addr, target string) {
	t.Helper()
	get(t, addr, target)
	r, err := request(addr, http.MethodPost, target, "a body")
	harness.Check(t, err)
	equal(t, "status", r.status, http.StatusForbidden)
	equal(t, "its own header", r.header.Get("X-Wait"), r.header.Get("Retry-After")+" s")
	equal(t, "the wait in milliseconds", regexp.MustCompile(`^3\d{6}$`).MatchString(r.header.Get("Retry-After-Ms")), true)
	equal(t, "whether to retry", r.header.Get("X-Should-Retry"), "false")
	equal(t, "content type", r.header.Get("Content-Type"), "application/json")
	equal(t, "body", r.body, "{\"wait\":\n"+strings.Join(r.header.Values("Retry-After"), ",")+"}")
	equal(t, "the wait is about an hour", regexp.MustCompile(`^3\d{3}$`).MatchString(r.header.Get("Retry-After")), true)
}

// checkPreflights needs a route of 4/1m, and origin in --cors-origins.
func checkPreflights(t *testing.T, addr, target string) {
	t.Helper()
	var passed int
	var last reply
	for range 6 {
		preflight, err := request(addr, http.MethodOptions, target, "", "Origin: "+origin, "Access-Control-Request-Method: PUT")
		harness.Check(t, err)
		equal(t, "the preflight's status", preflight.status, http.StatusOK)
		last, err = request(addr, http.MethodPut, target, "a body", "Origin: "+origin)
		harness.Check(t, err)
		if last.status == http.StatusOK {
			passed++
			equal(t, "who may read the application's response", last.header.Get("Access-Control-Allow-Origin"), "")
		}
	}
	equal(t, "PUTs that passed", passed, 4)
	equal(t, "who may read the refusal", last.header.Get("Access-Control-Allow-Origin"), origin)
	contains(t, "exposed headers", last.header.Get("Access-Control-Expose-Headers"), "Retry-After")
	equal(t, "another origin", get(t, addr, target, "Origin: https://other.example").header.Get("Access-Control-Allow-Origin"), "")
}

func TestRefusalsAndPreflights(t *testing.T) {
	t.Parallel()
	other := startApp(t, nil)
	s := startStack(t, `[{path: /own, service: own, limits: 1/1h, refusal: `+ownRefusal+`},
		{path: /listed, methods: OPTIONS, service: listed, limits: 1/1h}, {methods: PUT, service: default, limits: 4/1m, upstreams: "`+other.URL+`"}, {limits: 4/1m}]`,
		nil, "--cors-origins", "HTTPS://app.example.com:443/", "--preflight-limits", "8/1h")
	checkOwnRefusal(t, s.addr, "/own")
	checkPreflights(t, s.addr, "/")
	equal(t, "requests at the upstream of PUT", other.hits.Load(), 6+4)

	preflights := func(target, body string) (passed int) {
		for range 4 {
			r, err := request(s.addr, http.MethodOptions, target, body, "Origin: "+origin, "Access-Control-Request-Method: PUT")
			harness.Check(t, err)
			if r.status == http.StatusOK {
				passed++
			}
		}
		return passed
	}
	equal(t, "with a body, which makes it no preflight", preflights("/", "a body"), 0)
	equal(t, "on a route that lists OPTIONS", preflights("/listed", ""), 1)
	equal(t, "the rest of the preflights' own limit", preflights("/", ""), 2)
}

func TestRefusalsWithoutABodyOrAWait(t *testing.T) {
	t.Parallel()
	s := startStack(t, `[{path: /moved, limits: 0/1h, refusal: {status: 402, headers: {Link: </plans>, Cache-Control: private}}},
		{path: /never, limits: 1/1h, cost: 2, refusal: {content_type: text/plain, body: "wait {retry_after}"}}]`, nil)
	r := get(t, s.addr, "/moved")
	equal(t, "status and headers", fmt.Sprint(r.status, r.header["Link"], r.header["Cache-Control"]), "402 [</plans>] [private]")
	contains(t, "the usual problem", r.body, `"status":402`)
	r = get(t, s.addr, "/never")
	equal(t, "where no wait helps", fmt.Sprint(r.body, r.header["Retry-After"], r.header["X-Should-Retry"]), "wait -1[] [false]")
}

// dialGRPC uses no TLS unless an option says so.
func dialGRPC(t testing.TB, addr string, options ...grpc.DialOption) *grpc.ClientConn {
	conn, err := grpc.NewClient(addr, append([]grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())}, options...)...)
	harness.Check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// startGRPCApp serves gRPC's health service.
func startGRPCApp(t *testing.T) (addr string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Check(t, err)
	server := grpc.NewServer()
	healthpb.RegisterHealthServer(server, health.NewServer())
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

func TestAThrottledGRPCCall(t *testing.T) {
	t.Parallel()
	for name, launch := range map[string]launcher{"gateway": nil, "nginx": launchNginx, "caddy": launchCaddy, "traefik": launchTraefik} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			app, auth := startGRPCApp(t), freeAddr(t)
			s := startStack(t, `[{path: /grpc.health.v1.Health, service: calls, limits: 2/1h, upstreams: "h2c://`+app+`"}]`, nil,
				"--auth-listen", auth, "--trusted-proxies", "127.0.0.1")
			front := s.addr
			if launch != nil {
				front = freeAddr(t)
				launch(t, front, auth, "h2c://"+app)
			}
			calls := healthpb.NewHealthClient(dialGRPC(t, front))
			for _, want := range []codes.Code{codes.OK, codes.OK, codes.ResourceExhausted} {
				_, err := calls.Check(t.Context(), &healthpb.HealthCheckRequest{})
				if status.Code(err) != want {
					t.Fatalf("got %v, want %v", err, want)
				}
				if err != nil {
					contains(t, "the message", err.Error(), "The limit is 2 in 1h.")
				}
			}
		})
	}
}
