package rules

// Names reports whether the set knows a call's user by name: the user has a stored group, or some policy has a rule or
// an override for that user which covers the call's service.
func (s *Set) Names(q *Query) bool {
	user, service := name{q.User, q.userHash()}, nameOf(q.Service)
	if !s.Stored.mayName(user.hash) && !s.Overrides.mayName(user.hash) {
		return false
	}
	if s.Stored.find(probe{shapeOf(Member, userOnly), &noName, &user, &noName}).found() {
		return true
	}
	for _, p := range s.policies {
		for _, kind := range [...]Kind{Enforced, Override} {
			table := p.tables[kind]
			if table.find(probe{shapeOf(kind, userOnly), &p.name, &user, &noName}).found() ||
				table.find(probe{shapeOf(kind, userService), &p.name, &user, &service}).found() {
				return true
			}
		}
	}
	return false
}

// Lists reports whether a rule or a group names the subject of a call's count in a policy, so that made-up names cannot
// make more such counts.
func (s *Set) Lists(p *Policy, q *Query, m *Match) bool {
	switch {
	case p.Per.Subject == Everyone:
		return !p.Per.Service || m.NamesService
	case p.usesAccount(q):
		return s.Names(&Query{User: q.Account, Service: q.Service})
	}
	return !p.countsAddresses() && s.Names(q)
}
