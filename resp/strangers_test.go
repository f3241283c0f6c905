package resp

import (
	"bufio"
	"errors"
	"io"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/node/auth"
	"github.com/ringlimit/ringlimit/node/nodetest"
)

func startGuarded(t *testing.T, maxClients int, timeout time.Duration) *Server {
	n, listener := nodetest.Start(t)
	s := Serve(listener, Config{Node: n, Users: usersOf(t, auth.Config{Passwords: []string{"p"}}), MaxClients: maxClients, AuthTimeout: timeout, Log: n.Config.Log})
	t.Cleanup(func() { s.Shutdown(time.Second) })
	return s
}

func wantLine(t *testing.T, c net.Conn, sent, want string) {
	t.Helper()
	_, _ = io.WriteString(c, sent)
	if got, err := bufio.NewReader(c).ReadString('\n'); got != want+"\r\n" {
		t.Fatalf("%q: got %q, %v", sent, got, err)
	}
}

func wantClosed(t *testing.T, c net.Conn) {
	t.Helper()
	if rest, err := io.ReadAll(c); len(rest) > 0 || err != nil && !errors.Is(err, syscall.ECONNRESET) {
		t.Fatalf("got %q, %v", rest, err)
	}
}

func TestOnlyAStrangerTimesOut(t *testing.T) {
	t.Parallel()
	s := startGuarded(t, 10, time.Second)
	known, stranger := dial(t, s), dial(t, s)
	wantLine(t, known, "AUTH p\n", "+OK")
	wantLine(t, stranger, "PING\n", "-NOAUTH Authentication required.")
	wantClosed(t, stranger)
	wantLine(t, known, "PING\n", "+PONG")
}

func TestTheOldestStrangerMakesWayButAClientNever(t *testing.T) {
	s := startGuarded(t, 3, time.Hour)
	known := dial(t, s)
	wantLine(t, known, "AUTH p\n", "+OK")
	older, newer, newest := dial(t, s), dial(t, s), dial(t, s)
	wantClosed(t, older)
	wantLine(t, newer, "AUTH p\n", "+OK")
	wantLine(t, newest, "AUTH p\n", "+OK")
	wantLine(t, dial(t, s), "", "-ERR max number of clients reached")
	wantLine(t, known, "PING\n", "+PONG")
	if rejected := s.Stats().Rejected; rejected != 2 {
		t.Errorf("%d connections were rejected", rejected)
	}
}
