package front

import (
	"errors"
	"net/http"
	"strconv"
	"strings"

	"github.com/ringlimit/ringlimit/cmd/ringlimit-gateway/routes"
	"github.com/ringlimit/ringlimit/resp/client/httplimit"
)

// statusHeader carries the true status to nginx, whose auth_request turns every refusal but 401 and 403 into a 500.
const statusHeader = "X-Ratelimit-Status"

// NewForwardAuth answers other proxies' questions about a request: at /check with the response to give the client,
// and at /nginx with 403 for any refusal.
func NewForwardAuth(gate *Gate) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/check", func(w http.ResponseWriter, r *http.Request) {
		if verdict := gate.checkForwarded(r); verdict.Allowed {
			verdict.SetHeaders(w.Header())
		} else {
			verdict.Refuse(w)
		}
	})
	// No body: nginx does not read one, and so could not keep the connection.
	mux.HandleFunc("/nginx", func(w http.ResponseWriter, r *http.Request) {
		verdict := gate.checkForwarded(r)
		verdict.SetHeaders(w.Header())
		w.Header().Set(statusHeader, strconv.Itoa(verdict.Status()))
		if !verdict.Allowed {
			w.WriteHeader(http.StatusForbidden)
		}
	})
	return mux
}

func (g *Gate) checkForwarded(r *http.Request) httplimit.Verdict {
	route, err := g.forwardedRoute(r)
	if err != nil {
		return g.Invalid(routes.DefaultService, err)
	}
	return g.check(r, route)
}

func (g *Gate) forwardedRoute(r *http.Request) (*routes.Route, error) {
	if err := g.Trust(r.RemoteAddr); err != nil {
		return nil, err
	}
	method, host, uri := r.Header.Get("X-Forwarded-Method"), r.Header.Get("X-Forwarded-Host"), r.Header.Get("X-Forwarded-Uri")
	if method == "" || host == "" || uri == "" || r.Header.Get("X-Forwarded-For") == "" {
		return nil, errors.New("the proxy must send X-Forwarded-Method, X-Forwarded-Host, X-Forwarded-Uri and X-Forwarded-For")
	}
	return g.RouteOf(host, method, uri)
}

// Trust refuses a question from any peer but a trusted proxy, since it could spend another user's quota.
func (g *Gate) Trust(peer string) error {
	if address := httplimit.ParseAddress(peer); !g.Identity.Proxies.Trusts(address) {
		return errors.New("the proxy " + address.String() + " is not in --trusted-proxies")
	}
	return nil
}

// RouteOf finds the route of a request that another proxy describes. The URI may have a query.
func (g *Gate) RouteOf(host, method, uri string) (*routes.Route, error) {
	path, _, _ := strings.Cut(uri, "?")
	if !strings.HasPrefix(path, "/") {
		return nil, errNotPath
	}
	return g.Routes.Table().Match(host, method, path)
}
