package limits

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/ring"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/clock"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// A plan is a call that is not direct: its counts, by slot, and how far it has got. It can be used again.
type plan struct {
	table *ringbuf.Table
	stock *stock
	options
	verb        verb
	pairs       []limit.Pair // as the caller wrote them
	home        int          // the first user's slot, whose receipt names the others
	fingerprint uint64       // of the pairs and costs, if the call has an ID

	steps  []*step // in the order in which a take charges them
	counts int     // added so far
	// The steps' keys, notes and own lists of limits are slices of these.
	text   []byte
	limits []limit.Limit

	stopped bool // a step has denied or failed
	undone  bool // and an earlier one had charged
	err     error
}

func (b *Batch) newPlan() *plan {
	if b.planned == len(b.plans) {
		b.plans = append(b.plans, &plan{table: b.table, stock: &b.stock})
	}
	p := b.plans[b.planned]
	b.planned++
	p.options, p.steps, p.counts, p.text, p.limits = options{}, p.steps[:0], 0, p.text[:0], p.limits[:0]
	p.stopped, p.undone, p.err = false, false, nil
	return p
}

func (p *plan) begin(r *request, pairs []limit.Pair) {
	p.verb, p.pairs, p.home = r.verb, pairs, int(r.slot)
	if p.verb == peek {
		p.id = nil
	}
}

// stepAt returns the plan's step for a slot, which it adds if there is none.
func (p *plan) stepAt(slot int) *step {
	for _, s := range p.steps {
		if s.slot == slot {
			return s
		}
	}
	s := p.stock.take()
	s.reset(slot, p.verb)
	s.delayMs, p.steps = p.delayMs, append(p.steps, s)
	return s
}

// build makes the steps, and leaves the first of them ready. There is one query for each pair.
func (p *plan) build(set *rules.Set, queries []rules.Query, now *clock.Clock) {
	switch p.verb {
	case settle:
	case reset:
		p.err = p.addReset(set, &queries[0])
	default:
		for i := range queries {
			only, err := p.policyOf(set, i)
			if p.err = cmp.Or(p.err, err); err == nil && (!p.unlessListed[i] || !set.Names(&queries[0])) {
				p.addCounts(set, only, i, &queries[i], now)
			}
		}
	}
	if p.id != nil || len(p.steps) == 0 {
		p.stepAt(p.home).rank = homeRank
	}
	if byRank := func(a, b *step) int { return a.rank - b.rank }; !slices.IsSortedFunc(p.steps, byRank) {
		slices.SortStableFunc(p.steps, byRank)
	}
	if p.id != nil {
		p.addReceipts()
	}
	p.start()
}

// adopt makes the one step of a direct call that has its limits.
func (p *plan) adopt() {
	s := p.stepAt(p.home)
	s.counts, s.sources = append(s.counts, p.pairs[0]), append(s.sources, source{per: attr.DefaultPer})
	p.start()
}

// policyOf returns the one policy that a pair names, or nil.
func (p *plan) policyOf(set *rules.Set, pair int) (*rules.Policy, error) {
	if p.policies[pair] == nil {
		return nil, nil
	}
	if policy := set.Policy(string(p.policies[pair])); policy != nil {
		return policy, nil
	}
	return nil, fmt.Errorf("ERR there is no policy %s", command.Quote(p.policies[pair]))
}

// addCounts gives a pair a count in each policy that has a rule for it, or in only one.
func (p *plan) addCounts(set *rules.Set, only *rules.Policy, pair int, q *rules.Query, now *clock.Clock) {
	var m rules.Match
	for i, policy := range set.Policies() {
		var given []limit.Limit
		switch {
		case only != nil && policy != only:
			continue
		case i == 0:
			given = p.pairs[pair].Limits
			lookUpDefault(set, q, given, &m)
		default:
			policy.Lookup(q, &m)
		}
		enforced := p.enforced(policy, &m, given)
		if len(enforced) == 0 && len(m.Shadow) == 0 {
			continue
		}
		count := p.pairs[pair]
		m.Give(&count)
		count.Limits, count.ByRule, count.Listed = enforced, isByRule(given, &m), hasCalendar(enforced) && set.Lists(policy, q, &m)
		if m.Override {
			count.LeftMs, count.After = max(m.UntilMs-now.NowMs(), 1), afterOverride(&m, given)
		}
		s := p.place(policy, pair, q, &count.Key)
		if len(enforced) > 0 && p.join(&s.counts, &count) {
			from := push(&s.sources)
			from.policy, from.per, from.pair, from.place = policy.Name, policy.Per, pair, p.counts
			p.counts++
		}
		if len(m.Shadow) > 0 {
			p.addShadow(s, pair, count, &m)
		}
	}
}

func (p *plan) addShadow(s *step, pair int, count limit.Pair, m *rules.Match) {
	count.Limits, count.Key.Kind, count.LeftMs, count.After = m.Shadow, attr.ShadowKind(count.Key.Kind), 0, nil
	count.Cover, count.Narrow = m.ShadowReach.Cover, m.ShadowReach.Narrow
	if p.join(&s.shadows, &count) {
		s.shadowPairs = append(s.shadowPairs, pair)
	}
}

// afterOverride returns the limits that an override has taken the place of.
func afterOverride(m *rules.Match, given []limit.Limit) []limit.Limit {
	if len(given) > 0 {
		return given
	}
	return m.Lifted
}

// enforced returns a match's limits, with the calendar counts that go on counting under an override.
func (p *plan) enforced(policy *rules.Policy, m *rules.Match, given []limit.Limit) []limit.Limit {
	// Only the healing of a split can leave a shared count with a lockout.
	shared := policy.Per.Shared()
	if !m.Override && (!shared || rules.CheckLockout(policy.Per, m.Limits) == nil) {
		return m.Limits
	}
	first := len(p.limits)
	for _, l := range m.Limits {
		if shared {
			l.LockoutMs = 0
		}
		p.limits = append(p.limits, l)
	}
	for _, l := range afterOverride(m, given) {
		if l.Kind == limit.Period {
			p.limits = append(p.limits, limit.Lifted(l))
		}
	}
	return limit.Normalize(p.limits[first:])
}

// place makes a pair's key into that of its count under a policy, and returns the step of that count's slot.
func (p *plan) place(policy *rules.Policy, pair int, q *rules.Query, key *ringbuf.Key) *step {
	if policy.Name != "" {
		var k attr.Key
		k, p.text = policy.Key(p.text, q, limit.Unit{})
		key.Set(p.table, k.Kind, k.User, k.Service)
	}
	slot := p.home
	if pair > 0 || policy.Name != "" {
		slot = ring.Slot(key.User)
	}
	s := p.stepAt(slot)
	s.rank = min(s.rank, rankOf(pair, policy.Per))
	return s
}

// Ranks order the steps, so that a caller's own limits come before those that others share.
const (
	homeRank   = -1
	sharedRank = limit.MaxPairs * attr.SharedRank
	lastRank   = sharedRank + limit.MaxPairs
)

func rankOf(pair int, per attr.Per) int {
	if per.Shared() {
		return sharedRank + pair
	}
	return pair*attr.SharedRank + per.Rank()
}

// join adds a count to a list, and reports whether it is new there. One that several pairs reach is charged once,
// with their largest cost, under the limits of all.
func (p *plan) join(counts *[]limit.Pair, count *limit.Pair) (added bool) {
	for i := range *counts {
		old := &(*counts)[i]
		if old.Key.Kind != count.Key.Kind || !hasNames(&old.Key, count.Key.User, count.Key.Service) {
			continue
		}
		if count.Cost > old.Cost {
			old.Cost, old.AgeMs = count.Cost, count.AgeMs
		}
		if leftMs := firstEnd(old.LeftMs, count.LeftMs); leftMs != 0 {
			old.After, old.LeftMs = p.both(limitsAt(old, leftMs), limitsAt(count, leftMs)), leftMs
		}
		old.Limits, old.Calls, old.Force = p.both(old.Limits, count.Limits), max(old.Calls, count.Calls), old.Force || count.Force
		old.Narrow, old.Listed = old.Narrow || count.Narrow, old.Listed || count.Listed
		return false
	}
	*counts = append(*counts, *count)
	return true
}

func (p *plan) both(a, b []limit.Limit) []limit.Limit {
	first := len(p.limits)
	p.limits = append(append(p.limits, a...), b...)
	return limit.Normalize(p.limits[first:])
}

// firstEnd is the sooner of two overrides' ends, of which 0 is none.
func firstEnd(a, b int64) int64 { return cmp.Or(min(a, b), max(a, b)) }

// limitsAt returns those that a count has once so much time has passed.
func limitsAt(count *limit.Pair, ms int64) []limit.Limit {
	if count.LeftMs != 0 && count.LeftMs <= ms {
		return count.After
	}
	return count.Limits
}

func (p *plan) addReset(set *rules.Set, q *rules.Query) error {
	policy, err := p.policyOf(set, 0)
	if err != nil {
		return err
	}
	policy = cmp.Or(policy, set.Default())
	if !policy.Per.Reaches(&q.Call) {
		return fmt.Errorf("ERR the policy %s is per %s, so give ADDRESS <ip>", policy, policy.Per)
	}
	count := p.pairs[0]
	s := p.place(policy, 0, q, &count.Key)
	s.counts = append(s.counts, count)
	return nil
}
