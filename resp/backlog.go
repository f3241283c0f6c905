package resp

import (
	"bytes"
	"errors"
	"os"
	"time"

	"github.com/ringlimit/ringlimit/node/budget"
)

const (
	// Many clients write a whole pipeline before they read, so replies have to wait here while more calls are read.
	// Past this bound, or while the budget is crowded, the client's commands are left unread until it takes some replies.
	maxBacklogBytes = 32 << 20
	// writeTimeout closes a client that takes no replies at all. For one that hogs a crowded budget, budget.Patience does.
	writeTimeout = time.Minute
	// stallCheck is how often a stalled client is looked at.
	stallCheck = 250 * time.Millisecond
)

// Write waits only when the backlog is full.
func (s *socket) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unsent = p
	if len(s.backlog) == 0 && s.err == nil {
		s.err = s.raw.Write(s.tryWrite)
	}
	if len(s.unsent) > 0 && s.err == nil {
		s.queue(bytes.Clone(s.unsent))
	}
	s.unsent = nil
	return len(p), s.err
}

func (s *socket) queue(p []byte) {
	if s.backlog = append(s.backlog, p); len(s.backlog) == 1 {
		go s.sendBacklog()
	}
	s.charge(p, 1)
	for len(s.backlog) > 0 && (s.backlogBytes > s.maxBacklogBytes || s.account.Crowded()) {
		s.onStall()
		s.progress.Wait()
	}
}

func (s *socket) charge(p []byte, sign int) {
	size := sign * (cap(p) + 64) // a tiny reply costs more than its bytes
	s.backlogBytes += size
	s.account.Add(size)
}

func (s *socket) sendBacklog() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.backlog) > 0 {
		p := s.backlog[0]
		if s.err == nil {
			s.mu.Unlock()
			err := s.sendSlowly(p)
			s.mu.Lock()
			s.err = err
		}
		s.backlog[0], s.backlog = nil, s.backlog[1:]
		s.charge(p, -1)
		s.progress.Broadcast()
	}
}

func (s *socket) sendSlowly(p []byte) error {
	for lastProgress := time.Now(); ; {
		_ = s.TCPConn.SetWriteDeadline(time.Now().Add(stallCheck))
		n, err := s.TCPConn.Write(p)
		if err == nil {
			return s.TCPConn.SetWriteDeadline(time.Time{})
		}
		if p = p[n:]; n > 0 {
			lastProgress = time.Now()
		}
		if time.Since(lastProgress) > budget.Patience {
			s.account.EvictIfHogging()
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) || time.Since(lastProgress) > writeTimeout {
			s.drain() // so that a waiting reader learns of it
			return err
		}
		s.progress.Broadcast() // other clients may have made room in the budget
	}
}

// gaveUp reports whether replies were dropped because the client took none for too long.
func (s *socket) gaveUp() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return errors.Is(s.err, os.ErrDeadlineExceeded)
}

// SetWriteDeadline does nothing: crypto/tls would cut the backlog off with it when it closes.
func (s *socket) SetWriteDeadline(time.Time) error { return nil }
