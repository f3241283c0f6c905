package httplimit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/ringlimit/ringlimit/resp/client"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// A Verdict is the decision on one request. With Err set, Allowed is false.
type Verdict struct {
	client.Result
	User, Service string
	Err           error

	revised *[]client.Row // in place of the Result's
}

// Rows describes each limit that applied. Do not change them.
func (v Verdict) Rows() []client.Row {
	if v.revised != nil {
		return *v.revised
	}
	return v.Result.Rows()
}

// revise edits each row, and then describes the one that binds most.
func (v *Verdict) revise(edit func(*client.Row)) {
	rows := slices.Clone(v.Rows())
	for i := range rows {
		edit(&rows[i])
	}
	v.revised = &rows
	v.Narrow(func(int) bool { return true })
}

// charge makes the figures those after a further amount, which may be negative.
func (v *Verdict) charge(amountIn func(*limit.Limit) int64) {
	v.revise(func(row *client.Row) {
		amount := amountIn(&row.Limit)
		if amount == 0 || row.Limit.HoldsPlaces() {
			return
		}
		row.Remaining = min(max(row.Remaining-amount, 0), row.Capacity)
		switch {
		case row.Remaining == row.Capacity:
			row.ResetAfter = 0
		case row.Limit.Paces():
			refill := min(float64(row.Window)*float64(amount)/float64(row.Capacity), math.MaxInt64/2)
			row.ResetAfter = max(row.ResetAfter+time.Duration(refill), 0)
		case isTotal(row):
			row.ResetAfter = client.Never
		case row.ResetAfter == 0:
			row.ResetAfter = row.Window
		}
	})
}

// shortenWait leaves alone a limit of 0, which no settlement lifts.
func (v *Verdict) shortenWait(wait time.Duration) {
	v.revise(func(row *client.Row) {
		if row.Capacity > 0 {
			row.RetryAfter = min(row.RetryAfter, wait)
		}
	})
}

// wait is how long a refused request should wait. It is 0 if that will not help, or if nobody knows.
func (v *Verdict) wait() time.Duration {
	if v.Err != nil || v.RetryAfter == client.Never {
		return 0
	}
	return max(v.RetryAfter, time.Millisecond)
}

// Tighter picks the verdict to report when both apply: an error, else the longer wait, else the less remaining.
func Tighter(a, b Verdict) Verdict {
	if b.slack() < a.slack() {
		return b
	}
	return a
}

func (v *Verdict) slack() int64 {
	if v.Err != nil {
		return math.MinInt64
	}
	return rowSlack(&client.Row{Allowed: v.Allowed, Capacity: v.Limit, Remaining: v.Remaining, RetryAfter: v.RetryAfter})
}

func rowSlack(row *client.Row) int64 {
	switch {
	case row.Limit.Soft:
		return math.MaxInt64
	case row.RetryAfter == client.Never:
		return math.MinInt64 + 1
	case !row.Allowed:
		return -1 - int64(row.RetryAfter)
	case row.Capacity == client.Unlimited:
		return math.MaxInt64
	}
	return row.Remaining
}

// Status is 200 if allowed, 429 over the limit, 400 for a sender who cannot be counted, and 503 if the store refused
// the call or is away under [client.Deny].
func (v *Verdict) Status() int {
	switch {
	case v.Allowed:
		return http.StatusOK
	case errors.Is(v.Err, ErrIdentity) || errors.Is(v.Err, client.ErrInvalid):
		return http.StatusBadRequest
	case v.Err != nil || v.Source == client.FromPolicy:
		return http.StatusServiceUnavailable
	}
	return http.StatusTooManyRequests
}

// Wait sleeps for as long as an allowed verdict under [client.Delay] asks. If ctx ends first, that is v's error.
func (v *Verdict) Wait(ctx context.Context) {
	if !v.Allowed || v.RetryAfter <= 0 {
		return
	}
	select {
	case <-time.After(v.RetryAfter):
		v.RetryAfter = 0
	case <-ctx.Done():
		v.Allowed, v.Err = false, ctx.Err()
	}
}

func (v *Verdict) isConcurrent() bool {
	return slices.ContainsFunc(v.Rows(), func(row client.Row) bool { return row.Limit.HoldsPlaces() })
}

// Narrow makes the figures of a call with several pairs those of some of them. A verdict without rows stays as it is.
func (v *Verdict) Narrow(hasPair func(pair int) bool) {
	rows := v.Rows()
	if len(rows) == 0 || !v.Allowed && !slices.ContainsFunc(rows, func(row client.Row) bool { return !row.Allowed }) {
		return
	}
	row := &client.Row{Allowed: true, Capacity: client.Unlimited, Remaining: client.Unlimited}
	for i := range rows {
		if hasPair(rows[i].Pair) && rowSlack(&rows[i]) < rowSlack(row) {
			row = &rows[i]
		}
	}
	v.Allowed, v.Limit, v.Remaining = row.Allowed, row.Capacity, row.Remaining
	v.RetryAfter, v.ResetAfter, v.Window = row.RetryAfter, row.ResetAfter, row.Window
}

// Refuse answers a request that was not allowed.
func (v *Verdict) Refuse(w http.ResponseWriter) {
	v.SetHeaders(w.Header())
	v.Problem().Write(w)
}

// Problem describes a refusal. The store's own errors are for the operator, so they are left out.
func (v *Verdict) Problem() Problem {
	switch status := v.Status(); status {
	case http.StatusBadRequest:
		return NewProblem(status, strings.TrimPrefix(v.Err.Error(), client.ErrInvalid.Error()+": "))
	case http.StatusServiceUnavailable:
		return NewProblem(status, "The rate limit cannot be checked now.")
	}
	p := NewProblem(http.StatusTooManyRequests, fmt.Sprintf("Try again in %d s.", seconds(v.wait())))
	if v.RetryAfter == client.Never {
		p.Detail = "This request costs more than that, so waiting will not help."
	}
	p.Type = "https://iana.org/assignments/http-problem-types#quota-exceeded"
	rows := v.limits()
	for i, row := range rows {
		if !row.Allowed {
			p.Policies = append(p.Policies, string(v.appendName(nil, rows, i)))
		}
	}
	if len(rows) > 0 {
		tightest := slices.MinFunc(rows, func(a, b client.Row) int { return cmp.Compare(rowSlack(&a), rowSlack(&b)) })
		if isTotal(&tightest) && v.RetryAfter == client.Never {
			p.Detail = "Too little of it is left, and waiting will not help."
		}
		p.Detail = "The limit is " + inWords(tightest.Limit) + ". " + p.Detail
	}
	return p
}

func isTotal(row *client.Row) bool { return row.Limit.IsBilled() && row.Window == 0 }

func inWords(l limit.Limit) string {
	if l == (limit.Limit{Max: l.Max, WindowMs: l.WindowMs}) {
		return fmt.Sprintf("%d in %s", l.Max, limit.FormatWindow(l.WindowMs))
	}
	return l.String()
}
