package rules

import (
	"cmp"
	"slices"

	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

const maxSiblings = 16

// windows sums up the sliding windows that some rules record hits in.
type windows struct {
	scopes   scopeSet      // of those rules
	distinct []limit.Limit // with only WindowMs and Calls; the shortest, in order
}

func (w *windows) addRule(s scope, limits []limit.Limit) {
	for _, l := range limits {
		if l.Kind == limit.Window && l.Max > 0 {
			w.scopes |= 1 << s
			w.insert(limit.Limit{WindowMs: l.WindowMs, Calls: l.Calls})
		}
	}
}

func (w *windows) addAll(o windows) {
	w.scopes |= o.scopes
	for _, l := range o.distinct {
		w.insert(l)
	}
}

func (w *windows) insert(l limit.Limit) {
	at, known := slices.BinarySearchFunc(w.distinct, l, func(a, b limit.Limit) int {
		return cmp.Or(cmp.Compare(a.WindowMs, b.WindowMs), compareBool(a.Calls, b.Calls))
	})
	if !known && at < maxSiblings {
		w.distinct = slices.Insert(w.distinct[:min(len(w.distinct), maxSiblings-1)], at, l)
	}
}

// openScopes are those whose rules can match some of the calls that share a count, and not others.
func (p Per) openScopes() (open scopeSet) {
	if !p.Service {
		open |= serviceScopes
	}
	if p.Subject != User && p.Subject != Account {
		open |= userScopes | groupScopes
	}
	if p.Subject != Address {
		open |= addressScopes
	}
	return open
}

// Siblings returns the policy's sliding windows if one count can be reached under several rules, or else nil. A count
// that meets another of them has then not seen a change of rules. Only WindowMs and Calls are set.
func (p *Policy) Siblings() []limit.Limit { return p.siblings }
