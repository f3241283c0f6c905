package rules

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"

	"github.com/ringlimit/ringlimit/node/rules/attr"
)

// MaxWeight bounds a tenant's weight.
const MaxWeight = 10_000

var errWeight = fmt.Errorf("a weight is a whole number from 1 to %d", MaxWeight)

// ParseWeight reads that of a rule.
func ParseWeight(text string) (int, error) {
	weight, err := strconv.Atoi(text)
	if err != nil || weight < 1 || weight > MaxWeight {
		return 0, errWeight
	}
	return weight, nil
}

func (e Entry) checkWeight() error {
	switch {
	case e.Weight < 0 || e.Weight > MaxWeight:
		return errWeight
	case e.Weight != 0 && len(e.Limits) == 0:
		return errors.New("a rule with no limit has nothing to share, so it can have no weight")
	}
	return nil
}

func (e Entry) checkFair() error {
	switch {
	case e.Fair == "":
		return nil
	case e.Global:
		return errors.New("a fair policy cannot be global")
	case e.Per.Has(e.Fair):
		return fmt.Errorf("each %s has a count of its own, so there is nothing to share; take it out of per", e.Fair)
	case len(e.Per.Names()) == attr.MaxPer:
		return fmt.Errorf("per takes at most %d attributes in a fair policy", attr.MaxPer-1)
	}
	return checkAttribute(e.Fair)
}

// Check says why the changes would make a fair policy fail checkShares. One that fails already can be mended in steps.
// It reads all the policy's rules, so it is for the end of a draft.
func (d *Draft) Check() error {
	touched := map[string]bool{}
	for _, e := range d.written {
		// A new policy starts without the rules that a split may have left.
		exists := e.Policy == "" || d.table.usage(e.Policy).definition != nil
		if e.Kind == Enforced && d.table.Definition(e.Policy).Fair != "" || e.Fair != "" && exists {
			touched[e.Policy] = true
		}
	}
	if len(touched) == 0 {
		return nil
	}
	next, _ := d.table.With(d.Change())
	for policy := range touched {
		if err := next.checkShares(policy); err != nil && d.table.checkShares(policy) == nil {
			return inPolicy(policy, err)
		}
	}
	return nil
}

// A share is the rules of a fair policy that have the same limits, and the same conditions on the attributes of its Per.
type share struct {
	counts calls
	limits string
}

// checkShares says why the rules that reach some count of a fair policy do not all have the same limits. A rule that is
// unlimited, or denies every call, reaches none.
func (t *Table) checkShares(policy string) error {
	if t.Definition(policy).Fair == "" || t.hasOneListOfLimits(policy) {
		return nil
	}
	p := NewSet(t, new(Table)).Policy(policy)
	if p == nil {
		return ErrTooManyPolicies
	}
	shares, members := p.shares()
	for i, a := range shares {
		for _, b := range shares[i+1:] {
			counts, some := a.counts.and(b.counts)
			if !some || a.limits == b.limits {
				continue
			}
			if one, other := p.reaching(counts, a, members[a]), p.reaching(counts, b, members[b]); one.found() && other.found() {
				return fmt.Errorf("rules that reach one count of a fair policy can differ only in weight, but there are [%s] and [%s]",
					one.entry(), other.entry())
			}
		}
	}
	return nil
}

// hasOneListOfLimits spares a policy with a weight for each of many tenants the comparing of their rules.
func (t *Table) hasOneListOfLimits(policy string) bool {
	var first []byte
	for h := range t.rulesOf(policy, Enforced) {
		if text := h.record().limitsText(); len(first) == 0 {
			first = text
		} else if len(text) > 0 && !bytes.Equal(text, first) {
			return false
		}
	}
	return true
}

// shares lists those of the policy, and the calls that each of their rules matches.
func (p *Policy) shares() (shares []share, members map[share][]calls) {
	members = map[share][]calls{}
	for h := range p.tables[Enforced].rulesOf(p.Name, Enforced) {
		if len(h.limits()) == 0 || deniesAll(h.limits()) {
			continue
		}
		matched := p.callsOf(h.record().key())
		s := share{matched.only(p.Per.Has), string(h.record().limitsText())}
		if members[s] == nil {
			shares = append(shares, s)
		}
		members[s] = append(members[s], matched)
	}
	return shares, members
}

// reaching returns a rule with a share's limits that decides some call of some counts.
func (p *Policy) reaching(counts calls, s share, members []calls) found {
	for _, matched := range members {
		both, _ := matched.and(counts)
		if f := p.winner(both); f.found() && string(f.record().limitsText()) == s.limits {
			return f
		}
	}
	return found{}
}
