package rules

import (
	"bytes"
	"cmp"
	"math"

	"github.com/zeebo/xxh3"

	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// A summary is what is known of a shard or a table without reading its records.
type summary struct {
	live         [kinds]int32
	policies     map[string]*usage
	bytes        int
	deletedBytes int
	digest       uint64
	outOfReach   int // rules that fail CheckReach
	firstReason  error
	nextUntilMs  int64 // meaningful when there is a live override
}

func (s *summary) add(o *summary) {
	if o.live[Override] > 0 && (s.live[Override] == 0 || o.nextUntilMs < s.nextUntilMs) {
		s.nextUntilMs = o.nextUntilMs
	}
	for k, n := range o.live {
		s.live[k] += n
	}
	for policy, u := range o.policies {
		s.usage([]byte(policy)).add(u)
	}
	s.bytes += o.bytes
	s.deletedBytes += o.deletedBytes
	s.digest += o.digest
	s.outOfReach += o.outOfReach
	s.firstReason = cmp.Or(s.firstReason, o.firstReason)
}

func (s *summary) usage(policy []byte) *usage {
	u := s.policies[string(policy)]
	if u == nil {
		if s.policies == nil {
			s.policies = map[string]*usage{}
		}
		u = new(usage)
		s.policies[string(policy)] = u
	}
	return u
}

func summarize(s *shard) summary {
	sum := summary{nextUntilMs: math.MaxInt64}
	for r := range s.data.records() {
		sum.count(r, 1)
		if !r.deleted() {
			sum.addLive(s, r)
		}
	}
	return sum
}

// count adds a record to the totals or, with a sign of -1, takes it out.
func (s *summary) count(r record, sign int) {
	s.digest += uint64(sign) * r.digest()
	s.bytes += sign * len(r)
	if r.deleted() {
		s.deletedBytes += sign * len(r)
	} else {
		s.live[r.kind()] += int32(sign)
	}
}

func (s *summary) addLive(in *shard, r record) {
	if r.kind() == Definition {
		e := in.entry(r)
		s.usage(r.policy()).add(&usage{defined: true, per: e.Per, global: e.Global})
	}
	if r.kind() >= ruleKinds {
		return
	}
	u, scope := s.usage(r.policy()), r.shape().scope()
	u.scopes[r.kind()] |= 1 << scope
	u.lockout = u.lockout || hasLockout(in.limitsOf(r))
	u.mostLimits = max(u.mostLimits, len(in.limitsOf(r)))
	u.covers[r.kind()].addRule(r, in.limitsOf(r))
	if r.kind() == Enforced {
		u.sums += digestOfSums(r, in.limitsOf(r))
	}
	if addressScopes.has(scope) {
		u.ranges.add(r.address())
	}
	if r.temporary() {
		s.nextUntilMs = min(s.nextUntilMs, r.untilMs())
	}
	if bytes.HasPrefix(r.subject(), []byte(addressMark)) {
		if err := r.key().CheckReach(); err != nil {
			s.outOfReach, s.firstReason = s.outOfReach+1, cmp.Or(s.firstReason, err)
		}
	}
}

// digestOfSums stands for a rule's key with each of its windows and calendars that can hold hits.
func digestOfSums(r record, limits []limit.Limit) (digest uint64) {
	key := xxh3.HashSeed(r[r.subjectAt():r.valueAt()], uint64(r.shape()))
	for _, l := range limits {
		seed := key + uint64(l.WindowMs)<<1 + uint64(compareBool(l.Calls, false))
		switch {
		case l.Max == 0:
		case l.Kind == limit.Window:
			digest += xxh3.HashStringSeed("window", seed)
		case l.Kind == limit.Period:
			digest += xxh3.HashStringSeed(l.Calendar.String(), seed)
		}
	}
	return digest
}
