// Package httplimit limits net/http handlers with ringlimit: it tells who is calling, asks the store, and writes
// the rate-limit headers or the refusal.
//
// A request passes only on an allowed decision. Forwarded headers are believed only from trusted proxies, API keys
// are hashed before they leave the process, and no kind of identity can spell another's name in the store.
package httplimit

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/ringlimit/ringlimit/resp/client"
)

// KeyAddressGroup is the group of an address while it presents an API key. A rule for it sets how much one address
// may send under all its keys together.
const KeyAddressGroup = "api-key-address"

// logEvery is the least time between two of a Limiter's log lines.
const logEvery = 5 * time.Second

// A Limiter decides requests. Set its fields before the first one.
type Limiter struct {
	Client   *client.Client
	Identity Identity
	// Caller, if set, replaces Identity: for a user taken from a session, say. Its error is a 400 if it wraps
	// ErrIdentity, and else a 503.
	Caller func(*http.Request) (Caller, error)
	// Origins may read refusals and rate-limit headers in a browser.
	Origins Origins
	// Preflight limits each address's CORS preflights, which cost no other quota. The default is 200 in 10 seconds.
	Preflight *Route

	prepared sync.Once
	logged   rate.Sometimes
}

// Handler passes the allowed requests for service to next, and answers the others itself.
func (l *Limiter) Handler(service string, next http.Handler, options ...client.Option) http.Handler {
	return l.Route(Route{Service: service, Options: options}, next)
}

// Route is Handler with all that a route of the gateway can say.
func (l *Limiter) Route(route Route, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var verdict Verdict
		if PreflightFor(r) != "" {
			verdict = l.CheckPreflight(r)
		} else {
			verdict = l.Check(r, route.Service, route.Options...)
		}
		if !verdict.Allowed {
			l.logError(r.Context(), &verdict)
			l.Refuse(w, r, &route, &verdict)
			return
		}
		verdict.SetHeaders(w.Header())
		l.Origins.Expose(w.Header())
		next.ServeHTTP(w, r)
	})
}

// Refuse answers a request that was not allowed, in the form that its sender and its route call for.
func (l *Limiter) Refuse(w http.ResponseWriter, r *http.Request, route *Route, v *Verdict) {
	v.SetHeaders(w.Header())
	l.Origins.Allow(w.Header(), r)
	if route.Refusal != nil && v.Status() == http.StatusTooManyRequests && !IsGRPC(r) {
		route.Refusal.Write(w)
	} else {
		v.Problem().Answer(w, r)
	}
}

// logError tells the operator the cause of a 503, such as a wrong password, which the response leaves out.
func (l *Limiter) logError(ctx context.Context, v *Verdict) {
	if v.Err == nil || v.Status() != http.StatusServiceUnavailable || ctx.Err() != nil {
		return
	}
	l.prepared.Do(func() { l.logged.Interval = logEvery })
	l.logged.Do(func() {
		slog.ErrorContext(ctx, "the rate limit cannot be checked", "service", v.Service, "error", v.Err)
	})
}

// Check charges the sender of r for one request to service.
func (l *Limiter) Check(r *http.Request, service string, options ...client.Option) Verdict {
	identify := l.Caller
	if identify == nil {
		identify = l.Identity.Caller
	}
	caller, err := identify(r)
	if err != nil {
		return Verdict{Service: service, Err: err}
	}
	return Decide(r.Context(), l.Client.Allow, caller, service, options...)
}

// CheckPreflight charges the address of a CORS preflight, which carries no credentials.
func (l *Limiter) CheckPreflight(r *http.Request) Verdict {
	route := cmp.Or(l.Preflight, defaultPreflight)
	caller, err := l.Identity.Caller(r)
	if err != nil {
		return Verdict{Service: route.Service, Err: err}
	}
	return Decide(r.Context(), l.Client.Allow, Caller{Address: caller.Address}, route.Service, route.Options...)
}

// An Ask is a Client's Allow, Peek or Refund.
type Ask func(ctx context.Context, user, service string, options ...client.Option) (client.Result, error)

// Decide asks about a caller. Anyone can make up API keys, so a key is asked about only once its address has passed,
// and the verdict describes whichever has less left.
func Decide(ctx context.Context, ask Ask, caller Caller, service string, options ...client.Option) Verdict {
	about := func(user, group string) Verdict {
		all := options
		if group != "" {
			all = append(slices.Clip(options), client.Group(group))
		}
		result, err := ask(ctx, user, service, all...)
		return Verdict{Result: result, User: user, Service: service, Err: err}
	}
	switch {
	case caller.Name != "":
		return about(NameUser(caller.Name), caller.Group)
	case !caller.Address.IsValid():
		return Verdict{Service: service, Err: fmt.Errorf("%w: there is no user and no IP address", ErrIdentity)}
	case caller.Key == "":
		return about(AddressUser(caller.Address), caller.Group)
	}
	address := about(AddressUser(caller.Address), KeyAddressGroup)
	if !address.Allowed {
		return address
	}
	return Tighter(about(KeyUser(caller.Key), caller.Group), address)
}
