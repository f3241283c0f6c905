package support

import (
	"cmp"
	"slices"

	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/node/tally"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// maxCounts bounds a Report, and the services that go into it.
const maxCounts = 1000

// A Report is every count of a user.
type Report struct {
	User    tally.Name `json:"user"`
	Group   tally.Name `json:"group"`
	Blocked bool       `json:"blocked"`
	RetryMs int64      `json:"retry_after_ms"` // the longest wait; -1 if some call can never pass
	Counts  []Count    `json:"counts"`         // those that block come first
	More    int        `json:"more"`           // counts that were left out
}

// A Count is what one limit says of a next call of cost 1.
type Count struct {
	Policy  string      `json:"policy"`
	Per     string      `json:"per"`
	Subject tally.Name  `json:"subject"`        // empty if it is shared
	Service tally.Name  `json:"service"`        // empty if it is for any service
	Shared  bool        `json:"shared"`         // by all callers
	With    []Attribute `json:"with,omitempty"` // those beside the subject and the service

	Kind      string `json:"kind"`
	Limit     string `json:"limit"`    // empty if it is not known
	Capacity  int64  `json:"capacity"` // -1 if it is not known, or unlimited; so is Remaining
	Used      int64  `json:"used"`
	Remaining int64  `json:"remaining"`
	RetryMs   int64  `json:"retry_after_ms"`
	ResetMs   int64  `json:"reset_after_ms"`
	WindowMs  int64  `json:"window_ms"`
	Blocked   bool   `json:"blocked"`
	LockedMs  int64  `json:"locked_ms"`

	Source string     `json:"source"`
	Rule   string     `json:"rule"`
	Hits   [][2]int64 `json:"hits,omitempty"` // the age in milliseconds and the cost of each, if a service was asked for

	pair   limit.Pair // that it was read with
	billed bool
}

// An Attribute is one that a count is kept by.
type Attribute struct {
	Name  string     `json:"name"`
	Value tally.Name `json:"value"`
}

// The sources of a limit.
const (
	FromRule     = "rule"
	FromOverride = "override"
	FromBuiltIn  = "built-in"
	FromCaller   = "caller"
	FromShare    = "share"
)

// The kinds of Count beside those of limits.
const (
	KindLockout   = "lockout" // whose limit is not known
	KindUnlimited = "unlimited"
)

func newCount(key *ringbuf.Key, kind string) Count {
	w := attr.WhoseKey(key)
	var with []Attribute
	for _, name := range furtherNames(w.Per) {
		with = append(with, Attribute{name, tally.Name(w.Get(name))})
	}
	return Count{
		Policy: w.PolicyName(), Per: w.Per.String(), Subject: tally.Name(w.Subject()), Service: tally.Name(w.Service()),
		Shared: w.Per.Shared(), With: with, Kind: kind, Capacity: -1, Remaining: -1, Source: FromCaller, pair: limit.Pair{Key: *key},
	}
}

// waitOrder makes the -1 of "never" the longest wait.
func waitOrder(retryMs int64) uint64 { return uint64(retryMs) }

func (r *Report) finish() {
	slices.SortStableFunc(r.Counts, func(a, b Count) int {
		return cmp.Or(cmp.Compare(waitOrder(b.RetryMs), waitOrder(a.RetryMs)), cmp.Compare(a.Service, b.Service))
	})
	if len(r.Counts) > 0 {
		r.Blocked, r.RetryMs = r.Counts[0].Blocked, r.Counts[0].RetryMs
	}
	r.More += max(len(r.Counts)-maxCounts, 0)
	r.Counts = append([]Count{}, r.Counts[:min(len(r.Counts), maxCounts)]...)
}
