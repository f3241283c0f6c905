package laws

import (
	"slices"
	"strings"

	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// units are those of named costs.
var units = [...]string{"input", "output"}

// named has a cost for each unit, or unnamed.
type named [len(units)]int64

var noneNamed = named{unnamed, unnamed}

func (n named) words() (text string) {
	for i, unit := range units {
		text += when(n[i] != unnamed, "COST", unit, n[i])
	}
	return text
}

// Every policy with prices has these, which are the example's.
const priceWords = "PRICE input=0.15~output=0.6~with~model=small-* PRICE input=3~output=15"

func priceOf(p pair) int64 {
	hundredths := named{300, 1500}
	if strings.HasPrefix(p.model, "small-") {
		hundredths = named{15, 60}
	}
	return (max(p.named[0], 0)*hundredths[0] + max(p.named[1], 0)*hundredths[1] + 99) / 100
}

// amountOf is what a pair costs one of the policy's limits.
func (p *policy) amountOf(l limit.Limit, of pair) int64 {
	switch unit := slices.Index(units[:], l.Unit.String()); {
	case l.Kind == limit.Concurrent:
		return 1
	case l.Calls:
		return of.calls
	case unit >= 0:
		return max(of.named[unit], 0)
	case p.isPriced(of) && of.named != noneNamed:
		return priceOf(of)
	}
	return of.cost
}

// isPriced leaves out a caller's own LIMIT.
func (p *policy) isPriced(of pair) bool { return p.priced && (p.name != "default" || of.limit == "") }

// needs is how much must remain of a limit for a pair to pass.
func (p *policy) needs(l limit.Limit, of pair) int64 {
	isLoneZero := of.cost == 0 && of.named == noneNamed
	if !isLoneZero && (l.Unit != limit.Unit{} || p.isPriced(of)) {
		return max(p.amountOf(l, of), 1)
	}
	return p.amountOf(l, of)
}

// settledBy returns the pair with the costs that a SETTLE leaves it.
func (p pair) settledBy(s pair) pair {
	if s.cost == 0 {
		p.calls, p.named = 0, noneNamed
	}
	set := func(cost *int64, to int64) {
		if to != unnamed {
			*cost = to
		}
	}
	set(&p.cost, s.cost)
	set(&p.calls, s.calls)
	for i := range units {
		set(&p.named[i], s.named[i])
	}
	return p
}
