package front

import (
	"errors"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/ringlimit/ringlimit/cmd/ringlimit-gateway/room"

	"golang.org/x/net/http/httpguts"

	"github.com/ringlimit/ringlimit/cmd/ringlimit-gateway/model"
	"github.com/ringlimit/ringlimit/cmd/ringlimit-gateway/routes"
	"github.com/ringlimit/ringlimit/cmd/ringlimit-gateway/upstream"
	"github.com/ringlimit/ringlimit/resp/client/httplimit"
)

const (
	reasonUnreachable = "unreachable"
	reasonTimeout     = "timeout"
	reasonBroken      = "broken"
)

var (
	errNotPath   = errors.New("the request's target is not a path")
	errMalformed = errors.New("the request's method, host or query holds a space or another forbidden character")
)

// A Proxy forwards the requests that its Gate allows.
type Proxy struct {
	gate        *Gate
	meter       *model.Meter
	bodyTimeout time.Duration
	reverse     httputil.ReverseProxy // copied for each request, with that request's route and verdict
	held        *room.Room            // for the bodies that are read ahead
}

// NewProxy makes the reverse proxy. A client may pause in sending or reading a body for bodyTimeout, or for ever if that is 0.
func NewProxy(gate *Gate, meter *model.Meter, bodyTimeout time.Duration) *Proxy {
	reverse := httputil.ReverseProxy{Rewrite: newRewriter(&gate.Identity).rewrite, BufferPool: &buffers{}}
	held := room.New(maxAllHeldBytes, freeHeldBytes, maxHeldBytes)
	return &Proxy{gate: gate, meter: meter, bodyTimeout: bodyTimeout, reverse: reverse, held: held}
}

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength != 0 {
		var body *timedBody
		r, body = timeBody(w, r, p.bodyTimeout)
		defer body.release()
	}
	target, err := p.route(r)
	if err != nil {
		verdict := p.gate.Invalid(err)
		p.answer(w, r, noRoute.Route, verdict.Problem())
		return
	}
	if target.Upstreams == nil {
		p.answer(w, r, target.Route, httplimit.NewProblem(http.StatusNotFound, "No route matches this request."))
		return
	}
	body, hasBody := r.Body.(*timedBody)
	claim := p.held.Claim()
	defer claim.Release()
	if hasBody && target.ReadsBody && !target.Unlimited {
		if err := body.hold(&claim, r.ContentLength); err != nil {
			p.answer(w, r, target.Route, p.unheld(r, target, err))
			return
		}
	}
	if target.API != "" && !target.IsPreflight {
		p.serveModel(w, r, target.Route)
		return
	}
	// The server notices that a waiting HTTP/1 client has left only once its body is read. One of unknown length may be
	// a stream that waits for the response, so it is left.
	if hasBody && target.Delayed && !target.ReadsBody && r.ProtoMajor == 1 && r.ContentLength > 0 {
		_ = body.hold(&claim, r.ContentLength) // what there is no room for is streamed
		if err := bodyError(r); err != nil {
			p.answer(w, r, target.Route, p.failure(r, target.Route, err))
			return
		}
	}
	p.serve(w, r, target.Route, p.gate.admit(r, target, true), target.Upstreams)
}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request, route *routes.Route, admission httplimit.Admission, to http.RoundTripper) {
	if !admission.Allowed {
		p.refuse(w, r, route, &admission.Verdict)
		return
	}
	headersLeft := admission.LeaveHeadersToServe()
	admission.Serve(w, r, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.forward(w, r, route, to, &admission.Verdict, headersLeft)
	}))
}

// route resolves r's dot segments in place, so that the application gets the path that was charged.
func (p *Proxy) route(r *http.Request) (Target, error) {
	if !strings.HasPrefix(r.URL.Path, "/") && (r.URL.Path != "" || r.URL.Opaque != "" || r.Method == http.MethodConnect) {
		return noRoute, errNotPath
	}
	// The server checks these only in HTTP/1. An application would read them otherwise than the routes do.
	if r.ProtoMajor > 1 && (!isToken(r.Method) || !httpguts.ValidHostHeader(r.Host) || strings.Contains(r.URL.RawQuery, " ")) {
		return noRoute, errMalformed
	}
	if strings.Contains(r.URL.Path, "/.") {
		r.URL = r.URL.ResolveReference(&url.URL{})
	}
	return p.gate.find(r.Host, r.Method, p.gate.Identity.PreflightFor(r), r.URL.EscapedPath())
}

func isToken(text string) bool { return httpguts.ValidHeaderFieldName(text) }

func (p *Proxy) forward(
	w http.ResponseWriter, r *http.Request, route *routes.Route, to http.RoundTripper, verdict *httplimit.Verdict, headersLeft bool,
) {
	p.gate.Monitor.inFlight.Inc()
	defer p.gate.Monitor.inFlight.Dec()
	body := &relayedBody{timeout: p.bodyTimeout}
	body.request, _ = r.Body.(*timedBody)
	defer p.endBroken(r, route, body) // ReverseProxy ends a broken response by a panic
	reverse := p.reverse
	reverse.Transport = to
	// Headers set on w beforehand would be lost after a 1xx response.
	reverse.ModifyResponse = func(response *http.Response) error {
		if !headersLeft || response.StatusCode == http.StatusSwitchingProtocols {
			verdict.SetHeaders(w.Header())
		}
		for key := range w.Header() {
			delete(response.Header, key) // the application's own rate-limit headers
		}
		for _, name := range route.CostHeaders {
			if cost := response.Header.Values(name); cost != nil && response.StatusCode == http.StatusSwitchingProtocols {
				w.Header()[name] = cost // the rest of its headers bypass w
				response.Header.Del(name)
			}
		}
		p.gate.Origins.Expose(w.Header())
		answerEarly(w, r)
		body.relay(w, response)
		return nil
	}
	reverse.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, err error) {
		answerEarly(w, r)
		verdict.SetHeaders(w.Header())
		p.answer(w, r, route, p.failure(r, route, err))
	}
	reverse.ServeHTTP(w, r)
}

// endBroken sends as much as there is of a response that the upstream broke off. Given no status at all, a load
// balancer would take this gateway for dead, and go on to do the same to the others.
func (p *Proxy) endBroken(r *http.Request, route *routes.Route, body *relayedBody) {
	if body.broken == nil {
		return
	}
	if r.Context().Err() == nil && bodyError(r) == nil {
		p.gate.Monitor.upstreamFailed(reasonBroken, route.Service, body.broken)
	}
	_ = body.client.Flush()
}

func (p *Proxy) failure(r *http.Request, route *routes.Route, err error) httplimit.Problem {
	switch unread := bodyError(r); {
	case r.Context().Err() != nil || errors.Is(unread, os.ErrDeadlineExceeded):
		return httplimit.NewProblem(http.StatusRequestTimeout, "The request was not completed.")
	case unread != nil:
		return httplimit.NewProblem(http.StatusBadRequest, "The request's body is malformed.")
	}
	reason, status := reasonBroken, http.StatusBadGateway
	if errors.Is(err, upstream.ErrUnreachable) {
		reason = reasonUnreachable
	} else if netErr, ok := errors.AsType[net.Error](err); ok && netErr.Timeout() {
		reason, status = reasonTimeout, http.StatusGatewayTimeout
	}
	p.gate.Monitor.upstreamFailed(reason, route.Service, err)
	return httplimit.NewProblem(status, "The application did not answer.")
}

const bufferBytes = 32 << 10

// buffers saves ReverseProxy from allocating a copy buffer for each response.
type buffers struct{ pool sync.Pool }

func (b *buffers) Get() []byte {
	if buffer, ok := b.pool.Get().(*[bufferBytes]byte); ok {
		return buffer[:]
	}
	return make([]byte, bufferBytes)
}

func (b *buffers) Put(buffer []byte) { b.pool.Put((*[bufferBytes]byte)(buffer)) }
