// Package front is the gateway's HTTP side: the reverse proxy and the forward-auth endpoint.
//
// Both, and the Envoy service, decide through one Gate, so a request is identified, routed, charged and counted the
// same way whichever door it came by. The deciding itself is the middleware's.
package front

import (
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/ringlimit/ringlimit/cmd/ringlimit-gateway/routes"
	"github.com/ringlimit/ringlimit/node/watch"
	"github.com/ringlimit/ringlimit/resp/client"
	"github.com/ringlimit/ringlimit/resp/client/httplimit"
)

// A Gate decides requests.
type Gate struct {
	*httplimit.Limiter
	Routes         *watch.Source[*routes.Table]
	PreflightRoute *routes.Route // the Limiter's Preflight, with its parts
	Monitor        *Monitor
}

// A Target is a request's route. A CORS preflight is sent along that route, but has a limit of its own.
type Target struct {
	*routes.Route
	IsPreflight bool
}

// find routes a request. preflightFor is the method that it asks about, if it is a preflight.
func (g *Gate) find(host, method, preflightFor, escapedPath string) (t Target, err error) {
	if preflightFor != "" {
		t.Route, t.IsPreflight, err = g.Routes.Current().MatchPreflight(host, preflightFor, escapedPath)
	} else {
		t.Route, err = g.Routes.Current().Match(host, method, escapedPath)
	}
	return t, err
}

// admit charges the sender of r. Only with hold does r take a place in concurrent limits, and then it must be served.
func (g *Gate) admit(r *http.Request, target Target, hold bool) httplimit.Admission {
	route := &target.Route.Route
	switch {
	case target.Unlimited:
		return g.Free(route, unlimited(target.Route))
	case target.IsPreflight:
		start := time.Now()
		verdict := g.CheckPreflight(r)
		g.Monitor.Decided(&verdict, time.Since(start))
		return g.Free(route, verdict)
	}
	return g.charge(r, route, hold)
}

func (g *Gate) charge(r *http.Request, route *httplimit.Route, hold bool) (a httplimit.Admission) {
	start := time.Now()
	if hold {
		a = g.Admit(r, route)
	} else {
		a = g.AdmitUnseen(r, route)
	}
	g.Monitor.Decided(&a.Verdict, time.Since(start))
	return a
}

// Invalid counts and refuses a request that cannot be charged to anyone or to any route.
func (g *Gate) Invalid(err error) httplimit.Verdict {
	verdict := httplimit.Verdict{Service: routes.DefaultService, Err: badRequest{err}}
	g.Monitor.Decided(&verdict, 0)
	return verdict
}

// badRequest gives any error the status 400.
type badRequest struct{ error }

func (badRequest) Is(target error) bool { return target == client.ErrInvalid }

func unlimited(route *routes.Route) httplimit.Verdict {
	result := client.Result{Allowed: true, Limit: client.Unlimited, Remaining: client.Unlimited}
	return httplimit.Verdict{Result: result, Service: route.Service}
}

// Trust refuses a question from any peer but a trusted proxy, since it could spend another user's quota.
func (g *Gate) Trust(peer string) error {
	if address := httplimit.ParseAddress(peer); !g.Identity.Proxies.Trusts(address) {
		return errors.New("the proxy " + address.String() + " is not in --trusted-proxies")
	}
	return nil
}

// TargetOf routes a request that another proxy describes. The URI may have a query.
func (g *Gate) TargetOf(host, method, preflightFor, uri string) (Target, error) {
	path, _, _ := strings.Cut(uri, "?")
	if !strings.HasPrefix(path, "/") {
		return noRoute, errNotPath
	}
	return g.find(host, method, preflightFor, path)
}

// noRoute stands in for the route of a request that cannot be read.
var noRoute = Target{Route: &routes.Route{}}
