package client

import (
	"hash/maphash"
	"math/bits"
	"slices"

	"github.com/elastic/go-freelru"

	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

const (
	maxUsersSeen    = 64 << 10
	maxServicesSeen = 4 << 10
	// maxLead is the number of users who must show a new limit before it replaces a long-standing one.
	maxLead = 8
)

// unseenLimits apply to a service that the store has never answered for. They are the store's own default.
var unseenLimits = []limit.Limit{{Max: 100, WindowMs: 10_000}}

// limitsSeen remembers the limits that the store reported. A reply shows only the one that binds most, so a user's
// windows are gathered over time. Its lists are never changed in place, and so are shared; an empty one is unlimited.
type limitsSeen struct {
	seed      maphash.Seed
	byUser    *freelru.LRU[uint64, []limit.Limit]
	byService *freelru.LRU[uint64, usual]
}

// usual is the limit of most of a service's users, by a running majority vote, for those who have not been seen.
// The last one seen would not do: it might be a premium user's.
type usual struct {
	limits []limit.Limit // one
	lead   int
}

func newLimitsSeen() *limitsSeen {
	return &limitsSeen{
		seed: maphash.MakeSeed(), byUser: newCache[[]limit.Limit](maxUsersSeen), byService: newCache[usual](maxServicesSeen),
	}
}

// newCache's keys are seeded hashes, so its memory does not depend on the length of names.
func newCache[V any](capacity uint32) *freelru.LRU[uint64, V] {
	cache, err := freelru.New[uint64, V](capacity, func(key uint64) uint32 { return uint32(key) })
	if err != nil {
		panic(err)
	}
	return cache
}

// ruleKey hashes all that picks a pair's limits but for its user.
func (p *pair) ruleKey(seed maphash.Seed) uint64 {
	key := maphash.Comparable(seed, [2]string{p.service, p.group})
	for _, limit := range p.limits {
		key = bits.RotateLeft64(key, 1) ^ maphash.Comparable(seed, limit)
	}
	return key
}

func (s *limitsSeen) keys(p *pair) (user, service uint64) {
	service = p.ruleKey(s.seed)
	return service ^ maphash.String(s.seed, p.user), service
}

// of gives the best guess at a pair's limits.
func (s *limitsSeen) of(p *pair) []limit.Limit {
	user, service := s.keys(p)
	if limits, ok := s.byUser.Get(user); ok {
		return limits
	}
	if len(p.limits) > 0 {
		return p.limits
	}
	if u, ok := s.byService.Get(service); ok {
		return u.limits
	}
	return unseenLimits
}

// learn takes in a reply, and returns the pair's limits.
func (s *limitsSeen) learn(p *pair, reply *Result) []limit.Limit {
	user, service := s.keys(p)
	if reply.Limit == Unlimited {
		s.byUser.Add(user, nil)
		return nil
	}
	seen := limit.Limit{Max: reply.Limit, WindowMs: uint32(reply.Window.Milliseconds())}
	limits, _ := s.byUser.Get(user)
	if slices.Contains(limits, seen) {
		return limits
	}
	if len(limits) == 0 {
		limits = p.limits
	}
	switch {
	case len(limits) == 0:
		limits = s.vote(service, seen)
	case !slices.Contains(limits, seen):
		s.vote(service, seen)
		others := withoutWindow(limits, seen.WindowMs)
		limits = limit.Normalize(append(others[:min(len(others), limit.MaxWindows-1)], seen))
	}
	s.byUser.Add(user, limits)
	return limits
}

// vote counts one more user with this limit, and returns it as a list.
func (s *limitsSeen) vote(service uint64, seen limit.Limit) []limit.Limit {
	u, _ := s.byService.Get(service)
	if u.lead > 0 && u.limits[0] == seen {
		if u.lead < maxLead {
			s.byService.Add(service, usual{u.limits, u.lead + 1})
		}
		return u.limits
	}
	own := []limit.Limit{seen}
	switch {
	case seen.Max == 0: // a ban on one user says nothing of the others
	case u.lead > 0:
		s.byService.Add(service, usual{u.limits, u.lead - 1})
	default:
		s.byService.Add(service, usual{own, 1})
	}
	return own
}

// forget drops a learned window. Those that the caller passed stay.
func (s *limitsSeen) forget(p *pair, windowMs uint32) {
	user, _ := s.keys(p)
	if !slices.ContainsFunc(p.limits, func(l limit.Limit) bool { return l.WindowMs == windowMs }) {
		limits, _ := s.byUser.Get(user)
		s.byUser.Add(user, withoutWindow(limits, windowMs))
	}
}

func withoutWindow(limits []limit.Limit, windowMs uint32) []limit.Limit {
	return slices.DeleteFunc(slices.Clone(limits), func(l limit.Limit) bool { return l.WindowMs == windowMs })
}
