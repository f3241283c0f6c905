package resp

import (
	"container/list"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"sync/atomic"

	"github.com/tidwall/redcon"

	"github.com/ringlimit/ringlimit/node/auth"
	"github.com/ringlimit/ringlimit/node/budget"
	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/resp/frame"
)

var (
	// CommandLimits bound a command, and strangerLimits one that comes before AUTH.
	CommandLimits  = frame.Limits{Words: 128 << 10, Bytes: command.MaxBytes}
	strangerLimits = frame.Limits{Words: 10, Bytes: 4 << 10}
)

const (
	// flushBytes is how many bytes of replies are written without waiting for the input to run dry.
	flushBytes = budget.PieceBytes
	// keptWords is how many arguments end a batch.
	keptWords = 4 << 10
)

// A conn is one client.
type conn struct {
	server *Server
	socket *socket       // nil for a Session
	stream io.ReadWriter // the socket, or TLS over it
	parser frame.Parser

	*workspace        // nil while the client is idle
	parked     []byte // meanwhile, the start of its next command

	account      *budget.Account
	sendingBytes int           // the size of the buffer that is being written
	waitingBytes int           // the largest that the client has been slow to take, of the replies to its last input
	evictedBytes atomic.Int64  // what the client held, if the budget has closed it
	stranger     *list.Element // its place in the server's list, until it is known

	lastName    []byte // spares the look-up of a repeated command
	lastCommand *command.Command
	scripting   bool // a script has come since the last RATELIMIT or its kin

	id           uint64
	guestAddr    string // of a Session
	name         string
	library      [2]string // name, version
	db           uint8
	resp3        bool
	credential   *auth.Credential // nil until it has one
	stopWatching func() bool      // for the removal of that
	wantsCache   bool             // its last command was CLIENT CACHING
	quitting     bool
	transaction  *transaction
	begun        []command.Handler // that have yet to reply; the batch is then empty
}

func (s *Server) newConn(tcp *net.TCPConn) (*conn, error) {
	socket, err := newSocket(tcp)
	c := &conn{server: s, socket: socket, stream: socket, stopWatching: func() bool { return false }}
	socket.onStall = c.noteWaiting
	if s.TLS != nil {
		c.stream = tls.Server(socket, s.TLS)
	}
	c.credential, c.parser.Limits = s.Users.Anonymous(), strangerLimits
	if c.authenticated() {
		c.parser.Limits = CommandLimits
	}
	return c, err
}

func (c *conn) authenticated() bool { return c.credential != nil }

func (c *conn) handshake() error {
	secure, ok := c.stream.(*tls.Conn)
	if !ok {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), handshakeTimeout)
	defer cancel()
	return secure.HandshakeContext(ctx)
}

func (c *conn) serve() {
	if err := c.handshake(); err != nil {
		if !errors.Is(err, io.EOF) {
			c.server.Log.Info("a TLS handshake failed", "client", c.Addr(), "error", err)
		}
		if header, ok := errors.AsType[tls.RecordHeaderError](err); ok && header.Conn != nil {
			_, _ = io.WriteString(c.socket, "-ERR this port needs TLS\r\n")
		}
		return
	}
	if c.authenticated() {
		c.server.recognize(c)
	}
	c.socket.pump(c.answer)
}

// answer runs all that has arrived, and reports whether the connection is over.
func (c *conn) answer() (done bool) {
	c.takeWorkspace()
	defer c.returnWorkspace()
	for !c.quitting {
		if c.account.MustPace() && !c.pace() {
			return true
		}
		n, err := c.stream.Read(c.readRoom())
		if n > 0 {
			c.in = c.in[:len(c.in)+n]
			c.account.Measure()
			c.keep(c.process(c.in))
			c.flush()
			c.waitingBytes = 0
			c.account.Measure()
		}
		if err != nil {
			return c.quitting || !errors.Is(err, errEmpty)
		}
	}
	return true
}

func (c *conn) close() {
	c.stopWatching()
	if secure, ok := c.stream.(*tls.Conn); ok {
		_ = secure.CloseWrite()
	}
	c.socket.finish()
}

// Addr implements command.Client.
func (c *conn) Addr() string {
	if c.socket == nil {
		return c.guestAddr
	}
	return c.socket.RemoteAddr().String()
}

// process runs the complete commands of in, and returns the rest.
func (c *conn) process(in []byte) []byte {
	var commands uint64
	for len(in) > 0 && !c.quitting {
		words, size, err := c.parser.Next(in, c.words)
		if err != nil {
			c.protocolError(err)
		}
		if size == 0 {
			break
		}
		args := words[len(c.words):]
		if c.words, in = words, in[size:]; len(args) > 0 {
			c.dispatch(args)
			commands++
		}
		if c.batch.Full() || len(c.words) >= keptWords || len(c.out) >= flushBytes {
			c.runBatch()
			c.words = c.words[:0]
			c.flushIfFull()
		}
	}
	c.runBatch()
	c.words = c.words[:0]
	c.server.processed.Add(commands)
	return in
}

func (c *conn) protocolError(err error) {
	if errors.Is(err, frame.ErrHTTP) {
		c.server.Log.Warn("closed an HTTP request to the Redis port; the HTTP port is another", "client", c.Addr())
	}
	c.runBatch()
	problem := "ERR Protocol error: " + err.Error()
	if !c.authenticated() {
		problem += " (before AUTH)"
	}
	c.fail(nil, problem)
	c.quitting = true
}

func (c *conn) runBatch() {
	c.finishBegun()
	if c.batch.Len() > 0 {
		c.out = c.batch.Run(c.out)
		c.shrinkBatch(false)
	}
	c.settleTransactions()
}

// flushIfFull keeps nothing back while memory is short, as the next command may wait long for its turn.
func (c *conn) flushIfFull() {
	if len(c.out) >= flushBytes || c.account.Crowded() {
		c.flush()
	}
}

func (c *conn) flush() {
	_ = c.Send(c.out) // which notes a failure
	if c.out = c.out[:0]; cap(c.out) > 4*flushBytes || c.account.Crowded() {
		c.out = nil
	}
}

// Send implements budget.Client. It writes a piece at a time, so that a long reply is not copied whole to the backlog.
func (c *conn) Send(replies []byte) error {
	c.sendingBytes = cap(replies)
	defer func() { c.sendingBytes = 0 }()
	if len(replies) >= budget.PieceBytes {
		c.noteWaiting()
	}
	for piece := range slices.Chunk(replies, 2*budget.PieceBytes) {
		if _, err := c.stream.Write(piece); err != nil {
			c.quitting = true
			return err
		}
	}
	return nil
}

// Account implements command.Client.
func (c *conn) Account() *budget.Account { return c.account }

// Evict implements budget.Client.
func (c *conn) Evict(heldBytes int64) {
	c.evictedBytes.Store(heldBytes)
	c.socket.abort()
}

// fail replies an error to a command that does not run. Its row is nil if it is unknown or cannot be read.
func (c *conn) fail(row *command.Command, problem string) {
	c.out = redcon.AppendError(c.out, problem)
	if row != nil || c.authenticated() {
		c.server.commands.Failures.Note(row, []byte(problem), c)
	}
}
