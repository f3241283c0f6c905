package intake

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
	"time"
)

// A conn is a connection whose reads are counted.
type conn struct {
	*net.TCPConn
	port   *Port
	sender *sender
	opened time.Time

	// These are the reader's.
	tls    *tls.ConnectionState // set by the handshake of a port that has ListenTLS
	frames frameScanner

	mu     sync.Mutex // guards the rest; taken after the port's
	held   holding
	cancel context.CancelFunc // of its requests
}

// A holding is the memory that a connection accounts for, in bytes.
type holding struct {
	greeting   int64 // of a connection that has yet to show its use
	unfinished int64 // what has been read of requests that no handler has yet
	running    int64 // the headers of requests being served
	http2      bool
	closed     bool
}

func (h *holding) total() int64 { return h.greeting + h.unfinished + h.running }

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.TCPConn.Read(p)
	if c.tls == nil {
		c.count(p[:n])
	}
	return n, err
}

// count takes note of what the server has read.
func (c *conn) count(data []byte) {
	if len(data) == 0 {
		return
	}
	if c.port.headerTimeout > 0 {
		c.scanFrames(data)
	}
	c.change(func(h *holding) {
		switch h.http2 = c.frames.isHTTP2(); {
		case h.http2:
			h.unfinished = min(c.frames.blockBytes*http2Expansion, maxHeaderBlockBytes)
		case h.running == 0: // otherwise it is a body, which is streamed
			h.unfinished += int64(len(data)) * c.port.expansion
		}
	})
}

// scanFrames gives an HTTP/2 header block the time-out that net/http gives only those of HTTP/1.
func (c *conn) scanFrames(data []byte) {
	timed, blocks := c.frames.blockBytes > 0, c.frames.blocks
	c.frames.scan(data)
	switch unfinished := c.frames.blockBytes > 0; {
	case unfinished && (!timed || c.frames.blocks != blocks):
		_ = c.SetReadDeadline(time.Now().Add(c.port.headerTimeout)) // the next read reports any failure
	case timed && !unfinished:
		_ = c.SetReadDeadline(time.Time{})
	}
}

func (c *conn) Close() error {
	c.port.mu.Lock()
	c.port.forget(c)
	c.port.mu.Unlock()
	return c.TCPConn.Close()
}

// endWith returns a context that ends when c is dropped. net/http would not notice until a handler read the body.
func (c *conn) endWith(ctx context.Context) context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	ctx, c.cancel = context.WithCancel(ctx)
	return ctx
}

// release ends c's accounts and its requests.
func (c *conn) release() {
	c.update(func(h *holding) { *h = holding{closed: true} })
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cancel != nil {
		c.cancel()
	}
}

// LocalAddr leads back to c: net/http and gRPC give it to a handler, through any TLS in between.
func (c *conn) LocalAddr() net.Addr { return localAddr{c.TCPConn.LocalAddr(), c} }

type localAddr struct {
	net.Addr
	conn *conn
}

// change is update within the port's bound, which may close any connection, c too.
func (c *conn) change(edit func(*holding)) {
	c.update(edit)
	if c.port.bytes.Load() > c.port.maxBytes {
		c.port.shed()
	}
}

func (c *conn) update(edit func(*holding)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.held.closed {
		return
	}
	before := c.held.total()
	edit(&c.held)
	growth := c.held.total() - before
	c.sender.bytes.Add(growth)
	c.port.bytes.Add(growth)
}

func (c *conn) size() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.held.total()
}

// dispensability is highest for the oldest connection that is not being served.
func (c *conn) dispensability() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.held.running > 0 {
		return 0
	}
	return 1 + int64(time.Since(c.opened))
}
