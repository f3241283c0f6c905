package rules

import (
	"sync/atomic"

	"github.com/zeebo/xxh3"

	"github.com/ringlimit/ringlimit/node/rules/attr"
)

// answers are those of every policy to the usual call, whose caller no rule singles out. They depend on its service and
// its group alone, so a Set works them out at the first such call.
type answers struct {
	service, group string
	matches        []Match // by the policy's place in the Set
}

// A memo holds the answers for the first services and groups to be seen. Once their places are taken, others are
// searched for at each call, so made-up names cost no memory.
type memo [memoPlaces]atomic.Pointer[answers]

const (
	memoPlaces = 2048
	memoTries  = 4
)

// mayBeParticular is false if no rule but a general one can match a call, and its own group is the one that counts.
func (p *Policy) mayBeParticular(q *Query) bool {
	switch {
	case p.needsWith, p.needsAddress && q.From().IsValid():
		return true
	case !p.needsUser, q.Hint.unnamed && !p.usesAccount(q) && !p.overridesUsers:
		return false
	}
	hash := p.userOf(q).hash
	return p.tables[Enforced].mayName(hash) || p.overridesUsers && p.tables[Override].mayName(hash)
}

func (p *Policy) matchGeneral(q *Query, group []byte, m *Match) {
	if p.constant != nil {
		*m = *p.constant
		return
	}
	if q.Hint.memoPlace == 0 {
		q.Hint.memoPlace = uint16(xxh3.Hash(q.Service)) // where the answers for no group most likely are
	}
	a := p.set.memo[q.Hint.memoPlace%memoPlaces].Load()
	if a == nil || a.service != string(q.Service) || p.needsGroup && a.group != string(group) {
		a = p.set.answersFor(q, group)
	}
	if a == nil {
		p.searchGeneral(q.Service, group, m)
	} else {
		*m = a.matches[p.place]
	}
}

func (p *Policy) searchGeneral(service, group []byte, m *Match) {
	s := search{policy: p, call: &noCall, service: nameOf(service), group: group}
	s.try(p.general)
	s.fill(m)
}

var noCall attr.Call

// answersFor returns nil if the memo has no room for them.
func (s *Set) answersFor(q *Query, group []byte) *answers {
	hash := xxh3.Hash(q.Service)
	if len(group) > 0 {
		if h := xxh3.Hash(group); s.needsGroup && (s.Stored.mayName(h) || s.Overrides.mayName(h)) {
			hash += h >> 32
		} else {
			group = nil // no rule names it
		}
	}
	for try := range uint16(memoTries) {
		place := (uint16(hash) + try) % memoPlaces
		a := s.memo[place].Load()
		if a == nil {
			s.memo[place].CompareAndSwap(nil, s.answer(q.Service, group))
			a = s.memo[place].Load()
		}
		if a.service == string(q.Service) && a.group == string(group) {
			q.Hint.memoPlace = place
			return a
		}
	}
	return nil
}

func (s *Set) answer(service, group []byte) *answers {
	a := &answers{string(service), string(group), make([]Match, len(s.policies))}
	for i, p := range s.policies {
		p.searchGeneral(service, group, &a.matches[i])
	}
	return a
}
