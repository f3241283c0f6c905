package model

import (
	"compress/gzip"
	"compress/zlib"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"
)

// A scanner tallies a body as its pieces come. Both methods return what to pass on, which is good until the next call.
type scanner interface {
	scan(piece []byte) []byte
	end() []byte
}

// A response is an upstream's body on its way to the client.
//
// The usage comes after the last content, where a client may well hang up. So when the client leaves, the upstream is
// read on until it gives more content, which shows that the client left early, or for usageWait.
type response struct {
	tally   tally
	scanner scanner
	raw     io.Closer
	plain   io.Reader
	ready   []byte // scanned, and not yet passed on
	err     error  // that follows it

	client context.Context // ends when it leaves, or takes no more
	leave  context.CancelFunc
	cancel context.CancelFunc // the upstream's work
	stop   func() bool        // the watch on the client
}

// watch puts a response in place of answer's body.
func (c *Call) watch(client context.Context, answer *http.Response, cancel context.CancelFunc) *response {
	r := &response{raw: answer.Body, plain: answer.Body, cancel: cancel}
	r.client, r.leave = context.WithCancel(client)
	r.stop = context.AfterFunc(r.client, func() { time.AfterFunc(usageWait, cancel) })
	r.tally.left = func() bool { return c.streams() && r.client.Err() != nil }
	if open := decoders[encodingOf(answer.Header)]; open != nil {
		r.plain = &decoder{source: answer.Body, open: open}
		answer.Header.Del("Content-Encoding")
	}
	if isIdentity(answer.Header) && strings.HasPrefix(strings.ToLower(answer.Header.Get("Content-Type")), "text/event-stream") {
		r.scanner = &events{tally: &r.tally, claim: c.meter.responses.Claim(), hides: c.hidesUsage}
	} else {
		r.scanner = newDocument(&r.tally, c.meter)
	}
	// Without a length, the client sees the end only after the settlement, so its next request finds the true count.
	answer.Header.Del("Content-Length")
	answer.Body, answer.ContentLength = r, -1
	return r
}

func (r *response) Read(p []byte) (int, error) {
	for len(r.ready) == 0 && r.err == nil {
		r.advance(p)
		if r.tally.left() { // this is not billed, and a client that has closed only its own half could still read it
			r.ready = nil
		}
	}
	n := copy(p, r.ready)
	if r.ready = r.ready[n:]; len(r.ready) > 0 {
		return n, nil
	}
	return n, r.err
}

func (r *response) advance(buffer []byte) {
	n, err := r.plain.Read(buffer)
	r.ready = r.scanner.scan(buffer[:n])
	if r.tally.wasted {
		err = context.Canceled
	}
	if err == nil {
		return
	}
	r.ready = append(append([]byte(nil), r.ready...), r.scanner.end()...)
	if r.err = err; !errors.Is(err, io.EOF) && r.client.Err() == nil {
		r.tally.failed = true
	}
}

func (r *response) Close() error {
	if r.err == nil {
		r.leave()
		for buffer := make([]byte, 8<<10); r.err == nil; {
			r.advance(buffer)
		}
	}
	r.stop()
	r.leave()
	defer r.cancel()
	return r.raw.Close()
}

// decoders are for the upstreams that compress though they were asked not to.
var decoders = map[string]func(io.Reader) (io.Reader, error){
	"gzip":    func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) },
	"deflate": func(r io.Reader) (io.Reader, error) { return zlib.NewReader(r) },
}

// A decoder opens at the first read, as opening waits for the body, and the response's headers must not.
type decoder struct {
	source, plain io.Reader
	open          func(io.Reader) (io.Reader, error)
}

func (d *decoder) Read(p []byte) (int, error) {
	if d.plain == nil {
		plain, err := d.open(d.source)
		if err != nil {
			return 0, err
		}
		d.plain = plain
	}
	return d.plain.Read(p)
}
