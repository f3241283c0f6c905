package decide

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// A verdict is what one policy says of one pair.
type verdict struct {
	rules.Match
	set    *rules.Set
	policy *rules.Policy
	pair   int
	byRule bool
	leftMs int64 // of an override
}

// addCounts gives a pair its counts in each policy that has a rule for it.
func (p *plan) addCounts(set *rules.Set, pair int) error {
	from := &p.Pairs[pair]
	only, err := policyOf(set, from)
	if err = cmp.Or(err, checkUnits(set, from.Limits)); err != nil {
		return err
	}
	v := verdict{set: set, pair: pair}
	for i, policy := range set.Policies() {
		switch v.policy, v.byRule = policy, true; {
		case only != nil && policy != only:
			continue
		case i == 0:
			v.byRule = lookUpDefault(set, &from.Query, from.Limits, &v.Match)
		default:
			policy.Lookup(&from.Query, &v.Match)
		}
		enforced := p.enforced(&v)
		for limits := range limit.ByUnit(enforced) {
			p.addCount(&v, limits)
		}
		if v.Override && len(v.Limits) > 0 {
			p.addSuspended(&v, enforced)
		}
		for limits := range limit.ByUnit(p.forCall(&v, v.Shadow)) {
			p.addShadow(&v, limits)
		}
	}
	return nil
}

// CheckAgainst refuses a pair that names a policy or a unit which the rules lack.
func (p *Pair) CheckAgainst(set *rules.Set) error {
	_, err := policyOf(set, p)
	return cmp.Or(err, checkUnits(set, p.Limits))
}

// checkUnits keeps a caller's limits to the declared units, whose counts RESET can find.
func checkUnits(set *rules.Set, given []limit.Limit) error {
	for i := range given {
		if unit := given[i].Unit; unit != (limit.Unit{}) && !slices.Contains(set.Units(), unit.String()) {
			return fmt.Errorf("ERR LIMIT: the rules do not declare the unit %s", unit)
		}
	}
	return nil
}

// enforced returns a verdict's limits, with the calendar counts that go on counting under an override.
func (p *plan) enforced(v *verdict) []limit.Limit {
	limits := p.forCall(v, v.Limits)
	if !v.Override {
		return limits
	}
	v.Lifted, v.leftMs = p.forCall(v, v.Lifted), max(v.UntilMs-p.batch.node.Clock.NowMs(), 1)
	first := len(p.limits)
	p.limits = append(p.limits, limits...)
	for _, l := range v.Lifted {
		if l.IsBilled() {
			p.limits = append(p.limits, limit.Lifted(l))
		}
	}
	return limit.Normalize(p.limits[first:])
}

// forCall returns a rule's limits with the first days that the call's attributes give them.
// It also drops a shared count's lockouts, which only the healing of a split can leave it with.
func (p *plan) forCall(v *verdict, limits []limit.Limit) []limit.Limit {
	shared, same := v.policy.Per.Shared(), true
	for i := range limits {
		same = same && limits[i].From() == "" && (!shared || limits[i].LockoutMs == 0)
	}
	if same {
		return limits
	}
	first := len(p.limits)
	for _, l := range limits {
		if shared {
			l.LockoutMs = 0
		}
		v.policy.Date(&l, &p.Pairs[v.pair].Query)
		p.limits = append(p.limits, l)
	}
	return limit.Normalize(p.limits[first:])
}

// makeCount fills in a count of one unit, and returns the step of its slot.
func (p *plan) makeCount(count *limit.Pair, v *verdict, limits []limit.Limit) *step {
	from := &p.Pairs[v.pair]
	count.Limits, count.AgeMs, count.Force, count.ByRule = limits, from.AgeMs, from.Force, v.byRule
	p.text = count.SetCost(&from.costs, v.Prices, p.text)
	return p.place(count, v.policy, v.pair, limits[0].Unit)
}

func (p *plan) addCount(v *verdict, limits []limit.Limit) {
	var count limit.Pair
	s := p.makeCount(&count, v, limits)
	count.Cover, count.Narrow = v.Cover, v.Narrow
	if hasCalendar(limits) {
		p.billed, count.Listed = true, v.set.Lists(v.policy, &p.Pairs[v.pair].Query, &v.Match)
	}
	if v.Override {
		p.noteOverride(&count, v)
		for after := range limit.ByUnit(v.Lifted) {
			if after[0].Unit == limits[0].Unit {
				count.After = after
			}
		}
	}
	p.enter(s, &count, v, v.policy.Per)
	if v.Weight > 0 {
		p.addShare(s, &count, v)
	}
}

func (p *plan) noteOverride(count *limit.Pair, v *verdict) {
	count.LeftMs = v.leftMs
	count.OverCaller = v.policy.Name == "" && len(p.Pairs[v.pair].Limits) > 0
}

// addSuspended adds a count without limits for each unit that only the rule under an override limits.
// It is there for a wait that outlasts the override.
func (p *plan) addSuspended(v *verdict, enforced []limit.Limit) {
	for after := range limit.ByUnit(v.Lifted) {
		if !slices.ContainsFunc(enforced, func(l limit.Limit) bool { return l.Unit == after[0].Unit }) {
			var count limit.Pair
			s := p.makeCount(&count, v, after)
			count.Limits, count.After, count.Cover, count.Narrow = nil, after, v.Cover, v.Narrow
			p.noteOverride(&count, v)
			p.enter(s, &count, v, v.policy.Per)
		}
	}
}

// addShare gives the call's tenant its share of a fair policy's count.
func (p *plan) addShare(s *step, count *limit.Pair, v *verdict) {
	var share limit.Pair
	tenant := v.policy.Value(&p.Pairs[v.pair].Query, v.policy.Fair)
	p.text, p.limits = share.ShareOf(count, p.batch.node.Table, tenant, v.Weight, p.text, p.limits)
	if len(share.Limits) > 0 {
		p.enter(s, &share, v, v.policy.PerTenant)
	}
}

func (p *plan) enter(s *step, count *limit.Pair, v *verdict, per attr.Per) {
	if p.join(&s.counts, count) {
		from := push(&s.sources)
		from.Policy, from.Per, from.FromPair, from.place = v.policy.Name, per, v.pair, p.counts
		p.counts++
	}
}

func (p *plan) addShadow(v *verdict, limits []limit.Limit) {
	var count limit.Pair
	s := p.makeCount(&count, v, limits)
	count.Key.Kind, count.Cover, count.Narrow = attr.ShadowKind(count.Key.Kind), v.ShadowReach.Cover, v.ShadowReach.Narrow
	if p.join(&s.shadows, &count) {
		s.shadowSources = append(s.shadowSources, Source{Policy: v.policy.Name, FromPair: v.pair})
	}
}

func sameNames(a, b *ringbuf.Key) bool {
	return a.Hash() == b.Hash() && bytes.Equal(a.User, b.User) && bytes.Equal(a.Service, b.Service)
}

// join adds a count to a list, and reports whether it is new there. One that several pairs reach is charged once,
// with their largest cost, under the limits of all.
func (p *plan) join(counts *[]limit.Pair, count *limit.Pair) (added bool) {
	for i := range *counts {
		old := &(*counts)[i]
		if old.Key.Kind != count.Key.Kind || !sameNames(&old.Key, &count.Key) {
			continue
		}
		forcedCost := max(old.ForcedCost(), count.ForcedCost())
		if count.Cost > old.Cost {
			old.TakeCost(count)
			old.AgeMs = count.AgeMs
		}
		if leftMs := firstEnd(old.LeftMs, count.LeftMs); leftMs != 0 {
			old.After, old.LeftMs = p.both(limitsAt(old, leftMs), limitsAt(count, leftMs)), leftMs
		}
		old.Limits, old.Calls, old.Force = p.both(old.Limits, count.Limits), max(old.Calls, count.Calls), old.Force || count.Force
		if old.Force {
			old.Unforced = old.Cost - forcedCost
		}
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
