package rules

import (
	"cmp"
	"slices"

	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

const maxSiblings = 16

// windows sums up the sliding windows that some rules record hits in.
type windows struct {
	distinct []usedWindow // the shortest, in order
	scopes   scopeSet     // of those rules
}

type usedWindow struct {
	limit.Limit          // with only WindowMs and Calls
	scopes      scopeSet // of the rules that have it
}

func (w *windows) addRule(s scope, limits []limit.Limit) {
	for _, l := range limits {
		if l.Kind == limit.Window && l.Max > 0 {
			w.scopes |= 1 << s
			w.insert(usedWindow{limit.Limit{WindowMs: l.WindowMs, Calls: l.Calls}, 1 << s})
		}
	}
}

func (w *windows) addAll(o windows) {
	w.scopes |= o.scopes
	for _, l := range o.distinct {
		w.insert(l)
	}
}

func (w *windows) insert(l usedWindow) {
	at, known := slices.BinarySearchFunc(w.distinct, l, func(a, b usedWindow) int {
		return cmp.Or(cmp.Compare(a.WindowMs, b.WindowMs), compareBool(a.Calls, b.Calls))
	})
	if known {
		w.distinct[at].scopes |= l.scopes
	} else if at < maxSiblings {
		w.distinct = slices.Insert(w.distinct[:min(len(w.distinct), maxSiblings-1)], at, l)
	}
}

func (w *windows) of(scopes scopeSet) (limits []limit.Limit) {
	for _, l := range w.distinct {
		if l.scopes&scopes != 0 {
			limits = append(limits, l.Limit)
		}
	}
	return limits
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

func (p *Policy) isOpen(h hit) bool {
	return h.found() && p.Per.openScopes().has(h.record().shape().scope())
}

// Siblings returns the sliding windows that other rules may give the count of a call, whose Match is Open or not. A count
// that has one of them has not seen a change of rules. Only WindowMs and Calls are set.
func (p *Policy) Siblings(open bool) []limit.Limit {
	if open {
		return p.allWindows
	}
	return p.openWindows // any other rule that matches the count's calls matches all of them, and loses to this one
}
