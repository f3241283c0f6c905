package rules

import (
	"github.com/ringlimit/ringlimit/ringbuf"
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
func (m *Match) AppendLimits(limits []ringbuf.Limit) []ringbuf.Limit {
	if m.rule == nil {
		return append(limits, Default)
	}
	return m.rule.appendLimits(limits)
}

// HasShadow reports whether a rule is on trial.
func (m *Match) HasShadow() bool { return m.shadow != nil }

// AppendShadow appends the limits on trial. HasShadow must be true.
func (m *Match) AppendShadow(limits []ringbuf.Limit) []ringbuf.Limit {
	return m.shadow.appendLimits(limits)
}

const (
	allScopes    = 1<<scopes - 1
	userScopes   = 1<<userService | 1<<userOnly
	groupScopes  = 1<<groupService | 1<<groupOnly
	serviceScope = 1<<userService | 1<<groupService | 1<<serviceOnly
)

// scopesOf returns a bit for each scope in which the table has entries of a kind.
func (t *Table) scopesOf(k Kind) uint32 { return t.shapes >> shapeOf(k, 0) & allScopes }

// A query is a call's names, each hashed only if some entry could match on it.
type query struct {
	user, service, group             []byte
	userHash, serviceHash, groupHash uint64
	scopes                           uint32 // those that can match
}

func (s *Set) prepare(q *query) {
	used := s.Stored.scopesOf(Enforced) | s.Stored.scopesOf(Shadow) | s.Overrides.scopesOf(Override)
	if used&serviceScope != 0 {
		q.serviceHash = nameHash(q.service)
	}
	grouped := used&groupScopes != 0 && s.Stored.scopesOf(Member) != 0
	if grouped || used&userScopes != 0 {
		q.userHash = nameHash(q.user)
	}
	if grouped {
		member := shapeOf(Member, userOnly)
		if r := s.Stored.find(member, keyHash(member, q.userHash, 0), q.user, nil); r != nil {
			q.group = r.value()
		}
	}
	q.scopes = allScopes &^ groupScopes
	if used&groupScopes != 0 && len(q.group) > 0 {
		q.groupHash, q.scopes = nameHash(q.group), allScopes
	}
}

// first returns the entry of a kind that matches in the first of the given scopes.
func (t *Table) first(k Kind, among uint32, q *query) (r record) {
	if sh := shapeOf(k, userService); among&(1<<userService) != 0 {
		r = t.find(sh, keyHash(sh, q.userHash, q.serviceHash), q.user, q.service)
	}
	if sh := shapeOf(k, userOnly); among&(1<<userOnly) != 0 && r == nil {
		r = t.find(sh, keyHash(sh, q.userHash, 0), q.user, nil)
	}
	if sh := shapeOf(k, groupService); among&(1<<groupService) != 0 && r == nil {
		r = t.find(sh, keyHash(sh, q.groupHash, q.serviceHash), q.group, q.service)
	}
	if sh := shapeOf(k, serviceOnly); among&(1<<serviceOnly) != 0 && r == nil {
		r = t.find(sh, keyHash(sh, 0, q.serviceHash), nil, q.service)
	}
	if sh := shapeOf(k, groupOnly); among&(1<<groupOnly) != 0 && r == nil {
		r = t.find(sh, keyHash(sh, q.groupHash, 0), q.group, nil)
	}
	if sh := shapeOf(k, everyone); among&(1<<everyone) != 0 && r == nil {
		r = t.find(sh, keyHash(sh, 0, 0), nil, nil)
	}
	return r
}

// resolve finds the entries that apply, any of which may be nil. A shadow rule applies where it would win if it
// were enforced, so that its count is what enforcing it would deny.
func (s *Set) resolve(q *query) (rule, shadow, override record) {
	s.prepare(q)
	rule = s.Stored.first(Enforced, q.scopes&s.Stored.scopesOf(Enforced), q)
	if among := q.scopes & s.Stored.scopesOf(Shadow); among != 0 {
		if rule != nil {
			among &= 2<<rule.shape().scope() - 1
		}
		shadow = s.Stored.first(Shadow, among, q)
	}
	if among := q.scopes & s.Overrides.scopesOf(Override); among != 0 {
		override = s.Overrides.first(Override, among, q)
	}
	return rule, shadow, override
}

// HasOverrides reports whether a call that brings its own LIMIT needs a look-up.
func (s *Set) HasOverrides() bool { return s.Overrides.scopesOf(Override) != 0 }

// Empty reports whether every call gets the Default.
func (s *Set) Empty() bool { return s.Stored.shapes|s.Overrides.shapes == 0 }

// Lookup finds the rules of a call, without allocating. The caller's group, which may be empty, yields to a stored
// membership.
func (s *Set) Lookup(user, service, group []byte) (m Match) {
	var q query
	q.user, q.service, q.group = user, service, group // a literal would be built aside and copied
	var override record
	if m.rule, m.shadow, override = s.resolve(&q); override != nil {
		m.rule, m.Override = override, true
	}
	return m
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
	rule, shadow, override := s.resolve(&query{user: []byte(user), service: []byte(service), group: []byte(group)})
	e := Explanation{Group: group, BuiltIn: rule == nil, Shadow: optional(shadow), Override: optional(override)}
	if member, ok := s.Stored.Get(Key{Kind: Member, User: user}); ok {
		e.Group, e.GroupStored = member.MemberOf, true
	}
	if e.BuiltIn {
		e.Rule.Limits = []ringbuf.Limit{Default}
	} else {
		e.Rule = rule.entry()
	}
	return e
}

// Limits returns the limits that decide the call.
func (e Explanation) Limits() []ringbuf.Limit {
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
