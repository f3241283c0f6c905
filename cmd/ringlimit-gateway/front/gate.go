// Package front is the gateway's HTTP side: the reverse proxy and the forward-auth endpoint.
//
// Both, and the Envoy service, decide through one Gate, so a request is identified, routed, charged and counted the
// same way whichever door it came by. The deciding itself is the middleware's.
package front

import (
	"context"
	"net/http"
	"time"

	"github.com/ringlimit/ringlimit/cmd/ringlimit-gateway/routes"
	"github.com/ringlimit/ringlimit/node/watch"
	"github.com/ringlimit/ringlimit/resp/client"
	"github.com/ringlimit/ringlimit/resp/client/httplimit"
)

// A Gate decides requests.
type Gate struct {
	*httplimit.Limiter
	Routes  *watch.Source[*routes.Table]
	Monitor *Monitor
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

// Decide asks about a caller on a route, and counts the verdict.
func (g *Gate) Decide(ctx context.Context, ask httplimit.Ask, caller httplimit.Caller, route *routes.Route) httplimit.Verdict {
	if route.Unlimited {
		return unlimited(route)
	}
	start := time.Now()
	verdict := httplimit.Decide(ctx, ask, caller, route.Service, route.Options...)
	g.Monitor.decided(&verdict, time.Since(start))
	return verdict
}

// Look tells what Decide would say, without charging. Only a refusal is counted, as nothing follows it.
func (g *Gate) Look(ctx context.Context, caller httplimit.Caller, route *routes.Route) httplimit.Verdict {
	if route.Unlimited {
		return unlimited(route)
	}
	start := time.Now()
	verdict := httplimit.Decide(ctx, g.Client.Peek, caller, route.Service, route.Options...)
	if !verdict.Allowed {
		g.Monitor.decided(&verdict, time.Since(start))
	}
	return verdict
}

// check charges the sender of r.
func (g *Gate) check(r *http.Request, target Target) (verdict httplimit.Verdict) {
	if target.Unlimited {
		return unlimited(target.Route)
	}
	start := time.Now()
	if target.IsPreflight {
		verdict = g.CheckPreflight(r)
	} else {
		verdict = g.Check(r, target.Service, target.Options...)
	}
	g.Monitor.decided(&verdict, time.Since(start))
	return verdict
}

// Invalid counts and refuses a request that cannot be charged to anyone or to any route.
func (g *Gate) Invalid(err error) httplimit.Verdict {
	verdict := httplimit.Verdict{Service: routes.DefaultService, Err: badRequest{err}}
	g.Monitor.decided(&verdict, 0)
	return verdict
}

// answer gives r a response of the gateway's own.
func (g *Gate) answer(w http.ResponseWriter, r *http.Request, problem httplimit.Problem) {
	g.Origins.Allow(w.Header(), r)
	problem.Answer(w, r)
}

// badRequest gives any error the status 400.
type badRequest struct{ error }

func (badRequest) Is(target error) bool { return target == client.ErrInvalid }

func unlimited(route *routes.Route) httplimit.Verdict {
	result := client.Result{Allowed: true, Limit: client.Unlimited, Remaining: client.Unlimited}
	return httplimit.Verdict{Result: result, Service: route.Service}
}
