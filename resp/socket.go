package resp

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/ringlimit/ringlimit/replication/rawio"

	"github.com/ringlimit/ringlimit/node/budget"
)

const (
	// busyReads is how many short reads make a client busy enough for its socket to be taken as empty after one.
	busyReads = 8
	// recheckAfter is when such a socket is read regardless: an end of input that came with the last bytes gives no new event.
	recheckAfter = time.Second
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
	aborted    atomic.Bool

	account         *budget.Account // pays for the backlog
	onStall         func()          // is called before Write waits
	maxBacklogBytes int             // 0 for a stranger

	// While pump runs, Read does not wait.
	pumping    bool
	fd         uintptr
	empty      bool // as far as is known, and the poller will say when that changes
	shortReads int

	// The argument and result of tryWrite, which is made once because a closure for each call would allocate.
	tryWrite func(fd uintptr) bool
	unsent   []byte

	mu           sync.Mutex // guards the rest
	progress     sync.Cond
	backlog      [][]byte // while it is not empty, a goroutine is sending it
	backlogBytes int
	err          error
}

func newSocket(tcp *net.TCPConn) (s *socket, err error) {
	s = &socket{TCPConn: tcp}
	s.progress.L = &s.mu
	s.tryWrite = func(fd uintptr) bool {
		n, _ := rawio.Send(fd, s.unsent) // sendBacklog meets any lasting error again
		s.unsent = s.unsent[max(n, 0):]
		return true
	}
	s.raw, err = tcp.SyscallConn()
	return s, err
}

// drain makes pump end once it has read what has already arrived. Any goroutine may call it.
func (s *socket) drain() {
	until := time.Now().Add(drainFor)
	s.drainUntil.Store(&until)
	_ = s.SetReadDeadline(time.Now())
}

// abort ends the connection at once, with whatever is unread or unsent. Any goroutine may call it: unlike Close, it
// does not wait for the one that reads.
func (s *socket) abort() {
	s.aborted.Store(true)
	_ = s.SetLinger(0) // without a reset, a client that is waiting to write would hear nothing for a minute
	_, _ = s.CloseWrite(), s.CloseRead()
}

// errEmpty is temporary, so crypto/tls keeps a record that it interrupts.
var errEmpty error = syscall.EAGAIN

// pump calls step whenever there may be input, until step is done. step reads until it gets errEmpty.
//
// net.Conn's Read always tries the socket before it waits, which costs a client that waits for each reply a third
// system call. Staying inside one RawConn.Read loses no event, so that try can be skipped.
func (s *socket) pump(step func() (done bool)) {
	s.pumping = true
	ready := func(fd uintptr) bool {
		s.fd, s.empty = fd, false
		return step()
	}
	for errors.Is(s.raw.Read(ready), os.ErrDeadlineExceeded) {
		_ = s.SetReadDeadline(time.Time{})
		if s.shortReads = 0; s.drainUntil.Load() != nil {
			_ = s.raw.Control(func(fd uintptr) { ready(fd) })
			return
		}
	}
}

func (s *socket) Read(p []byte) (int, error) {
	switch until := s.drainUntil.Load(); {
	case s.aborted.Load():
		return 0, io.EOF
	case !s.pumping:
		return s.TCPConn.Read(p)
	case until != nil && time.Now().After(*until):
		return 0, io.EOF
	case s.empty:
		return 0, errEmpty
	}
	n, err := rawio.Receive(s.fd, p)
	if n == 0 {
		return 0, io.EOF
	}
	if n > 0 && n < len(p) {
		s.noteShortRead()
	}
	return max(n, 0), err
}

func (s *socket) noteShortRead() {
	if s.shortReads++; s.shortReads == busyReads {
		if _ = s.SetReadDeadline(time.Now().Add(recheckAfter)); s.drainUntil.Load() != nil {
			_ = s.SetReadDeadline(time.Now()) // drain's own may just have been overwritten
		}
	}
	s.empty = s.shortReads >= busyReads
}

// finish waits for the backlog to be sent, and then ends the connection in good order.
func (s *socket) finish() {
	s.mu.Lock()
	for len(s.backlog) > 0 {
		s.progress.Wait()
	}
	s.mu.Unlock()
	if !s.aborted.Load() && s.CloseWrite() == nil && s.SetReadDeadline(time.Now().Add(lingerFor)) == nil {
		_, _ = io.Copy(io.Discard, s.TCPConn)
	}
	_ = s.Close()
}
