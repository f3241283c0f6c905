package rules

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// A Query is what a call says about one pair. Its Group yields to a stored membership.
type Query struct {
	attr.Call
	Hint Hint // must be zero for a new User, and after a Warmer or Apply for a new Set
}

// A Hint spares look-ups the work that a Warmer or an earlier look-up has done.
type Hint struct {
	userHash       uint64
	memoPlace      uint16 // of the answers that were last used
	unnamed        bool   // no stored entry names the user
	accountProfile bool   // a profile has named the account
}

func (q *Query) userHash() uint64 {
	if q.Hint.userHash == 0 {
		q.Hint.userHash = nameOf(q.User).hash
	}
	return q.Hint.userHash
}

// A Match is what one policy says about a call. Its lists are the table's own, so do not change them.
type Match struct {
	Limits []limit.Limit // none means unlimited
	Shadow []limit.Limit // on trial; there may be some even if nothing is Found
	Lifted []limit.Limit // those of the rule that an override replaces
	Prices []limit.Price // of the call's units, if the policy has prices

	Found    bool // the policy has a rule or an override for the call; the default policy always has
	Override bool // Limits are an override's, which beats a caller's LIMIT
	Blocked  bool // Limits are an address rule's and one of them is 0, which also beats a caller's LIMIT
	Weight   int  // of the call's tenant, and at least 1, if the policy is fair

	Reach
	ShadowReach Reach
	UntilMs     int64 // of an override

	pattern *pattern // of the enforced rule
}

var defaultLimits = []limit.Limit{Default}

// Lookup finds the policy's limits for a call to which Set.Apply has given its profiles. It allocates only for a
// set's first call of a service and group.
func (p *Policy) Lookup(q *Query, m *Match) {
	switch {
	case !p.Per.Reaches(&q.Call):
		*m = Match{}
	case p.needsCaller && p.mayBeParticular(q):
		p.match(q, m)
	default:
		p.matchGeneral(q, q.Group, m)
	}
	if len(p.prices) > 0 {
		m.Prices = p.priceRow(q).Prices
	}
}

func (p *Policy) match(q *Query, m *Match) {
	var s search
	s.begin(p, q)
	if !s.try(p.particular) {
		p.matchGeneral(q, s.group, m)
		return
	}
	s.try(p.general)
	s.fill(m)
}

// Give makes a pair's limits the match's.
func (m *Match) Give(p *limit.Pair) {
	p.Limits, p.ByRule, p.Cover, p.Narrow = m.Limits, true, m.Cover, m.Narrow
}

func deniesAll(limits []limit.Limit) bool {
	return slices.ContainsFunc(limits, func(l limit.Limit) bool { return l.Max == 0 && !l.Soft })
}

// A search finds the best rule of each kind that matches one call in one policy.
type search struct {
	policy        *Policy
	call          *attr.Call
	user, service name // the user is whom a rule's User is compared with
	group         []byte
	address       netip.Prefix
	best          [ruleKinds]found
}

// found is a rule, or the lack of one.
type found struct {
	hit
	pattern *pattern
}

func (f found) beats(t *pattern) bool { return f.found() && f.pattern.place < t.place }

// begin works out only what the policy's rules could match.
func (s *search) begin(p *Policy, q *Query) {
	s.policy, s.call, s.group = p, &q.Call, q.Group
	if p.needsUser {
		s.user = p.userOf(q)
	}
	if p.needsMember {
		s.group = p.groupOf(&s.user, q)
	}
	if p.needsAddress {
		s.address = q.From()
	}
}

// try looks for a rule of each pattern that could beat the best so far, and reports whether it found any.
func (s *search) try(patterns []*pattern) (some bool) {
	for _, t := range patterns {
		if s.best[t.kind].beats(t) || t.kind == Shadow && s.best[Enforced].beats(t) {
			continue
		}
		if h := s.find(t); h.found() {
			s.best[t.kind], some = found{h, t}, true
		}
	}
	if shadow := s.best[Shadow]; shadow.found() && s.best[Enforced].beats(shadow.pattern) {
		s.best[Shadow] = found{}
	}
	return some
}

// find returns the rule of a pattern that matches the call.
func (s *search) find(t *pattern) hit {
	var subject name
	var room [17]byte
	switch t.subject {
	case attr.User:
		subject = s.user
	case attr.Group:
		subject = nameOf(s.group)
	case attr.Address:
		if s.address.Bits() < t.bits || s.address.Addr().Is4() != t.is4 {
			return hit{}
		}
		encoded, _ := netip.PrefixFrom(s.address.Addr(), t.bits).Masked().AppendBinary(room[:0]) // never fails
		subject = nameOf(encoded)
	}
	switch {
	case t.subject != "" && len(subject.text) == 0:
		return hit{}
	case t.with != nil:
		return s.findWith(t, subject.text)
	}
	return s.findSubject(t, &subject)
}

func (s *search) findWith(t *pattern, subject []byte) hit {
	var room [maxWithBytes + attr.MaxNameBytes + 4]byte // a name and its lengths may pass the bound
	key := attr.AppendAttr(room[:0], "", subject)
	for _, term := range t.with {
		value, star := s.group, ""
		if term.name != attr.Group {
			value = s.call.Get(term.name)
		}
		switch prefixBytes := term.closeness - 1; {
		case len(value) == 0, term.closeness == exact && isPrefix(value):
			return hit{}
		case term.closeness != exact:
			value, star = value[:min(prefixBytes, len(value))], "*"
		}
		size := len(value) + len(star)
		if len(key)+size > maxWithBytes || term.closeness != exact && size != term.closeness {
			return hit{}
		}
		key = append(append(attr.AppendHead(key, term.name, size), value...), star...)
	}
	whole := nameOf(key)
	return s.findSubject(t, &whole)
}

func (s *search) findSubject(t *pattern, subject *name) hit {
	table, service := s.policy.tables[t.kind], &noName
	if len(subject.text) > 0 && !table.mayName(subject.hash) {
		return hit{}
	}
	if t.service {
		if s.service.text == nil {
			s.service = nameOf(s.call.Service)
		}
		service = &s.service
	}
	return table.find(probe{t.shape, &s.policy.name, subject, service})
}

func (s *search) fill(m *Match) {
	p, rule := s.policy, s.best[Enforced]
	*m = Match{Reach: p.reach(rule, Enforced), pattern: rule.pattern}
	if rule.found() {
		m.Limits, m.Found = rule.limits(), true
		m.Blocked = s.address.IsValid() && rule.pattern.subject == attr.Address && deniesAll(m.Limits)
	} else if p.Name == "" {
		m.Limits, m.Found = defaultLimits, true
	}
	if shadow := s.best[Shadow]; shadow.found() {
		m.Shadow, m.ShadowReach = shadow.limits(), p.reach(shadow, Shadow)
	}
	if override := s.best[Override]; override.found() {
		m.Limits, m.Lifted, m.UntilMs = override.limits(), m.Limits, override.record().untilMs()
		m.Found, m.Override, m.Blocked = true, true, false
		m.Narrow = m.Narrow || p.reach(override, Enforced).Narrow
	}
	if p.Fair != "" {
		m.Weight = cmp.Or(s.best[Override].weight(), rule.weight(), 1)
	}
}

func (f found) weight() int {
	if !f.found() {
		return 0
	}
	return f.record().weight()
}
