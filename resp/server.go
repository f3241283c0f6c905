// Package resp is a node's Redis protocol front: connections, and the commands that concern a connection or the server.
//
// Each connection has one goroutine. It reads what has arrived, gathers the commands that have keys into a
// node.Batch, runs that, and writes the replies in one go. Any other command first runs the batch, so order is kept.
package resp

import (
	"container/list"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/ringlimit/ringlimit/node"
	"github.com/ringlimit/ringlimit/node/auth"
	"github.com/ringlimit/ringlimit/node/command"
)

const (
	acceptPause      = 20 * time.Millisecond
	handshakeTimeout = 10 * time.Second
	// maxRefusing bounds the connections over MaxClients that are being told so. More are just closed.
	maxRefusing = 128
)

// Config is what a Server needs.
type Config struct {
	Node        *node.Node
	Users       *auth.Users // nil lets anyone do anything
	TLS         *tls.Config // nil for plain TCP
	MaxClients  int
	AuthTimeout time.Duration // how long a client has to give a password; 0 for the default
	Log         *slog.Logger
}

// A Server answers Redis clients.
type Server struct {
	Config
	listener   *net.TCPListener
	commands   *command.Table
	workspaces sync.Pool
	processed  atomic.Uint64
	running    sync.WaitGroup

	mu        sync.Mutex // guards the rest
	conns     map[*conn]struct{}
	strangers list.List // of those in conns that have yet to be recognized, oldest first
	refusing  int
	stopping  bool
	accepted  uint64
	rejected  uint64

	strangerLogged rate.Sometimes
}

// Stats describes a Server.
type Stats struct {
	Clients            int
	Accepted, Rejected uint64 // connections
	Commands, Unknown  uint64
}

// Serve starts answering on a listener, which the Server then owns.
func Serve(listener *net.TCPListener, config Config) *Server {
	s := &Server{Config: config, listener: listener, commands: config.Node.Commands.With(rows()...), conns: map[*conn]struct{}{}}
	if s.Users == nil {
		s.Users, _ = auth.Open(auth.Config{}) // only a file can fail
	}
	s.strangerLogged.Interval = time.Second
	s.Node.Tally.Commands.Follow(s.processed.Load)
	s.running.Go(s.accept)
	return s
}

func (s *Server) accept() {
	for {
		tcp, err := s.listener.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			s.Log.Warn("cannot accept a connection", "error", err)
			time.Sleep(acceptPause)
			continue
		}
		if c, err := s.newConn(tcp); err != nil || !s.admit(c) {
			_ = tcp.Close()
		}
	}
}

func (s *Server) admit(c *conn) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.conns) >= s.MaxClients && !s.dropOldestStranger() {
		s.rejected++
		return s.refuse(c)
	}
	s.accepted++
	c.id, s.conns[c] = s.accepted, struct{}{}
	if !c.authenticated() || s.TLS != nil {
		s.watchStranger(c)
	}
	if s.stopping {
		c.socket.drain()
	}
	s.running.Go(func() { s.attend(c) })
	return true
}

// attend keeps a client listed until its last replies are sent, so that MaxClients and Shutdown still reach it.
func (s *Server) attend(c *conn) {
	c.account = s.Node.Budget.Open(c)
	c.socket.account = c.account
	c.serve()
	c.close()
	c.account.Close()
	if bytes := c.evictedBytes.Load(); bytes > 0 {
		s.Log.Warn("closed a client that held too much of --maxmemory-clients", "client", c.Addr(), "name", c.name, "bytes", bytes)
	} else if c.socket.gaveUp() {
		s.Log.Warn("closed a client that was not reading its replies", "client", c.Addr(), "name", c.name)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forgetStranger(c)
	delete(s.conns, c)
}

func (s *Server) refuse(c *conn) bool {
	if s.refusing == maxRefusing {
		return false
	}
	s.refusing++
	go func() {
		if c.handshake() == nil {
			_, _ = io.WriteString(c.stream, "-ERR max number of clients reached\r\n")
		}
		c.close()
		s.mu.Lock()
		s.refusing--
		s.mu.Unlock()
	}()
	return true
}

// Shutdown stops accepting, answers what each client has sent, and closes the connections.
// A client that does not take its replies within timeout loses them.
func (s *Server) Shutdown(timeout time.Duration) {
	_ = s.listener.Close()
	s.eachConn(func(c *conn) { c.socket.drain() })
	cutOff := time.AfterFunc(timeout, func() { s.eachConn(func(c *conn) { c.socket.abort() }) })
	defer cutOff.Stop()
	s.running.Wait()
}

func (s *Server) eachConn(stop func(*conn)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopping = true
	for c := range s.conns {
		stop(c)
	}
}

// Stats describes the server now.
func (s *Server) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Stats{len(s.conns), s.accepted, s.rejected, s.processed.Load(), s.commands.Unknown.Total()}
}
