package envoy

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"

	"github.com/ringlimit/ringlimit/cmd/ringlimit-gateway/routes"
	"github.com/ringlimit/ringlimit/resp/client"
	"github.com/ringlimit/ringlimit/resp/client/httplimit"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

const maxDescriptors = 16

// entries are the keys of a descriptor in a domain that has no file: one caller on one route.
type entries struct {
	caller                                 httplimit.Caller
	forwardedFor, authorization            string
	service, host, method, path, preflight string
}

// readRouted returns each descriptor's question, or nil for one that is unlimited. Descriptors that reach one count,
// as a virtual host's and its route's may, share a question with their largest cost.
func (s *service) readRouted(request *rls.RateLimitRequest) (byDescriptor, distinct []*question, err error) {
	descriptors := request.GetDescriptors()
	if len(descriptors) == 0 || len(descriptors) > maxDescriptors {
		return nil, nil, fmt.Errorf("there are %d descriptors, not 1 to %d", len(descriptors), maxDescriptors)
	}
	byDescriptor, distinct = make([]*question, len(descriptors)), make([]*question, 0, len(descriptors))
	for i, d := range descriptors {
		q, err := s.readOne(d, request.GetHitsAddend())
		if err != nil {
			return nil, nil, fmt.Errorf("descriptor %d: %w", i+1, err)
		}
		if q == nil {
			continue
		}
		if same := slices.IndexFunc(distinct, q.sharesCount); same >= 0 {
			first := distinct[same]
			first.options = append(first.options, q.options...)
			first.cost, first.kind = max(first.cost, q.cost), max(first.kind, q.kind)
			byDescriptor[i] = first
		} else {
			byDescriptor[i], distinct = q, append(distinct, q)
		}
	}
	return byDescriptor, distinct, nil
}

func (q *question) sharesCount(other *question) bool {
	return q.user == other.user && q.service == other.service && (q.kind == refund) == (other.kind == refund)
}

func (s *service) readOne(d *common.RateLimitDescriptor, hits uint32) (*question, error) {
	var e entries
	if err := e.read(d); err != nil {
		return nil, err
	}
	route, isPreflight, err := s.routeOf(&e)
	if err != nil || route.Unlimited && d.GetLimit() == nil {
		return nil, err
	}
	caller, err := s.callerOf(&e)
	if err != nil {
		return nil, err
	}
	if isPreflight {
		route, caller = s.gate.PreflightRoute, httplimit.Caller{Address: caller.Address}
	}
	q := &question{service: route.Service, guard: caller.Guard(), onFailure: route.OnFailure, cost: route.Cost, refusal: route.Refusal}
	q.history = &route.Costs
	q.readCost(d, hits)
	if q.user, err = caller.User(); err != nil {
		return nil, err
	}
	if q.options, err = optionsOf(route, e.path, caller); err != nil {
		return nil, err
	}
	q.options = caller.AppendOptions(q.options)
	if d.GetLimit() != nil && !isPreflight {
		own, err := routedOverride(d.GetLimit())
		q.options = append(q.options, own)
		return q, err
	}
	return q, nil
}

// optionsOf returns the route's limits, and the attributes that it finds in a path and a token.
func optionsOf(route *routes.Route, path string, caller httplimit.Caller) ([]client.Option, error) {
	if route.Describe == nil {
		return slices.Clip(route.Limits), nil
	}
	target, err := url.ParseRequestURI(cmp.Or(path, "/"))
	if err != nil {
		return nil, err
	}
	options, err := route.Describe(&http.Request{URL: target}, new(caller))
	return append(options, route.Limits...), err
}

// readCost leaves q's own cost unless the descriptor or its request has one. Envoy may send a request's as 1 when
// nothing is configured.
func (q *question) readCost(d *common.RateLimitDescriptor, hits uint32) {
	q.kind = charge
	if own := d.GetHitsAddend(); own != nil || hits > 1 {
		cost := uint64(hits)
		if own != nil {
			cost = own.GetValue()
		}
		q.cost = int64(min(cost, limit.MaxCount))
		if cost == 0 {
			q.kind = check
		} else if cost > 1 {
			q.kind = report
		}
	}
	if d.GetIsNegativeHits() {
		q.kind = refund
	}
}

func (s *service) routeOf(e *entries) (route *routes.Route, isPreflight bool, err error) {
	if e.method != "OPTIONS" || e.authorization != "" || e.caller.Key != "" { // a preflight has no credentials
		e.preflight = ""
	}
	if e.service == "" || e.service == routes.DefaultService {
		target, err := s.gate.TargetOf(e.host, e.method, e.preflight, cmp.Or(e.path, "/"))
		return target.Route, target.IsPreflight, err
	}
	if route := s.gate.Routes.Current().Named(e.service); route != nil {
		return route, e.preflight != "", nil
	}
	return nil, false, fmt.Errorf("no route has the service %.64q", e.service)
}

func (s *service) callerOf(e *entries) (httplimit.Caller, error) {
	identity, caller := &s.options.Identity, e.caller
	if caller.AmongAccounts = identity.NamesAccounts(); caller.Account != "" && !caller.AmongAccounts {
		return caller, errors.New("the key account needs --account-header, which keeps users' names apart from accounts'")
	}
	if e.forwardedFor != "" && identity.Proxies.Trusts(caller.Address) {
		caller.Address = identity.Proxies.Client(caller.Address, []string{e.forwardedFor})
	}
	identity.ReadToken(&caller, e.authorization)
	return caller, nil
}

func (e *entries) read(d *common.RateLimitDescriptor) error {
	for _, entry := range d.GetEntries() {
		switch value := entry.GetValue(); entry.GetKey() {
		case "remote_address":
			e.caller.Address = httplimit.ParseAddress(value)
		case "forwarded_for":
			e.forwardedFor = value
		case "user":
			e.caller.Name = value
		case "api_key":
			e.caller.Key = value
		case "authorization":
			e.authorization = value
		case "group":
			e.caller.Group = value
		case "account":
			e.caller.Account = value
		case "service", "generic_key":
			e.service = value
		case "host":
			e.host = value
		case "method":
			e.method = value
		case "path":
			e.path = value
		case "preflight":
			e.preflight = value
		default:
			return fmt.Errorf("the key %.64q is not remote_address, forwarded_for, user, api_key, authorization, group, account, "+
				"service, host, method, path or preflight, and no file in --envoy-config has this domain", entry.GetKey())
		}
	}
	return nil
}
