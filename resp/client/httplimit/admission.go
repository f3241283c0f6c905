package httplimit

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/ringlimit/ringlimit/resp/client"
)

// An Admission is the verdict on a request, and what the request holds until its response ends.
// One that is allowed must be served with Serve.
type Admission struct {
	Verdict
	limiter     *Limiter
	route       *Route
	reservation *client.Reservation // nil if there is nothing to settle
	attempts    *attempts           // nil unless the response may undo the charge
	setsHeaders bool
}

// Admit charges the sender of r, takes its place in any concurrent limit, and waits out any delay.
// A request whose client leaves during that wait is not charged.
func (l *Limiter) Admit(r *http.Request, route *Route) Admission { return l.admit(r, route, true) }

// AdmitUnseen is Admit for a request that another server will answer. It holds nothing, and needs no Serve.
func (l *Limiter) AdmitUnseen(r *http.Request, route *Route) Admission {
	return l.admit(r, route, false)
}

func (l *Limiter) admit(r *http.Request, route *Route, holds bool) Admission {
	caller, err := l.identify(r)
	if err == nil {
		route, err = route.described(r, caller)
	}
	a, ctx := Admission{limiter: l, route: route}, r.Context()
	switch {
	case err != nil:
		a.Verdict = Verdict{Service: route.Service, Err: err}
	case holds && len(route.CountStatuses) > 0:
		a.attempt(ctx, caller)
	case holds && (route.settles() || l.Client.Holds(route.Service)): // a reservation costs a second call
		a.reserve(ctx, caller)
	default:
		a.Verdict = Decide(ctx, l.Client.Allow, caller, route.Service, route.Options...)
		if holds && a.Allowed && a.isConcurrent() { // a limit that was not known, in which it holds no place
			a.refund(ctx, caller, 0)
			a.reserve(ctx, caller)
		}
		a.awaitTurn(ctx, caller)
	}
	return a
}

// explicitHold keeps the store from starting a lockout over a charge that the response may yet lower.
var explicitHold = []client.Option{client.Hold(client.DefaultHold)}

func (a *Admission) reserve(ctx context.Context, caller Caller) {
	options := a.route.Options
	if a.route.settles() {
		options = slices.Concat(explicitHold, options)
	}
	ask := func(ctx context.Context, user, service string, options ...client.Option) (client.Result, error) {
		reservation, err := a.limiter.Client.Reserve(ctx, user, service, options...)
		a.reservation = reservation
		return reservation.Result, err
	}
	a.Verdict = Decide(ctx, ask, caller, a.route.Service, options...)
}

// attempt reserves a charge that the response may undo. A refusal that the caller's other attempts may have caused
// can end at any moment, so its wait is short.
func (a *Admission) attempt(ctx context.Context, caller Caller) {
	user, _ := caller.User() // reserve reports the error
	attempts, settledBefore := a.limiter.attempts.join(user, a.route.Service)
	a.reserve(ctx, caller)
	attempts.decided(a.Allowed)
	if a.Allowed {
		a.attempts = attempts
		return
	}
	defer attempts.leave(false)
	if a.RetryAfter > unsettledWait && attempts.wereOpen(settledBefore) {
		a.shortenWait(unsettledWait)
	}
}

func (a *Admission) awaitTurn(ctx context.Context, caller Caller) {
	if !a.Allowed || a.RetryAfter <= 0 {
		return
	}
	charged := time.Now()
	a.Wait(ctx)
	if !a.Allowed {
		a.refund(context.WithoutCancel(ctx), caller, time.Since(charged))
	}
}

func (a *Admission) refund(ctx context.Context, caller Caller, age time.Duration) {
	options := append(slices.Clip(a.route.Options), client.Age(age))
	if v := Decide(ctx, a.limiter.Client.Refund, caller, a.route.Service, options...); v.Err != nil {
		a.limiter.warn("a charge may not have been given back", a.Service, v.Err)
	}
}

// Free is the Admission of a request on route that holds nothing.
func (l *Limiter) Free(route *Route, verdict Verdict) Admission {
	return Admission{Verdict: verdict, limiter: l, route: route}
}

// LeaveHeadersToServe reports whether the response can change the figures. If so, Serve sets the rate-limit headers as
// the response begins, in place of the handler's own. Without this it only corrects those that are there.
func (a *Admission) LeaveHeadersToServe() bool {
	a.setsHeaders = a.reservation != nil && a.route.settles()
	return a.setsHeaders
}

// Serve runs next, and settles the charge by its response.
func (a *Admission) Serve(w http.ResponseWriter, r *http.Request, next http.Handler) {
	switch ctx := r.Context(); {
	case a.route.settles():
		s := &settler{ResponseWriter: w, Admission: *a, ctx: ctx, costs: client.Costs{}}
		defer s.end()
		next.ServeHTTP(s, r)
		s.begin(http.StatusOK)
	case a.reservation != nil:
		reservation := a.reservation
		release := func() { _ = reservation.Release(ctx) } // after an error, the client goes on trying
		defer release()
		defer context.AfterFunc(ctx, release)()
		next.ServeHTTP(w, r)
	default:
		next.ServeHTTP(w, r)
	}
}
