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
	// maxLead is the number of callers who must show a new plan before it replaces a long-standing one.
	maxLead = 8
	// Once so many callers in a row have had the usual plan, further ones are not remembered each by themselves.
	unanimous = 1024
)

// unseenPlan applies to a service that the store has never answered for. It is the store's own default.
var unseenPlan = plan{defaultRule(limit.Limit{Max: 100, WindowMs: 10_000})}

// plansSeen remembers the plans that the store reported.
type plansSeen struct {
	byCaller *freelru.LRU[digest, plan]
	byClass  *freelru.LRU[digest, usual]
	perOf    *freelru.LRU[digest, per] // by policy
}

// usual is the plan of most of a class's callers, by a running majority vote, for those who have not been seen.
// The last one seen would not do: it might be a premium user's.
type usual struct {
	plan   plan
	lead   int
	streak int // callers since the last who had another
}

func newPlansSeen() *plansSeen {
	return &plansSeen{newCache[plan](maxCallersSeen), newCache[usual](maxClassesSeen), newCache[per](maxPoliciesSeen)}
}

// of gives the best guess at a pair's plan.
func (s *plansSeen) of(r *request, pair int) plan {
	class := r.classOf(pair)
	if known, ok := s.byCaller.Get(r.callerOf(pair, class)); ok {
		return known
	}
	u, ok := s.byClass.Get(class)
	if !ok {
		u.plan = unseenPlan
	}
	p := r.pairAt(pair)
	switch {
	case p.policy != "" && p.policy != defaultPolicy && !ok:
		return nil // nothing is known of that policy, and the default one does not count the pair
	case p.policy != "" && p.policy != defaultPolicy || len(p.limits) == 0:
		return u.plan
	}
	others := slices.DeleteFunc(slices.Clone(u.plan), func(r rule) bool { return r.policy == defaultPolicy })
	return slices.Insert(others, 0, defaultRule(p.limits...))
}

// learn takes in the reply to a decision, and returns a pair's plan.
func (s *plansSeen) learn(c *call, pair int) plan {
	bearsOut := func(p plan) bool {
		if c.wantsRows() {
			return p.matches(c.rows, pair)
		}
		return p.explains(&c.result)
	}
	class := c.classOf(pair)
	caller := c.callerOf(pair, class)
	known, remembered := s.byCaller.Get(caller)
	if remembered && bearsOut(known) {
		return known
	}
	u, voted := s.byClass.Get(class)
	seen := u.plan
	switch isUsual := voted && bearsOut(seen); {
	case isUsual && u.streak == unanimous && !remembered:
		return seen
	case isUsual:
		s.byClass.Add(class, usual{seen, min(u.lead+1, maxLead), min(u.streak+1, unanimous)})
	default:
		seen = s.newPlan(c, pair)
		s.dissent(class, u, seen)
	}
	s.byCaller.Add(caller, seen)
	return seen
}

func (s *plansSeen) newPlan(c *call, pair int) plan {
	if !c.wantsRows() {
		if c.expected.explains(&c.result) {
			return c.expected
		}
		return guess(&c.result)
	}
	seen := planOf(c.rows, pair)
	for _, r := range seen {
		s.perOf.Add(digest(0).text(r.policy), r.per)
	}
	return seen
}

// dissent counts a caller whose plan is not the usual one. An exemption or a ban says nothing of the others.
func (s *plansSeen) dissent(class digest, u usual, seen plan) {
	switch {
	case len(seen) == 0 || seen.has(func(l limit.Limit) bool { return l.Max == 0 }):
	case u.lead > 0:
		s.byClass.Add(class, usual{plan: u.plan, lead: u.lead - 1})
	default:
		s.byClass.Add(class, usual{plan: seen, lead: 1})
	}
}

// toReset names the count that a reset is for. It is empty for a policy that has not been seen, and so has none here.
func (s *plansSeen) toReset(policy string) plan {
	if policy == "" || policy == defaultPolicy {
		return unseenPlan
	}
	if per, ok := s.perOf.Get(digest(0).text(policy)); ok {
		return plan{{policy: policy, per: per}}
	}
	return nil
}
