package gateway

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// TestMain runs more tests at once than there may be cores, as most of them wait for a process or a window.
func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "6") // -parallel still overrides it
	m.Run()
}

// A gateway is a running ringlimit-gateway.
type gateway struct {
	*harness.Process
	addr, admin string
}

func freeAddr(t testing.TB) string { return harness.Loopback(harness.PortFor(t)) }

// startGateway waits patiently for the store unless args say otherwise, so that a busy machine causes no fallback.
func startGateway(t testing.TB, store string, args ...string) *gateway {
	t.Helper()
	return startProgram(t, harness.BinaryFor(t, "ringlimit-gateway"), store, args...)
}

func startProgram(t testing.TB, program, store string, args ...string) *gateway {
	t.Helper()
	g := &gateway{addr: freeAddr(t), admin: freeAddr(t)}
	g.Process = harness.ProcessFor(t, harness.Command{
		Args: append([]string{program, "--listen", g.addr, "--admin-listen", g.admin, "--redis", store}, args...),
		Env:  []string{"RINGLIMIT_GATEWAY_STORE_TIMEOUT=20s", "RINGLIMIT_GATEWAY_DRAIN_TIMEOUT="}, // an empty one is unset
	})
	waitListening(t, g.Process, g.admin)
	return g
}

func waitListening(t testing.TB, p *harness.Process, addr string) {
	t.Helper()
	harness.Check(t, p.WaitAccepting(addr))
}

// metric sums the gateway's series whose name and labels contain every part.
func (g *gateway) metric(t testing.TB, parts ...string) (sum float64) {
	t.Helper()
lines:
	for line := range strings.Lines(get(t, g.admin, "/metrics").body) {
		for _, part := range append(parts, "ringlimit_gateway_") {
			if line[0] == '#' || !strings.Contains(line, part) {
				continue lines
			}
		}
		fields := strings.Fields(line)
		value, err := strconv.ParseFloat(fields[len(fields)-1], 64)
		harness.Check(t, err)
		sum += value
	}
	return sum
}

// An app is an application that counts its requests. By default it answers with the request's line and headers.
type app struct {
	*httptest.Server
	hits atomic.Int64
}

func startApp(t testing.TB, handler http.HandlerFunc) *app {
	if handler == nil {
		handler = func(w http.ResponseWriter, r *http.Request) {
			dump, _ := httputil.DumpRequest(r, true)
			_, _ = w.Write(dump)
		}
	}
	a := &app{}
	a.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		a.hits.Add(1)
		handler(w, r)
	}))
	a.Config.Protocols = new(http.Protocols)
	a.Config.Protocols.SetHTTP1(true)
	a.Config.Protocols.SetUnencryptedHTTP2(true)
	a.Start()
	t.Cleanup(a.Close)
	return a
}

func (a *app) addr() string { return a.Listener.Addr().String() }

// A stack is a node, an application and a gateway between them.
type stack struct {
	*gateway
	node   *harness.Node
	app    *app
	config string
}

func startStack(t testing.TB, routes string, handler http.HandlerFunc, args ...string) *stack {
	t.Helper()
	s := &stack{node: harness.NodeFor(t, harness.Options{}), app: startApp(t, handler), config: writeFile(t, "routes.yaml", "routes: "+routes)}
	s.gateway = startGateway(t, s.node.Addr(), append([]string{"--upstream", s.app.URL, "--config", s.config}, args...)...)
	return s
}

// used is the number of hits that the store holds for a pair in a window.
func (s *stack) used(t testing.TB, user, service, window string) int64 {
	t.Helper()
	reply, err := s.node.ClientFor(t).Do(t.Context(), "RATELIMIT.PEEK", user, service, "LIMIT", 1000, window).Int64Slice()
	harness.Check(t, err)
	return 1000 - reply[2]
}

func writeFile(t testing.TB, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	harness.Check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// shipped returns a file of the product with each old string, which must be there, replaced by the new one after it.
func shipped(t testing.TB, path string, oldNew ...string) string {
	t.Helper()
	root, err := harness.Root()
	harness.Check(t, err)
	text, err := os.ReadFile(filepath.Join(root, path))
	harness.Check(t, err)
	for i := 0; i < len(oldNew); i += 2 {
		contains(t, path, string(text), oldNew[i])
	}
	return strings.NewReplacer(oldNew...).Replace(string(text))
}

// startNginx runs one process, which keeps all its files in a directory of the test's.
func startNginx(t testing.TB, config, addr string) *harness.Process {
	t.Helper()
	own := "http { access_log off;"
	for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		own += fmt.Sprintf(" %s_temp_path %[1]s;", kind)
	}
	path := writeFile(t, "nginx.conf", strings.Replace(config, "http {", own, 1))
	p := harness.ProcessFor(t, harness.Command{Args: []string{
		harness.Need(t, "nginx"), "-p", filepath.Dir(path), "-c", path, "-e", "stderr", "-g", "daemon off; master_process off; pid pid;",
	}})
	waitListening(t, p, addr)
	return p
}

type reply struct {
	status  int
	header  http.Header
	body    string
	closed  bool
	trailer http.Header
}

var browser = &http.Client{Timeout: harness.Patience, Transport: &http.Transport{MaxIdleConnsPerHost: 64}}

// Other machines are played by other loopback addresses, as 127.0.0.1 is the proxies' own.
const (
	visitor = "127.0.0.2"
	cdn     = "127.0.0.3"
)

var browsers = map[string]*http.Client{"": browser, visitor: browserAt(visitor), cdn: browserAt(cdn)}

func browserAt(address string) *http.Client {
	dialer := &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(address)}}
	return &http.Client{Timeout: harness.Patience, Transport: &http.Transport{MaxIdleConnsPerHost: 64, DialContext: dialer.DialContext}}
}

// request sends the target byte for byte. Headers are "Name: value", and From also picks the address to send from.
func request(addr, method, target, body string, headers ...string) (reply, error) {
	r, err := http.NewRequest(method, "http://"+addr, strings.NewReader(body))
	if err != nil {
		return reply{}, err
	}
	if r.URL.Opaque = target; strings.HasPrefix(target, "//") {
		r.URL.Opaque, r.URL.Path = "", target
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Add(name, value)
	}
	r.Host = r.Header.Get("Host")
	response, err := browsers[r.Header.Get("From")].Do(r)
	if err != nil {
		return reply{}, err
	}
	text, err := io.ReadAll(response.Body)
	return reply{response.StatusCode, response.Header, string(text), response.Close, response.Trailer}, errors.Join(err, response.Body.Close())
}

func get(t testing.TB, addr, target string, headers ...string) reply {
	t.Helper()
	r, err := request(addr, http.MethodGet, target, "", headers...)
	harness.Check(t, err)
	return r
}

// passes counts the 200s among n requests, whose headers may use %d for the request's number. The rest must be 429s.
func passes(t testing.TB, n int, addr, target string, headers ...string) (passed int) {
	t.Helper()
	for i := range n {
		numbered := make([]string, len(headers))
		for j, header := range headers {
			numbered[j] = strings.ReplaceAll(header, "%d", strconv.Itoa(i))
		}
		if r := get(t, addr, target, numbered...); r.status == http.StatusOK {
			passed++
		} else {
			equal(t, "status of "+target, r.status, http.StatusTooManyRequests)
		}
	}
	return passed
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func contains(t testing.TB, what, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Errorf("%s lacks %q:\n%s", what, part, text)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	harness.Check(t, harness.Eventually(func() error {
		if !holds() {
			return errors.New("waited in vain until " + what)
		}
		return nil
	}))
}
