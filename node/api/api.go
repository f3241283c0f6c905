// Package api is a node's two HTTP fronts (--http-api): decisions as JSON under /v1, and Upstash's REST protocol under /redis.
//
// Neither decides anything. A decision is a decide.Request, and all else runs as commands in a resp.Session, so rights
// and limits are those of the Redis port. Each request is a client of the node's budget while it lasts.
//
// No web page can use them. Whatever changes anything is a POST of JSON, which a browser sends to another origin only
// with an Origin header and after a preflight, and both are refused. Nor do they take a credential that a browser remembers.
package api

import (
	"cmp"
	_ "embed"
	"net/http"
	"strings"
	"sync"

	"github.com/ringlimit/ringlimit/node/auth"
	"github.com/ringlimit/ringlimit/resp"
)

//go:embed openapi.json
var openAPI []byte

const redisPrefix = "/redis/"

// A route's handler leaves its reply in the exchange, or returns the error that is the reply.
type route struct {
	method string
	handle func(*exchange) error
}

var routes = map[string]route{
	"/v1/check":        {http.MethodPost, (*exchange).check},
	"/v1/peek":         {http.MethodPost, (*exchange).peek},
	"/v1/settle":       {http.MethodPost, (*exchange).settle},
	"/v1/user":         {http.MethodGet, (*exchange).user},
	"/v1/usage":        {http.MethodGet, (*exchange).usage},
	"/v1/openapi.json": {http.MethodGet, (*exchange).describe},
	redisPrefix:        {http.MethodPost, (*exchange).upstash},
}

// HasPath reports whether a path is for the fronts.
func HasPath(path string) bool {
	return strings.HasPrefix(path, "/v1/") || strings.HasPrefix(path+"/", redisPrefix)
}

type handler struct {
	server    *resp.Server
	exchanges sync.Pool
}

// New returns the fronts of the node that a server answers for. The caller checks a request's Host and TLS.
func New(server *resp.Server) http.Handler {
	h := &handler{server: server}
	h.exchanges.New = func() any { return newExchange(server) }
	return h
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	route, found := routes[r.URL.Path]
	if !found && !strings.HasPrefix(r.URL.Path, "/v1/") {
		route, found = routes[redisPrefix]
	}
	switch credential := h.credentialOf(r); {
	case isFromPage(r):
		Refuse(w, http.StatusForbidden, "ERR web pages cannot use this API; call it from a server")
	case credential == nil:
		w.Header().Set("WWW-Authenticate", `Bearer realm="ringlimit"`)
		Refuse(w, http.StatusUnauthorized, "WRONGPASS give Authorization: Bearer with a password, or with <name>:<password>")
	case !found:
		Refuse(w, http.StatusNotFound, "ERR there is no such path; see /v1/openapi.json")
	case r.Method != route.method:
		w.Header().Set("Allow", route.method)
		Refuse(w, http.StatusMethodNotAllowed, "ERR this path takes only "+route.method)
	case r.Method == http.MethodPost && !isJSON(r.Header.Get("Content-Type")):
		Refuse(w, http.StatusUnsupportedMediaType, "ERR the body must be JSON, with Content-Type: application/json")
	default:
		x := h.exchanges.Get().(*exchange)
		x.serve(w, r, credential, route.handle)
		h.exchanges.Put(x)
	}
}

// credentialOf is nil for a stranger. Where no password is needed any token will do, as Upstash's clients always send one.
func (h *handler) credentialOf(r *http.Request) *auth.Credential {
	users := h.server.Users
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return users.Anonymous()
	}
	credential := users.HolderOf(token)
	if name, password, named := strings.Cut(token, ":"); credential == nil && named {
		credential, _ = users.LogIn(name, password)
	}
	return cmp.Or(credential, users.Anonymous())
}

func isFromPage(r *http.Request) bool {
	site := r.Header.Get("Sec-Fetch-Site")
	return r.Header["Origin"] != nil || site != "" && site != "none"
}

func isJSON(contentType string) bool {
	kind, _, _ := strings.Cut(contentType, ";")
	return strings.EqualFold(strings.TrimSpace(kind), "application/json")
}

func (x *exchange) describe() error {
	x.out = append(x.out, openAPI...)
	return nil
}
