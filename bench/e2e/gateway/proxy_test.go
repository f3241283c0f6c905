package gateway

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// echoSocket sends each WebSocket message back.
func echoSocket(w http.ResponseWriter, r *http.Request) {
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	stream := websocket.NetConn(r.Context(), conn, websocket.MessageText)
	defer stream.Close()
	_, _ = io.Copy(stream, stream)
}

func openSocket(t *testing.T, addr string) net.Conn { return openSocketFrom(t, "", addr) }

func openSocketFrom(t *testing.T, from, addr string) net.Conn {
	t.Helper()
	options := &websocket.DialOptions{HTTPClient: &http.Client{Transport: browsers[from].Transport}}
	conn, response, err := websocket.Dial(t.Context(), "ws://"+addr, options) //nolint:bodyclose // the library owns it
	harness.Check(t, err)
	equal(t, "the upgrade's limit", response.Header.Get("X-RateLimit-Limit"), "100")
	return websocket.NetConn(t.Context(), conn, websocket.MessageText)
}

func dialSocket(t *testing.T, addr, user string) net.Conn {
	t.Helper()
	options := &websocket.DialOptions{HTTPHeader: http.Header{"X-User": {user}}}
	conn, _, err := websocket.Dial(t.Context(), "ws://"+addr, options) //nolint:bodyclose // the library owns it
	harness.Check(t, err)
	return websocket.NetConn(t.Context(), conn, websocket.MessageText)
}

func checkEcho(t *testing.T, w io.Writer, r io.Reader) {
	t.Helper()
	_, err := io.WriteString(w, "ping\n")
	harness.Check(t, err)
	line, err := bufio.NewReader(r).ReadString('\n')
	harness.Check(t, err)
	equal(t, "echo", line, "ping\n")
}

func TestDrainWaitsForAWebSocket(t *testing.T) {
	t.Parallel()
	s := startStack(t, "[]", echoSocket)
	socket := openSocket(t, s.addr)
	checkEcho(t, socket, socket)
	harness.Check(t, s.Signal(syscall.SIGTERM))
	eventually(t, "new requests are refused", func() bool {
		_, err := request(s.addr, http.MethodGet, "/", "")
		return err != nil
	})
	equal(t, "readiness", get(t, s.admin, "/readyz").status, http.StatusServiceUnavailable)
	equal(t, "health", get(t, s.admin, "/healthz").status, http.StatusOK)
	checkEcho(t, socket, socket)
	harness.Check(t, socket.Close())
	harness.Check(t, s.Wait())
}

func TestAnUpgradeToHTTP2OpensNoTunnel(t *testing.T) {
	t.Parallel()
	r := get(t, startStack(t, "[]", nil).addr, "/", "Connection: Upgrade", "Upgrade: h2c", "HTTP2-Settings: AAMAAABk")
	equal(t, "status", r.status, http.StatusOK)
	equal(t, "the application is offered the upgrade", strings.Contains(r.body, "Upgrade"), false)
}

func TestDrainHasAnEnd(t *testing.T) {
	t.Parallel()
	s := startStack(t, "[]", echoSocket, "--drain-timeout", "10ms")
	defer openSocket(t, s.addr).Close()
	harness.Check(t, s.Stop())
	contains(t, "the log", s.Log(), "--drain-timeout")
}

// echoStream copies the request's body to the response as it arrives, and ends with a trailer, as gRPC does.
func echoStream(w http.ResponseWriter, r *http.Request) {
	stream := http.NewResponseController(w)
	_ = stream.EnableFullDuplex()
	w.Header().Set("X-Proto", r.Proto)
	w.Header().Set("X-RateLimit-Limit", "the application's")
	for lines := bufio.NewScanner(r.Body); stream.Flush() == nil && lines.Scan(); {
		fmt.Fprintln(w, lines.Text())
	}
	w.Header().Set(http.TrailerPrefix+"Status", "done")
}

func TestBodiesStreamBothWays(t *testing.T) {
	t.Parallel()
	certificates, a := harness.CertificatesFor(t), startApp(t, echoStream)
	node := harness.NodeFor(t, harness.Options{TLS: certificates, Password: "p@ss"})
	for proto, upstream := range map[string]string{"HTTP/2.0": "h2c://" + a.addr(), "HTTP/1.1": a.URL} {
		g := startGateway(t, "rediss://:p%40ss@"+node.Addr(), "--upstream", upstream, "--redis-ca-cert-file", certificates.CAFile,
			"--redis-cert-file", certificates.CertFile, "--redis-key-file", certificates.KeyFile,
			"--tls-cert-file", certificates.CertFile, "--tls-key-file", certificates.KeyFile)
		c := &http.Client{
			Timeout:   harness.Patience,
			Transport: &http.Transport{TLSClientConfig: certificates.ClientConfig(), ForceAttemptHTTP2: proto == "HTTP/2.0"},
		}
		body, send := io.Pipe()
		response, err := c.Post("https://"+g.addr, "text/plain", body)
		harness.Check(t, err)
		equal(t, "protocols", response.Proto+" "+response.Header.Get("X-Proto"), proto+" "+proto)
		equal(t, "limit headers", fmt.Sprint(response.Header.Values("X-RateLimit-Limit")), "[100]")
		checkEcho(t, send, response.Body)
		checkEcho(t, send, response.Body)
		harness.Check(t, send.Close())
		_, err = io.Copy(io.Discard, response.Body)
		harness.Check(t, err)
		harness.Check(t, response.Body.Close())
		equal(t, "trailer", response.Trailer.Get("Status"), "done")
		equal(t, "decisions by the store", g.metric(t, "decisions_total", `source="store"`), 1)
	}
}

func TestTLSCarriesBothProtocolsAndWebSockets(t *testing.T) {
	t.Parallel()
	certificates := harness.CertificatesFor(t)
	s := startStack(t, "[]", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Scheme", r.Header.Get("X-Forwarded-Proto"))
		if r.URL.Path == "/socket" {
			echoSocket(w, r)
		}
	}, "--tls-cert-file", certificates.CertFile, "--tls-key-file", certificates.KeyFile)
	clientFor := func(http2 bool) *http.Client {
		return &http.Client{Transport: &http.Transport{TLSClientConfig: certificates.ClientConfig(), ForceAttemptHTTP2: http2}}
	}
	for major := 1; major <= 2; major++ {
		response, err := clientFor(major == 2).Get("https://" + s.addr)
		harness.Check(t, err)
		harness.Check(t, response.Body.Close())
		equal(t, "protocol", response.ProtoMajor, major)
		equal(t, "scheme", response.Header.Get("Scheme"), "https")
	}
	options := &websocket.DialOptions{HTTPClient: clientFor(false)}
	conn, _, err := websocket.Dial(t.Context(), "wss://"+s.addr+"/socket", options) //nolint:bodyclose // the library owns it
	harness.Check(t, err)
	socket := websocket.NetConn(t.Context(), conn, websocket.MessageText)
	checkEcho(t, socket, socket)
	harness.Check(t, socket.Close())
}

func TestARenewedCertificateIsServed(t *testing.T) {
	t.Parallel()
	certificates := harness.CertificatesFor(t)
	s := startStack(t, "[]", nil, "--tls-cert-file", certificates.CertFile, "--tls-key-file", certificates.KeyFile)
	c := &http.Client{Transport: &http.Transport{TLSClientConfig: certificates.ClientConfig(), DisableKeepAlives: true}}
	for range 2 {
		eventually(t, "the certificate on disk is served", func() bool {
			response, err := c.Get("https://" + s.addr)
			harness.Check(t, err)
			defer response.Body.Close()
			return bytes.Equal(response.TLS.PeerCertificates[0].Raw, certificates.Leaf().Raw)
		})
		harness.Check(t, certificates.Renew())
	}
	harness.Check(t, os.WriteFile(certificates.KeyFile, []byte("half"), 0o600))
	eventually(t, "the failed renewal is logged", func() bool {
		response, err := c.Get("https://" + s.addr)
		harness.Check(t, err)
		defer response.Body.Close()
		return strings.Contains(s.Log(), `"msg":"cannot read the TLS certificate again`)
	})
}

func TestDeadUpstreamsAreSkipped(t *testing.T) {
	t.Parallel()
	one, two, dead := startApp(t, nil), startApp(t, nil), "http://"+freeAddr(t)
	s := startStack(t, fmt.Sprintf(`[{path: /dead, upstreams: %q}, {upstreams: [%[1]q, %q, %q]}]`, dead, one.URL, two.URL), nil)
	for range 30 {
		r, err := request(s.addr, http.MethodPost, "/", "the whole body")
		harness.Check(t, err)
		contains(t, "the application's request", r.body, "the whole body")
		equal(t, "the connection is closed", r.closed, false)
	}
	if a, b := one.hits.Load(), two.hits.Load(); a+b != 30 || min(a, b) < 10 {
		t.Errorf("the live servers got %d and %d of 30 requests", a, b)
	}
	equal(t, "with none alive", get(t, s.addr, "/dead").status, http.StatusBadGateway)
	equal(t, "errors counted", s.metric(t, "upstream_errors_total", "unreachable"), 1)
}

func TestTimeouts(t *testing.T) {
	t.Parallel()
	s := startStack(t, "[{path: /banned, limits: 0/1s}]", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/early" {
			w.Header().Set("Connection", "close")
			return
		}
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	}, "--upstream-timeout", "50ms", "--body-timeout", "50ms")
	equal(t, "a silent application", get(t, s.addr, "/").status, http.StatusGatewayTimeout)
	for path, want := range map[string]string{"/": "408", "/banned": "429", "/early": ""} {
		conn, err := net.Dial("tcp", s.addr)
		harness.Check(t, err)
		defer conn.Close()
		harness.Check(t, conn.SetDeadline(time.Now().Add(harness.Patience)))
		fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\nhalf", path)
		answer, err := io.ReadAll(conn)
		harness.Check(t, err)
		contains(t, "the answer to a stalled body", string(answer), "HTTP/1.1 "+want)
		contains(t, "the answer to a stalled body", string(answer), "Connection: close")
	}
}

func TestAdminPort(t *testing.T) {
	t.Parallel()
	s := startStack(t, "[]", nil)
	equal(t, "pprof by default", get(t, s.admin, "/debug/pprof/heap").status, http.StatusNotFound)
	contains(t, "/metrics at the proxy's port", get(t, s.addr, "/metrics").body, "GET /metrics")
	docs := shipped(t, "docs/gateway.md")
	for line := range strings.Lines(get(t, s.admin, "/metrics").body) {
		if strings.HasPrefix(line, "# TYPE ringlimit") {
			contains(t, "the manual", docs, strings.Fields(line)[2])
		}
	}
	withPprof := startGateway(t, s.node.Addr(), "--upstream", s.app.URL, "--pprof")
	equal(t, "pprof on request", get(t, withPprof.admin, "/debug/pprof/heap").status, http.StatusOK)
}

func TestMistakesAtStartNameTheFix(t *testing.T) {
	t.Parallel()
	node := harness.NodeFor(t, harness.Options{Password: "right"})
	upstream := "--upstream " + startApp(t, nil).URL
	for args, want := range map[string]string{
		"":                                                             "--upstream",
		"--upstream app:3000":                                          "http://app:3000",
		upstream + " --listen 0.0.0.0:0":                               "--trusted-proxies",
		upstream + " --user-header X-User":                             "--trusted-proxies",
		upstream + " --trusted-proxies 10/8":                           "10.0.0.0/8",
		upstream + " --on-failure open":                                "local, allow or deny",
		upstream + " --redis-password hunter2":                         "check the password",
		upstream + " --redis redis://:hunter2%":                        "percent-encode",
		upstream + " --jwt-keys keys.json":                             "--jwt-issuer",
		upstream + " --cors-origins app.example.com":                   "https://app.example.com",
		upstream + " --api-key-header X-Key:":                          "only its name",
		upstream + " --jwt-keys a,b --jwt-issuer a --jwt-audience a":   "one for each --jwt-issuer",
		upstream + " --jwt-groups pro":                                 "--jwt-group-claim",
		"--envoy-listen 127.0.0.1:0 --trusted-proxies ::1 --envoy-tls": "--tls-cert-file",
		upstream + " --owed-memory 64":                                 "at least 1mb",
		"--envoy-config .":                                             "--envoy-listen",
		"--trusted-proxies ::1 --envoy-listen 127.0.0.1:0 --envoy-config " + t.TempDir():                                   "no .yaml file",
		"--trusted-proxies ::1 --auth-listen 127.0.0.1:0 --config " + writeFile(t, "r.yaml", "routes: [{cost_header: X}]"): "needs the response",
		"--auth-listen 127.0.0.1:0":                                  "--trusted-proxies",
		"--config " + writeFile(t, "r.yaml", "routes: [{path: /a}]"): "r.yaml: line 1: route 1 has no upstreams",
	} {
		all := append([]string{"--listen", "127.0.0.1:0", "--redis", node.Addr(), "--store-timeout", "20s"}, strings.Fields(args)...)
		out, err := exec.CommandContext(t.Context(), harness.BinaryFor(t, "ringlimit-gateway"), all...).CombinedOutput()
		if err == nil || !strings.Contains(string(out), want) || strings.Contains(string(out), "hunter2") {
			t.Errorf("%s: got %v and %s, want %q", args, err, out, want)
		}
	}
}
