package rules

import (
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// A Reach says which of the calls that share a count a rule covers. In a policy per account, a rule for one service
// covers only some. A count may take over another's hits only if they are those of the same calls.
type Reach struct {
	Cover  uint32 // stands for those calls; 0 for all
	Narrow bool   // the policy's windows do not all cover just those calls
}

// A rule's cover is the sum of the hashes of its conditions, less those that are the same for all the calls of a count.
// A commonCover sums up the covers of the rules that have windows. They are all the same if sum is rules times one.
type commonCover struct{ rules, sum int64 }

func coverOf(name string, value []byte) int64 {
	return int64(xxh3.HashSeed(value, xxh3.HashString(name)))
}

func (u *usage) addCovers(r record, limits []limit.Limit, sign int64) {
	if slices.ContainsFunc(limits, func(l limit.Limit) bool { return l.Slides() && l.Max > 0 }) {
		u.add(trait{hasWindow, r.kind(), ""}, sign)
		for name, value := range r.terms() {
			u.add(trait{sumOfCovers, r.kind(), strings.Clone(name)}, sign*coverOf(name, value))
		}
	}
}

func (p *Policy) commonCover(u *usage, kind Kind) commonCover {
	if p.Name == "" {
		return commonCover{rules: 1} // the built-in default covers every call
	}
	common := commonCover{rules: max(u.traits[trait{hasWindow, kind, ""}], 1)}
	for _, name := range u.names(sumOfCovers, kind) {
		if p.varies(name) {
			common.sum += u.traits[trait{sumOfCovers, kind, name}]
		}
	}
	return common
}

// varies reports whether the calls of one count can differ in a term, and so get different limits.
// A caller's group and stored attributes are taken to stay the same.
func (p *Policy) varies(term string) bool {
	name := p.attributeOf(term)
	ofCaller := name == attr.Group || slices.Contains(p.set.stored, name)
	return p.Fair == "" && !p.Per.Has(name) && (!ofCaller || !p.byAccount && !p.Per.Has(attr.User))
}

// reach compares a rule, or the lack of one, with the policy's others of a kind.
func (p *Policy) reach(f found, among Kind) Reach {
	var own int64
	if f.found() && len(f.pattern.varying) > 0 {
		for name, value := range f.record().terms() {
			if slices.Contains(f.pattern.varying, name) {
				own += coverOf(name, value)
			}
		}
	}
	return Reach{Cover: uint32(own), Narrow: own*p.covers[among].rules != p.covers[among].sum}
}
