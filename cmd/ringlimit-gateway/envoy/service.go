// Package envoy serves Envoy's RateLimitService v3.
//
// Each descriptor is one caller on one route. Envoy lets a request through when the call fails, so no call fails:
// whatever the gateway's own proxy would refuse is answered OVER_LIMIT.
package envoy

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/peer"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/ringlimit/ringlimit/cmd/ringlimit-gateway/front"
	"github.com/ringlimit/ringlimit/resp/client"
	"github.com/ringlimit/ringlimit/resp/client/httplimit"
)

type service struct {
	rls.UnimplementedRateLimitServiceServer
	gate *front.Gate
}

func (s *service) ShouldRateLimit(ctx context.Context, request *rls.RateLimitRequest) (*rls.RateLimitResponse, error) {
	from, _ := peer.FromContext(ctx)
	questions, err := s.read(request)
	if err = errors.Join(s.gate.Trust(from.Addr.String()), err); err != nil {
		return respond(s.gate.Invalid(err)), nil
	}
	verdicts := s.decide(ctx, questions)
	worst := verdicts[0]
	for _, verdict := range verdicts[1:] {
		worst = httplimit.Tighter(worst, verdict)
	}
	response := respond(worst)
	for i := range verdicts {
		response.Statuses = append(response.Statuses, descriptorStatus(&verdicts[i]))
	}
	return response, nil
}

// decide looks before it charges several descriptors, so that one's denial takes nothing from the others.
// Their users lie in different slots, so a racing request can still come between the two.
func (s *service) decide(ctx context.Context, questions []question) []httplimit.Verdict {
	verdicts := make([]httplimit.Verdict, len(questions))
	if len(questions) > 1 {
		denied := false
		for i, q := range questions {
			verdicts[i].Allowed = true
			if !q.refund {
				verdicts[i] = s.gate.Look(ctx, q.caller, &q.route)
			}
			denied = denied || !verdicts[i].Allowed
		}
		if denied {
			return verdicts
		}
	}
	for i, q := range questions {
		switch {
		case q.sameAs < i:
			verdicts[i] = verdicts[q.sameAs]
		case q.refund:
			verdicts[i] = s.gate.Decide(ctx, s.refund, q.caller, &q.route)
		default:
			verdicts[i] = s.gate.Decide(ctx, s.gate.Client.Allow, q.caller, &q.route)
		}
	}
	return verdicts
}

// refund does not hold up the request that carries it, even if the store is away.
func (s *service) refund(ctx context.Context, user, service string, options ...client.Option) (client.Result, error) {
	result, err := s.gate.Client.Refund(ctx, user, service, options...)
	if errors.Is(err, client.ErrUnavailable) {
		result, err = client.Result{Limit: client.Unlimited, Source: client.FromLocal}, nil
	}
	result.Allowed, result.RetryAfter = err == nil, 0
	return result, err
}

// respond gives the client the headers and the body that the gateway's own proxy would.
func respond(verdict httplimit.Verdict) *rls.RateLimitResponse {
	response := &rls.RateLimitResponse{OverallCode: code(&verdict)}
	headers := http.Header{}
	verdict.SetHeaders(headers)
	if !verdict.Allowed {
		problem := verdict.Problem()
		problem.Status = http.StatusTooManyRequests // Envoy has one status for every refusal
		response.RawBody, _ = json.Marshal(problem)
		headers.Set("Content-Type", "application/problem+json")
	}
	for key, values := range headers {
		response.ResponseHeadersToAdd = append(response.ResponseHeadersToAdd, &corev3.HeaderValue{Key: key, Value: values[0]})
	}
	return response
}

func code(verdict *httplimit.Verdict) rls.RateLimitResponse_Code {
	if verdict.Allowed {
		return rls.RateLimitResponse_OK
	}
	return rls.RateLimitResponse_OVER_LIMIT
}

// descriptorStatus leaves the unit unknown for a window that is not exactly one of Envoy's.
func descriptorStatus(verdict *httplimit.Verdict) *rls.RateLimitResponse_DescriptorStatus {
	s := &rls.RateLimitResponse_DescriptorStatus{Code: code(verdict)}
	if verdict.Window == 0 {
		return s
	}
	s.CurrentLimit = &rls.RateLimitResponse_RateLimit{Name: verdict.Service, RequestsPerUnit: uint32(verdict.Limit)}
	for name, length := range units {
		if length == verdict.Window {
			s.CurrentLimit.Unit = rls.RateLimitResponse_RateLimit_Unit(rls.RateLimitResponse_RateLimit_Unit_value[name])
		}
	}
	s.LimitRemaining = uint32(verdict.Remaining)
	s.DurationUntilReset = durationpb.New(verdict.ResetAfter)
	if verdict.RetryAfter > 0 {
		s.DurationUntilReset = durationpb.New(verdict.RetryAfter) // Envoy makes its own Retry-After from this
	}
	return s
}
