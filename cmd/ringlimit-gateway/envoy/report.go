package envoy

import (
	"context"
	"slices"
	"time"

	"github.com/ringlimit/ringlimit/resp/client"
	"github.com/ringlimit/ringlimit/resp/client/httplimit"
)

// report records the costs that may have been spent already, of a call that has been asked about and not charged.
func (s *service) report(ctx context.Context, refused call) {
	if refused[0].kind != report {
		return
	}
	verdict := &refused[0].verdict
	if verdict.Err != nil || verdict.Source == client.FromPolicy && ctx.Err() != nil {
		return // the store will not take it, or is slow and has it on the way
	}
	var spent call
	for _, q := range refused {
		if now := time.Now(); !q.history.IsPrice(q.verdict.Window, now) {
			q.options = append(slices.Clip(q.options), force, client.Age(q.ageToRecord(q.history.HasChecks(now))))
			spent = append(spent, q)
		}
	}
	if len(spent) == 0 {
		return
	}
	refusals := make([]httplimit.Verdict, len(spent))
	for i, q := range spent {
		refusals[i] = q.verdict
	}
	spent.ask(ctx, s.gate.Client.Allow)
	for i, q := range spent {
		if q.verdict.Allowed && !refusals[i].Allowed { // it fits by now, but was not recorded as a call of now
			q.verdict = refusals[i]
		}
	}
}

// ageToRecord is the age of the newest hit in the windows that q's cost should join, or 0 if there are none.
func (q *question) ageToRecord(checked bool) time.Duration {
	var ages []time.Duration
	for _, row := range q.verdict.Rows() {
		joins := row.Remaining == 0 || !checked && q.cost <= row.Capacity
		if row.Pair == q.pair && row.Limit.Slides() && !row.Allowed && row.ResetAfter > 0 && joins {
			ages = append(ages, max(row.Window-row.ResetAfter, 0))
		}
	}
	if len(ages) == 0 {
		return 0
	}
	return slices.Min(ages)
}
