// Package httplimit limits net/http handlers with ringlimit: it tells who is calling, asks the store, and writes
// the rate-limit headers or the refusal.
//
// A request passes only on an allowed decision. Forwarded headers are believed only from trusted proxies, API keys
// are hashed before they leave the process, and no kind of identity can spell another's name in the store.
package httplimit

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/ringlimit/ringlimit/resp/client"
)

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
	// Log hears of errors, at most once in five seconds. The default is slog's.
	Log *slog.Logger

	attempts attemptTable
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
		var a Admission
		if l.Identity.PreflightFor(r) != "" {
			a = l.Free(&route, l.CheckPreflight(r))
		} else {
			a = l.Admit(r, &route)
		}
		if !a.Allowed {
			l.logError(r.Context(), &a.Verdict)
			l.Refuse(w, r, &route, &a.Verdict)
			return
		}
		a.SetHeaders(w.Header())
		l.Origins.Expose(w.Header())
		a.Serve(w, r, next)
	})
}

// Refuse answers a request that was not allowed, in the form that its sender and its route call for.
func (l *Limiter) Refuse(w http.ResponseWriter, r *http.Request, route *Route, v *Verdict) {
	v.SetHeaders(w.Header())
	l.Origins.Allow(w.Header(), r)
	if IsGRPC(r) || v.Status() != http.StatusTooManyRequests {
		v.Problem().Answer(w, r)
	} else {
		route.Refusal.write(w, v.Problem())
	}
}

// logError tells the operator the cause of a 503, such as a wrong password, which the response leaves out.
func (l *Limiter) logError(ctx context.Context, v *Verdict) {
	if v.Err == nil || v.Status() != http.StatusServiceUnavailable || ctx.Err() != nil {
		return
	}
	l.log(slog.LevelError, "the rate limit cannot be checked", v.Service, v.Err)
}

func (l *Limiter) warn(message, service string, err error) {
	l.log(slog.LevelWarn, message, service, err)
}

func (l *Limiter) log(level slog.Level, message, service string, err error) {
	l.prepared.Do(func() { l.logged.Interval = logEvery })
	l.logged.Do(func() {
		cmp.Or(l.Log, slog.Default()).Log(context.Background(), level, message, "service", service, "error", err)
	})
}

// Check charges the sender of r for one request to service. Unlike Admit, it holds nothing and does not wait.
func (l *Limiter) Check(r *http.Request, service string, options ...client.Option) Verdict {
	caller, err := l.identify(r)
	if err != nil {
		return Verdict{Service: service, Err: err}
	}
	return Decide(r.Context(), l.Client.Allow, caller, service, options...)
}

// identify gives the address to a Caller that has none, so that policies by address apply to it too.
func (l *Limiter) identify(r *http.Request) (Caller, error) {
	if l.Caller == nil {
		return l.Identity.Caller(r)
	}
	caller, err := l.Caller(r)
	if caller.Name != "" && !caller.Address.IsValid() {
		caller.Address = l.Identity.address(r)
	}
	return caller, err
}

// CheckPreflight charges the address of a CORS preflight, which carries no credentials.
func (l *Limiter) CheckPreflight(r *http.Request) Verdict {
	route := cmp.Or(l.Preflight, defaultPreflight)
	address := l.Identity.address(r)
	return Decide(r.Context(), l.Client.Allow, Caller{Address: address}, route.Service, route.Options...)
}
