package rules

import (
	"math/bits"
	"sync/atomic"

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
	a := p.set.memo[q.Hint.memoPlace%memoPlaces].Load()
	if a == nil || a.service != string(q.Service) || p.needsGroup && a.group != string(group) {
		a, q.Hint.memoPlace = p.set.answersFor(q.Service, group)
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

// answersFor returns them with their place, or nil if the memo has no room for them.
func (s *Set) answersFor(service, group []byte) (*answers, uint16) {
	hash := nameOf(group).hash
	if len(group) > 0 && (!s.needsGroup || !s.Stored.mayName(hash) && !s.Overrides.mayName(hash)) {
		group, hash = nil, 0
	}
	hash = bits.RotateLeft64(hash, 13) ^ nameOf(service).hash
	for try := range uint16(memoTries) {
		place := (uint16(hash) + try) % memoPlaces
		a := s.memo[place].Load()
		if a == nil {
			s.memo[place].CompareAndSwap(nil, s.answer(service, group))
			a = s.memo[place].Load()
		}
		if a.service == string(service) && a.group == string(group) {
			return a, place
		}
	}
	return nil, 0
}

func (s *Set) answer(service, group []byte) *answers {
	a := &answers{string(service), string(group), make([]Match, len(s.policies))}
	for i, p := range s.policies {
		p.searchGeneral(service, group, &a.matches[i])
	}
	return a
}
