package upstream

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

const ok = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"

// A script is a server that answers each request with the bytes for its path, and may then hang up.
type script struct {
	pool            *Pool
	conns, requests atomic.Int64
	closed          chan struct{}
}

var answers = map[string]string{
	"/ok":      ok,
	"/twice":   ok + "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nextra",
	"/hints":   "HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + ok,
	"/chunks":  "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nTrailer: Cost\r\n\r\n2\r\nok\r\n0\r\nCost: 7\r\n\r\n",
	"/head":    "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n",
	"/switch":  "HTTP/1.1 101 Switching Protocols\r\n\r\n",
	"/long":    "HTTP/1.1 200 OK\r\nA: " + strings.Repeat("a", maxResponseHeaderBytes),
	"/ok/bye":  ok,
	"/old/bye": "HTTP/1.0 200 OK\r\n\r\nok",
}

func startScript(t *testing.T) *script {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	s := &script{closed: make(chan struct{}, 100)}
	if s.pool, err = NewPools(time.Minute).Of([]string{"http://" + listener.Addr().String()}); err != nil {
		t.Fatal(err)
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			s.conns.Add(1)
			go s.serve(conn)
		}
	}()
	return s
}

func (s *script) serve(conn net.Conn) {
	defer func() { s.closed <- struct{}{} }()
	defer conn.Close()
	for in := bufio.NewReader(conn); ; {
		r, err := http.ReadRequest(in)
		if err != nil {
			return
		}
		_, _ = io.Copy(io.Discard, r.Body)
		s.requests.Add(1)
		_, _ = io.WriteString(conn, answers[r.URL.Path])
		if strings.HasSuffix(r.URL.Path, "/bye") {
			return
		}
	}
}

// send gives the body and the trailers, or the error.
func (s *script) send(ctx context.Context, line string) string {
	method, path, _ := strings.Cut(line, " ")
	r, _ := http.NewRequestWithContext(ctx, method, "http://a"+path, nil)
	if method == http.MethodPost {
		r.Body, r.ContentLength = io.NopCloser(strings.NewReader("body")), 4
	}
	response, err := s.pool.RoundTrip(r)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return fmt.Sprint(string(body), response.Trailer.Get("Cost"), " ", err)
}

func TestAConnectionIsKeptOnlyWhenItIsClean(t *testing.T) {
	for _, c := range []struct {
		first, want string
		conns       int64
	}{
		{"GET /ok", "ok <nil>", 1}, {"POST /chunks", "ok7 <nil>", 1}, {"HEAD /head", " <nil>", 1}, {"GET /hints", "ok <nil>", 1},
		{"GET /twice", "ok <nil>", 2}, {"HEAD /ok", " <nil>", 2}, {"GET /ok/bye", "ok <nil>", 2}, {"GET /old/bye", "ok <nil>", 2},
		{"GET /switch", "unasked", 2}, {"GET /long", "too long", 2},
	} {
		s := startScript(t)
		if got := s.send(t.Context(), c.first); !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", c.first, got, c.want)
		}
		if c.conns > 1 {
			<-s.closed
		}
		if got := s.send(t.Context(), "POST /ok"); got != "ok <nil>" || s.conns.Load() != c.conns {
			t.Errorf("after %s: got %q on connection %d, want %d", c.first, got, s.conns.Load(), c.conns)
		}
	}
}

func TestOnlyASafeRequestIsSentAgain(t *testing.T) {
	for method, want := range map[string]int64{"GET": 2, "POST": 1, "DELETE": 1} {
		s := startScript(t)
		s.send(t.Context(), "GET /ok")
		s.send(t.Context(), method+" /bye")
		if got := s.requests.Load() - 1; got != want {
			t.Errorf("%s was sent %d times, want %d", method, got, want)
		}
	}
}

func TestAClientThatLeavesEndsTheRequest(t *testing.T) {
	s := startScript(t)
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if got := s.send(ctx, "GET /silent"); !errors.Is(ctx.Err(), context.DeadlineExceeded) {
		t.Errorf("it ended early: %s", got)
	}
	if s.requests.Load() > 0 {
		<-s.closed
	}
}

func TestEarlyHintsArePassedOn(t *testing.T) {
	var link string
	startScript(t).send(httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{
		Got1xxResponse: func(_ int, h textproto.MIMEHeader) error { link = h.Get("Link"); return nil },
	}), "GET /hints")
	if link != "</a>" {
		t.Errorf("got %q", link)
	}
}
