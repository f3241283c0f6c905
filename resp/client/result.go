package client

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

const (
	// Never is the RetryAfter of a call that no wait can help, and the ResetAfter of a total that has hits.
	Never = -time.Millisecond
	// Unlimited is the Limit and Remaining of a call that no limit applies to.
	Unlimited = -1
)

// A Result is one decision. Of several limits it describes the one with the longest wait, or else the least remaining.
type Result struct {
	Allowed    bool
	Limit      int64
	Remaining  int64         // after this call
	RetryAfter time.Duration // the least wait after which the same call passes, or Never; if allowed, the Delay to wait
	ResetAfter time.Duration // until every recorded hit has expired, or Never
	Window     time.Duration
	Source     Source

	rows *[]Row // a pointer, so that results can be compared
}

// Rows describes each limit that applied, if the call had [Detail]. Do not change them.
func (r Result) Rows() []Row {
	if r.rows == nil {
		return nil
	}
	return *r.rows
}

// A Row is what one limit says of a call. One whose Limit is Soft always allows, and the Result never describes it.
type Row struct {
	Pair   int    // 0 for the first, and then those of And in order
	Policy string // "default" for the rules outside any policy, and for the call's own limits
	Text   string // the limit as a rule would have it: "50/1s burst 5"
	Limit  limit.Limit
	Share  bool // the limit is a tenant's fair share of one before it, as that stands now
	per    attr.Per

	Allowed    bool
	Capacity   int64 // the limit's count, or a bucket's burst
	Remaining  int64
	RetryAfter time.Duration
	ResetAfter time.Duration
	Window     time.Duration // 0 for a concurrent limit or a total
}

// A Source says who made a decision.
type Source uint8

const (
	FromNowhere Source = iota // the Result came with an error
	FromStore
	FromCache  // a recent denial by the store, repeated
	FromLocal  // no answer, so this process's own counts decided
	FromPolicy // no answer, so Allow or Deny decided
)

func (s Source) String() string {
	return [...]string{"none", "store", "cache", "local", "policy"}[s]
}

// A Policy decides a call that the store did not answer in time.
type Policy uint8

const (
	// Local limits from this process's own counts, with the limits that the store last reported.
	Local Policy = iota
	// Allow lets the call through.
	Allow
	// Deny refuses the call, with a RetryAfter of one second.
	Deny
)

var policyNames = []string{"local", "allow", "deny"}

// UnmarshalText reads "local", "allow" or "deny".
func (p *Policy) UnmarshalText(text []byte) error {
	i := slices.Index(policyNames, strings.ToLower(string(text)))
	if i < 0 {
		return fmt.Errorf("%q is not local, allow or deny", text)
	}
	*p = Policy(i)
	return nil
}

func (p Policy) result() Result {
	if p == Allow {
		return Result{Allowed: true, Limit: Unlimited, Remaining: Unlimited, Source: FromPolicy}
	}
	return Result{RetryAfter: time.Second, Source: FromPolicy}
}

func milliseconds(n int64) time.Duration { return time.Duration(n) * time.Millisecond }
