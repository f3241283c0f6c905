package front

import (
	"errors"
	"net/http"
	"net/url"
	"strconv"

	"github.com/ringlimit/ringlimit/resp/client/httplimit"
)

// nginx's auth_request reads no body, and turns every refusal but 401 and 403 into a 500. These headers get round that.
const (
	statusHeader  = "X-Ratelimit-Status"
	refusalHeader = "X-Ratelimit-Refusal" // set if the route has a refusal of its own, which /nginx/refusal gives
)

// NewForwardAuth answers other proxies' questions about a request: at /check with the response to give the client,
// and at /nginx with 403 for any refusal.
func NewForwardAuth(gate *Gate) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/check", gate.serveCheck)
	mux.HandleFunc("/nginx", gate.serveNginx)
	mux.HandleFunc("/nginx/refusal", gate.serveNginxRefusal)
	return mux
}

func (g *Gate) serveCheck(w http.ResponseWriter, r *http.Request) {
	target, verdict := g.checkForwarded(r)
	switch {
	case verdict.Allowed:
		verdict.SetHeaders(w.Header())
	case httplimit.IsGRPC(r): // gRPC's own 200 would tell the proxy to let the call through
		g.describeRefusal(w.Header(), r, &verdict)
		w.WriteHeader(verdict.Status())
	default:
		g.Refuse(w, r, &target.Route.Route, &verdict)
	}
}

// serveNginx sends no body: nginx would not read one, and so could not keep the connection.
func (g *Gate) serveNginx(w http.ResponseWriter, r *http.Request) {
	target, verdict := g.checkForwarded(r)
	w.Header().Set(statusHeader, strconv.Itoa(verdict.Status()))
	if verdict.Allowed {
		verdict.SetHeaders(w.Header())
		g.Origins.Expose(w.Header())
		return
	}
	g.describeRefusal(w.Header(), r, &verdict)
	if target.Refusal != nil && verdict.Status() == http.StatusTooManyRequests {
		w.Header().Set(refusalHeader, "own")
	}
	w.WriteHeader(http.StatusForbidden)
}

func (g *Gate) describeRefusal(h http.Header, r *http.Request, verdict *httplimit.Verdict) {
	verdict.SetHeaders(h)
	g.Origins.Allow(h, r)
	if httplimit.IsGRPC(r) {
		verdict.Problem().SetGRPCStatus(h, r)
	}
}

// serveNginxRefusal gives the response to a request that /nginx has refused. nginx sends that refusal's Retry-After.
func (g *Gate) serveNginxRefusal(w http.ResponseWriter, r *http.Request) {
	target, _ := g.forwardedTarget(r) // if the routes have changed meanwhile, it gets the usual problem
	w.Header()["Retry-After"] = r.Header["Retry-After"]
	target.Refusal.Write(w)
}

func (g *Gate) checkForwarded(r *http.Request) (Target, httplimit.Verdict) {
	target, err := g.forwardedTarget(r)
	if err != nil {
		return noRoute, g.Invalid(err)
	}
	if target.Describe != nil {
		asked := *r
		if asked.URL, err = url.ParseRequestURI(r.Header.Get("X-Forwarded-Uri")); err != nil {
			return noRoute, g.Invalid(err)
		}
		r = &asked
	}
	return target, g.admit(r, target, false).Verdict
}

func (g *Gate) forwardedTarget(r *http.Request) (Target, error) {
	if err := g.Trust(r.RemoteAddr); err != nil {
		return noRoute, err
	}
	method, host, uri := r.Header.Get("X-Forwarded-Method"), r.Header.Get("X-Forwarded-Host"), r.Header.Get("X-Forwarded-Uri")
	if method == "" || host == "" || uri == "" || r.Header.Get("X-Forwarded-For") == "" {
		return noRoute, errors.New("the proxy must send X-Forwarded-Method, X-Forwarded-Host, X-Forwarded-Uri and X-Forwarded-For")
	}
	return g.TargetOf(host, method, g.Identity.PreflightFor(&http.Request{Method: method, Header: r.Header}), uri)
}
