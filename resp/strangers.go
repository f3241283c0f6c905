package resp

import (
	"cmp"
	"time"
)

// A stranger is a connection that has yet to finish its TLS handshake or to give a password. It has a short time for
// that, and at MaxClients it makes way for a newer one, so that strangers cannot keep a real client out.
type stranger struct {
	conn    *conn
	timeout *time.Timer
}

const defaultAuthTimeout = 10 * time.Second

// watchStranger needs mu held.
func (s *Server) watchStranger(c *conn) {
	timeout := time.AfterFunc(cmp.Or(s.AuthTimeout, defaultAuthTimeout), func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.dropStranger(c, "it took too long")
	})
	c.stranger = s.strangers.PushBack(stranger{c, timeout})
}

// recognize gives a connection the rights of a client. Only its own goroutine may call it.
func (s *Server) recognize(c *conn) {
	c.socket.maxBacklogBytes = maxBacklogBytes
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forgetStranger(c)
}

// forgetStranger reports whether c was one. It needs mu held.
func (s *Server) forgetStranger(c *conn) bool {
	if c.stranger == nil {
		return false
	}
	s.strangers.Remove(c.stranger).(stranger).timeout.Stop()
	c.stranger = nil
	return true
}

// dropOldestStranger reports whether it has made room for a connection. It needs mu held.
func (s *Server) dropOldestStranger() bool {
	oldest := s.strangers.Front()
	if oldest != nil {
		s.dropStranger(oldest.Value.(stranger).conn, "--maxclients is reached")
	}
	return oldest != nil
}

// dropStranger needs mu held. Anyone can cause it, so it logs one line a second at most.
func (s *Server) dropStranger(c *conn, reason string) {
	if !s.forgetStranger(c) {
		return
	}
	delete(s.conns, c)
	c.socket.abort()
	s.rejected++
	s.strangerLogged.Do(func() {
		s.Log.Info("closed a connection that had not authenticated", "client", c.Addr(), "reason", reason)
	})
}
