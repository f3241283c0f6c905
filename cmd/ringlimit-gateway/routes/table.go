// Package routes maps a request's host, method and path to a service and its upstreams.
//
// Services come only from the file, never from a request. Applications differ in which spellings of a path they
// take as one, so a route matches every spelling that any of them might, and a path with no single reading is
// refused. A Table never changes once built.
package routes

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/ringlimit/ringlimit/cmd/ringlimit-gateway/envoy/costs"
	"github.com/ringlimit/ringlimit/cmd/ringlimit-gateway/model"
	"github.com/ringlimit/ringlimit/cmd/ringlimit-gateway/upstream"
	"github.com/ringlimit/ringlimit/resp/client"
	"github.com/ringlimit/ringlimit/resp/client/httplimit"
)

// DefaultService is the service of a request that no route names.
const DefaultService = "default"

// A Route says how to limit a request and where to send it.
type Route struct {
	httplimit.Route
	Unlimited bool // the store is not asked
	Delayed   bool // a request may wait for its turn
	ReadsBody bool // an attribute lies there

	// These are also in Options. Envoy's service joins several routes in one call, and needs them apart.
	Cost      int64
	Limits    []client.Option
	OnFailure client.Policy

	Costs costs.History // that Envoy has sent

	API       model.API // empty unless the route meters a model's tokens
	MaxOutput int64     // reserved for a request that sets no ceiling

	Upstreams *upstream.Pool // nil if there is nowhere to forward to

	host    string   // canonical; "" for any, "*.example.com" for subdomains
	methods []string // upper case; empty for any
	path    pattern  // empty for any
}

// A Table holds routes in the file's order. The last matches everything.
type Table struct {
	routes []*Route
}

// Match returns the first route for a request. The path is still percent-encoded, and has no query.
func (t *Table) Match(host, method, escapedPath string) (*Route, error) {
	if len(t.routes) == 1 {
		return t.routes[0], nil
	}
	var room [8]segment
	path, err := appendSegments(room[:0], escapedPath)
	if err != nil {
		return nil, err
	}
	host, method = canonicalHost(host), strings.ToUpper(method)
	return t.routes[slices.IndexFunc(t.routes, func(r *Route) bool {
		return r.matchesHost(host) && r.matchesMethod(method) && r.path.matches(path)
	})], nil
}

// MatchPreflight is Match for a browser's CORS preflight, which follows the route of the method that it asks about.
// A route that lists OPTIONS takes it as any other request, and then isPreflight is false.
func (t *Table) MatchPreflight(host, askedMethod, escapedPath string) (r *Route, isPreflight bool, err error) {
	r, err = t.Match(host, http.MethodOptions, escapedPath)
	if err != nil || slices.Contains(r.methods, http.MethodOptions) {
		return r, false, err
	}
	r, err = t.Match(host, askedMethod, escapedPath)
	return r, true, err
}

// Named returns the first route of a service, or nil.
func (t *Table) Named(service string) *Route {
	if i := slices.IndexFunc(t.routes, func(r *Route) bool { return r.Service == service }); i >= 0 {
		return t.routes[i]
	}
	return nil
}

// ownService names the count of a route that has limits and no service, as in "POST:example.com/subs/{}". Its limits
// would otherwise count other routes' requests. It is empty for a route that matches everything.
func (r *Route) ownService() string {
	if r.host == "" && len(r.methods) == 0 && len(r.path) == 0 {
		return ""
	}
	segments := slices.Clone(r.path)
	for i, segment := range segments {
		if segment != anySegment {
			segments[i] = url.PathEscape(segment)
		}
	}
	name := r.host + "/" + strings.Join(segments, "/")
	if len(r.methods) > 0 {
		return strings.Join(slices.Sorted(slices.Values(r.methods)), ",") + ":" + name
	}
	return name
}

func (r *Route) matchesHost(host string) bool {
	if suffix, wild := strings.CutPrefix(r.host, "*"); wild {
		return strings.HasSuffix(host, suffix)
	}
	return r.host == "" || r.host == host
}

// matchesMethod counts HEAD as GET, since most frameworks run the same handler.
func (r *Route) matchesMethod(method string) bool {
	return len(r.methods) == 0 || slices.Contains(r.methods, method) ||
		method == http.MethodHead && slices.Contains(r.methods, http.MethodGet)
}

// hides reports whether r matches every request that later does.
func (r *Route) hides(later *Route) bool {
	everyMethod := len(r.methods) == 0 ||
		len(later.methods) > 0 && !slices.ContainsFunc(later.methods, func(m string) bool { return !r.matchesMethod(m) })
	return everyMethod && r.path.covers(later.path) && r.matchesHost(later.host)
}
