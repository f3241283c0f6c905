// Package envoy serves Envoy's RateLimitService v3.
//
// In a domain of --envoy-config, a descriptor is matched as envoyproxy/ratelimit matches it. In any other, it is one
// caller on one route. Either way it becomes a question about one count, and a request's questions go to the store
// together. Envoy lets a request through when the call fails, so no call fails: a mistake is answered OVER_LIMIT.
package envoy

import (
	"context"
	"encoding/json"
	"math"
	"net/http"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/peer"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/ringlimit/ringlimit/cmd/ringlimit-gateway/envoy/domains"
	"github.com/ringlimit/ringlimit/cmd/ringlimit-gateway/front"
	"github.com/ringlimit/ringlimit/resp/client"
	"github.com/ringlimit/ringlimit/resp/client/httplimit"
)

// Options say how the service answers.
type Options struct {
	Domains     func() domains.Set
	OnFailure   client.Policy // in those domains
	Shadow      bool          // those domains deny nothing
	Metadata    bool          // their replies have dynamic metadata
	CountDenied bool          // each descriptor counts a request that another denies
	Headers     string        // who writes the headers and a refusal's body: "gateway", "envoy", or "auto" for Envoy in those domains
}

type service struct {
	rls.UnimplementedRateLimitServiceServer
	gate    *front.Gate
	options Options
}

func (s *service) ShouldRateLimit(ctx context.Context, request *rls.RateLimitRequest) (*rls.RateLimitResponse, error) {
	response, err := s.serve(ctx, request)
	if err != nil {
		verdict := s.gate.Invalid(err)
		response = &rls.RateLimitResponse{OverallCode: rls.RateLimitResponse_OVER_LIMIT}
		describeVerdict(response, &verdict, nil)
	}
	return response, nil
}

func (s *service) serve(ctx context.Context, request *rls.RateLimitRequest) (*rls.RateLimitResponse, error) {
	if from, _ := peer.FromContext(ctx); !s.trusts(from) {
		return nil, s.gate.Trust(from.Addr.String())
	}
	if domain := s.options.Domains()[request.GetDomain()]; domain != nil {
		return s.serveConfigured(ctx, domain, request)
	}
	byDescriptor, questions, err := s.readRouted(request)
	if err != nil {
		return nil, err
	}
	response := s.respond(questions, s.decide(ctx, questions), s.options.Headers != "envoy")
	response.Statuses = make([]*rls.RateLimitResponse_DescriptorStatus, len(byDescriptor))
	for i, q := range byDescriptor {
		if q == nil {
			response.Statuses[i] = &rls.RateLimitResponse_DescriptorStatus{Code: rls.RateLimitResponse_OK}
		} else {
			response.Statuses[i] = statusOf(&q.verdict, limitIn(&q.verdict))
		}
	}
	return response, nil
}

// respond may give the client the headers and the body that the gateway's own proxy would.
func (s *service) respond(questions []*question, denied, withHeaders bool) *rls.RateLimitResponse {
	response := &rls.RateLimitResponse{OverallCode: code(!denied)}
	var worst *question
	for _, q := range questions {
		tells := q.role != shadow && q.verdict.Allowed != denied
		if tells && (worst == nil || httplimit.Tighter(worst.verdict, q.verdict) != worst.verdict) {
			worst = q
		}
	}
	if worst != nil && withHeaders {
		describeVerdict(response, &worst.verdict, worst.refusal)
	}
	return response
}

func describeVerdict(response *rls.RateLimitResponse, verdict *httplimit.Verdict, own *httplimit.Refusal) {
	headers := http.Header{}
	verdict.SetHeaders(headers)
	if own != nil && verdict.Status() == http.StatusTooManyRequests {
		response.RawBody = []byte(own.Text(headers))
		headers.Set("Content-Type", own.ContentType)
	} else if !verdict.Allowed {
		problem := verdict.Problem()
		problem.Status = http.StatusTooManyRequests // Envoy has one status for every refusal
		response.RawBody, _ = json.Marshal(problem)
		headers.Set("Content-Type", "application/problem+json")
	}
	added := make([]corev3.HeaderValue, len(headers))
	response.ResponseHeadersToAdd = make([]*corev3.HeaderValue, 0, len(headers))
	for key, values := range headers {
		next := &added[len(response.ResponseHeadersToAdd)]
		next.Key, next.Value = key, values[0]
		response.ResponseHeadersToAdd = append(response.ResponseHeadersToAdd, next)
	}
}

func code(allowed bool) rls.RateLimitResponse_Code {
	if allowed {
		return rls.RateLimitResponse_OK
	}
	return rls.RateLimitResponse_OVER_LIMIT
}

func statusOf(verdict *httplimit.Verdict, current *rls.RateLimitResponse_RateLimit) *rls.RateLimitResponse_DescriptorStatus {
	status := &rls.RateLimitResponse_DescriptorStatus{Code: code(verdict.Allowed)}
	if verdict.Window == 0 {
		return status
	}
	wait := verdict.ResetAfter
	if !verdict.Allowed && verdict.RetryAfter > 0 {
		wait = verdict.RetryAfter // Envoy makes its own Retry-After from this
	}
	status.CurrentLimit, status.DurationUntilReset = current, durationpb.New(wait)
	status.LimitRemaining = uint32(min(verdict.Remaining, math.MaxUint32))
	return status
}

// limitIn leaves the unit unknown for a window that is not exactly one of Envoy's.
func limitIn(verdict *httplimit.Verdict) *rls.RateLimitResponse_RateLimit {
	return &rls.RateLimitResponse_RateLimit{
		Name: verdict.Service, RequestsPerUnit: uint32(min(verdict.Limit, math.MaxUint32)), Unit: unitsByLength[verdict.Window],
	}
}
