package httplimit

import (
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/ringlimit/ringlimit/resp/client"
)

// PreflightService is the service that CORS preflights are counted under, by address.
const PreflightService = "preflight"

// A Route says how to limit a kind of request.
type Route struct {
	Service string
	// Options are such as the cost, the limits and the failure policy. With [client.Delay], a request waits for its turn.
	Options []client.Option
	// CountStatuses, if set, are the only statuses that stay charged. Any other response undoes the charge.
	// A gRPC status counts as its HTTP equivalent: UNAUTHENTICATED as 401, for one.
	CountStatuses []int
	// CostHeader names a header or trailer in which the response gives its true cost. The client never sees it.
	CostHeader string
	// UnitHeaders are the same for named costs, by unit in lower case.
	UnitHeaders map[string]string
	// Describe, if set, gives one request its attributes and costs. Options come after them, and so win.
	// Its error is a 400 if it wraps [client.ErrInvalid], and else a 503.
	Describe func(*http.Request, *Caller) ([]client.Option, error)
	// Usage, if set, gives a request's true costs once its handler has returned, as [client.Reservation.FinishCosts]
	// takes them. It is for the copy that With makes for one request.
	Usage func() client.Costs
	// Refusal, if set, changes the response to a request that is over its limit.
	Refusal *Refusal
}

var defaultPreflight = &Route{Service: PreflightService, Options: []client.Option{client.Limit(200, 10*time.Second)}}

// With returns a copy of the route that has further options.
func (route *Route) With(options ...client.Option) *Route {
	own := *route
	own.Options = slices.Concat(route.Options, options)
	return &own
}

// described returns the route as it applies to one request.
func (route *Route) described(r *http.Request, caller Caller) (*Route, error) {
	if route.Describe == nil {
		return route, nil
	}
	own, known := *route, caller // copies, so that only this path allocates
	options, err := route.Describe(r, &known)
	own.Options = slices.Concat(options, route.Options)
	return &own, err
}

// CostHeaders yields the units whose cost the response gives, each with its header.
func (route *Route) CostHeaders(yield func(unit, header string) bool) {
	if route.CostHeader != "" && !yield(client.PlainCost, route.CostHeader) {
		return
	}
	maps.All(route.UnitHeaders)(yield)
}

func (route *Route) costHeaderCount() int {
	return len(route.UnitHeaders) + min(len(route.CostHeader), 1)
}

// settles reports whether the response decides the cost.
func (route *Route) settles() bool {
	return len(route.CountStatuses) > 0 || route.costHeaderCount() > 0 || route.Usage != nil
}
