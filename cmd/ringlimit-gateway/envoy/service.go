// Package envoy serves Envoy's RateLimitService v3.
//
// In a domain of --envoy-config, a descriptor is matched as envoyproxy/ratelimit matches it. In any other, it is one
// caller on one route. Either way it becomes a question about one count, and a request's questions go to the store
// together. Envoy lets a request through when the call fails, so no call fails: a mistake is answered OVER_LIMIT.
package envoy

import (
	"context"
	"crypto/tls"
	"fmt"
	"math"
	"net/http"
	"strings"
	"time"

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
	Identity    httplimit.Identity
	TLS         *tls.Config // nil for none
	Domains     func() domains.Set
	OnFailure   client.Policy // in those domains
	Shadow      bool          // no request is refused, in any domain and for any cause
	Metadata    bool          // replies in those domains have dynamic metadata
	CountDenied bool          // each descriptor counts a request that another denies
	Headers     string        // who writes the headers and a refusal's body: "gateway", "envoy", or "auto" for Envoy in those domains
}

type service struct {
	rls.UnimplementedRateLimitServiceServer
	gate    *front.Gate
	options Options
}

// errLate makes the client decide by the failure policy.
var errLate = fmt.Errorf("%w: no answer within the deadline of Envoy's call", client.ErrUnavailable)

func (s *service) ShouldRateLimit(ctx context.Context, request *rls.RateLimitRequest) (*rls.RateLimitResponse, error) {
	deadline, hasDeadline := ctx.Deadline()
	ctx = context.WithoutCancel(ctx) // spent tokens are recorded even if Envoy has left
	if hasDeadline {                 // the last quarter is for the way here and back
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, time.Until(deadline)*3/4, errLate)
		defer cancel()
	}
	response, err := s.serve(ctx, request)
	if ctx.Err() != nil {
		s.gate.Monitor.StoreFailed(errLate)
	}
	if err != nil {
		verdict := s.gate.Invalid(err)
		response = &rls.RateLimitResponse{OverallCode: rls.RateLimitResponse_OVER_LIMIT}
		describeVerdict(response, &verdict, nil)
	}
	if s.options.Shadow {
		response.OverallCode, response.ResponseHeadersToAdd, response.RawBody = rls.RateLimitResponse_OK, nil, nil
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
	if !verdict.Allowed {
		problem := verdict.Problem()
		if problem.Status != http.StatusTooManyRequests {
			problem.Status, own = http.StatusTooManyRequests, nil // Envoy has one status for every refusal
		}
		_, response.RawBody = own.Render(headers, problem)
	}
	added := make([]corev3.HeaderValue, len(headers))
	response.ResponseHeadersToAdd = make([]*corev3.HeaderValue, 0, len(headers))
	for key, values := range headers {
		next := &added[len(response.ResponseHeadersToAdd)]
		next.Key, next.Value = key, strings.Join(values, ", ")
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
	status.CurrentLimit, status.DurationUntilReset = current, &durationpb.Duration{Seconds: secondsToReset(verdict)}
	status.LimitRemaining = uint32(min(verdict.Remaining, math.MaxUint32))
	return status
}

// secondsToReset is what Envoy makes its own Retry-After from. It rounds up, as Envoy would cut a fraction off.
func secondsToReset(verdict *httplimit.Verdict) int64 {
	wait := verdict.ResetAfter
	if verdict.RetryAfter == client.Never {
		wait = verdict.Window
	} else if !verdict.Allowed {
		wait = max(verdict.RetryAfter, time.Millisecond)
	}
	return int64(math.Ceil(wait.Seconds()))
}

// limitIn leaves the unit unknown for a window that is not exactly one of Envoy's.
func limitIn(verdict *httplimit.Verdict) *rls.RateLimitResponse_RateLimit {
	return &rls.RateLimitResponse_RateLimit{
		Name: verdict.Service, RequestsPerUnit: uint32(min(verdict.Limit, math.MaxUint32)), Unit: unitsByLength[verdict.Window],
	}
}
