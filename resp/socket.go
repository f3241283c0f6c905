package resp

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// Many clients write a whole pipeline before they read, so replies have to wait here while more calls are read.
	// Past either bound, the client's commands are left unread until it takes some replies.
	maxBacklogBytes       = 32 << 20 // one client
	maxSharedBacklogBytes = 64 << 20 // all clients
	// writeTimeout closes a client that takes no replies at all.
	writeTimeout = time.Minute
	// drainFor bounds the reading of what a client had sent when the server began to stop.
	drainFor = time.Second
	// lingerFor is how long a closing connection discards input. Closing with input unread would reset it, and lose replies.
	lingerFor = 100 * time.Millisecond
)

// A socket is a client's TCP connection, beneath any TLS. One goroutine reads and writes it.
type socket struct {
	*net.TCPConn
	raw        syscall.RawConn
	drainUntil atomic.Pointer[time.Time]
	shared     *atomic.Int64 // backlog of all sockets

	// The argument and result of tryWrite, which is made once because a closure for each call would allocate.
	tryWrite func(fd uintptr) bool
	unsent   []byte

	mu           sync.Mutex // guards the rest
	progress     sync.Cond
	backlog      [][]byte // while it is not empty, a goroutine is sending it
	backlogBytes int
	err          error
}

func newSocket(tcp *net.TCPConn, shared *atomic.Int64) (s *socket, err error) {
	s = &socket{TCPConn: tcp, shared: shared}
	s.progress.L = &s.mu
	s.tryWrite = func(fd uintptr) bool {
		n, _ := syscall.Write(int(fd), s.unsent) // sendBacklog meets any lasting error again
		s.unsent = s.unsent[max(n, 0):]
		return true
	}
	s.raw, err = tcp.SyscallConn()
	return s, err
}

// drain makes Read end once it has returned what has already arrived. Any goroutine may call it.
func (s *socket) drain() {
	until := time.Now().Add(drainFor)
	s.drainUntil.Store(&until)
	_ = s.SetReadDeadline(time.Now())
}

func (s *socket) Read(p []byte) (int, error) {
	n, err := s.TCPConn.Read(p)
	if err != nil && errors.Is(err, os.ErrDeadlineExceeded) {
		return s.readArrived(p)
	}
	return n, err
}

func (s *socket) readArrived(p []byte) (n int, err error) {
	if until := s.drainUntil.Load(); until != nil && time.Now().Before(*until) {
		_ = s.raw.Control(func(fd uintptr) { n, _ = syscall.Read(int(fd), p) })
	}
	if n <= 0 {
		return 0, io.EOF
	}
	return n, nil
}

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
	s.account(p, 1)
	for len(s.backlog) > 0 && (s.backlogBytes > maxBacklogBytes || s.shared.Load() > maxSharedBacklogBytes) {
		s.progress.Wait()
	}
}

func (s *socket) account(p []byte, sign int) {
	size := sign * (cap(p) + 64) // a tiny reply costs more than its bytes
	s.backlogBytes += size
	s.shared.Add(int64(size))
}

func (s *socket) sendBacklog() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.backlog) > 0 {
		p := s.backlog[0]
		if s.err == nil {
			s.mu.Unlock()
			err := s.send(p)
			s.mu.Lock()
			s.err = err
		}
		s.backlog[0], s.backlog = nil, s.backlog[1:]
		s.account(p, -1)
		s.progress.Broadcast()
	}
}

func (s *socket) send(p []byte) error {
	_ = s.TCPConn.SetWriteDeadline(time.Now().Add(writeTimeout))
	if _, err := s.TCPConn.Write(p); err != nil {
		_ = s.TCPConn.Close()
		return err
	}
	return s.TCPConn.SetWriteDeadline(time.Time{})
}

// SetWriteDeadline does nothing: crypto/tls would cut the backlog off with it when it closes.
func (s *socket) SetWriteDeadline(time.Time) error { return nil }

// finish waits for the backlog to be sent, and then ends the connection in good order.
func (s *socket) finish() {
	s.mu.Lock()
	for len(s.backlog) > 0 {
		s.progress.Wait()
	}
	s.mu.Unlock()
	if s.CloseWrite() == nil && s.SetReadDeadline(time.Now().Add(lingerFor)) == nil {
		_, _ = io.Copy(io.Discard, s.TCPConn)
	}
	_ = s.Close()
}
