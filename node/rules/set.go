package rules

import (
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// A Set is the rules in force at one moment. It never changes.
type Set struct {
	Stored    *Table // the source's rules, shadow rules and memberships
	Overrides *Table // only its overrides count; with the embedded source it is Stored
}

// A Match is the result of a look-up.
type Match struct {
	rule, shadow record
	Override     bool // the limits come from an override, which beats a caller's LIMIT
}

// AppendLimits appends the limits that decide, sorted by window. None means unlimited.
func (m *Match) AppendLimits(limits []limit.Limit) []limit.Limit {
	if m.rule == nil {
		return append(limits, Default)
	}
	return m.rule.appendLimits(limits)
}

// HasShadow reports whether a rule is on trial.
func (m *Match) HasShadow() bool { return m.shadow != nil }

// AppendShadow appends the limits on trial. HasShadow must be true.
func (m *Match) AppendShadow(limits []limit.Limit) []limit.Limit {
	return m.shadow.appendLimits(limits)
}

// Sets of scopes have a bit for each; sets of shapes are those of every kind side by side.
const (
	allScopes   = 1<<scopes - 1
	userScopes  = 1<<userService | 1<<userOnly
	groupScopes = 1<<groupService | 1<<groupOnly

	eachKind       = 1 | 1<<scopes | 1<<(2*scopes) | 1<<(3*scopes)
	overrideShapes = allScopes << (scope(Override) * scopes)
	memberShape    = shape(Member)*shape(scopes) + shape(userOnly)
)

func scopesOf(k Kind, shapes uint32) uint32 { return shapes >> shapeOf(k, 0) & allScopes }

// Empty reports whether every call gets the Default.
func (s *Set) Empty() bool { return s.Stored.shapes|s.Overrides.shapes == 0 }

// HasOverrides reports whether a call that brings its own LIMIT needs a look-up.
func (s *Set) HasOverrides() bool { return s.Overrides.shapes&overrideShapes != 0 }

// Lookup finds the rules of a call, without allocating. The caller's group, which may be empty, yields to a stored
// membership. A shadow rule applies where it would win if it were enforced, so that its count is what enforcing it
// would deny.
func (s *Set) Lookup(user, service, group []byte, hint Hint, m *Match) {
	m.shadow, m.Override = nil, false
	possible := s.Stored.shapes&^(hint.absent|overrideShapes) | s.Overrides.shapes&overrideShapes
	if possible&(1<<memberShape) != 0 && possible&(groupScopes*eachKind) != 0 {
		if r := s.Stored.find(memberShape, nameHash(user), 0, user, nil); r != nil {
			group = r.value()
		}
	}
	if len(group) == 0 {
		possible &^= groupScopes * eachKind
	}
	m.rule = s.Stored.first(Enforced, scopesOf(Enforced, possible), user, service, &group)
	if among := scopesOf(Shadow, possible); among != 0 {
		if m.rule != nil {
			among &= 2<<m.rule.shape().scope() - 1
		}
		m.shadow = s.Stored.first(Shadow, among, user, service, &group)
	}
	if among := scopesOf(Override, possible); among != 0 {
		if r := s.Overrides.first(Override, among, user, service, &group); r != nil {
			m.rule, m.Override = r, true
		}
	}
}

// first returns the entry of a kind that matches in the first of the given scopes.
func (t *Table) first(k Kind, among uint32, user, service []byte, group *[]byte) (r record) {
	if among&(1<<userService) != 0 {
		r = t.find(shapeOf(k, userService), nameHash(user), nameHash(service), user, service)
	}
	if among&(1<<userOnly) != 0 && r == nil {
		r = t.find(shapeOf(k, userOnly), nameHash(user), 0, user, nil)
	}
	if among&(1<<groupService) != 0 && r == nil {
		r = t.find(shapeOf(k, groupService), nameHash(*group), nameHash(service), *group, service)
	}
	if among&(1<<serviceOnly) != 0 && r == nil {
		r = t.find(shapeOf(k, serviceOnly), 0, nameHash(service), nil, service)
	}
	if among&(1<<groupOnly) != 0 && r == nil {
		r = t.find(shapeOf(k, groupOnly), nameHash(*group), 0, *group, nil)
	}
	if among&(1<<everyone) != 0 && r == nil {
		r = t.find(shapeOf(k, everyone), 0, 0, nil, nil)
	}
	return r
}

// An Explanation says where the limits of a call come from.
type Explanation struct {
	Group            string
	GroupStored      bool  // Group is a stored membership, not the caller's word
	Rule             Entry // holds unless there is an override
	BuiltIn          bool  // no rule matched, and Rule is the Default
	Shadow, Override *Entry
}

// Explain is Lookup for people.
func (s *Set) Explain(user, service, group string) Explanation {
	var usual, now Match
	s.Lookup([]byte(user), []byte(service), []byte(group), Hint{}, &now)
	(&Set{Stored: s.Stored, Overrides: new(Table)}).Lookup([]byte(user), []byte(service), []byte(group), Hint{}, &usual)
	e := Explanation{Group: group, BuiltIn: usual.rule == nil, Shadow: optional(usual.shadow)}
	if now.Override {
		e.Override = optional(now.rule)
	}
	if member, ok := s.Stored.Get(Key{Kind: Member, User: user}); ok {
		e.Group, e.GroupStored = member.MemberOf, true
	}
	if e.BuiltIn {
		e.Rule.Limits = []limit.Limit{Default}
	} else {
		e.Rule = usual.rule.entry()
	}
	return e
}

// Limits returns the limits that decide the call.
func (e Explanation) Limits() []limit.Limit {
	if e.Override != nil {
		return e.Override.Limits
	}
	return e.Rule.Limits
}

func optional(r record) *Entry {
	if r == nil {
		return nil
	}
	return new(r.entry())
}
