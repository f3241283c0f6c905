package front

import (
	"net/http"

	"github.com/ringlimit/ringlimit/cmd/ringlimit-gateway/model"
	"github.com/ringlimit/ringlimit/cmd/ringlimit-gateway/routes"
	"github.com/ringlimit/ringlimit/resp/client"
	"github.com/ringlimit/ringlimit/resp/client/httplimit"
)

// serveModel reserves the most that a call to a model should cost, and settles what it did cost.
func (p *Proxy) serveModel(w http.ResponseWriter, r *http.Request, route *routes.Route) {
	call, refused := p.meter.Open(r, route.MaxOutput)
	if refused != nil {
		p.refuseUnread(w, r, route, refused)
		return
	}
	defer call.Close()
	call.Upstream = route.Upstreams
	own := route.With(client.With("model", call.Model), costsOf(call.Reserved).Option())
	own.Usage = func() client.Costs {
		used, exact := call.Usage()
		if !exact {
			p.gate.Monitor.estimated.Inc()
		}
		return costsOf(used)
	}
	p.serve(w, r, route, p.gate.charge(r, own, true), call)
}

func costsOf(u model.Usage) client.Costs {
	return client.Costs{client.PlainCost: u.Total(), "input": u.Input, "cached": u.Cached, "output": u.Output}
}

// refuseUnread answers a request whose price cannot be read.
func (p *Proxy) refuseUnread(w http.ResponseWriter, r *http.Request, route *routes.Route, refused *model.Error) {
	problem, verdict := httplimit.NewProblem(refused.Status, refused.Message), httplimit.Verdict{Service: route.Service}
	if err := bodyError(r); err != nil {
		problem = p.failure(r, route, err)
	}
	if verdict.Err = refused; problem.Status < http.StatusInternalServerError {
		verdict.Err = badRequest{refused}
	}
	p.gate.Monitor.Decided(&verdict, 0)
	p.answer(w, r, route, problem)
}

// answer gives r a response of the gateway's own, in the form of its route's API.
func (p *Proxy) answer(w http.ResponseWriter, r *http.Request, route *routes.Route, problem httplimit.Problem) {
	p.gate.Origins.Allow(w.Header(), r)
	if route.API == "" {
		problem.Answer(w, r)
		return
	}
	var refusal httplimit.Refusal
	if route.Refusal != nil && problem.Status == http.StatusTooManyRequests {
		refusal = *route.Refusal
	}
	status, body := refusal.Render(w.Header(), problem)
	if refusal.ContentType == "" {
		w.Header().Set("Content-Type", "application/json")
		body = route.API.ErrorBody(model.Error{Status: problem.Status, Message: problem.Detail}, w.Header())
	}
	w.WriteHeader(status)
	_, _ = w.Write(body) // it fails only if the client has gone
}

func (p *Proxy) refuse(w http.ResponseWriter, r *http.Request, route *routes.Route, verdict *httplimit.Verdict) {
	if route.API == "" {
		p.gate.Refuse(w, r, &route.Route, verdict)
		return
	}
	verdict.SetHeaders(w.Header())
	p.answer(w, r, route, verdict.Problem())
}
