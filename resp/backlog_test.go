package resp

import (
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/node/nodetest"
)

var largeEcho = encode("ECHO", strings.Repeat("x", 100_000))

func used(s *Server) int64 { return s.Node.Budget.Stats().UsedBytes }

// crowd leaves only so much room before the budget is crowded, as if other clients had the rest.
func crowd(s *Server, roomBytes int64) {
	s.Node.Budget.ForPeer(nil).Add(int(s.Node.Budget.Stats().MaxBytes/4*3 - used(s) - roomBytes))
}

// stall connects a client that reads nothing, and sends commands until this many bytes more wait in the server.
func stall(t *testing.T, s *Server, bytes int64) *net.TCPConn {
	c := dial(t, s)
	for want := used(s) + bytes + 2*int64(len(largeEcho)); used(s) < want; { // its input counts too
		before := s.processed.Load()
		if _, err := c.Write(largeEcho); err != nil {
			t.Fatal(err)
		}
		nodetest.Await(t, "the command to run", func() bool { return s.processed.Load() > before })
	}
	return c
}

func wantShutdown(t *testing.T, s *Server) {
	t.Helper()
	start := time.Now()
	if s.Shutdown(50 * time.Millisecond); time.Since(start) > writeTimeout/3 {
		t.Errorf("stopping took %v", time.Since(start))
	}
}

func TestShutdownDoesNotWaitForAClientThatNeverReads(t *testing.T) {
	s := startServer(t)
	stall(t, s, 1<<20)
	wantShutdown(t, s)
}

func TestShutdownCutsOffATransactionThatAsksAboutTheServer(t *testing.T) {
	s := startServer(t)
	crowd(s, -1)                                                        // so that the first reply to be left over holds the client up
	before := used(s) + 2000*(commandOverheadBytes+2*wordOverheadBytes) // with the transaction itself
	if _, err := io.WriteString(dial(t, s), "MULTI\n"+strings.Repeat("COMMAND DOCS\nINFO\n", 1000)+"EXEC\n"); err != nil {
		t.Fatal(err)
	}
	nodetest.Await(t, "replies to be left over", func() bool { return used(s) > before })
	wantShutdown(t, s)
}

func TestClientThatNeverReadsMakesWayForALongPipeline(t *testing.T) {
	t.Parallel()
	const calls = 200 // more than the sockets' buffers hold
	s := startServer(t)
	stall(t, s, 30<<20)
	crowd(s, -5<<20)
	start := time.Now()
	replies := converse(t, s, strings.Repeat(string(largeEcho), calls))
	if n := strings.Count(replies, "$100000 "); n != calls || time.Since(start) > writeTimeout*2/3 {
		t.Errorf("%d replies after %v", n, time.Since(start))
	}
}
