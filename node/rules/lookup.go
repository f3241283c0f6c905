package rules

import (
	"math/bits"
	"net/netip"
	"slices"

	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// A Query is what a call says about one pair.
type Query struct {
	User, Service []byte
	Group         []byte     // may be empty; yields to a stored membership
	Account       []byte     // empty means the user
	Address       netip.Addr // from ParseAddress; if it is zero, a user named "ip:…" gives it
	Hint          Hint       // must be zero for a new User or Set
}

// A Hint spares look-ups the work that a Warmer or an earlier look-up has done.
type Hint struct {
	userHash uint64
	unnamed  bool // no stored entry names the user
}

func (q *Query) userHash() uint64 {
	if q.Hint.userHash == 0 {
		q.Hint.userHash = nameOf(q.User).hash
	}
	return q.Hint.userHash
}

// addresses returns where the call is known to come from: one address, an IPv6 user's /64, or the zero Prefix.
func (q *Query) addresses() netip.Prefix {
	if q.Address.IsValid() {
		return netip.PrefixFrom(q.Address, q.Address.BitLen())
	}
	return rangeOfUser(q.User)
}

// A Match is what one policy says about a call. Its lists are the table's own, so do not change them.
type Match struct {
	Limits []limit.Limit // none means unlimited
	Shadow []limit.Limit // on trial; there may be some even if nothing is Found
	Lifted []limit.Limit // those of the rule that an override replaces

	Found        bool // the policy has a rule or an override for the call; the default policy always has
	Override     bool // Limits are an override's, which beats a caller's LIMIT
	Blocked      bool // Limits are an address rule's and one of them is 0, which also beats a caller's LIMIT
	NamesService bool // the rule is for one service

	Reach
	ShadowReach Reach
	UntilMs     int64 // of an override
}

var defaultLimits = []limit.Limit{Default}

// Lookup finds the policy's limits for a call, without allocating.
func (p *Policy) Lookup(q *Query, m *Match) {
	if !p.isGeneral(q) {
		p.match(q, m)
	} else if known := p.general.byService[string(q.Service)]; known != nil {
		*m = *known
	} else {
		*m = p.general.otherwise
	}
}

func (p *Policy) match(q *Query, m *Match) {
	var s search
	s.run(p, q)
	*m = Match{}
	if rule := s.hits[Enforced]; rule.found() {
		m.Limits, m.Found, m.NamesService = rule.limits(), true, serviceScopes.has(rule.record().shape().scope())
		m.Blocked = s.address.IsValid() && addressScopes.has(rule.record().shape().scope()) && deniesAll(m.Limits)
	} else if p.Name == "" {
		m.Limits, m.Found = defaultLimits, true
	}
	m.Reach = p.reach(s.hits[Enforced], Enforced)
	if shadow := s.hits[Shadow]; shadow.found() {
		m.Shadow, m.ShadowReach = shadow.limits(), p.reach(shadow, Shadow)
	}
	if override := s.hits[Override]; override.found() {
		m.Limits, m.Lifted, m.UntilMs = override.limits(), m.Limits, override.record().untilMs()
		m.Found, m.Override, m.Blocked = true, true, false
		m.Narrow = m.Narrow || p.reach(override, Enforced).Narrow
	}
}

// Give makes a pair's limits the match's.
func (m *Match) Give(p *limit.Pair) {
	p.Limits, p.ByRule, p.Cover, p.Narrow = m.Limits, true, m.Cover, m.Narrow
}

func deniesAll(limits []limit.Limit) bool {
	return slices.ContainsFunc(limits, func(l limit.Limit) bool { return l.Max == 0 })
}

// A search finds the first rule of each kind that matches one call in one policy.
type search struct {
	user, service name
	group         []byte
	address       netip.Prefix
	hits          [ruleKinds]hit
}

func (s *search) run(p *Policy, q *Query) {
	if p.needsAddress {
		if s.address = q.addresses(); !s.address.IsValid() && p.countsAddresses() {
			return
		}
	}
	s.readNames(p, q)
	s.hits[Enforced] = s.first(p, Enforced)
	if p.scopes[Shadow] != 0 {
		// A shadow rule applies where it would win if it were enforced, so its count is what enforcing it would deny.
		if shadow := s.first(p, Shadow); rank(shadow) <= rank(s.hits[Enforced]) {
			s.hits[Shadow] = shadow
		}
	}
	if p.scopes[Override] != 0 {
		s.hits[Override] = s.first(p, Override)
	}
}

// readNames hashes only the names that the policy's rules could match.
func (s *search) readNames(p *Policy, q *Query) {
	if p.anyScopes&serviceScopes != 0 {
		s.service = nameOf(q.Service)
	}
	if p.needsUser {
		if p.usesAccount(q) {
			s.user = nameOf(q.Account)
		} else {
			s.user = name{q.User, q.userHash()}
		}
	}
	s.group = q.Group
	if stored := p.tables[Enforced]; p.needsMember && stored.mayName(s.user.hash) {
		if member := stored.find(probe{shapeOf(Member, userOnly), &noName, &s.user, &noName}); member.found() {
			s.group = member.record().value()
		}
	}
}

func (s *search) first(p *Policy, kind Kind) hit {
	table, among := p.tables[kind], p.scopes[kind]
	if among&addressScopes != 0 && s.address.IsValid() {
		if h := s.firstByAddress(p, kind); h.found() {
			return h
		}
	}
	if among&userScopes != 0 && !table.mayName(s.user.hash) {
		among &^= userScopes
	}
	var group name
	if among&groupScopes != 0 && len(s.group) > 0 {
		group = nameOf(s.group)
	} else {
		among &^= groupScopes
	}
	for among &^= addressScopes | 1<<everyone; among != 0; among &= among - 1 {
		scope := scope(bits.TrailingZeros8(uint8(among)))
		key := probe{shapeOf(kind, scope), &p.name, &noName, &noName}
		if userScopes.has(scope) {
			key.subject = &s.user
		} else if groupScopes.has(scope) {
			key.subject = &group
		}
		if serviceScopes.has(scope) {
			key.service = &s.service
		}
		if h := table.find(key); h.found() {
			return h
		}
	}
	return p.catchAll[kind]
}

// firstByAddress tries the longest range first, and for each range the rule with a service first.
func (s *search) firstByAddress(p *Policy, kind Kind) hit {
	table, sizes := p.tables[kind], p.sizes6
	if s.address.Addr().Is4() {
		sizes = p.sizes4
	}
	var room [17]byte
	for _, size := range sizes {
		encoded, _ := netip.PrefixFrom(s.address.Addr(), size).Masked().AppendBinary(room[:0]) // never fails
		subject := nameOf(encoded)
		if size > s.address.Bits() || !table.mayName(subject.hash) {
			continue
		}
		if h := table.find(probe{shapeOf(kind, addressService), &p.name, &subject, &s.service}); h.found() {
			return h
		}
		if h := table.find(probe{shapeOf(kind, addressOnly), &p.name, &subject, &noName}); h.found() {
			return h
		}
	}
	return hit{}
}

// rank is lower for the rule that wins, of two that match one call.
func rank(h hit) int {
	if !h.found() {
		return int(scopes)
	}
	scope := h.record().shape().scope()
	if addressScopes.has(scope) {
		return int(scope) - 2*h.record().address().Bits()
	}
	return int(scope)
}
