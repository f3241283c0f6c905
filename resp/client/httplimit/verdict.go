package httplimit

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"strconv"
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
}

// Tighter picks the verdict to report when both apply: an error, else the longer wait, else the less remaining.
func Tighter(a, b Verdict) Verdict {
	if b.slack() < a.slack() {
		return b
	}
	return a
}

func (v *Verdict) slack() int64 {
	switch {
	case v.Err != nil:
		return math.MinInt64
	case v.RetryAfter == client.Never:
		return math.MinInt64 + 1
	case !v.Allowed:
		return -1 - int64(v.RetryAfter)
	case v.Limit == client.Unlimited:
		return math.MaxInt64
	}
	return v.Remaining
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

// SetHeaders sets RateLimit, RateLimit-Policy and the X-RateLimit trio if a limit applied, and Retry-After if waiting
// will help. Times are whole seconds from now, rounded up.
func (v *Verdict) SetHeaders(h http.Header) {
	more := v.ResetAfter // the store does not say when the oldest hit expires, but it is no later than this
	if !v.Allowed && v.RetryAfter > 0 {
		more = v.RetryAfter
		h["Retry-After"] = []string{seconds(more)}
	}
	if v.Window == 0 {
		return
	}
	name, quota, remaining := policyName(v.Service), strconv.FormatInt(v.Limit, 10), strconv.FormatInt(v.Remaining, 10)
	values := []string{
		`"` + name + `";r=` + remaining + ";t=" + seconds(more),
		`"` + name + `";q=` + quota + ";w=" + seconds(v.Window),
		quota, remaining, seconds(v.ResetAfter),
	}
	for i, key := range headerKeys {
		h[key] = values[i : i+1 : i+1]
	}
}

// headerKeys are in net/http's canonical letter case, so that Header.Get finds them.
var headerKeys = [...]string{"Ratelimit", "Ratelimit-Policy", "X-Ratelimit-Limit", "X-Ratelimit-Remaining", "X-Ratelimit-Reset"}

func seconds(d time.Duration) string {
	return strconv.FormatInt(int64((d+time.Second-1)/time.Second), 10)
}

// policyName keeps to the characters that a structured field's string holds without escapes.
func policyName(service string) string {
	return strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' || r == '"' || r == '\\' {
			return '_'
		}
		return r
	}, service)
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
		return NewProblem(status, v.Err.Error())
	case http.StatusServiceUnavailable:
		return NewProblem(status, "The rate limit cannot be checked now.")
	}
	advice := "Try again in " + seconds(v.RetryAfter) + " s."
	if v.RetryAfter == client.Never {
		advice = "This request costs more than that, so waiting will not help."
	}
	window := limit.FormatWindow(uint32(v.Window.Milliseconds()))
	p := NewProblem(http.StatusTooManyRequests, fmt.Sprintf("The limit is %d in %s. %s", v.Limit, window, advice))
	p.Type = "https://iana.org/assignments/http-problem-types#quota-exceeded"
	p.Policies = []string{policyName(v.Service)}
	return p
}
