package httplimit

import (
	"bufio"
	"context"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/ringlimit/ringlimit/resp/client"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// An Admission is the verdict on a request, and what the request holds until its response ends.
// One that is allowed must be served with Serve.
type Admission struct {
	Verdict
	limiter     *Limiter
	route       *Route
	reservation *client.Reservation // nil if there is nothing to settle
}

// Admit charges the sender of r, takes its place in any concurrent limit, and waits out any delay.
func (l *Limiter) Admit(r *http.Request, route *Route) Admission {
	a := Admission{limiter: l, route: route}
	caller, err := l.identify(r)
	if err != nil {
		a.Verdict = Verdict{Service: route.Service, Err: err}
		return a
	}
	decide := func(ask Ask) Verdict { return Decide(r.Context(), ask, caller, route.Service, route.Options...) }
	if !route.settles() && !l.Client.Holds(route.Service) { // a reservation costs a second call
		a.Verdict = decide(l.Client.Allow)
		if !a.Allowed || !a.isConcurrent() {
			a.Wait(r.Context())
			return a
		}
		decide(l.Client.Refund) // it met a concurrent limit that was not known, and holds no place in it
	}
	a.Verdict = decide(func(ctx context.Context, user, service string, options ...client.Option) (client.Result, error) {
		reservation, err := l.Client.Reserve(ctx, user, service, options...)
		a.reservation = reservation
		return reservation.Result, err
	})
	return a
}

// Free is the Admission of a request on route that holds nothing.
func (l *Limiter) Free(route *Route, verdict Verdict) Admission {
	return Admission{Verdict: verdict, limiter: l, route: route}
}

// Serve runs next, and settles the charge by its response.
func (a *Admission) Serve(w http.ResponseWriter, r *http.Request, next http.Handler) {
	switch ctx := r.Context(); {
	case a.route.settles():
		s := &settler{ResponseWriter: w, Admission: *a, ctx: ctx, cost: asCharged}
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

// asCharged is the cost of a response that has not said otherwise.
const asCharged = -1

// A settler reads the true cost of a request from its response.
type settler struct {
	http.ResponseWriter
	Admission
	ctx   context.Context
	begun bool
	cost  int64
}

func (s *settler) WriteHeader(status int) {
	if status >= http.StatusOK || status == http.StatusSwitchingProtocols {
		s.begin(status)
	}
	s.ResponseWriter.WriteHeader(status)
}

func (s *settler) Write(p []byte) (int, error) {
	s.begin(http.StatusOK)
	return s.ResponseWriter.Write(p)
}

func (s *settler) Flush() { _ = s.FlushError() }

func (s *settler) FlushError() error {
	s.begin(http.StatusOK)
	return http.NewResponseController(s.ResponseWriter).Flush()
}

func (s *settler) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	s.begin(http.StatusSwitchingProtocols)
	return http.NewResponseController(s.ResponseWriter).Hijack()
}

func (s *settler) Unwrap() http.ResponseWriter { return s.ResponseWriter }

// begin settles as soon as it can, so that the client's next request finds the true count.
func (s *settler) begin(status int) {
	if s.begun {
		return
	}
	s.begun = true
	counts := len(s.route.CountStatuses) == 0 || slices.Contains(s.route.CountStatuses, status)
	if !counts && s.ctx.Err() == nil { // or hanging up would make a guess free
		s.cost = 0
	}
	s.takeCost(s.route.CostHeader)
	s.unannounce()
	if known := s.cost != asCharged || s.route.CostHeader == ""; known && !s.isConcurrent() {
		s.settle()
	}
}

func (s *settler) end() {
	s.takeCost(s.route.CostHeader)
	s.takeCost(http.TrailerPrefix + http.CanonicalHeaderKey(s.route.CostHeader))
	s.settle()
}

// takeCost removes a header. Its value is the cost unless that is known.
func (s *settler) takeCost(name string) {
	for key, values := range s.Header() {
		if !strings.EqualFold(key, name) {
			continue
		}
		delete(s.Header(), key)
		if s.cost != asCharged || len(values) == 0 {
			continue
		}
		if cost, err := limit.ParseCount(strings.Join(values, ",")); err == nil {
			s.cost = int64(cost)
		} else {
			s.limiter.warn("a response's cost cannot be read, so the charge stays", s.Service, err)
		}
	}
}

// unannounce takes the cost out of the list of trailers to come.
func (s *settler) unannounce() {
	announced := strings.Join(s.Header()["Trailer"], ",")
	s.Header().Del("Trailer")
	for name := range strings.SplitSeq(announced, ",") {
		if name = strings.TrimSpace(name); name != "" && !strings.EqualFold(name, s.route.CostHeader) {
			s.Header().Add("Trailer", name)
		}
	}
}

func (s *settler) settle() {
	var err error
	switch {
	case s.reservation == nil:
	case s.cost == asCharged:
		err = s.reservation.Release(s.ctx)
	default:
		err = s.reservation.Settle(s.ctx, s.cost)
	}
	s.reservation = nil
	if err != nil {
		s.limiter.warn("a request's cost is not settled yet", s.Service, err)
	}
}
