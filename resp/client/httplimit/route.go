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
	Options []client.Option // such as the cost, the limits and the failure policy
	Refusal *Refusal        // nil for application/problem+json
}

var defaultPreflight = &Route{Service: PreflightService, Options: []client.Option{client.Limit(200, 10*time.Second)}}
