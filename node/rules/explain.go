package rules

import (
	"slices"

	"github.com/ringlimit/ringlimit/node/rules/attr"
)

// Services returns those that the policy's rules name, for anyone or for the query's user or group, leaving out rules
// that have a With. Unlike a look-up, it reads whole shards.
func (p *Policy) Services(q Query) (services []string) {
	subjects := []string{"", string(p.userOf(&q).text), string(p.Value(&q, attr.Group))}
	for _, table := range []*Table{p.tables[Enforced], p.tables[Override]} {
		for _, subject := range subjects {
			for r := range table.Shard(int(shardOf(nameOf([]byte(subject)).hash))).records() {
				isOwn := !r.deleted() && r.kind() < ruleKinds && string(r.policy()) == p.Name
				if isOwn && string(r.subject()) == subject && len(r.service()) > 0 {
					services = append(services, string(r.service()))
				}
			}
		}
	}
	slices.Sort(services)
	return slices.Compact(services)
}

// Lacks reports whether some attribute that a query leaves out could give its count another rule.
func (p *Policy) Lacks(q *Query) bool {
	if p.needsAddress && !q.From().IsValid() {
		return true
	}
	return slices.ContainsFunc(p.ranked, func(name string) bool {
		isMissing := len(p.Value(q, name)) == 0 || name == attr.Account && len(q.Account) == 0
		return isMissing && !p.Per.Has(name)
	})
}

// An Explanation says where a call's limits in one policy come from.
type Explanation struct {
	Group                  string
	GroupStored            bool // Group is a stored membership, not the caller's word
	BuiltIn                bool // no rule matched, and Rule is the Default
	Rule, Shadow, Override *Entry
	Prices                 *PriceRow // the policy's own
}

// Explain is Lookup for people.
func (p *Policy) Explain(q Query) Explanation {
	var s search
	if p.Per.Reaches(&q.Call) {
		s.run(p, &q)
	}
	e := Explanation{Group: string(p.Value(&q, attr.Group))}
	e.GroupStored = p.set.Stored.about(new(p.userOf(&q)), memberShape).found()
	for kind, entry := range [...]**Entry{Enforced: &e.Rule, Shadow: &e.Shadow, Override: &e.Override} {
		if s.best[kind].found() {
			*entry = new(s.best[kind].entry())
		}
	}
	if e.Rule == nil && p.Name == "" {
		e.Rule, e.BuiltIn = &Entry{Limits: defaultLimits}, true
	}
	if len(p.prices) > 0 {
		e.Prices = p.priceRow(&q)
	}
	return e
}

func (s *search) run(p *Policy, q *Query) {
	s.begin(p, q)
	s.try(p.particular)
	s.try(p.general)
}

// Deciding returns the override or the rule that decides the call, or nil if the policy passes it by.
func (e Explanation) Deciding() *Entry {
	if e.Override != nil {
		return e.Override
	}
	return e.Rule
}
