package support

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/node/tally"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// maxCounts bounds a Report.
const maxCounts = 1000

// A Report is a user's calls and counts.
type Report struct {
	User       tally.Name `json:"user"`
	Group      tally.Name `json:"group"`
	Blocked    bool       `json:"blocked"`        // some call is, that is not Bare
	RetryMs    int64      `json:"retry_after_ms"` // the longest wait of those; -1 if one can never pass
	Calls      []Call     `json:"calls"`
	MoreCalls  int        `json:"more_calls"` // that were left out
	Incomplete bool       `json:"incomplete"` // some node did not say which denials it remembers
	Counts     []Count    `json:"counts"`     // those that block come first
	More       int        `json:"more"`       // counts that were left out
}

// A Call is what PEEK says now of a call that was denied, or that the question spells out.
type Call struct {
	Words   []tally.Name `json:"words"` // the arguments of RATELIMIT
	Service tally.Name   `json:"service"`
	Denied  *Denial      `json:"denied,omitempty"`
	// Bare is for a call that was spelled out with only its names, unless an override blocks it. Real calls may pass more.
	Bare    bool   `json:"bare"`
	Blocked bool   `json:"blocked"`
	RetryMs int64  `json:"retry_after_ms"`
	Error   string `json:"error,omitempty"` // in place of a verdict
}

// A Denial is when a call was denied, and by which count.
type Denial struct {
	AgoMs int64 `json:"ago_ms"`
	Whose
}

// Whose names a count.
type Whose struct {
	Policy  string      `json:"policy"`
	Per     string      `json:"per"`
	Subject tally.Name  `json:"subject"`        // empty if it is shared
	Service tally.Name  `json:"service"`        // empty if it is for any service
	Shared  bool        `json:"shared"`         // by all callers
	With    []Attribute `json:"with,omitempty"` // those beside the subject and the service
	Unit    string      `json:"unit,omitempty"`
}

// A Count is what one limit says of a Call, or else only what is on record.
type Count struct {
	Whose
	Call int `json:"call"` // its place in Calls; or NoCall, and then it has no verdict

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
	// Unsure is for a limit that no real call is known to have met, and that a group or a LIMIT could replace.
	Unsure bool `json:"unsure,omitempty"`

	Source string     `json:"source"`
	Rule   string     `json:"rule"`
	LeftMs int64      `json:"left_ms,omitempty"` // of an override
	Hits   [][2]int64 `json:"hits,omitempty"`    // the age in milliseconds and the cost of each, if a service was asked for

	key   ringbuf.Key
	limit limit.Limit
	pair  []byte // the limit.Pair that PEEK read it with
}

// NoCall is the Call of a count that is only on record.
const NoCall = -1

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
	KindShare     = "share" // a tenant's, of a fair policy's count
)

func whoseIs(key *ringbuf.Key) Whose {
	w := attr.WhoseKey(key)
	whose := Whose{
		Policy: w.PolicyName(), Per: w.Per.String(), Subject: tally.Name(w.Subject()), Shared: w.Per.Shared(), Unit: string(w.Unit),
	}
	if service := string(w.Service()); service != anyService {
		whose.Service = tally.Name(service)
	}
	for _, name := range furtherNames(w.Per) {
		whose.With = append(whose.With, Attribute{name, tally.Name(w.Get(name))})
	}
	return whose
}

func newCount(key *ringbuf.Key, kind string) Count {
	c := Count{Whose: whoseIs(key), Call: NoCall, Kind: kind, Capacity: -1, Remaining: -1, key: *key}
	c.key.User, c.key.Service = bytes.Clone(key.User), bytes.Clone(key.Service)
	return c
}

// explain names the rule that a call meets in the count's policy.
func (c *Count) explain(p *rules.Policy, q rules.Query, nowMs int64) {
	switch why := p.Explain(q); {
	case why.Override != nil:
		c.Source, c.Rule, c.LeftMs = FromOverride, why.Override.String(), max(why.Override.UntilMs-nowMs, 1)
	case why.BuiltIn:
		c.Source = FromBuiltIn
	case why.Rule != nil:
		c.Source, c.Rule = FromRule, why.Rule.String()
	}
}

// waitOrder makes the -1 of "never" the longest wait.
func waitOrder(retryMs int64) uint64 { return uint64(retryMs) }

// finish lists each count once. It leaves out those that are not in use, unless it is to keep all.
func (r *Report) finish(counts []Count, all bool) {
	for _, call := range r.Calls {
		if call.Blocked && !call.Bare && waitOrder(call.RetryMs) >= waitOrder(r.RetryMs) {
			r.Blocked, r.RetryMs = true, call.RetryMs
		}
	}
	slices.SortStableFunc(counts, func(a, b Count) int {
		return cmp.Or(cmp.Compare(waitOrder(b.RetryMs), waitOrder(a.RetryMs)), cmp.Compare(a.Service, b.Service))
	})
	seen := map[string]bool{}
	r.Counts = []Count{}
	for _, c := range counts {
		name := fmt.Sprint(nameOf(&c.key), c.With, c.Kind, c.Limit)
		isListed := seen[name] && c.Limit != "" && !c.Blocked // each call keeps what blocks it
		seen[name] = true
		if !isListed && (all || c.Used > 0 || c.Blocked || c.LockedMs > 0 || c.Source == FromOverride) {
			r.Counts = append(r.Counts, c)
		}
	}
	r.More, r.Counts = max(len(r.Counts)-maxCounts, 0), r.Counts[:min(len(r.Counts), maxCounts)]
}
