package httplimit

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// exposed are the headers that a page's scripts may read.
const exposed = "Retry-After, RateLimit, RateLimit-Policy, X-RateLimit-Limit, X-RateLimit-Remaining, X-RateLimit-Reset, " +
	"Retry-After-Ms, X-Should-Retry, Grpc-Status, Grpc-Message"

// Origins are the web origins, such as "https://app.example.com", whose pages may read refusals and rate-limit
// headers. "*" is any origin, but not for a request with cookies.
type Origins []string

// UnmarshalText reads origins separated by commas, and spells them as browsers do.
func (o *Origins) UnmarshalText(text []byte) error {
	*o = nil
	for item := range strings.SplitSeq(strings.ToLower(string(text)), ",") {
		item = strings.TrimSuffix(strings.TrimSpace(item), "/")
		u, err := url.Parse(item)
		if item != "*" && (err != nil || u.Host == "" || item != u.Scheme+"://"+u.Host || strings.Contains(item, "*")) {
			return fmt.Errorf("%q is not an origin such as https://app.example.com, nor * alone", item)
		}
		*o = append(*o, strings.TrimSuffix(item, defaultPorts[u.Scheme]))
	}
	return nil
}

var defaultPorts = map[string]string{"http": ":80", "https": ":443"}

// Expose lets a page read the rate-limit headers of a response that the application lets it read.
// It does not depend on the origin, so that a cached response serves every page.
func (o Origins) Expose(h http.Header) {
	if len(o) > 0 {
		h.Add("Access-Control-Expose-Headers", exposed)
	}
}

// Allow lets r's origin read a response that has nothing of the application's in it.
func (o Origins) Allow(h http.Header, r *http.Request) { o.AllowOrigin(h, r.Header.Get("Origin")) }

// AllowOrigin is Allow for the value of a request's Origin header.
func (o Origins) AllowOrigin(h http.Header, origin string) {
	if len(o) == 0 {
		return
	}
	h.Add("Vary", "Origin")
	switch {
	case slices.Contains(o, origin):
		h.Set("Access-Control-Allow-Origin", origin)
		h.Set("Access-Control-Allow-Credentials", "true")
	case slices.Contains(o, "*"):
		h.Set("Access-Control-Allow-Origin", "*")
	default:
		return
	}
	o.Expose(h)
}

// PreflightFor returns the method that a browser's CORS preflight asks about, or "" for any other request.
// A browser sends no body and no credentials in one.
func (id *Identity) PreflightFor(r *http.Request) string {
	if r.Method != http.MethodOptions || r.ContentLength != 0 || r.Header.Get("Origin") == "" {
		return ""
	}
	for _, name := range []string{"Authorization", "Cookie", id.KeyHeader} {
		if r.Header.Values(name) != nil {
			return ""
		}
	}
	return r.Header.Get("Access-Control-Request-Method")
}
