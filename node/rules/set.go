package rules

import (
	"cmp"
	"strings"
)

// A Set is the rules in force at one moment. It never changes.
type Set struct {
	Stored    *Table // the source's policies, rules, shadow rules and memberships
	Overrides *Table // only its overrides count; with the embedded source it is Stored

	policies   []*Policy
	mostLimits int
}

// NewSet prepares two tables for look-ups.
func NewSet(stored, overrides *Table) *Set {
	s := &Set{Stored: stored, Overrides: overrides}
	s.policies = []*Policy{s.newPolicy("")}
	for _, e := range stored.Policies() {
		if len(s.policies) < MaxPolicies { // only the healing of a split makes more, and Table.Check reports it
			s.policies = append(s.policies, s.newPolicy(e.Policy))
		}
	}
	return s
}

// Policies returns the default policy, and then the others by name. The caller must not change them.
func (s *Set) Policies() []*Policy { return s.policies }

// MostLimits is the sum over the policies of the most limits that a rule has, and at least 1 for each.
func (s *Set) MostLimits() int { return s.mostLimits }

// Default returns the default policy.
func (s *Set) Default() *Policy { return s.policies[0] }

// Policy returns the policy that people call name, or nil.
func (s *Set) Policy(name string) *Policy {
	if strings.EqualFold(name, DefaultPolicy) {
		return s.Default()
	}
	for _, p := range s.policies {
		if p.Name == name {
			return p
		}
	}
	return nil
}

// Plain reports whether the default policy is the only one.
func (s *Set) Plain() bool { return len(s.policies) == 1 }

// Empty reports whether every call gets the Default and nothing else.
func (s *Set) Empty() bool { return s.Plain() && s.Default().anyScopes == 0 }

// A Policy is a list of rules in which the first match wins. A call must pass every policy that has a rule for it.
type Policy struct {
	Name   string // empty for the default policy
	Per    Per
	Global bool // its windows and calendar counts hold the hits of all regions
	// Sums is a digest of which rules have which windows and calendars, whatever their numbers.
	Sums uint64

	name           name
	tables         [ruleKinds]*Table
	scopes         [ruleKinds]scopeSet // in which there are rules
	anyScopes      scopeSet
	catchAll       [ruleKinds]hit // the rule that names nothing
	sizes4, sizes6 []int          // of the address ranges, longest first
	covers         [ruleKinds]commonCover
	needsAddress   bool
	general        general
	needsUser      bool
	needsMember    bool // a stored membership could decide the rule
}

func (s *Set) newPolicy(policy string) *Policy {
	stored, overrides := s.Stored.usage(policy), s.Overrides.usage(policy)
	p := &Policy{Name: policy, Per: stored.per, Global: stored.global, name: nameOf([]byte(policy)), scopes: stored.scopes}
	p.Sums, p.covers = stored.sums, stored.covers
	p.tables = [...]*Table{Enforced: s.Stored, Shadow: s.Stored, Override: s.Overrides}
	p.scopes[Override] = overrides.scopes[Override]
	for kind := range ruleKinds {
		p.anyScopes |= p.scopes[kind]
		p.catchAll[kind] = p.tables[kind].find(probe{shapeOf(kind, everyone), &p.name, &noName, &noName})
	}
	var both usage
	both.add(&stored)
	both.add(&overrides)
	s.mostLimits += max(both.mostLimits, 1)
	p.sizes4, p.sizes6 = both.ranges.longestFirst()
	p.needsAddress = p.anyScopes&addressScopes != 0 || p.countsAddresses()
	p.needsMember = p.anyScopes&groupScopes != 0 && s.Stored.Count(Member) > 0
	p.needsUser = p.anyScopes&userScopes != 0 || p.needsMember
	p.prepareGeneral()
	return p
}

func (p *Policy) String() string { return cmp.Or(p.Name, DefaultPolicy) }

func (p *Policy) countsAddresses() bool { return p.Per.Subject == Address || p.Per.Subject == Subnet }

// BeatsCaller reports whether the policy has something that a caller's LIMIT may have to yield to.
func (p *Policy) BeatsCaller() bool { return p.scopes[Override]|p.scopes[Enforced]&addressScopes != 0 }

// Subject names whose count a call goes to, or returns nil if all callers share one or the call has no address.
// A name that has to be made is appended to buffer.
func (p *Policy) Subject(q *Query, buffer []byte) (subject, grown []byte) {
	switch p.Per.Subject {
	case User, Account:
		return p.userOf(q), buffer
	case Address, Subnet:
		if r := q.addresses(); r.IsValid() {
			grown = appendSubject(buffer, r.Addr(), p.Per.Subject)
			return grown[len(buffer):len(grown):len(grown)], grown
		}
	}
	return nil, buffer
}

func (p *Policy) usesAccount(q *Query) bool { return p.Per.Subject == Account && len(q.Account) > 0 }

// userOf returns whom a rule's user and a stored membership are compared with.
func (p *Policy) userOf(q *Query) []byte {
	if p.usesAccount(q) {
		return q.Account
	}
	return q.User
}
