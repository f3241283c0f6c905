package intake

import (
	"cmp"
	"context"
	"net"
	"net/http"
)

// Estimates of memory.
const (
	httpExpansion = 16 // a header of 8 bytes becomes an entry in a map, a slice and two strings
	requestBytes  = 2 << 10
	fieldBytes    = 192 // a proxy holds each header twice

	http2Expansion      = 48        // one byte can name a whole header
	maxHeaderBlockBytes = 192 << 10 // an HTTP/2 connection has one unfinished block at most; the rest is thrown away
	maxFrameBytes       = 16 << 10  // a connection keeps a buffer for its largest frame

	callExpansion = 2        // a message waits in the buffers that it was read into
	greetingBytes = 64 << 10 // a gRPC connection's buffers, which count until it has made a whole call
	callBytes     = 16 << 10 // a gRPC stream and its goroutine
	framingBytes  = 1 << 10  // what a call may send besides its message
)

// GuardHTTP makes server keep p's accounts. Its Handler and a time-out for reading must be set, and it must serve a
// listener from p.
func (p *Port) GuardHTTP(server *http.Server) {
	p.expansion, p.headerTimeout = httpExpansion, cmp.Or(server.ReadHeaderTimeout, server.ReadTimeout)
	server.HTTP2 = &http.HTTP2Config{MaxReadFrameSize: maxFrameBytes}
	next := server.Handler
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c, size := r.Context().Value(http.LocalAddrContextKey).(localAddr).conn, sizeOf(r)
		c.change(func(h *holding) {
			if h.running += size; !h.http2 {
				h.unfinished = 0
			}
		})
		r.TLS = cmp.Or(r.TLS, c.tls)
		if r.ProtoMajor > 1 { // HTTP/1 keeps the request while it reads the rest of the body, until the connection is idle
			defer c.update(func(h *holding) { h.running = max(0, h.running-size) })
		}
		next.ServeHTTP(w, r)
	})
	server.ConnContext = func(ctx context.Context, c net.Conn) context.Context {
		return c.LocalAddr().(localAddr).conn.endWith(ctx)
	}
	server.ConnState = func(c net.Conn, state http.ConnState) {
		if state == http.StateIdle {
			c.LocalAddr().(localAddr).conn.update(func(h *holding) {
				if !h.http2 {
					*h = holding{}
				}
			})
		}
	}
}

func sizeOf(r *http.Request) int64 {
	size := requestBytes + len(r.RequestURI)
	for name, values := range r.Header {
		for _, value := range values {
			size += fieldBytes + len(name) + len(value)
		}
	}
	return int64(size)
}

// GuardCalls prepares p for a gRPC server, which must then report each call to CallOpened and CallReceived.
func (p *Port) GuardCalls() { p.expansion, p.greeting = callExpansion, greetingBytes }

// CallOpened counts a call whose headers have come. local is the local address of its connection. If that has been
// dropped, the call must be refused: the server would go on starting those that it has already read.
func CallOpened(local net.Addr) (dropped bool) {
	c := local.(localAddr).conn
	c.change(func(h *holding) { h.unfinished += callBytes })
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.held.closed
}

// CallReceived ends the count of a call, whose whole message has come. Only a trusted peer gets the generous allowance
// for framing, as anyone else could hide unfinished calls in it.
func CallReceived(local net.Addr, messageBytes int, trusted bool) {
	local.(localAddr).conn.update(func(h *holding) {
		if trusted {
			h.greeting, messageBytes = 0, messageBytes+framingBytes
		}
		h.unfinished = max(0, h.unfinished-int64(callBytes+messageBytes*callExpansion))
	})
}
