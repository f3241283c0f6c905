package rules

import "net/netip"

// maxGeneralBytes bounds the work that each change spends on general matches: that of about 5,000 service rules.
const maxGeneralBytes = 256 << 10

// general holds a policy's answers to the usual call, whose caller no rule singles out. They depend on the service
// alone, so they are worked out in advance.
type general struct {
	byService map[string]*Match // nil if there are too many services
	otherwise Match
}

func (p *Policy) prepareGeneral() {
	stored, overrides := p.tables[Enforced].shards[0].data, p.tables[Override].shards[0].data
	if max(len(stored), len(overrides)) > maxGeneralBytes {
		return
	}
	forAnyone := *p
	forAnyone.needsAddress = false
	forAnyone.match(&Query{}, &p.general.otherwise)
	p.general.byService = map[string]*Match{}
	for _, data := range []Batch{stored, overrides} {
		for r := range data.records() {
			if r.kind() < ruleKinds && r.shape().scope() == serviceOnly && string(r.policy()) == p.Name {
				m := new(Match)
				forAnyone.match(&Query{Service: r.service()}, m)
				p.general.byService[string(r.service())] = m
			}
		}
	}
}

// isGeneral reports whether the general matches answer a call.
func (p *Policy) isGeneral(q *Query) bool {
	switch {
	case p.general.byService == nil, len(q.Group) > 0 && p.anyScopes&groupScopes != 0:
		return false
	case p.needsAddress && p.addressMatters(q.addresses()):
		return false
	case !p.needsUser:
		return true
	case p.usesAccount(q):
		return !p.mayName(nameOf(q.Account).hash)
	case q.Hint.unnamed && p.scopes[Override]&userScopes == 0:
		return true
	}
	return !p.mayName(q.userHash())
}

func (p *Policy) addressMatters(from netip.Prefix) bool {
	if from.IsValid() {
		return p.anyScopes&addressScopes != 0
	}
	return p.countsAddresses() // the policy skips the call
}

func (p *Policy) mayName(userHash uint64) bool {
	return p.tables[Enforced].mayName(userHash) || p.scopes[Override]&userScopes != 0 && p.tables[Override].mayName(userHash)
}
