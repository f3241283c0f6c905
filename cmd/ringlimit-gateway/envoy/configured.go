package envoy

import (
	"context"
	"fmt"
	"math"
	"slices"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/proto"

	"github.com/ringlimit/ringlimit/cmd/ringlimit-gateway/envoy/domains"
	"github.com/ringlimit/ringlimit/resp/client"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

const maxConfiguredDescriptors = 128

// A matched is a descriptor in a domain of --envoy-config.
type matched struct {
	domains.Match
	question *question // nil if it has no rule, or one that is unlimited or replaced
}

// serveConfigured answers as envoyproxy/ratelimit does.
func (s *service) serveConfigured(ctx context.Context, domain *domains.Node, request *rls.RateLimitRequest) (*rls.RateLimitResponse, error) {
	descriptors := request.GetDescriptors()
	if len(descriptors) > maxConfiguredDescriptors {
		return nil, fmt.Errorf("there are %d descriptors, more than %d", len(descriptors), maxConfiguredDescriptors)
	}
	matches := match(domain, descriptors)
	questions, err := s.questionsOf(request, matches)
	if err != nil {
		return nil, err
	}
	denied := s.decide(ctx, questions)
	response := s.respond(questions, denied, s.options.Headers == "gateway")
	for _, m := range matches {
		response.Statuses = append(response.Statuses, m.status())
		s.gate.Monitor.CountDescriptor(request.GetDomain(), m.Label, m.result())
	}
	if s.options.Metadata {
		response.DynamicMetadata = metadata(request, matches, response.Statuses)
	}
	return response, nil
}

func match(domain *domains.Node, descriptors []*common.RateLimitDescriptor) []matched {
	matches := make([]matched, len(descriptors))
	for i, d := range descriptors {
		if own := d.GetLimit(); own != nil {
			matches[i].Match = domain.Override(d.GetEntries(), own)
		} else {
			matches[i].Match = domain.Match(d.GetEntries())
		}
	}
	return matches
}

// questionsOf adds up the costs of descriptors that reach one count.
func (s *service) questionsOf(request *rls.RateLimitRequest, matches []matched) (distinct []*question, err error) {
	for i, d := range request.GetDescriptors() {
		m := &matches[i]
		if m.Rule == nil || m.Rule.Limit == nil || slices.ContainsFunc(matches, m.isReplacedBy) {
			continue
		}
		q, err := s.questionOf(request, d, m)
		if err != nil {
			return nil, fmt.Errorf("descriptor %d: %w", i+1, err)
		}
		same := slices.IndexFunc(matches[:i], func(other matched) bool {
			return other.question != nil && q.sharesCount(other.question) && q.role == other.question.role &&
				(m.Rule == other.Rule || proto.Equal(m.Rule.Limit, other.Rule.Limit))
		})
		if same < 0 {
			m.question, distinct = q, append(distinct, q)
			continue
		}
		first := matches[same].question
		first.cost, first.kind = min(first.cost+q.cost, limit.MaxCount), max(first.kind, q.kind)
		if s.options.CountDenied && first.kind == charge && first.cost > 1 {
			first.kind = report
		}
		m.question = first
	}
	return distinct, nil
}

func (m *matched) isReplacedBy(other matched) bool {
	return m.Rule.Name != "" && other.Rule != nil && slices.Contains(other.Rule.Replaces, m.Rule.Name)
}

func (s *service) questionOf(request *rls.RateLimitRequest, d *common.RateLimitDescriptor, m *matched) (*question, error) {
	times := d.GetLimit().GetUnitMultiplier().GetValue()
	own, err := limitOf(m.Rule.Limit.GetRequestsPerUnit(), m.Rule.Limit.GetUnit().String(), times)
	q := &question{user: m.User, service: request.GetDomain(), options: []client.Option{own}, onFailure: s.options.OnFailure, cost: 1}
	q.history = m.Rule.Costs
	q.readCost(d, request.GetHitsAddend())
	if m.Rule.Shadow {
		q.role, q.spareQuota = shadow, m.Rule.QuotaMode
	} else if m.Rule.QuotaMode {
		q.role = quota
	}
	return q, err
}

func (m *matched) status() *rls.RateLimitResponse_DescriptorStatus {
	q := m.question
	if q == nil {
		status := &rls.RateLimitResponse_DescriptorStatus{Code: rls.RateLimitResponse_OK}
		if m.Rule != nil && m.Rule.Limit == nil {
			status.LimitRemaining = math.MaxUint32
		}
		return status
	}
	status := statusOf(&q.verdict, m.Rule.Limit)
	if !q.verdict.Allowed {
		status.LimitRemaining = 0
	}
	if q.role == shadow {
		status.Code = rls.RateLimitResponse_OK
	}
	return status
}

func (m *matched) result() string {
	switch q := m.question; {
	case m.Rule == nil:
		return "unmatched"
	case m.Rule.Limit == nil:
		return "unlimited"
	case q == nil:
		return "replaced"
	case q.verdict.Allowed:
		return "allowed"
	case q.role == shadow:
		return "shadow_denied"
	}
	return "denied"
}
