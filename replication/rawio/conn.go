// Package rawio reads and writes sockets without telling Go's scheduler.
//
// Sockets never block, so it need not know. Told, it keeps its monitor thread waking every 20 µs, and hands the
// processor to another thread whenever a call runs a little long.
package rawio

import (
	"errors"
	"io"
	"net"
	"syscall"
)

// A conn is for one goroutine that reads and one that writes.
type conn struct {
	net.Conn
	raw     syscall.RawConn
	in, out attempt
}

// An attempt holds the argument and result of its function, which is made once so that no call allocates.
type attempt struct {
	try    func(fd uintptr) (done bool)
	buffer []byte
	n      int
	err    error
}

func (a *attempt) prepare(call func(fd uintptr, p []byte) (int, error)) {
	a.try = func(fd uintptr) bool {
		for a.err = syscall.EINTR; errors.Is(a.err, syscall.EINTR); {
			a.n, a.err = call(fd, a.buffer)
		}
		return !errors.Is(a.err, syscall.EAGAIN)
	}
}

// run makes the attempt whenever the poller says that the socket may be ready.
func (a *attempt) run(poll func(func(fd uintptr) bool) error, p []byte) (int, error) {
	a.buffer = p
	err := poll(a.try)
	a.buffer = nil
	if err != nil {
		return 0, err
	}
	return max(a.n, 0), a.err
}

// Wrap returns a connection that reads and writes through Receive and Send. One that is no socket stays as it is.
func Wrap(plain net.Conn) net.Conn {
	socket, ok := plain.(syscall.Conn)
	if !ok {
		return plain
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return plain
	}
	c := &conn{Conn: plain, raw: raw}
	c.in.prepare(Receive)
	c.out.prepare(Send)
	return c
}

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.in.run(c.raw.Read, p)
	if n == 0 && err == nil && len(p) > 0 {
		return 0, io.EOF
	}
	return n, err
}

func (c *conn) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		var n int
		n, err = c.out.run(c.raw.Write, p[written:])
		written += n
	}
	return written, err
}
