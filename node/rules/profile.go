package rules

import (
	"slices"

	"github.com/ringlimit/ringlimit/node/rules/attr"
)

// The shapes of what a table holds about a user or an account.
var (
	memberShape         = shapeOf(Member, form{subject: attr.User})
	userProfileShape    = shapeOf(UserProfile, form{subject: attr.User})
	accountProfileShape = shapeOf(AccountProfile, form{subject: attr.User})
)

// Apply drops the attributes that only a profile can give, and gives the call those of its account's profile and then of
// its user's. They are borrowed from the set. It allocates only to make the call's With longer than it has ever been.
func (s *Set) Apply(q *Query) {
	if s.profiled {
		s.apply(q)
	}
}

// HasProfiles reports whether Apply can change a call.
func (s *Set) HasProfiles() bool { return s.profiled }

func (s *Set) apply(q *Query) {
	for _, stored := range s.stored {
		q.Drop(stored)
	}
	own, account := s.profileOf(q)
	if q.Hint.accountProfile = account != nil; account == nil {
		account = q.Get(attr.Account)
	}
	if s.Stored.Count(AccountProfile) > 0 {
		shared := s.Stored.about(new(nameOf(account)), accountProfileShape)
		q.Hint.accountProfile = q.Hint.accountProfile || shared.found()
		putProfile(q, shared)
	}
	putProfile(q, own)
}

// profileOf returns that of a call's user, and any account that it gives.
func (s *Set) profileOf(q *Query) (profile hit, account []byte) {
	if q.Hint.unnamed {
		return hit{}, nil
	}
	if profile = s.Stored.about(&name{q.User, q.userHash()}, userProfileShape); !profile.found() {
		return hit{}, nil
	}
	for rest := profile.record().value(); len(rest) > 0; {
		var name, value []byte
		if name, value, rest = attr.Cut(rest); string(name) == attr.Account {
			return profile, value
		}
	}
	return profile, nil
}

func putProfile(q *Query, profile hit) {
	if !profile.found() {
		return
	}
	for rest := profile.record().value(); len(rest) > 0; {
		var name, value []byte
		name, value, rest = attr.Cut(rest)
		q.Put(name, slices.Clip(value))
	}
}

// Names reports whether the set knows a call's user by name: the user has a profile or a stored group, or some policy has
// a rule or an override for that user which matches the call.
func (s *Set) Names(q *Query) bool {
	if !s.profiled && !s.knowsSome {
		return false
	}
	user := name{q.User, q.userHash()}
	return s.Stored.about(&user, userProfileShape).found() || s.knows(q, user, attr.User)
}

// knows reports whether the call's user or account has a stored group, or a rule of its own that matches the call.
func (s *Set) knows(q *Query, who name, attribute string) bool {
	if !s.knowsSome {
		return false
	}
	mayBeNamed := s.Stored.mayName(who.hash) || s.Overrides.Count(Override) > 0 && s.Overrides.mayName(who.hash)
	if mayBeNamed && s.Stored.about(&who, memberShape).found() {
		return true
	}
	for _, p := range s.policies {
		if !p.needsWith && (!mayBeNamed || !p.needsUser) {
			continue
		}
		var search search
		search.begin(p, q)
		search.user = who
		for _, t := range p.particular {
			isOwn := t.subject == attr.User || slices.Contains(t.with, term{attribute, exact})
			if isOwn && t.kind != Shadow && search.find(t).found() {
				return true
			}
		}
	}
	return false
}

// Lists reports whether a rule, a group or a profile names whose count a call has in a policy, so that made-up names
// cannot make more such counts. For a count of no user or account, that takes each of its attributes.
func (s *Set) Lists(p *Policy, q *Query, m *Match) bool {
	switch {
	case p.Per.NeedsAddress():
		return false
	case p.byAccount:
		return q.Hint.accountProfile || len(q.Account) == 0 && s.Names(q) || s.knows(q, p.userOf(q), attr.Account)
	case !p.Per.Shared():
		return s.Names(q)
	}
	for _, name := range p.perNames {
		byRule := m.pattern != nil && m.pattern.closeness(name) == exact
		if !byRule && !slices.Contains(s.stored, name) && len(q.Get(name)) > 0 {
			return false
		}
	}
	return true
}
