package front

import (
	"io"
	"net/http"
	"net/http/httputil"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/ringlimit/ringlimit/resp/client/httplimit"
)

// A rewriter prepares a request for the application, so that it sees the sender who was charged.
type rewriter struct {
	proxies   httplimit.Proxies
	keyHeader string
	spellings map[string]string // of the identity headers: as configured, by dashed name
}

func newRewriter(identity *httplimit.Identity) *rewriter {
	w := &rewriter{proxies: identity.Proxies, keyHeader: http.CanonicalHeaderKey(identity.KeyHeader), spellings: map[string]string{}}
	names := []string{
		"X-Real-Ip", identity.UserHeader, identity.GroupHeader, identity.KeyHeader,
		identity.AccountHeader, identity.AddressHeader,
	}
	for _, name := range names {
		name = http.CanonicalHeaderKey(name)
		w.spellings[dashed(name)] = name
	}
	return w
}

// rewrite passes on what a trusted proxy said of the client, and drops what anyone else claimed.
// X-Forwarded-Host is always the host that was routed by.
func (w *rewriter) rewrite(r *httputil.ProxyRequest) {
	r.Out.URL.RawQuery = r.In.URL.RawQuery // ReverseProxy drops parameters that Go cannot parse
	if strings.Contains(strings.ToLower(r.Out.Header.Get("Upgrade")), "h2") {
		// The requests inside that tunnel would not be counted.
		r.Out.Header.Del("Upgrade")
		r.Out.Header.Del("Connection")
	}
	trusted := w.proxies.Trusts(httplimit.ParseAddress(r.In.RemoteAddr))
	for name := range r.Out.Header {
		if !w.passes(name, trusted) {
			delete(r.Out.Header, name)
		}
	}
	if len(r.Out.Trailer) > 0 && r.Out.Body != nil {
		w.passTrailers(r)
	}
	if !trusted {
		r.SetXForwarded()
		return
	}
	r.Out.Header["X-Forwarded-For"] = append([]string{}, r.In.Header["X-Forwarded-For"]...)
	r.SetXForwarded()
	if proto := r.In.Header["X-Forwarded-Proto"]; proto != nil {
		r.Out.Header["X-Forwarded-Proto"] = proto
	}
}

// passTrailers sends on those that the request announced. None can name the sender, as it comes after the charge.
func (w *rewriter) passTrailers(r *httputil.ProxyRequest) {
	for name := range r.Out.Trailer {
		if !httpguts.ValidTrailerHeader(name) || !w.passes(name, false) || name == w.keyHeader {
			delete(r.Out.Trailer, name)
		}
	}
	r.Out.Body = &trailedBody{ReadCloser: r.Out.Body, from: r.In.Trailer, to: r.Out.Trailer}
}

// A trailedBody fills in the trailers at its end. ReverseProxy copies them before they have values.
type trailedBody struct {
	io.ReadCloser
	from, to http.Header
}

func (b *trailedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err == io.EOF {
		for name := range b.to {
			b.to[name] = b.from[name]
		}
	}
	return n, err
}

// passes reports whether the application may see a header. One that only looks like an identity header never does:
// the gateway did not read it, and a proxy that overwrites the real one lets it through.
func (w *rewriter) passes(name string, trusted bool) bool {
	read := dashed(name)
	if spelling, isIdentity := w.spellings[read]; isIdentity {
		return name == spelling && (trusted || name == w.keyHeader)
	}
	return !strings.HasPrefix(read, "X-Forwarded-") || trusted && name == read
}

// dashed gives a canonical header name as CGI, WSGI and Rack read it: to them X_User is X-User.
func dashed(name string) string {
	if !strings.Contains(name, "_") {
		return name
	}
	return http.CanonicalHeaderKey(strings.ReplaceAll(name, "_", "-"))
}
