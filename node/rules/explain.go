package rules

import (
	"slices"

	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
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

// RuleWith returns a rule for a group or an address that gives a service a limit, or nil. Such a rule may have decided
// a call whose GROUP or ADDRESS is no longer known.
func (p *Policy) RuleWith(l limit.Limit, service []byte) *Entry {
	if !p.needsGroup && !p.needsAddress {
		return nil
	}
	for h := range p.tables[Enforced].rulesOf(p.Name, Enforced) {
		r := h.record()
		if subject := r.shape().form().subject; (subject == attr.Group || subject == attr.Address) && slices.Contains(h.limits(), l) &&
			(len(r.service()) == 0 || !p.Per.Has(attr.Service) || string(r.service()) == string(service)) {
			return new(h.entry())
		}
	}
	return nil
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
