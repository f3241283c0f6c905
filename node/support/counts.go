package support

import (
	"slices"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// limitsFor returns some of a rule's limits as they are for one call.
func limitsFor(p *rules.Policy, q *rules.Query, limits []limit.Limit) []limit.Limit {
	if !slices.ContainsFunc(limits, func(l limit.Limit) bool { return l.From() != "" }) {
		return limits
	}
	dated := slices.Clone(limits)
	for i := range dated {
		p.Date(&dated[i], q)
	}
	return limit.Normalize(dated)
}

// ofUnit returns those of some limits that count one unit.
func ofUnit(limits []limit.Limit, unit []byte) []limit.Limit {
	for some := range limit.ByUnit(limits) {
		if some[0].Unit.String() == string(unit) {
			return some
		}
	}
	return nil
}

// furtherNames returns the attributes of a per beside its subject and the service.
func furtherNames(per attr.Per) []string {
	return slices.DeleteFunc(per.Names(), func(name string) bool { return name == per.First() || name == attr.Service })
}

// namedServices has the services that each user's rules in a policy name. Under "" are those of all other rules, and ""
// for any other.
type namedServices map[string][]string

func servicesOf(p *rules.Policy, tables ...*rules.Table) namedServices {
	named := namedServices{"": {""}}
	for _, table := range tables {
		for e := range table.All(rules.Enforced) {
			if e.Policy == p.Name && e.Service != "" && !slices.Contains(named[e.User], e.Service) {
				named[e.User] = append(named[e.User], e.Service)
			}
		}
	}
	return named
}

// reaching returns a service for each rule that the calls of a count may meet.
func (named namedServices) reaching(w attr.Whose) []string {
	if w.Per.Has(attr.Service) {
		return []string{string(w.Service())}
	}
	return slices.Concat(named[""], named[string(w.Subject())])
}

// withProfiles leaves q as it is.
func withProfiles(set *rules.Set, q *rules.Query) rules.Query {
	applied := rules.Query{Call: q.Call}
	applied.With = slices.Clone(q.With)
	set.Apply(&applied)
	return applied
}

// matchOf is a policy's Lookup, with only the limits of one unit.
func matchOf(p *rules.Policy, q *rules.Query, unit []byte) (m rules.Match) {
	p.Lookup(q, &m)
	m.Limits, m.Lifted = limitsFor(p, q, ofUnit(m.Limits, unit)), limitsFor(p, q, ofUnit(m.Lifted, unit))
	return m
}
