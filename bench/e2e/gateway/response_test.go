package gateway

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/bench/harness"
)

func TestNoContentTypeIsInvented(t *testing.T) {
	t.Parallel()
	s := startStack(t, "[]", func(w http.ResponseWriter, r *http.Request) {
		w.Header()["Content-Type"] = r.URL.Query()["type"]
		fmt.Fprint(w, "<html>an upload</html>")
	})
	equal(t, "none", fmt.Sprint(get(t, s.addr, "/").header["Content-Type"]), "[]")
	equal(t, "the application's", fmt.Sprint(get(t, s.addr, "/?type=a/b").header["Content-Type"]), "[a/b]")
}

// nginx takes a gateway that hangs up without a status for dead, and tries the request on the next.
func TestABrokenResponseTakesNoGatewayOut(t *testing.T) {
	t.Parallel()
	s := startSite(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/broken" {
			w.Header().Set("Content-Length", "9")
			fmt.Fprint(w, "half")
		}
	})
	r, err := request(s.addr, http.MethodGet, "/broken", "")
	equal(t, "the response", fmt.Sprint(r.status, " ", r.body, " ", err), "200 half unexpected EOF")
	equal(t, "reached the application", s.app.hits.Load(), 1)
	equal(t, "the next request", get(t, s.addr, "/").status, http.StatusOK)
	equal(t, "errors counted", s.gateways[0].metric(t, "upstream_errors_total", "broken")+s.gateways[1].metric(t, "upstream_errors_total", "broken"), 1)
}

func TestAClientThatStopsReadingIsDropped(t *testing.T) {
	t.Parallel()
	s := startStack(t, "[]", func(w http.ResponseWriter, _ *http.Request) {
		for block, err := make([]byte, 1<<16), error(nil); err == nil; {
			_, err = w.Write(block)
		}
	}, "--body-timeout", "50ms")
	for i, enable := range []func(*http.Protocols, bool){(*http.Protocols).SetHTTP1, (*http.Protocols).SetUnencryptedHTTP2} {
		transport := &http.Transport{Protocols: new(http.Protocols)}
		enable(transport.Protocols, true)
		response, err := (&http.Client{Transport: transport}).Get("http://" + s.addr)
		harness.Check(t, err)
		defer response.Body.Close()
		equal(t, "protocol", response.ProtoMajor, i+1)
		eventually(t, "the request has ended", func() bool { return s.metric(t, "requests_in_flight") == 0 })
	}
	equal(t, "errors laid on the application", s.metric(t, "upstream_errors_total"), 0)
}

// hangUp is a server that accepts connections and closes them.
func hangUp(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = conn.Close()
		}
	}()
	return listener.Addr().String()
}

func TestAnUpstreamThatFailsItsHandshakeIsSkipped(t *testing.T) {
	t.Parallel()
	s := startStack(t, "[{path: /, upstreams: ['https://"+hangUp(t)+"', '"+startApp(t, nil).URL+"']}]", nil)
	equal(t, "passed", passes(t, 4, s.addr, "/"), 4)
}

func TestFailedHandshakesDoNotFloodTheLog(t *testing.T) {
	t.Parallel()
	certificates := harness.CertificatesFor(t)
	s := startStack(t, "[]", nil, "--tls-cert-file", certificates.CertFile, "--tls-key-file", certificates.KeyFile)
	for range 30 {
		conn, err := net.Dial("tcp", s.addr)
		harness.Check(t, err)
		fmt.Fprint(conn, "no TLS")
		_, _ = io.Copy(io.Discard, conn)
		harness.Check(t, conn.Close())
	}
	harness.Check(t, s.Stop())
	if lines := strings.Count(s.Log(), "TLS handshake error"); lines < 1 || lines > 10 {
		t.Errorf("%d lines:\n%s", lines, s.Log())
	}
}
