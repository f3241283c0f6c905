package envoy

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ringlimit/ringlimit/cmd/ringlimit-gateway/envoy/costs"
	"github.com/ringlimit/ringlimit/resp/client"
	"github.com/ringlimit/ringlimit/resp/client/httplimit"
)

// A kind is what a descriptor wants done with its count. Where two reach one count, the later kind wins.
type kind uint8

const (
	check  kind = iota // a cost of 0: refused once the quota is spent
	charge             // recorded if the request passes
	report             // a cost above 1, which may have been spent already: see package costs
	refund
)

// A role is what a question's denial does to the request.
type role uint8

const (
	binding role = iota // denies it
	quota               // denies it if every quota does
	shadow              // nothing
)

// A question is about one count, for one or more descriptors.
type question struct {
	user, service string
	options       []client.Option // of its pair, but for the cost
	guard         client.Option   // nil unless the user is an API key
	onFailure     client.Policy
	refusal       *httplimit.Refusal
	cost          int64
	kind          kind
	role          role
	spareQuota    bool // a quota in shadow, which is never spent
	history       *costs.History

	verdict httplimit.Verdict
	pair    int // in the verdict's rows
}

// A call is the questions that the store decides together, all or nothing. They have one kind.
type call []*question

// takes reports whether q can join c. A guard applies to a call's first pair, and takes a pair of its own.
func (c call) takes(q *question) bool {
	first, room := c[0], client.MaxPairs-len(c)
	if first.guard != nil {
		room--
	}
	return room > 0 && q.guard == nil && q.kind == first.kind && q.role == binding && first.role == binding &&
		!slices.ContainsFunc(c, func(other *question) bool { return other.user == q.user && other.service == q.service })
}

// plan puts questions into as few calls as it can, with shadows last.
func plan(questions []*question, apart bool) (calls []call) {
	order := func(q *question) int {
		if q.guard != nil {
			return -1
		}
		return int(q.role)
	}
	slices.SortStableFunc(questions, func(a, b *question) int { return order(a) - order(b) })
	for _, q := range questions {
		if i := slices.IndexFunc(calls, func(c call) bool { return c.takes(q) }); i >= 0 && !apart {
			calls[i] = append(calls[i], q)
		} else {
			calls = append(calls, append(make(call, 0, len(questions)), q))
		}
	}
	return calls
}

func (c call) decides() bool { return c[0].role != shadow && c[0].kind != refund }

// decide gives each question its verdict, and reports whether they deny. Nearly every request is one call. If there
// are several, it looks at all before it charges any, and then a racing request can come between the two.
func (s *service) decide(ctx context.Context, questions []*question) (denied bool) {
	start := time.Now()
	for _, q := range questions {
		if q.kind != refund {
			q.history.Note(q.cost, start)
		}
	}
	calls := plan(questions, s.options.CountDenied)
	if len(calls) > 1 && !s.options.CountDenied {
		denied = s.look(ctx, calls) && denies(questions)
	}
	for _, c := range calls {
		switch first := c[0]; {
		case first.kind == refund:
			c.ask(ctx, s.refund)
		case denied && c.decides(): // it has been looked at
			s.report(ctx, c)
		case first.kind == check || first.role == shadow && !s.options.CountDenied && denies(questions):
			c.ask(ctx, s.gate.Client.Peek)
			s.report(ctx, c)
		default:
			c.ask(ctx, s.gate.Client.Allow)
			if slices.ContainsFunc(c, func(q *question) bool { return !q.verdict.Allowed }) {
				s.report(ctx, c)
			}
		}
	}
	denied = denied || denies(questions)
	s.count(questions, denied, time.Since(start))
	return denied
}

// look peeks at the calls that decide, and reports whether it did. A single one needs no look before its charge.
func (s *service) look(ctx context.Context, calls []call) bool {
	deciding := slices.DeleteFunc(slices.Clone(calls), func(c call) bool { return !c.decides() })
	if len(deciding) <= 1 {
		return false
	}
	for _, c := range deciding {
		c.ask(ctx, s.gate.Client.Peek)
	}
	return true
}

func denies(questions []*question) bool {
	var quotas, spent int
	for _, q := range questions {
		switch {
		case q.role == binding && !q.verdict.Allowed:
			return true
		case q.role == quota && !q.verdict.Allowed:
			quotas, spent = quotas+1, spent+1
		case q.role == quota || q.spareQuota:
			quotas++
		}
	}
	return quotas > 0 && spent == quotas
}

// count leaves out the questions that passed in a request that did not.
func (s *service) count(questions []*question, denied bool, took time.Duration) {
	for _, q := range questions {
		if q.role != shadow && q.verdict.Allowed != denied {
			s.gate.Monitor.Decided(&q.verdict, took)
		}
	}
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

var detail, force = client.Detail(), client.Force()

// strictness orders the failure policies. A call takes the strictest of its questions'.
var strictness = map[client.Policy]int{client.Allow: 0, client.Local: 1, client.Deny: 2}

func (c call) ask(ctx context.Context, ask httplimit.Ask) {
	first := c[0]
	options, onFailure := first.appendOptions(make([]client.Option, 0, len(first.options)+len(c)+4)), first.onFailure
	for _, q := range c[1:] {
		options = append(options, client.And(q.user, q.service, q.appendOptions(nil)...))
		if q.onFailure != onFailure && strictness[q.onFailure] > strictness[onFailure] {
			onFailure = q.onFailure
		}
	}
	options = append(options, detail, client.OnFailure(onFailure))
	if first.guard != nil {
		options = append(options, first.guard)
	}
	result, err := ask(ctx, first.user, first.service, options...)
	for i, q := range c {
		q.pair, q.verdict = i, httplimit.Verdict{Result: result, User: q.user, Service: q.service, Err: err}
		if len(c) > 1 && q.kind != refund {
			q.verdict.Narrow(func(pair int) bool { return pair == i || i == 0 && pair == len(c) })
		}
	}
}

func (q *question) appendOptions(options []client.Option) []client.Option {
	options = append(options, q.options...)
	if q.kind != check && q.cost != 1 { // a check asks whether 1 would pass
		options = append(options, client.Cost(q.cost))
	}
	return options
}
