package resp

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"

	"github.com/tidwall/redcon"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/resp/frame"
)

var (
	// commandLimits bound a command, and strangerLimits one that comes before AUTH.
	commandLimits  = frame.Limits{Words: 16 << 10, Bytes: 512 << 10}
	strangerLimits = frame.Limits{Words: 10, Bytes: 4 << 10}
)

const (
	// flushBytes is how many bytes of replies are written without waiting for the input to run dry.
	flushBytes = 64 << 10
	// keptWords is how many arguments end a batch.
	keptWords = 4 << 10
)

// A conn is one client.
type conn struct {
	server *Server
	socket *socket
	stream io.ReadWriter // the socket, or TLS over it
	parser frame.Parser

	*workspace        // nil while the client is idle
	parked     []byte // meanwhile, the start of its next command

	lastName    []byte // spares the look-up of a repeated command
	lastCommand *command.Command

	id            uint64
	name          string
	library       [2]string // name, version
	resp3         bool
	authenticated bool
	admin         bool // it has given the admin password
	wantsCache    bool // its last command was CLIENT CACHING
	quitting      bool
	transaction   *transaction
}

func (s *Server) newConn(tcp *net.TCPConn) (*conn, error) {
	socket, err := newSocket(tcp, &s.backlogBytes)
	c := &conn{server: s, socket: socket, stream: socket}
	if s.TLS != nil {
		c.stream = tls.Server(socket, s.TLS)
	}
	c.setAuthenticated(len(s.Passwords) == 0)
	return c, err
}

func (c *conn) setAuthenticated(on bool) {
	if c.authenticated, c.parser.Limits = on, strangerLimits; on {
		c.parser.Limits = commandLimits
	}
}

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
	c.socket.pump(c.answer)
}

// answer runs all that has arrived, and reports whether the connection is over.
func (c *conn) answer() (done bool) {
	c.takeWorkspace()
	defer c.returnWorkspace()
	for !c.quitting {
		n, err := c.stream.Read(c.in[len(c.in):cap(c.in)])
		if n > 0 {
			c.in = c.in[:len(c.in)+n]
			c.keep(c.process(c.in))
			c.flush()
		}
		if err != nil {
			return c.quitting || !errors.Is(err, errEmpty)
		}
	}
	return true
}

func (c *conn) close() {
	if secure, ok := c.stream.(*tls.Conn); ok {
		_ = secure.CloseWrite()
	}
	c.socket.finish()
}

// Addr implements command.Client.
func (c *conn) Addr() string { return c.socket.RemoteAddr().String() }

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
	if !c.authenticated {
		problem += " (before AUTH)"
	}
	c.fail(problem)
	c.quitting = true
}

func (c *conn) runBatch() {
	if c.batch.Len() > 0 {
		c.out = c.batch.Run(c.out)
	}
}

func (c *conn) flushIfFull() {
	if len(c.out) >= flushBytes {
		c.flush()
	}
}

func (c *conn) flush() {
	if len(c.out) == 0 {
		return
	}
	if _, err := c.stream.Write(c.out); err != nil {
		c.quitting = true
	}
	if c.out = c.out[:0]; cap(c.out) > 4*flushBytes {
		c.out = nil
	}
}

func (c *conn) fail(problem string) { c.out = redcon.AppendError(c.out, problem) }
