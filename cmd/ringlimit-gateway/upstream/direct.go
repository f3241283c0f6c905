package upstream

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	// maxDirectBody fits a socket's buffer, so writing it never waits for an application that answers early.
	maxDirectBody          = 16 << 10
	maxResponseHeaderBytes = 1 << 20
	maxInterimResponses    = 16
)

var errResponseHeaders = errors.New("the response's headers are too long")

// A direct exchanges small HTTP/1 requests with one server on the caller's goroutine. http.Transport hands each
// request to two more. Without that, the whole gateway takes 16 to 19% less processor time for a small request (47 µs
// against 56, by BenchmarkAgainstARelease/plain with a base whose suitsDirect is false). Below 15%, remove it.
type direct struct {
	address string
	timeout time.Duration // for a response's headers; 0 for none

	mu    sync.Mutex // guards the rest
	idle  []*conn    // the longest idle first
	sweep *time.Timer
}

// suitsDirect leaves streamed bodies, tunnels and 100-continue to http.Transport.
func suitsDirect(r *http.Request) bool {
	return 0 <= r.ContentLength && r.ContentLength <= maxDirectBody && len(r.Trailer) == 0 &&
		r.Header["Upgrade"] == nil && r.Header["Expect"] == nil
}

func (d *direct) RoundTrip(r *http.Request) (*http.Response, error) {
	body, err := readBody(r)
	if err != nil {
		return nil, err
	}
	if c := d.takeIdle(); c != nil {
		response, err := c.exchange(r, body)
		if err == nil || !c.hungUp(err) || !isRepeatable(r) {
			return response, err
		}
	}
	socket, err := dial(r.Context(), "tcp", d.address)
	if err != nil {
		return nil, err
	}
	return newConn(d, socket.(*net.TCPConn)).exchange(r, body)
}

// readBody leaves a copy in r, for the next server if this one cannot be reached.
func readBody(r *http.Request) ([]byte, error) {
	if r.ContentLength == 0 {
		return nil, nil
	}
	body := make([]byte, r.ContentLength)
	_, err := io.ReadFull(r.Body, body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	return body, err
}

// isRepeatable says which requests are sent again when a kept connection turns out closed, as http.Transport does.
func isRepeatable(r *http.Request) bool {
	return r.ContentLength == 0 &&
		slices.Contains([]string{http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace}, r.Method)
}

func (d *direct) takeIdle() *conn {
	for {
		d.mu.Lock()
		if len(d.idle) == 0 {
			d.mu.Unlock()
			return nil
		}
		last := len(d.idle) - 1
		c := d.idle[last]
		d.idle[last], d.idle = nil, d.idle[:last]
		d.mu.Unlock()
		if c.isQuiet() {
			return c
		}
		_ = c.socket.Close()
	}
}

func (d *direct) keep(c *conn) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.idle) >= maxIdlePerHost {
		_ = c.socket.Close()
		return
	}
	c.idleSince = time.Now()
	d.idle = append(d.idle, c)
	if d.sweep == nil {
		d.sweep = time.AfterFunc(idleTimeout, d.closeOld)
	}
}

func (d *direct) closeOld() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for len(d.idle) > 0 && time.Since(d.idle[0].idleSince) >= idleTimeout {
		_ = d.idle[0].socket.Close()
		d.idle[0], d.idle = nil, d.idle[1:]
	}
	d.sweep = nil
	if len(d.idle) > 0 {
		d.sweep = time.AfterFunc(idleTimeout, d.closeOld)
	}
}
