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

// makeCount adds a count of one unit to the step of its slot. The caller fills in the rest, and enters it.
func (p *plan) makeCount(v *verdict, limits []limit.Limit) (*step, *limit.Pair) {
	from := &p.Pairs[v.pair]
	s, count := p.place(v.policy, v.pair, limits[0].Unit)
	count.Limits, count.AgeMs, count.Force, count.ByRule = limits, from.AgeMs, from.Force, v.byRule
	count.Cover, count.Narrow = v.Cover, v.Narrow
	p.text = count.SetCost(&from.costs, v.Prices, p.text)
	return s, count
}

func (p *plan) addCount(v *verdict, limits []limit.Limit) {
	s, count := p.makeCount(v, limits)
	if hasCalendar(limits) {
		p.billed, count.Listed = true, v.set.Lists(v.policy, &p.Pairs[v.pair].Query, &v.Match)
	}
	if v.Override {
		p.noteOverride(count, v)
		for after := range limit.ByUnit(v.Lifted) {
			if after[0].Unit == limits[0].Unit {
				count.After = after
			}
		}
	}
	if v.Weight > 0 {
		p.enterWithShare(s, *count, v)
	} else {
		p.enter(s, v, v.policy.Per)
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
			s, count := p.makeCount(v, after)
			count.Limits, count.After = nil, after
			p.noteOverride(count, v)
			p.enter(s, v, v.policy.Per)
		}
	}
}

// enterWithShare enters a fair policy's count, and gives the call's tenant its share of that.
func (p *plan) enterWithShare(s *step, count limit.Pair, v *verdict) {
	p.enter(s, v, v.policy.Per)
	var share limit.Pair
	tenant := v.policy.Value(&p.Pairs[v.pair].Query, v.policy.Fair)
	p.text, p.limits = share.ShareOf(&count, p.batch.node.Table, tenant, v.Weight, p.text, p.limits)
	if len(share.Limits) > 0 {
		s.counts = append(s.counts, share)
		p.enter(s, v, v.policy.PerTenant)
	}
}

// enter gives a step's last count its source.
func (p *plan) enter(s *step, v *verdict, per attr.Per) {
	if len(s.counts) == 1 || p.joinLast(&s.counts) {
		s.sources = slices.Grow(s.sources, 1)[:len(s.sources)+1]
		from := &s.sources[len(s.sources)-1]
		from.Policy, from.Per, from.FromPair, from.place = v.policy.Name, per, v.pair, p.counts
		p.counts++
	}
}

func (p *plan) addShadow(v *verdict, limits []limit.Limit) {
	s, count := p.makeCount(v, limits)
	count.Key.Kind, count.Cover, count.Narrow = attr.ShadowKind(count.Key.Kind), v.ShadowReach.Cover, v.ShadowReach.Narrow
	s.extend()
	s.shadows, s.counts = append(s.shadows, *count), s.counts[:len(s.counts)-1]
	if p.joinLast(&s.shadows) {
		s.shadowSources = append(s.shadowSources, Source{Policy: v.policy.Name, FromPair: v.pair})
	}
}

func sameNames(a, b *ringbuf.Key) bool {
	return a.Hash() == b.Hash() && bytes.Equal(a.User, b.User) && bytes.Equal(a.Service, b.Service)
}

// joinLast reports whether a list's last count is new there, and otherwise joins it to the earlier one. A count that
// several pairs reach is charged once, with their largest cost, under the limits of all.
func (p *plan) joinLast(counts *[]limit.Pair) (isNew bool) {
	last := len(*counts) - 1
	for i := range last {
		old, count := &(*counts)[i], &(*counts)[last]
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
		*counts = (*counts)[:last]
		return false
	}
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
