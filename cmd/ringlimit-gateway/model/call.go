package model

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/ringlimit/ringlimit/cmd/ringlimit-gateway/room"
)

// usageWait is how long an upstream may take to give the usage once its client has left.
const usageWait = 2 * time.Second

// A Call is one request to a model API. It is the http.RoundTripper of that request alone.
type Call struct {
	Model    string // in lower case; empty if the request names none
	Reserved Usage
	// Upstream must be set before RoundTrip.
	Upstream http.RoundTripper

	meter      *Meter
	endpoint   endpoint
	request    request
	metered    bool      // false without a body: fetching a stored response would bill it again
	body       *heldBody // nil if the request's is passed on unread
	hidesUsage bool      // the gateway asked for it, and the client did not
	abandoned  bool      // the client left while the upstream had the request, and before it answered
	response   *response // nil unless the upstream took the request
}

// RoundTrip sends r, which it may change, and watches the response. Closing that ends the upstream's work.
func (c *Call) RoundTrip(r *http.Request) (*http.Response, error) {
	client := r.Context()
	if !c.metered || client.Err() != nil {
		return c.Upstream.RoundTrip(r)
	}
	c.prepare(r)
	ctx, cancel := context.WithCancel(context.WithoutCancel(client))
	stop := context.AfterFunc(client, cancel)
	answer, err := c.Upstream.RoundTrip(r.WithContext(ctx))
	if err != nil || answer.StatusCode/100 != 2 {
		c.abandoned = err != nil && client.Err() != nil
		return answer, err // the client's context, which ends with its request, cancels ctx
	}
	stop()
	c.response = c.watch(client, answer, cancel)
	return answer, nil
}

func (c *Call) prepare(r *http.Request) {
	r.Header.Set("Accept-Encoding", "identity")
	if c.body == nil {
		return
	}
	r.Header.Del("Expect")
	r.Header.Set("Content-Type", "application/json") // as a form, or in another charset, it could name another model
	r.Body, r.ContentLength, r.TransferEncoding, r.Trailer = c.body, 0, nil, nil
	for _, piece := range c.body.pieces {
		r.ContentLength += int64(len(piece))
	}
}

// Usage is what the call cost, once its response is closed. It is exact unless a part had to be estimated.
func (c *Call) Usage() (u Usage, exact bool) {
	switch {
	case c.abandoned && c.endpoint.input:
		return Usage{Input: c.Reserved.Input}, false
	case c.response == nil:
		return Usage{}, true
	}
	t := &c.response.tally
	switch {
	case t.failed && (!c.streams() || !t.hadText):
		return Usage{}, true
	case !t.reported() && !c.endpoint.input:
		return Usage{}, true
	case !t.reported() && (t.blind || c.request.background):
		return c.Reserved, false
	}
	return t.usage(c.Reserved.Input)
}

func (c *Call) streams() bool { return c.endpoint.streams || c.request.stream }

// Close gives back the memory of a request that was not sent.
func (c *Call) Close() {
	if c.body != nil {
		_ = c.body.Close()
	}
}

// A heldBody is a request's body in memory, which it gives back as soon as it is sent.
type heldBody struct {
	mu     sync.Mutex // guards the rest: a transport may read after the handler has returned
	claim  room.Claim
	pieces net.Buffers
}

func (b *heldBody) Read(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	n, err := b.pieces.Read(p)
	if errors.Is(err, io.EOF) {
		b.claim.Release()
	}
	return n, err
}

func (b *heldBody) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.pieces = nil
	b.claim.Release()
	return nil
}
