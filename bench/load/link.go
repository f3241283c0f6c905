//go:build linux

package load

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// A link is one connection and the calls that wait on it, oldest first.
type link struct {
	addr    string
	socket  *socket
	stream  io.ReadWriter // the socket, or TLS over it
	calls   []call
	in, out []byte
	blocked bool // epoll is watching for room to write
}

// A socket starts as an ordinary connection, for the TLS handshake. Once detached from Go's poller it
// never blocks: Read fails with EAGAIN, which crypto/tls takes as temporary, and Write queues.
type socket struct {
	net.Conn // nil once detached
	fd       int
	unsent   []byte
}

func dialLink(addr string, config *tls.Config) (*link, error) {
	conn, err := net.DialTimeout("tcp", addr, patience)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	l := &link{addr: addr, socket: &socket{Conn: conn}}
	l.stream = l.socket
	if config != nil {
		config = config.Clone()
		config.ServerName, _, _ = net.SplitHostPort(addr) // it was just dialled
		secure := tls.Client(l.socket, config)
		if err := errors.Join(conn.SetDeadline(time.Now().Add(patience)), secure.Handshake()); err != nil {
			return nil, err
		}
		l.stream = secure
	}
	return l, l.socket.detach()
}

// detach keeps a copy of the descriptor, which outlives the connection that the caller closes.
func (s *socket) detach() error {
	raw, err := s.Conn.(*net.TCPConn).SyscallConn()
	if err != nil {
		return err
	}
	s.Conn = nil
	var dupErr error
	err = raw.Control(func(fd uintptr) { s.fd, dupErr = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) })
	return errors.Join(err, dupErr)
}

func (s *socket) Read(p []byte) (int, error) {
	if s.Conn != nil {
		return s.Conn.Read(p)
	}
	n, err := unix.Read(s.fd, p)
	if n == 0 {
		return 0, io.EOF
	}
	return max(n, 0), err
}

func (s *socket) Write(p []byte) (int, error) {
	if s.Conn != nil {
		return s.Conn.Write(p)
	}
	s.unsent = append(s.unsent, p...)
	return len(p), nil
}

// SetWriteDeadline is called by crypto/tls around an alert. A write that only queues needs none.
func (s *socket) SetWriteDeadline(time.Time) error { return nil }

// receive appends what has arrived to l.in.
func (l *link) receive() error {
	_, secure := l.stream.(*tls.Conn)
	for {
		l.in = slices.Grow(l.in, 4096)
		room := l.in[len(l.in):cap(l.in)]
		n, err := l.stream.Read(room)
		l.in = l.in[:len(l.in)+n]
		if errors.Is(err, unix.EAGAIN) {
			return nil
		}
		// TLS may hold records that epoll knows nothing of, so it is read until it runs dry.
		if err != nil || !secure && n < len(room) {
			return err
		}
	}
}

// flush sends as much of l.out as the kernel takes, and has epoll report when it can take the rest.
func (l *link) flush(epoll int) error {
	s := l.socket
	if len(l.out) > 0 {
		if _, err := l.stream.Write(l.out); err != nil {
			return err
		}
		l.out = l.out[:0]
	}
	if len(s.unsent) == 0 {
		return nil
	}
	n, err := unix.Write(s.fd, s.unsent)
	if err != nil && !errors.Is(err, unix.EAGAIN) {
		return err
	}
	s.unsent = s.unsent[:copy(s.unsent, s.unsent[max(n, 0):])]
	if blocked := len(s.unsent) > 0; blocked != l.blocked {
		l.blocked = blocked
		return l.watch(epoll, unix.EPOLL_CTL_MOD)
	}
	return nil
}

func (l *link) watch(epoll, op int) error {
	event := unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(l.socket.fd)}
	if l.blocked {
		event.Events |= unix.EPOLLOUT
	}
	return unix.EpollCtl(epoll, op, l.socket.fd, &event)
}
