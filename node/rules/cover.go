package rules

import (
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// A Reach says which of the calls that share a count a rule covers. In a policy per account, a rule for one service
// covers only some. A count may take over another's hits only if they are those of the same calls.
type Reach struct {
	Cover  uint32 // stands for those calls; 0 for all
	Narrow bool   // the policy's windows do not all cover just those calls
}

// A cover has a hash of each thing that a rule can name, or 0 where it names none.
type cover [3]uint32

// The places of a cover.
const (
	byService = iota
	byName    // of a user or a group
	byAddress
)

// varies stands in the common cover of some rules for what they differ in.
const varies = 1

func coverOf(r record) (c cover) {
	scope := r.shape().scope()
	hash := func(name []byte, seed uint64) uint32 { return uint32(xxh3.HashSeed(name, seed)) | 2 }
	if serviceScopes.has(scope) {
		c[byService] = hash(r.service(), 0)
	}
	switch {
	case addressScopes.has(scope):
		c[byAddress] = hash(r.subject(), 1)
	case userScopes.has(scope):
		c[byName] = hash(r.subject(), 2)
	case groupScopes.has(scope):
		c[byName] = hash(r.subject(), 3)
	}
	return c
}

// open leaves out what is the same for all the calls that share a count.
func (c cover) open(per Per) cover {
	if per.Service {
		c[byService] = 0
	}
	switch per.Subject {
	case User, Account:
		c[byName] = 0
	case Address:
		c[byAddress] = 0
	}
	return c
}

// A commonCover sums up those of the rules that have windows.
type commonCover struct {
	cover
	any bool
}

func (c *commonCover) add(o commonCover) {
	if !c.any {
		*c = o
	}
	for i := range c.cover {
		if o.any && c.cover[i] != o.cover[i] {
			c.cover[i] = varies
		}
	}
}

func (c *commonCover) addRule(r record, limits []limit.Limit) {
	if slices.ContainsFunc(limits, func(l limit.Limit) bool { return l.Kind == limit.Window && l.Max > 0 }) {
		c.add(commonCover{coverOf(r), true})
	}
}

// reach compares a rule with the policy's others of a kind. The default policy always has one for every call.
func (p *Policy) reach(h hit, among Kind) Reach {
	var own, common cover
	if h.found() {
		own = coverOf(h.record()).open(p.Per)
	}
	if p.Name != "" {
		common = p.covers[among].open(p.Per)
	}
	return Reach{Cover: own[byService] ^ own[byName] ^ own[byAddress], Narrow: own != common}
}
