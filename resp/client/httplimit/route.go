package httplimit

import (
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
	// Refusal, if set, changes the response to a request that is over its limit.
	Refusal *Refusal
}

var defaultPreflight = &Route{Service: PreflightService, Options: []client.Option{client.Limit(200, 10*time.Second)}}

// settles reports whether the response decides the cost.
func (route *Route) settles() bool { return len(route.CountStatuses) > 0 || route.CostHeader != "" }
