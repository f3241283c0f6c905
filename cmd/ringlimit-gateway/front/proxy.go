package front

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/ringlimit/ringlimit/cmd/ringlimit-gateway/routes"
	"github.com/ringlimit/ringlimit/cmd/ringlimit-gateway/upstream"
	"github.com/ringlimit/ringlimit/resp/client/httplimit"
)

const (
	reasonUnreachable = "unreachable"
	reasonTimeout     = "timeout"
	reasonBroken      = "broken"
)

var errNotPath = errors.New("the request's target is not a path")

// A Proxy forwards the requests that its Gate allows.
type Proxy struct {
	gate        *Gate
	bodyTimeout time.Duration
	reverse     httputil.ReverseProxy // copied for each request, with that request's route and verdict
}

// NewProxy makes the reverse proxy. A request's body may pause for bodyTimeout, or for ever if that is 0.
func NewProxy(gate *Gate, bodyTimeout time.Duration) *Proxy {
	p := &Proxy{gate: gate, bodyTimeout: bodyTimeout}
	p.reverse = httputil.ReverseProxy{
		Rewrite:    p.rewrite,
		BufferPool: &buffers{},
		ErrorLog:   slog.NewLogLogger(gate.Monitor.log.Handler(), slog.LevelWarn),
	}
	return p
}

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength != 0 {
		var body *timedBody
		r, body = timeBody(w, r, p.bodyTimeout)
		defer body.release()
	}
	route, err := p.route(r)
	if err != nil {
		verdict := p.gate.Invalid(routes.DefaultService, err)
		verdict.Refuse(w)
		return
	}
	if route.Upstreams == nil {
		httplimit.NewProblem(http.StatusNotFound, "No route matches this request.").Write(w)
		return
	}
	if verdict := p.gate.check(r, route); verdict.Allowed {
		p.forward(w, r, route, &verdict)
	} else {
		verdict.Refuse(w)
	}
}

// route resolves r's dot segments in place, so that the application gets the path that was charged.
func (p *Proxy) route(r *http.Request) (*routes.Route, error) {
	if !strings.HasPrefix(r.URL.Path, "/") && (r.URL.Path != "" || r.URL.Opaque != "" || r.Method == http.MethodConnect) {
		return nil, errNotPath
	}
	if strings.Contains(r.URL.Path, "/.") {
		r.URL = r.URL.ResolveReference(&url.URL{})
	}
	return p.gate.Routes.Table().Match(r.Host, r.Method, r.URL.EscapedPath())
}

func (p *Proxy) forward(w http.ResponseWriter, r *http.Request, route *routes.Route, verdict *httplimit.Verdict) {
	p.gate.Monitor.inFlight.Inc()
	defer p.gate.Monitor.inFlight.Dec()
	reverse := p.reverse
	reverse.Transport = route.Upstreams
	// Headers set on w beforehand would be lost after a 1xx response.
	reverse.ModifyResponse = func(response *http.Response) error {
		verdict.SetHeaders(w.Header())
		for key := range w.Header() {
			delete(response.Header, key) // the application's own rate-limit headers
		}
		answerEarly(w, r)
		return nil
	}
	reverse.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, err error) {
		answerEarly(w, r)
		verdict.SetHeaders(w.Header())
		p.failure(r.Context(), route, err).Write(w)
	}
	reverse.ServeHTTP(w, r)
}

func (p *Proxy) failure(ctx context.Context, route *routes.Route, err error) httplimit.Problem {
	if ctx.Err() != nil {
		return httplimit.NewProblem(http.StatusRequestTimeout, "The request was not completed.")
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

// rewrite passes on what a trusted proxy said of the client, and drops what anyone else claimed.
// X-Forwarded-Host is always the host that was routed by.
func (p *Proxy) rewrite(r *httputil.ProxyRequest) {
	r.Out.URL.RawQuery = r.In.URL.RawQuery // ReverseProxy drops parameters that Go cannot parse
	if strings.Contains(strings.ToLower(r.Out.Header.Get("Upgrade")), "h2") {
		// The requests inside that tunnel would not be counted.
		r.Out.Header.Del("Upgrade")
		r.Out.Header.Del("Connection")
	}
	identity := &p.gate.Identity
	if !identity.Proxies.Trusts(httplimit.ParseAddress(r.In.RemoteAddr)) {
		r.Out.Header.Del(identity.UserHeader)
		r.Out.Header.Del(identity.GroupHeader)
		r.Out.Header.Del("X-Real-Ip")
		r.SetXForwarded()
		return
	}
	r.Out.Header["X-Forwarded-For"] = append([]string{}, r.In.Header["X-Forwarded-For"]...)
	r.SetXForwarded()
	if proto := r.In.Header["X-Forwarded-Proto"]; proto != nil {
		r.Out.Header["X-Forwarded-Proto"] = proto
	}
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
