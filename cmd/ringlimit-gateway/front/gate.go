// Package front is the gateway's HTTP side: the reverse proxy and the forward-auth endpoint.
//
// Both, and the Envoy service, decide through one Gate, so a request is identified, routed, charged and counted the
// same way whichever door it came by.
package front

import (
	"context"
	"net/http"
	"time"

	"github.com/ringlimit/ringlimit/cmd/ringlimit-gateway/routes"
	"github.com/ringlimit/ringlimit/resp/client"
	"github.com/ringlimit/ringlimit/resp/client/httplimit"
)

// A Gate decides requests.
type Gate struct {
	Client   *client.Client
	Identity httplimit.Identity
	Routes   *routes.Source
	Monitor  *Monitor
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
func (g *Gate) check(r *http.Request, route *routes.Route) httplimit.Verdict {
	if route.Unlimited {
		return unlimited(route)
	}
	caller, err := g.Identity.Caller(r)
	if err != nil {
		return g.Invalid(route.Service, err)
	}
	return g.Decide(r.Context(), g.Client.Allow, caller, route)
}

// Invalid counts and refuses a request that cannot be charged to anyone or to any route.
func (g *Gate) Invalid(service string, err error) httplimit.Verdict {
	verdict := httplimit.Verdict{Service: service, Err: badRequest{err}}
	g.Monitor.decided(&verdict, 0)
	return verdict
}

// badRequest gives any error the status 400.
type badRequest struct{ error }

func (badRequest) Is(target error) bool { return target == client.ErrInvalid }

func unlimited(route *routes.Route) httplimit.Verdict {
	result := client.Result{Allowed: true, Limit: client.Unlimited, Remaining: client.Unlimited}
	return httplimit.Verdict{Result: result, Service: route.Service}
}
