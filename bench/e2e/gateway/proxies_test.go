package gateway

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// A launcher runs another proxy at front with its shipped config, pointed at a gateway's auth port and an application.
// The application's is a URL, with h2c for gRPC.
type launcher func(t *testing.T, front, auth, app string)

func launchNginx(t *testing.T, front, auth, app string) {
	scheme, host, _ := strings.Cut(app, "://")
	listen, pass := "listen "+front, "proxy_pass http://application"
	if scheme == "h2c" {
		listen, pass = listen+" http2", "grpc_pass grpc://application"
	}
	startNginx(t, shipped(t, "deploy/proxies/nginx-auth-request.conf", "listen 8000", listen, "127.0.0.1:8081", auth, "127.0.0.1:3000", host,
		"proxy_pass http://application", pass, "location / {", "location /redirected { try_files /missing /target; } location / {"), front)
}

func launchCaddy(t *testing.T, front, auth, app string) {
	_, port, _ := strings.Cut(front, ":")
	config := "{\nadmin off\nservers {\nprotocols h1 h2c\n}\n}\n" +
		shipped(t, "deploy/proxies/Caddyfile", ":8000 {", ":"+port+" {\nbind 127.0.0.1", "127.0.0.1:8081", auth, "127.0.0.1:3000", app)
	waitListening(t, harness.ProcessFor(t, harness.Command{
		Args: []string{harness.Need(t, "caddy"), "run", "--adapter", "caddyfile", "--config", writeFile(t, "Caddyfile", config)},
		Env:  []string{"XDG_CONFIG_HOME=" + t.TempDir(), "XDG_DATA_HOME=" + t.TempDir()},
	}), front)
}

func launchTraefik(t *testing.T, front, auth, app string) {
	config := writeFile(t, "routers.yaml", shipped(t, "deploy/proxies/traefik.yaml", "127.0.0.1:8081", auth, "http://127.0.0.1:3000", app))
	waitListening(t, harness.ProcessFor(t, harness.Command{Args: []string{
		harness.Need(t, "traefik"), "--entrypoints.web.address=" + front, "--providers.file.filename=" + config,
		"--entrypoints.web.forwardedHeaders.trustedIPs=" + cdn, "--global.checknewversion=false", "--global.sendanonymoususage=false",
	}}), front)
	eventually(t, "Traefik has read its routers", func() bool { return get(t, front, "/").status != http.StatusNotFound })
}

// hashBody shows in a short response that the whole body came.
func hashBody(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	fmt.Fprintf(w, "%x", sha256.Sum256(body))
}

func TestShippedForwardAuthConfigs(t *testing.T) {
	t.Parallel()
	for name, launch := range map[string]launcher{"nginx": launchNginx, "caddy": launchCaddy, "traefik": launchTraefik} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			front, auth := freeAddr(t), freeAddr(t)
			s := startStack(t, `[
				{path: /brief, service: brief, limits: 1/2s}, {path: /login, methods: POST, service: login, limits: 3/1h},
				{path: /own, service: own, limits: 1/1h, refusal: `+ownRefusal+`}, {path: /browser, service: browser, limits: 4/1m},
				{path: /closed, on_failure: deny}, {host: a.example.com, service: a, limits: 3/1h}, {limits: 1000/1h}]`,
				hashBody, "--auth-listen", auth, "--trusted-proxies", "127.0.0.1,"+cdn, "--user-header", "X-User", "--cors-origins", origin)
			launch(t, front, auth, s.app.URL)

			before := s.used(t, self, "default", "1h")
			for _, target := range []string{"/", "/login", "/redirected"} {
				r := get(t, front, target)
				equal(t, target, r.status, http.StatusOK)
				if name == "nginx" {
					equal(t, "the limit header of "+target, r.header.Get("X-RateLimit-Limit"), "1000")
				}
			}
			equal(t, "hits for three requests", s.used(t, self, "default", "1h")-before, 3)

			body := strings.Repeat("the whole body", 1000)
			login, err := request(front, http.MethodPost, "/%6cogin?next=/", body)
			harness.Check(t, err)
			equal(t, "the hash of the application's request", login.body, fmt.Sprintf("%x", sha256.Sum256([]byte(body))))
			equal(t, "hits for one login", s.used(t, self, "login", "1h"), 1)

			equal(t, "passed with made-up headers", passes(t, 9, front, "/", "From: "+visitor, "Host: a.example.com", "X-User: u%d",
				"X-Forwarded-For: 192.0.2.%d", "X-Forwarded-Host: other", "X-Forwarded-Uri: /closed"), 3)
			checkBehindCDN(t, front)
			checkOwnRefusal(t, front, "/own")
			checkPreflights(t, front, "/browser")
			equal(t, "an ambiguous path", get(t, front, "/x/..;/login").status, http.StatusBadRequest)
			checkRetryAfter(t, front, "/brief")

			s.node.Kill()
			equal(t, "deny with the store away", get(t, front, "/closed").status, http.StatusServiceUnavailable)
			equal(t, "local with the store away", get(t, front, "/").status, http.StatusOK)
		})
	}
}

// checkBehindCDN needs a limit of 3 on the host a.example.com. A CDN passes on what its visitors claim.
func checkBehindCDN(t *testing.T, front string) {
	t.Helper()
	through := []string{"From: " + cdn, "Host: a.example.com", "X-Forwarded-Host: other", "X-Forwarded-Uri: /closed", "X-User: u%d"}
	equal(t, "visitors of a CDN", passes(t, 9, front, "/", append(through, "X-Forwarded-For: 198.51.100.%d")...), 9)
	equal(t, "one who makes up addresses", passes(t, 9, front, "/", append(through, "X-Forwarded-For: 192.0.2.%d, 203.0.113.1")...), 3)
}

func TestForwardAuthAnswersOnlyTrustedProxies(t *testing.T) {
	t.Parallel()
	auth := freeAddr(t)
	startStack(t, "[]", nil, "--auth-listen", auth, "--trusted-proxies", "192.0.2.1")
	r := get(t, auth, "/check", "X-Forwarded-Method: GET", "X-Forwarded-Uri: /", "X-Forwarded-For: 192.0.2.7")
	equal(t, "status", r.status, http.StatusBadRequest)
	contains(t, "the body", r.body, "127.0.0.1 is not in --trusted-proxies")
}

// A site is nginx, two gateways, three nodes and an application.
type site struct {
	addr     string
	cluster  *harness.Cluster
	gateways [2]*gateway
	app      *app
}

// startSite stretches the default rule's window, so that a slow machine sees the same counts.
func startSite(t *testing.T, handler http.HandlerFunc) *site {
	s := &site{addr: freeAddr(t), cluster: harness.ClusterFor(t, 3, harness.Options{}), app: startApp(t, handler)}
	for i := range s.gateways {
		s.gateways[i] = startGateway(t, strings.Join(s.cluster.Addrs(), ","), "--upstream", s.app.URL, "--trusted-proxies", "127.0.0.1,"+cdn,
			"--config", writeFile(t, "routes.yaml", "routes: [{host: a.example.com, service: a, limits: 3/1h}, {limits: 100/1h}]"))
	}
	startNginx(t, shipped(t, "deploy/proxies/nginx-load-balancer.conf",
		"listen 8000", "listen "+s.addr, "gateway-1:8080", s.gateways[0].addr, "gateway-2:8080", s.gateways[1].addr), s.addr)
	return s
}

// flood sends n requests on ten connections.
func (s *site) flood(t *testing.T, n int) int64 {
	var passed atomic.Int64
	var senders sync.WaitGroup
	for range 10 {
		senders.Go(func() {
			passed.Add(int64(passes(t, n/10, s.addr, "/", "From: "+visitor, "X-Forwarded-For: 192.0.2.%d")))
		})
	}
	senders.Wait()
	return passed.Load()
}

func TestOneLimitAcrossAWholeSite(t *testing.T) {
	t.Parallel()
	s := startSite(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Upgrade") != "" {
			echoSocket(w, r)
		}
	})
	socket := openSocketFrom(t, visitor, s.addr)
	defer socket.Close()
	checkEcho(t, socket, socket)
	equal(t, "passed after the WebSocket", s.flood(t, 1000), 99)
	equal(t, "reached the application", s.app.hits.Load(), 100)
	for _, g := range s.gateways {
		equal(t, "each gateway let some through", g.metric(t, "decisions_total", `result="allowed"`) > 0, true)
	}
	checkBehindCDN(t, s.addr)
}

func TestASiteLosesAGatewayAndTheUsersNode(t *testing.T) {
	t.Parallel()
	s := startSite(t, nil)
	equal(t, "passed before", s.flood(t, 60), 60)
	harness.LetCopiesCatchUp()
	owner := nodeOf(t, s.cluster, "ip:"+visitor)
	s.gateways[0].Kill()
	owner.Kill()
	survivor := s.gateways[1]
	s.flood(t, 20)
	eventually(t, "the store decides again", func() bool {
		before := survivor.metric(t, "decisions_total", `source="store"`)
		get(t, s.addr, "/", "From: "+visitor)
		time.Sleep(100 * time.Millisecond)
		return survivor.metric(t, "decisions_total", `source="store"`) > before
	})
	s.flood(t, 920)
	hits, fallback := s.app.hits.Load(), int64(survivor.metric(t, "decisions_total", `result="allowed"`, `source="local"`))
	t.Logf("%d requests reached the application, %d of them by the fallback", hits, fallback)
	if hits < 100 || hits > 100+fallback {
		t.Errorf("want from 100 to %d", 100+fallback)
	}
}
