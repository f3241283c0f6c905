package resp

import (
	"bytes"
	"io"
	"slices"

	"github.com/ringlimit/ringlimit/node/auth"
	"github.com/ringlimit/ringlimit/node/budget"
	"github.com/ringlimit/ringlimit/node/command"
)

// A Guest is a client of another front, whose commands run as those of a connection do.
type Guest struct {
	Addr       string
	DB         uint8
	Credential *auth.Credential
	Account    *budget.Account // its client must count the session's HeldBytes, and Send to Replies
	Replies    io.Writer       // takes RESP2, in pieces that may end anywhere
}

// A Session is a connection without a socket.
type Session struct {
	conn      conn
	wordBytes int // what the words of its longest command may take
}

// NewSession returns one that is good for one Run.
func (s *Server) NewSession(g Guest) *Session {
	session := &Session{conn: conn{server: s, guestAddr: g.Addr, db: g.DB, credential: g.Credential, account: g.Account}}
	session.conn.parser.Limits = CommandLimits
	session.conn.stream = struct {
		io.Reader
		io.Writer
	}{Writer: g.Replies}
	return session
}

var connectionNames = []string{"hello", "auth", "quit", "select", "client", "multi", "exec", "discard", "subscribe", "unsubscribe"}

// IsAboutConnection reports whether a command is one that a guest must not send.
func IsAboutConnection(name []byte) bool {
	return slices.ContainsFunc(connectionNames, func(known string) bool { return command.Is(name, known) })
}

// Run answers whole commands, each within CommandLimits. None may be about a connection, but for a MULTI and its EXEC.
func (s *Session) Run(commands []byte) {
	c := &s.conn
	c.takeWorkspace()
	own := c.in
	c.in = commands
	if len(commands) > keptInputBytes {
		const copies = 3 // as the list grows, and in a transaction
		s.wordBytes = copies * wordOverheadBytes * min(bytes.Count(commands, []byte("\n$")), CommandLimits.Words)
	}
	c.account.Measure()
	if c.account.Pace() == nil {
		c.process(commands)
		c.flush()
	}
	if len(commands) > keptInputBytes {
		c.workspace = nil // it points into them, so it is not passed on
		return
	}
	c.in = own
	c.returnWorkspace()
}

// HeldBytes implements budget.Holder.
func (s *Session) HeldBytes() int { return s.conn.HeldBytes() + s.wordBytes }
