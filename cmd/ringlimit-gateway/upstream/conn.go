package upstream

import (
	"bufio"
	"context"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"syscall"
	"time"
)

// A conn is one connection of a direct. It belongs to one request until that response's body is closed.
type conn struct {
	home      *direct
	socket    *net.TCPConn
	raw       syscall.RawConn
	bounded   io.LimitedReader // bounds a response's headers
	in        *bufio.Reader
	out       []byte
	abort     func()
	idleSince time.Time
}

func newConn(home *direct, socket *net.TCPConn) *conn {
	c := &conn{home: home, socket: socket, abort: func() { _ = socket.Close() }}
	c.raw, _ = socket.SyscallConn() // it fails only for a nil connection
	c.bounded.R = socket
	c.in = bufio.NewReader(&c.bounded)
	return c
}

// isQuiet reports whether an idle connection is still open, with nothing in it that could pass for the next response.
func (c *conn) isQuiet() (quiet bool) {
	_ = c.raw.Control(func(fd uintptr) {
		var one [1]byte
		_, err := syscall.Read(int(fd), one[:])
		quiet = errors.Is(err, syscall.EAGAIN)
	})
	return quiet
}

// hungUp reports whether the server closed the connection before it sent anything.
func (c *conn) hungUp(err error) bool {
	return c.bounded.N == maxResponseHeaderBytes &&
		(errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE))
}

func (c *conn) exchange(r *http.Request, body []byte) (*http.Response, error) {
	unwatch := context.AfterFunc(r.Context(), c.abort)
	response, err := c.send(r, body)
	if err != nil {
		unwatch()
		c.abort()
		return nil, errors.Join(r.Context().Err(), err)
	}
	response.Body = &responseBody{
		Reader: response.Body, conn: c, ctx: r.Context(), unwatch: unwatch,
		reusable: !response.Close, ended: response.Body == http.NoBody,
	}
	return response, nil
}

func (c *conn) send(r *http.Request, body []byte) (*http.Response, error) {
	if timeout := c.home.timeout; timeout > 0 {
		_ = c.socket.SetDeadline(time.Now().Add(timeout)) // it fails only on a closed connection, as the write then does
		defer c.socket.SetDeadline(time.Time{})           //nolint:errcheck // likewise
	}
	c.bounded.N = maxResponseHeaderBytes
	c.out = append(appendHead(c.out[:0], r), body...)
	_, err := c.socket.Write(c.out)
	if cap(c.out) > maxDirectBody {
		c.out = nil
	}
	if err != nil {
		return nil, err
	}
	response, err := c.receive(r)
	if err == nil {
		c.bounded.N = math.MaxInt64
	} else if c.bounded.N == 0 {
		err = errResponseHeaders
	}
	return response, err
}

// receive passes on interim responses, such as 103 Early Hints, and returns the final one.
func (c *conn) receive(r *http.Request) (*http.Response, error) {
	for range maxInterimResponses {
		response, err := http.ReadResponse(c.in, r)
		if err != nil || response.StatusCode >= http.StatusOK {
			return response, err
		}
		if response.StatusCode == http.StatusSwitchingProtocols || response.StatusCode < http.StatusContinue {
			return nil, errors.New("the application answered " + response.Status + " unasked")
		}
		if trace := httptrace.ContextClientTrace(r.Context()); trace != nil && trace.Got1xxResponse != nil {
			if err := trace.Got1xxResponse(response.StatusCode, textproto.MIMEHeader(response.Header)); err != nil {
				return nil, err
			}
		}
	}
	return nil, errResponseHeaders
}

// A responseBody gives its connection back when it is closed after its end.
type responseBody struct {
	io.Reader
	conn            *conn // nil once closed
	ctx             context.Context
	unwatch         func() bool
	reusable, ended bool
}

func (b *responseBody) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if errors.Is(err, io.EOF) {
		b.ended = true
	} else if err != nil && b.ctx.Err() != nil {
		err = b.ctx.Err()
	}
	return n, err
}

func (b *responseBody) Close() error {
	c := b.conn
	if c == nil {
		return nil
	}
	b.conn, b.Reader = nil, http.NoBody
	if b.unwatch() && b.ended && b.reusable && c.in.Buffered() == 0 {
		c.home.keep(c)
	} else {
		c.abort()
	}
	return nil
}
