package rules

import (
	"slices"

	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// Services returns those that the policy's rules name, for anyone or for the query's user or group. Unlike a look-up,
// it reads whole shards.
func (p *Policy) Services(q Query) (services []string) {
	subjects := []string{"", string(p.userOf(&q)), p.Explain(q).Group}
	for _, table := range []*Table{p.tables[Enforced], p.tables[Override]} {
		for _, subject := range subjects {
			for r := range table.Shard(int(shardOf(nameOf([]byte(subject)).hash))).records() {
				if p.has(r) && string(r.subject()) == subject && len(r.service()) > 0 {
					services = append(services, string(r.service()))
				}
			}
		}
	}
	slices.Sort(services)
	return slices.Compact(services)
}

func (p *Policy) has(r record) bool {
	return !r.deleted() && r.kind() < ruleKinds && string(r.policy()) == p.Name
}

// RuleWith returns a rule for a group or an address that gives a service a limit, or nil. Such a rule may have decided
// a call whose GROUP or ADDRESS is no longer known.
func (p *Policy) RuleWith(l limit.Limit, service []byte) *Entry {
	const byCaller = groupScopes | addressScopes
	t := p.tables[Enforced]
	for i := range t.shards {
		if u := t.summaries[i].policies[p.Name]; u == nil || u.scopes[Enforced]&byCaller == 0 {
			continue
		}
		for r := range t.shards[i].data.records() {
			if r.kind() == Enforced && byCaller.has(r.shape().scope()) && p.has(r) && slices.Contains(t.shards[i].limitsOf(r), l) &&
				(len(r.service()) == 0 || !p.Per.Service || string(r.service()) == string(service)) {
				return new(t.shards[i].entry(r))
			}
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
}

// Explain is Lookup for people.
func (p *Policy) Explain(q Query) Explanation {
	var s search
	s.run(p, &q)
	e := Explanation{Group: string(q.Group)}
	for kind, entry := range [...]**Entry{Enforced: &e.Rule, Shadow: &e.Shadow, Override: &e.Override} {
		if s.hits[kind].found() {
			*entry = new(s.hits[kind].entry())
		}
	}
	if member, ok := p.tables[Enforced].Get(Key{Kind: Member, User: string(p.userOf(&q))}); ok {
		e.Group, e.GroupStored = member.MemberOf, true
	}
	if e.Rule == nil && p.Name == "" {
		e.Rule, e.BuiltIn = &Entry{Limits: defaultLimits}, true
	}
	return e
}

// Deciding returns the override or the rule that decides the call, or nil if the policy passes it by.
func (e Explanation) Deciding() *Entry {
	if e.Override != nil {
		return e.Override
	}
	return e.Rule
}
