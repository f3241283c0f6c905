package rules

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// A Set is the rules in force at one moment. Its answers never change.
type Set struct {
	Stored    *Table // all that the source has
	Overrides *Table // only its overrides count; with the embedded source it is Stored

	policies   []*Policy
	mostLimits int
	attributes map[string]bool       // that some policy uses
	units      map[string]limit.Unit // the same
	declared   []string              // units
	stored     []string              // the attributes that only profiles give
	profiled   bool                  // Apply has something to do
	knowsSome  bool                  // it has a group or a rule that could be a caller's own
	needsGroup bool
	empty      bool
	memo       memo
}

// NewSet prepares two tables for look-ups.
func NewSet(stored, overrides *Table) *Set {
	s := &Set{Stored: stored, Overrides: overrides, attributes: map[string]bool{}, units: map[string]limit.Unit{}}
	s.stored, s.declared = stored.Declared(StoredAttribute), stored.Declared(DeclaredUnit)
	s.profiled = len(s.stored)+stored.Count(UserProfile)+stored.Count(AccountProfile) > 0
	s.knowsSome = stored.Count(Member) > 0
	s.addPolicy(stored.Definition(""))
	for _, e := range stored.Policies() {
		if len(s.policies) < MaxPolicies { // only the healing of a split makes more, and Table.Check reports it
			s.addPolicy(e)
		}
	}
	p := s.Default()
	s.empty = s.Plain() && len(p.general)+len(p.particular)+len(p.prices) == 0 && p.Fair == ""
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
func (s *Set) Empty() bool { return s.empty }

// Uses reports whether any policy depends on an attribute, by its name in lower case.
func (s *Set) Uses(attribute []byte) bool { return s.attributes[string(attribute)] }

// Unused returns the attributes in a call's With on which no policy depends.
func (s *Set) Unused(q *Query) (names []string) {
	for _, a := range q.With {
		if !s.Uses(a.Name) {
			names = append(names, string(a.Name))
		}
	}
	return names
}

// Unit returns the unit with a name in lower case, if any rule or price uses it.
func (s *Set) Unit(name []byte) (unit limit.Unit, used bool) {
	unit, used = s.units[string(name)]
	return unit, used
}

// Units returns the names of the declared units, in order. The caller must not change them.
func (s *Set) Units() []string { return s.declared }

// GlobalScope names the keys of the global policies.
func (s *Set) GlobalScope() ringbuf.Scope {
	scope := ringbuf.Scope{Counts: map[string]uint64{}}
	for _, p := range s.policies {
		if p.Global {
			scope.Counts[p.String()] = p.Sums
			attr.Share(&scope, p.Name, p.Per)
		}
	}
	return scope
}

// A Policy is a list of rules of which the best match wins. A call must pass every policy that has a rule for it.
type Policy struct {
	Name   string // empty for the default policy
	Per    attr.Per
	Global bool   // its windows and calendar counts hold the hits of all regions
	Fair   string // the attribute among whose values its windows are divided, or none
	// PerTenant is Per with that attribute, which says whose a share is.
	PerTenant attr.Per
	// Sums is a digest of which rules have which windows and calendars, whatever their numbers.
	Sums uint64

	set        *Set
	place      int // in the set
	name       name
	perNames   []string
	byAccount  bool // a rule's User and a stored membership mean the account
	prices     []PriceRow
	tables     [ruleKinds]*Table
	covers     [Shadow + 1]commonCover
	attributes []string // all that it depends on, by name
	ranked     []string // those that its rules match, in the order that picks a rule

	general, particular []*pattern // each best first; see pattern.isGeneral
	constant            *Match     // the general answer, if no general rule names a service or a group

	// These say what a look-up must work out.
	needsUser, needsGroup, needsMember, needsAddress, needsWith bool
	needsCaller                                                 bool // any of those but the group
	overridesUsers, beatsCaller                                 bool
}

func (s *Set) addPolicy(e Entry) {
	p := &Policy{
		Name: e.Policy, Per: e.Per, Global: e.Global, Fair: e.Fair, prices: e.Prices,
		set: s, place: len(s.policies), name: nameOf([]byte(e.Policy)), perNames: e.Per.Names(),
		byAccount: userAttribute(e.Per) == attr.Account,
		tables:    [...]*Table{Enforced: s.Stored, Shadow: s.Stored, Override: s.Overrides},
	}
	if e.Fair != "" {
		p.PerTenant, _ = attr.PerOf(append(e.Per.Names(), e.Fair)...) // checkFair has left it room
	}
	stored := s.Stored.usage(p.Name)
	p.Sums = uint64(stored.traits[trait{sumOfCounts, Enforced, ""}])
	p.covers = [...]commonCover{p.commonCover(stored, Enforced), p.commonCover(stored, Shadow)}
	var patterns []*pattern
	mostLimits := 1
	for kind := range ruleKinds {
		u := p.tables[kind].usage(p.Name)
		for _, text := range u.names(hasPattern, kind) {
			patterns = append(patterns, p.readPattern(kind, text))
		}
		for _, count := range u.names(hasLimitCount, kind) {
			mostLimits = max(mostLimits, len(count))
		}
		for _, unit := range unitsOf(e, u, kind) {
			s.units[unit] = limit.UnitOf(unit)
		}
		p.attributes = append(p.attributes, u.names(usesAttribute, kind)...)
	}
	p.arrange(patterns)
	p.findAttributes()
	p.findNeeds(patterns)
	s.knowsSome = s.knowsSome || p.needsUser || p.needsWith
	s.policies, s.mostLimits, s.needsGroup = append(s.policies, p), s.mostLimits+mostLimits, s.needsGroup || p.needsGroup
}

func (p *Policy) findAttributes() {
	p.attributes = slices.Concat(p.attributes, p.ranked, p.perNames, strings.Fields(p.Fair))
	for _, row := range p.prices {
		for name := range row.With.All() {
			p.attributes = append(p.attributes, name)
		}
	}
	slices.Sort(p.attributes)
	p.attributes = slices.Compact(p.attributes)
	for _, name := range p.attributes {
		p.set.attributes[name] = true
	}
}

func (p *Policy) findNeeds(patterns []*pattern) {
	for _, t := range patterns {
		p.needsUser = p.needsUser || t.subject == attr.User
		p.needsAddress = p.needsAddress || t.subject == attr.Address
		p.needsWith = p.needsWith || t.with != nil
		p.overridesUsers = p.overridesUsers || t.kind == Override && t.subject == attr.User
		p.beatsCaller = p.beatsCaller || t.kind == Override || t.kind == Enforced && t.subject == attr.Address
	}
	p.needsGroup = slices.Contains(p.ranked, attr.Group)
	p.needsMember = p.needsGroup && p.set.Stored.Count(Member) > 0
	p.needsUser = p.needsUser || p.needsMember
	p.needsCaller = p.needsUser || p.needsAddress || p.needsWith
	if !slices.ContainsFunc(p.general, func(t *pattern) bool { return len(t.terms) > 0 }) {
		p.constant = new(Match)
		p.searchGeneral(nil, nil, p.constant)
	}
}

func (p *Policy) String() string { return cmp.Or(p.Name, DefaultPolicy) }

// BeatsCaller reports whether the policy has something that a caller's LIMIT may have to yield to.
func (p *Policy) BeatsCaller() bool { return p.beatsCaller }

// Key is attr.Key.Set for a call that the policy's Per Reaches.
func (p *Policy) Key(key *attr.Key, buffer []byte, q *Query, unit limit.Unit) (grown []byte) {
	if p.Per.Brief() || !slices.Contains(p.perNames, attr.Group) {
		return key.Set(buffer, p.Name, p.Per, &q.Call, unit.String())
	}
	call := q.Call
	call.Group = p.Value(q, attr.Group)
	return key.Set(buffer, p.Name, p.Per, &call, unit.String())
}

// Value is the call's Get, but that a stored membership gives the group.
func (p *Policy) Value(q *Query, attribute string) []byte {
	if attribute == attr.Group {
		return p.groupOf(new(p.userOf(q)), q)
	}
	return q.Get(attribute)
}

func (p *Policy) usesAccount(q *Query) bool { return p.byAccount && len(q.Account) > 0 }

// userOf returns whom a rule's User and a stored membership are compared with.
func (p *Policy) userOf(q *Query) name {
	if p.usesAccount(q) {
		return nameOf(q.Account)
	}
	return name{q.User, q.userHash()}
}

func (p *Policy) groupOf(user *name, q *Query) []byte {
	if member := p.set.Stored.about(user, memberShape); member.found() {
		return member.record().value()
	}
	return q.Group
}
