package admin

import (
	"cmp"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	fronts "github.com/ringlimit/ringlimit/node/api"
	"github.com/ringlimit/ringlimit/node/auth"
)

var privateHeaders = map[string]string{
	"Content-Security-Policy":      "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
	"Cross-Origin-Resource-Policy": "same-origin",
	"X-Content-Type-Options":       "nosniff",
	"Referrer-Policy":              "no-referrer",
	"Cache-Control":                "no-store",
}

const unknownHost = "This node has no password, so it answers only to an IP address, to localhost, " +
	"or to a name given as --http-host."

// withAPI gives the fronts their paths. They check a request's origin and credential themselves.
func (c *Config) withAPI(rest http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case !fronts.HasPath(r.URL.Path):
			rest.ServeHTTP(w, r)
		case c.API == nil:
			fronts.Refuse(w, http.StatusNotFound, "ERR this node was started without --http-api")
		case c.TLS != nil && r.TLS == nil: // a redirect would hide that the password came in the clear
			fronts.Refuse(w, http.StatusForbidden, "ERR this node needs https")
		case c.mayBeRebound(r):
			fronts.Refuse(w, http.StatusForbidden, "ERR "+unknownHost)
		default:
			c.API.ServeHTTP(w, r)
		}
	})
}

// guard admits only those whom the client port would let read, and no page of another origin.
func (c *Config) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range privateHeaders {
			w.Header().Set(name, value)
		}
		switch site := r.Header.Get("Sec-Fetch-Site"); {
		case c.TLS != nil && r.TLS == nil: // the handshake is what checks client certificates
			http.Redirect(w, r, "https://"+r.Host+r.URL.RequestURI(), http.StatusTemporaryRedirect)
		case r.URL.Path != "/" && (site == "cross-site" || site == "same-site"):
			http.Error(w, "Other sites may link only to /.", http.StatusForbidden)
		case c.mayBeRebound(r):
			http.Error(w, unknownHost, http.StatusForbidden)
		case !c.mayRead(r):
			// An open page whose password has changed says so itself. The browser's prompt would return with each refresh.
			if _, _, given := r.BasicAuth(); !given || r.Header.Get("X-Requested-With") == "" {
				w.Header().Set("WWW-Authenticate", `Basic realm="ringlimit", charset="UTF-8"`)
			}
			http.Error(w, "Give the node's password, or that of a credential with the right read.", http.StatusUnauthorized)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// mayBeRebound finds a site that points its own name at this node (DNS rebinding). A password or a certificate
// stops it too, since the browser has neither for that name.
func (c *Config) mayBeRebound(r *http.Request) bool {
	return c.Users.Anonymous() != nil && r.TLS == nil && !c.knowsHost(r.Host)
}

func (c *Config) knowsHost(hostPort string) bool {
	host := hostName(hostPort)
	_, notIP := netip.ParseAddr(host)
	isListed := slices.ContainsFunc(c.Hosts, func(known string) bool { return hostName(known) == host })
	return notIP == nil || host == "localhost" || isListed
}

func hostName(hostPort string) string { return strings.ToLower((&url.URL{Host: hostPort}).Hostname()) }

func (c *Config) mayRead(r *http.Request) bool {
	_, password, _ := r.BasicAuth()
	credential := cmp.Or(c.Users.HolderOf(password), c.Users.Anonymous())
	return credential != nil && credential.Can(auth.Read)
}
