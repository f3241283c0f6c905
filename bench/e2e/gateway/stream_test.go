package gateway

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/bench/harness"
)

func TestATunnelEndsWhenEitherSideHasLeft(t *testing.T) {
	t.Parallel()
	s := startStack(t, "[{limits: 1 concurrent}]", func(w http.ResponseWriter, r *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer conn.Close()
		fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: %s\r\n\r\n", r.Header.Get("Upgrade"))
		if r.URL.Path == "/silent" {
			_, _ = io.Copy(io.Discard, conn)
			fmt.Fprint(conn, r.URL.RawQuery)
			<-t.Context().Done()
		}
	}, "--body-timeout", "1s")
	open := func(target, protocol string) (*net.TCPConn, io.Reader) {
		eventually(t, "the place is free", func() bool { return s.metric(t, "requests_in_flight") == 0 && s.isFree(t) })
		conn := send(t, s.addr, fmt.Appendf(nil, "GET %s HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: %s\r\n\r\n", target, protocol))
		in := bufio.NewReader(conn)
		response, err := http.ReadResponse(in, nil) //nolint:bodyclose // it is the connection
		harness.Check(t, err)
		equal(t, "status", response.StatusCode, http.StatusSwitchingProtocols)
		return conn.(*net.TCPConn), in
	}
	conn, _ := open("/silent", "websocket")
	equal(t, "the place is free meanwhile", s.isFree(t), false)
	harness.Check(t, conn.Close())

	conn, in := open("/silent?answer", "tcp")
	harness.Check(t, conn.CloseWrite())
	rest, _ := io.ReadAll(in)
	equal(t, "what another protocol sends to a client that has ended its half", string(rest), "answer")

	open("/closing", "WebSocket")
	open("/closing", "websocket")
}

func (s *stack) isFree(t *testing.T) bool {
	reply, err := s.node.ClientFor(t).Do(t.Context(), "RATELIMIT.PEEK", self, "default", "LIMIT", "1 concurrent").Int64Slice()
	harness.Check(t, err)
	return reply[0] == 1
}

func TestAQuietClientsStreamLivesWhileTheServerSends(t *testing.T) {
	t.Parallel()
	const lines = 50 // for two and a half time-outs
	a := startApp(t, func(w http.ResponseWriter, r *http.Request) {
		stream := http.NewResponseController(w)
		_ = stream.EnableFullDuplex()
		for range lines {
			fmt.Fprintln(w)
			_ = stream.Flush()
			time.Sleep(50 * time.Millisecond)
		}
		_, _ = io.Copy(io.Discard, r.Body)
	})
	g := startGateway(t, harness.NodeFor(t, harness.Options{}).Addr(), "--upstream", "h2c://"+a.addr(), "--body-timeout", "1s")
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	body, quiet := io.Pipe()
	defer quiet.Close()
	response, err := (&http.Client{Transport: transport, Timeout: harness.Patience}).Post("http://"+g.addr, "application/grpc", body)
	harness.Check(t, err)
	defer response.Body.Close()
	got, err := io.ReadAll(response.Body)
	equal(t, "lines", len(got), lines)
	contains(t, "the end, once both are quiet", fmt.Sprint(err), "stream error")
	equal(t, "errors laid on the application", g.metric(t, "upstream_errors_total"), 0)
}
