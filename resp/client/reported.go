package client

import (
	"slices"

	"github.com/elastic/go-freelru"

	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

const (
	maxCallersSeen  = 64 << 10
	maxClassesSeen  = 4 << 10
	maxPoliciesSeen = 256
	// maxRecent is how many of a class's latest callers stand for those who have not been seen.
	maxRecent = 15
)

// unseenPlan applies to a service that the store has never answered for. It is the store's own default.
var unseenPlan = plan{defaultRule(limit.Limit{Max: 100, WindowMs: 10_000})}

// reported remembers the plans that the store's rows gave.
type reported struct {
	byCaller *freelru.LRU[digest, plan]
	byClass  *freelru.LRU[digest, []plan] // of its latest callers, oldest first
	byPolicy *freelru.LRU[digest, rule]   // with a blank limit for each unit, to find the counts of a reset
}

func newReported() *reported {
	return &reported{newCache[plan](maxCallersSeen), newCache[[]plan](maxClassesSeen), newCache[rule](maxPoliciesSeen)}
}

// of returns a pair's plan, or else that of most callers like it.
func (s *reported) of(r *request, pair int) plan {
	class := r.classOf(pair)
	if known, ok := s.byCaller.Get(r.callerOf(pair, class)); ok {
		return known
	}
	switch p := r.pairAt(pair); {
	case s.byClass.Contains(class):
		recent, _ := s.byClass.Get(class)
		return commonest(recent)
	case p.policy != "" && p.policy != defaultPolicy:
		return nil // nothing is known of that policy, and the default one does not count the pair
	case len(p.limits) > 0:
		return plan{defaultRule(p.limits...)}
	}
	return unseenPlan
}

// commonest keeps one premium caller's plan from being given to every stranger. Of equals it takes the latest.
func commonest(plans []plan) (best plan) {
	most := 0
	for i, p := range plans {
		times := 0
		for _, earlier := range plans[:i+1] {
			if earlier.is(p) {
				times++
			}
		}
		if times >= most {
			best, most = p, times
		}
	}
	return best
}

// learn takes in the rows of a decision, and returns a pair's plan.
func (s *reported) learn(c *call, pair int) plan {
	class := c.classOf(pair)
	caller := c.callerOf(pair, class)
	if known, ok := s.byCaller.Get(caller); ok && known.matches(c.rows, pair) {
		return known
	}
	recent, _ := s.byClass.Get(class)
	var seen plan
	if at := slices.IndexFunc(recent, func(p plan) bool { return p.matches(c.rows, pair) }); at >= 0 {
		seen = recent[at]
	} else {
		seen = planOf(c.rows, pair)
		s.notePolicies(seen)
	}
	s.byCaller.Add(caller, seen)
	// An exemption or a ban says nothing of other callers.
	if len(seen) > 0 && !seen.has(func(l limit.Limit) bool { return l.Max == 0 }) {
		s.byClass.Add(class, append(slices.Delete(recent, 0, len(recent)/maxRecent), seen))
	}
	return seen
}

func (s *reported) notePolicies(seen plan) {
	for _, r := range seen {
		key := digest(0).text(r.policy)
		known, _ := s.byPolicy.Get(key)
		units := append(slices.Clone(known.limits), limit.Limit{})
		for _, l := range r.limits {
			units = append(units, limit.Limit{Unit: l.Unit})
		}
		r.limits = limit.Normalize(units)
		s.byPolicy.Add(key, r)
	}
}

// toReset names the counts that a reset is for. It is empty for a policy that has not been seen, and so has none here.
func (s *reported) toReset(policy string) plan {
	if policy == "" {
		policy = defaultPolicy
	}
	if known, ok := s.byPolicy.Get(digest(0).text(policy)); ok {
		return plan{known}
	} else if policy == defaultPolicy {
		return unseenPlan
	}
	return nil
}
