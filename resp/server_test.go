package resp

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/redcon"

	"github.com/ringlimit/ringlimit/node/auth"
	"github.com/ringlimit/ringlimit/node/nodetest"
)

func startServer(t testing.TB, passwords ...string) *Server {
	n, listener := nodetest.Start(t)
	s := Serve(listener, Config{Node: n, Users: usersOf(t, auth.Config{Passwords: passwords}), MaxClients: 100, Log: n.Config.Log})
	t.Cleanup(func() { s.Shutdown(time.Second) })
	return s
}

func dial(t testing.TB, s *Server) *net.TCPConn {
	c, err := net.DialTCP("tcp", nil, s.listener.Addr().(*net.TCPAddr))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	_ = c.SetDeadline(time.Now().Add(time.Minute))
	return c
}

// converse sends pieces, hangs up, and returns every reply with spaces for line ends.
func converse(t testing.TB, s *Server, pieces ...string) string {
	c := dial(t, s)
	defer c.Close()
	for _, piece := range pieces {
		_, _ = io.WriteString(c, piece) // the server may have closed already
	}
	_ = c.CloseWrite()
	replies, err := io.ReadAll(c)
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(strings.ReplaceAll(string(replies), "\r\n", " "))
}

func encode(words ...string) []byte {
	out := redcon.AppendArray(nil, len(words))
	for _, word := range words {
		out = redcon.AppendBulkString(out, word)
	}
	return out
}

func expect(t *testing.T, s *Server, conversations [][2]string) {
	t.Helper()
	for _, c := range conversations {
		if got := converse(t, s, c[0]); !regexp.MustCompile("(?s)^" + c[1] + "$").MatchString(got) {
			t.Errorf("%.200q\n got %s\nwant %s", c[0], got, c[1])
		}
	}
}

const firstHit = `\*6 :1 :100 :99 :0 :10000 :10000`

func TestConversations(t *testing.T) {
	s := startServer(t)
	expect(t, s, [][2]string{
		{"ratelimit a s\nPING\nRateLimit b s\nECHO x\n", firstHit + ` \+PONG ` + firstHit + ` \$1 x`},
		{"RATELIMIT c\nRATELIMIT c s\n", `-ERR wrong number of arguments for 'ratelimit' command ` + firstHit},
		{"HELLO 3 SETNAME n\nRATELIMIT d s\nCLIENT GETNAME\nHELLO 4\n", `%7 \$6 server .* :3 .* \*0 ` + firstHit + ` \$1 n -NOPROTO .*`},
		{"CLIENT GETNAME\nHELLO 3\nCLIENT GETNAME\nCLIENT SETNAME \"a b\"\n", `\$-1 %7 .* _ -ERR Client names .*`},
		{"SELECT 0\nSELECT 16\nAUTH x\nCLIENT NOPE\nPING\n", `\+OK -ERR DB index .* -ERR AUTH .* -ERR unknown subcommand 'NOPE'.* \+PONG`},
		{"CONFIG GET DATA* save\nCONFIG SET a b\n", `\*4 \$9 databases \$2 16 \$4 save \$0  -ERR unknown subcommand .*`},
		{"COMMAND INFO ratelimit nope\n", `\*2 \*7 \$9 ratelimit :-3 \*2 \+write \+fast :1 :1 :1 \*2 \+@write \+@fast \$-1`},
		{"CLUSTER KEYSLOT {foo}bar\nCLUSTER SLOTS\n", `:12182 \*1 \*3 :0 :16383 \*3 \$9 127.0.0.1 :\d+ \$40 [0-9a-f]{40}`},
		{"INFO CLUSTER\n", `\$\d+ # Cluster cluster_enabled:1 [^#]*`},
		{"QUIT\nRATELIMIT e s\n", `\+OK`},
		{string(encode("no\r\n+such", "x")) + "nosuch\n", `-ERR unknown command 'no\\r\\n\+such', with args beginning with: 'x' .* -ERR unknown command 'nosuch'.*`},
		{"MULTI\nRATELIMIT f s\nPING\nRATELIMIT g s COST x\nRATELIMIT g s\nEXEC\n", `\+OK (\+QUEUED ){4}\*4 ` + firstHit + ` \+PONG -ERR COST .* ` + firstHit},
		{"MULTI\nRATELIMIT e s\nRATELIMIT e\nEXEC\nEXEC\n", `\+OK \+QUEUED -ERR wrong .* -EXECABORT .* -ERR EXEC without MULTI`},
		{"MULTI\nMULTI\nRATELIMIT e s\nDISCARD\n", `\+OK -ERR MULTI calls can not be nested \+QUEUED \+OK`},
		{"MULTI\nGET none\nHELLO 3\nGET none\nEXEC\n", `\+OK (\+QUEUED ){3}\*3 \$-1 %7 .* _`},
		{"MULTI\n" + strings.Repeat("RATELIMIT e s\n", maxTransactionCommands+1) + "EXEC\n", `\+OK (\+QUEUED )+-ERR a transaction can have at most .* -EXECABORT .*`},
		{"RATELIMIT h s\n*1\r\n$-2\r\nRATELIMIT e s\n", firstHit + ` -ERR Protocol error: invalid bulk length`},
		{"POST / HTTP/1.1\r\nHost: x\r\n\r\nRATELIMIT e s\r\n", `-ERR Protocol error: this port speaks the Redis protocol, not HTTP`},
		{"*2\r\n$4\r\nECHO\r\n$4259840\r\n", `-ERR Protocol error: .* at most 4259840 bytes`},
		{string(encode("ECHO", strings.Repeat("x", 500_000))) + "PING\n", `\$500000 x+ \+PONG`},
		{"RATELIMIT e s\nDBSIZE\n", firstHit + ` :8`}, // none of the calls for e above has run
		{"MULTI\nRATELIMIT i s\nFLUSHALL\nRATELIMIT i s\nEXEC\nDBSIZE\n", `.* \*3 ` + firstHit + ` \+OK ` + firstHit + ` :1`},
	})
	if unknown := s.Stats().Unknown; unknown != 2 {
		t.Errorf("unknown commands: %v", unknown)
	}
}

func TestEachDatabaseCountsItsOwnKeys(t *testing.T) {
	const sizes = "SELECT 0\nDBSIZE\nINFO keyspace\n"
	expect(t, startServer(t), [][2]string{
		{"SET a 1\nRATELIMIT a s\nSELECT 3\nMSET a 1 b 1 c 1\nSADD " + strings.Repeat("k", 600) + " m\nDEL c\n" + sizes,
			`.* :2 \$\d+ # Keyspace db0:keys=2,\S+ db3:keys=3,\S+`},
		{"SELECT 3\nEXPIRE a 100\nSET b 2 EX 100\nPERSIST b\nRENAME a c\n" + sizes, `.* db0:keys=2,expires=1,\S+ db3:keys=3,expires=1,\S+`},
		{"SELECT 3\nFLUSHDB\n" + sizes, `.* :2 \$\d+ # Keyspace db0:keys=2,\S+`},
		{"SELECT 3\nSET c 1\nFLUSHALL\n" + sizes, `.* :0 \$\d+ # Keyspace db0:keys=0,\S+`},
	})
}

func TestPassword(t *testing.T) {
	expect(t, startServer(t, "new", "old"), [][2]string{
		{"RATELIMIT a s\nPING\nnosuch\nMULTI\nHELLO 3\n", `(-NOAUTH [^-]*){5}`},
		{"AUTH wrong\nAUTH root new\nHELLO 3 AUTH default wrong\nRATELIMIT a s\n", `(-WRONGPASS invalid username-password [^-]*){3}-NOAUTH .*`},
		{"AUTH old\nRATELIMIT a s\n", `\+OK ` + firstHit},
		{"HELLO 3 AUTH default new\nRATELIMIT b s\n", `%7 .* ` + firstHit},
		{"*11\r\n", `-ERR Protocol error: .* at most 10 arguments \(before AUTH\)`},
		{"*2\r\n$4\r\nAUTH\r\n$5000\r\n", `-ERR Protocol error: .* at most 4096 bytes \(before AUTH\)`},
		{"AUTH new\n" + string(encode("ECHO", strings.Repeat("x", 5000))), `\+OK \$5000 x+`},
	})
}

// A fakeStream is a socket that has input or does not, but never waits.
type fakeStream struct{ in, out bytes.Buffer }

func (f *fakeStream) Write(p []byte) (int, error) { return f.out.Write(p) }

func (f *fakeStream) Read(p []byte) (int, error) {
	n, _ := f.in.Read(p)
	return n, errEmpty
}

func TestClientInfoNamesTheUser(t *testing.T) {
	n, listener := nodetest.Start(t)
	s := Serve(listener, Config{Node: n, Users: usersOf(t, auth.Config{AdminPasswords: []string{"root"}}), MaxClients: 1, Log: n.Config.Log})
	defer s.Shutdown(time.Second)
	expect(t, s, [][2]string{{"CLIENT INFO\nAUTH admin root\nCLIENT INFO\n", `.* user=default .* \+OK .* user=admin .*`}})
}

func TestInputSplitAtEveryByteGetsTheSameReplies(t *testing.T) {
	s := startServer(t)
	input := string(encode("RATELIMIT", "a", "s", "LIMIT", "5", "1h")) + "PING\r\n" + string(encode("RATELIMIT.RESET", "a", "s")) + "*1\r\n$x"
	tcp, err := net.Dial("tcp", s.Node.Cluster.ClientAddr) // only for its address, which a reset logs
	if err != nil {
		t.Fatal(err)
	}
	defer tcp.Close()
	for at := range len(input) {
		var client, other fakeStream
		c, neighbour := &conn{server: s, stream: &client, socket: &socket{TCPConn: tcp.(*net.TCPConn)}}, &conn{server: s, stream: &other}
		for _, c := range []*conn{c, neighbour} {
			c.credential, c.parser.Limits = s.Users.Anonymous(), CommandLimits
		}
		for _, piece := range []string{input[:at], input[at:]} {
			client.in.WriteString(piece)
			c.answer()
			other.in.WriteString("ECHO a\r\nECHO " + strings.Repeat("x", 200)) // in the same workspace
			neighbour.answer()
		}
		if want := "*6\r\n:1\r\n:5\r\n:4\r\n:0\r\n:3600000\r\n:3600000\r\n+PONG\r\n:1\r\n-ERR Protocol error: invalid bulk length\r\n"; client.out.String() != want {
			t.Fatalf("split at %d: %q", at, &client.out)
		}
	}
}

func TestBusyClientsLastWordsAndHangUpAreBothNoticed(t *testing.T) {
	s := startServer(t)
	c := dial(t, s)
	p := &pipeliner{c, encode("RATELIMIT", "100000000000", "search"), make([]byte, 100), 1, 1}
	for range 2 * busyReads {
		p.roundTrip(t)
	}
	// The server cannot wake between these two calls, as it would with a second processor.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	_, _ = io.WriteString(c, "PING\r\n")
	_ = c.CloseWrite()
	if reply, err := io.ReadAll(c); string(reply) != "+PONG\r\n" || err != nil {
		t.Errorf("%q, %v", reply, err)
	}
}

func TestClientThatWritesEverythingBeforeReadingIsAnswered(t *testing.T) {
	const calls = 500_000 // far more than the sockets' buffers hold
	replies := converse(t, startServer(t), strings.Repeat(string(encode("RATELIMIT.PEEK", "alice", "search")), calls))
	if n := strings.Count(replies, "*6 :1 :100 :100 :0 :0 :10000"); n != calls {
		t.Errorf("%d replies", n)
	}
}

func TestClientThatNeverReadsHoldsBoundedMemoryAndDelaysNobody(t *testing.T) {
	s := startServer(t)
	c, echo := dial(t, s), encode("ECHO", strings.Repeat("x", 100_000))
	for sent, err := 0, error(nil); !errors.Is(err, os.ErrDeadlineExceeded) || used(s) < maxBacklogBytes; sent += len(echo) {
		if err != nil || sent > 4*maxBacklogBytes {
			t.Fatalf("after %d bytes, with a backlog of %d: %v", sent, used(s), err)
		}
		_ = c.SetWriteDeadline(time.Now().Add(2 * time.Second))
		_, err = c.Write(echo)
	}
	if backlog := used(s); backlog > maxBacklogBytes+1<<20 {
		t.Errorf("backlog of %d bytes", backlog)
	}
	expect(t, s, [][2]string{{"RATELIMIT a s\n", firstHit}})
	_ = c.Close()
	nodetest.Await(t, "the backlog to be dropped", func() bool { return used(s) == 0 && s.Stats().Clients == 0 })
}

// A pipeliner sends pipelines of RATELIMIT calls for random 12-byte users, without allocating.
type pipeliner struct {
	conn          net.Conn
	request, room []byte
	calls, users  int
}

func newPipeliner(t testing.TB, s *Server, calls, users int, options ...string) *pipeliner {
	call := encode(append([]string{"RATELIMIT", "100000000000", "search"}, options...)...)
	return &pipeliner{dial(t, s), bytes.Repeat(call, calls), make([]byte, 1<<20), calls, users}
}

func (p *pipeliner) drawUsers() {
	for at := len("*3\r\n$9\r\nRATELIMIT\r\n$12\r\n"); at < len(p.request); at += len(p.request) / p.calls {
		user := rand.IntN(p.users)
		for i := range 4 {
			p.request[at+i] = '0' + byte(user>>(6*i))%64
		}
	}
}

func (p *pipeliner) roundTrip(t testing.TB) {
	p.drawUsers()
	_, err := p.conn.Write(p.request)
	for lines, n := 0, 0; err == nil && lines < 7*p.calls; lines += bytes.Count(p.room[:n], []byte("\n")) {
		n, err = p.conn.Read(p.room)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestDecisionsAllocateNothing(t *testing.T) {
	if build, ok := debug.ReadBuildInfo(); ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("under the race detector, sync.Pool drops items on purpose")
	}
	s := startServer(t)
	for _, calls := range []int{1, 64} {
		for _, options := range [][]string{nil, {"LIMIT", "500", "1s", "LIMIT", "9", "1m"}} {
			p := newPipeliner(t, s, calls, 10, options...)
			for range 20 {
				p.roundTrip(t)
			}
			if allocations := nodetest.LeastAllocations(func() { p.roundTrip(t) }); allocations > 0 {
				t.Errorf("%v allocations for a pipeline of %d with options %v", allocations, calls, options)
			}
		}
	}
}

// BenchmarkProcess times everything between the read and the write.
func BenchmarkProcess(b *testing.B) {
	for _, users := range []int{1, 1000, 1_000_000} {
		b.Run(fmt.Sprint(users, " users"), func(b *testing.B) {
			s := startServer(b)
			c, p := &conn{server: s}, newPipeliner(b, s, 64, users)
			c.takeWorkspace()
			c.credential, c.parser.Limits = s.Users.Anonymous(), CommandLimits
			for b.Loop() {
				p.drawUsers()
				c.out = c.out[:0]
				c.process(p.request)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(64*b.N), "ns/decision")
		})
	}
}

func TestCommandsAreKnownWithoutANode(t *testing.T) {
	if has := HasCommand(); !has("RateLimit.Rule") || !has("get") || has("xadd") || has("subscribe") {
		t.Error("preflight would misjudge a command")
	}
}
