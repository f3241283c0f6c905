package rules

import (
	"fmt"
	"iter"
	"net/netip"
	"slices"

	"github.com/ringlimit/ringlimit/node/rules/attr"
)

// calls stands for those that meet some conditions. It serves the checks that compare rules with each other.
type calls struct {
	address netip.Prefix
	values  attr.List // as in a rule's With, which may pass its bound
}

// callsOf returns those that a rule matches.
func (p *Policy) callsOf(k Key) calls {
	c := calls{k.Address, k.With}
	for _, field := range [...][2]string{{p.attributeOf(ruleUser), k.User}, {attr.Group, k.Group}, {attr.Service, k.Service}} {
		if name, value := field[0], field[1]; value != "" {
			c.values = c.values.Put(name, value)
		}
	}
	return c
}

// only leaves out the conditions on other attributes than some.
func (c calls) only(keep func(attribute string) bool) calls {
	if !keep(attr.Address) && !keep(attr.Subnet) {
		c.address = netip.Prefix{}
	}
	for name := range c.values.All() {
		if !keep(name) {
			c.values = c.values.Without(name)
		}
	}
	return c
}

// and returns the calls that are among both, if there are any.
func (c calls) and(o calls) (both calls, some bool) {
	if c.address.IsValid() && o.address.IsValid() && !c.address.Overlaps(o.address) {
		return c, false
	}
	if o.address.Bits() > c.address.Bits() {
		c.address = o.address
	}
	for name, theirs := range o.values.All() {
		switch ours := c.values.Get(name); {
		case ours == "" || accepts(ours, example(theirs)):
			c.values = c.values.Put(name, theirs)
		case !accepts(theirs, example(ours)):
			return c, false
		}
	}
	return c, true
}

// example returns a value that meets a condition, and no closer one that a person would write.
func example(want string) []byte {
	if isPrefix(want) {
		return append([]byte(want[:len(want)-1]), 0)
	}
	return []byte(want)
}

// winner returns the enforced rule for the plainest of some calls.
func (p *Policy) winner(c calls) found {
	q := Query{Call: attr.Call{Address: c.address.Addr()}}
	for name, want := range c.values.All() {
		q.Put([]byte(name), example(want))
	}
	var s search
	s.run(p, &q)
	return s.best[Enforced]
}

// maxOverlaps bounds the notes of one policy.
const maxOverlaps = 20

// Overlaps notes pairs of rules with different limits that match one call, where the winner is the one whose attribute
// comes first in the alphabet, or which says `user` where the other says the same in `with`.
func (s *Set) Overlaps() (notes []string) {
	for _, p := range s.policies {
		var own []string
		for winner, loser := range p.overlaps() {
			if len(own) == maxOverlaps {
				own = append(own, "policy "+p.String()+" has more such rules")
				break
			}
			own = append(own, fmt.Sprintf("[%s] beats [%s] %s", winner.Key, loser.Key, p.whyWins(winner.Key, loser.Key)))
		}
		notes = append(notes, own...)
	}
	return notes
}

func (p *Policy) whyWins(winner, loser Key) string {
	if p.callsOf(winner) == p.callsOf(loser) {
		return "for all its calls; remove one of them"
	}
	return "only by the alphabet; add a rule that names the attributes of both"
}

func (p *Policy) overlaps() iter.Seq2[Entry, Entry] {
	return func(yield func(winner, loser Entry) bool) {
		for i, a := range p.particular {
			for _, b := range p.particular[i+1:] {
				if a.kind == Enforced && b.kind == Enforced && p.onlyAlphabet(a, b) && !p.join(a, b, yield) {
					return
				}
			}
		}
	}
}

// onlyAlphabet reports whether a pattern would lose to a worse one if their attributes had other names, or is no closer.
func (p *Policy) onlyAlphabet(better, worse *pattern) bool {
	first := p.firstDifference(better, worse)
	return first == "" || p.rankOf(first) == otherRank && slices.ContainsFunc(worse.terms, func(t term) bool {
		return p.rankOf(t.name) == otherRank && t.closeness > better.closeness(t.name)
	})
}

// join yields the rules of two patterns that both match a call which the first decides.
func (p *Policy) join(better, worse *pattern, yield func(winner, loser Entry) bool) (more bool) {
	exactInBoth := func(name string) bool { return better.closeness(name) == exact && worse.closeness(name) == exact }
	losers := map[calls][]Entry{}
	for _, e := range p.rulesLike(worse) {
		common := p.callsOf(e.Key).only(exactInBoth)
		losers[common] = append(losers[common], e)
	}
	for _, winner := range p.rulesLike(better) {
		matched := p.callsOf(winner.Key)
		for _, loser := range losers[matched.only(exactInBoth)] {
			if winner.Weight == loser.Weight && slices.Equal(winner.Limits, loser.Limits) {
				continue
			}
			if both, some := matched.and(p.callsOf(loser.Key)); some && p.winner(both).pattern == better && !yield(winner, loser) {
				return false
			}
		}
	}
	return true
}

// rulesLike returns the rules of a pattern, in order.
func (p *Policy) rulesLike(t *pattern) (all []Entry) {
	for h := range p.tables[t.kind].rulesOf(p.Name, t.kind) {
		if r := h.record(); r.shape() == t.shape && string(appendPattern(make([]byte, 0, 64), r)) == t.text {
			all = append(all, h.entry())
		}
	}
	slices.SortFunc(all, func(a, b Entry) int { return a.Compare(b.Key) })
	return all
}
