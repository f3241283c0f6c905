package envoy

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/proto"

	"github.com/ringlimit/ringlimit/cmd/ringlimit-gateway/routes"
	"github.com/ringlimit/ringlimit/resp/client"
	"github.com/ringlimit/ringlimit/resp/client/httplimit"
)

const maxDescriptors = 16

// units are Envoy's, by name. A year is longer than any window.
var units = map[string]time.Duration{
	"SECOND": time.Second, "MINUTE": time.Minute, "HOUR": time.Hour,
	"DAY": 24 * time.Hour, "WEEK": 7 * 24 * time.Hour, "MONTH": 30 * 24 * time.Hour,
}

// A question is one descriptor, read.
type question struct {
	caller httplimit.Caller
	route  routes.Route
	refund bool
	sameAs int // the first equal descriptor: a virtual host and its route may both send one
}

// entries are a descriptor's keys.
type entries struct {
	caller                      httplimit.Caller
	service, host, method, path string
}

func (s *service) read(request *rls.RateLimitRequest) ([]question, error) {
	descriptors := request.GetDescriptors()
	if len(descriptors) == 0 || len(descriptors) > maxDescriptors {
		return nil, fmt.Errorf("there are %d descriptors, not 1 to %d", len(descriptors), maxDescriptors)
	}
	questions := make([]question, len(descriptors))
	for i, d := range descriptors {
		q := &questions[i]
		if err := s.readOne(q, d, request.GetHitsAddend()); err != nil {
			return nil, fmt.Errorf("descriptor %d: %w", i+1, err)
		}
		q.sameAs = slices.IndexFunc(descriptors, func(other *common.RateLimitDescriptor) bool { return other == d || proto.Equal(other, d) })
	}
	return questions, nil
}

func (s *service) readOne(q *question, d *common.RateLimitDescriptor, hits uint32) error {
	e, err := readEntries(d)
	if err != nil {
		return err
	}
	route, err := s.routeOf(&e)
	if err != nil {
		return err
	}
	q.caller, q.route, q.refund = e.caller, *route, d.GetIsNegativeHits()
	q.route.Options = slices.Clip(route.Options)
	if own := d.GetHitsAddend(); own != nil {
		q.route.Options = append(q.route.Options, client.Cost(int64(min(own.GetValue(), math.MaxInt64))))
	} else if hits > 1 { // Envoy may send 1 when nothing is configured, which must not hide the route's cost
		q.route.Options = append(q.route.Options, client.Cost(int64(hits)))
	}
	return q.override(d.GetLimit())
}

func (s *service) routeOf(e *entries) (*routes.Route, error) {
	if e.service == "" || e.service == routes.DefaultService {
		target, err := s.gate.TargetOf(e.host, e.method, "", cmp.Or(e.path, "/"))
		return target.Route, err
	}
	if route := s.gate.Routes.Current().Named(e.service); route != nil {
		return route, nil
	}
	return nil, fmt.Errorf("no route has the service %.64q", e.service)
}

func readEntries(d *common.RateLimitDescriptor) (e entries, err error) {
	for _, entry := range d.GetEntries() {
		switch value := entry.GetValue(); entry.GetKey() {
		case "remote_address":
			e.caller.Address = httplimit.ParseAddress(value)
		case "user":
			e.caller.Name = value
		case "api_key":
			e.caller.Key = value
		case "group":
			e.caller.Group = value
		case "service", "generic_key":
			e.service = value
		case "host":
			e.host = value
		case "method":
			e.method = value
		case "path":
			e.path = value
		default:
			return e, fmt.Errorf("the key %.64q is not remote_address, user, api_key, group, service, host, method or path", entry.GetKey())
		}
	}
	return e, nil
}

func (q *question) override(limit *common.RateLimitDescriptor_RateLimitOverride) error {
	if limit == nil {
		return nil
	}
	unit, times := units[limit.GetUnit().String()], time.Duration(max(1, limit.GetUnitMultiplier().GetValue()))
	if unit == 0 || times > math.MaxInt64/unit {
		return errors.New("its limit's period is not from a second to 31 days")
	}
	q.route.Options = append(q.route.Options, client.Limit(int64(limit.GetRequestsPerUnit()), unit*times))
	q.route.Unlimited = false
	return nil
}
