package client

import (
	"maps"
	"slices"
	"strings"

	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// PlainCost is the name that the cost without a unit has among [Costs].
const PlainCost = "cost"

// Costs are amounts by their units' names.
type Costs map[string]int64

// Option gives a pair each of the costs, as [CostOf] does.
func (c Costs) Option() Option {
	o, err := c.outcome()
	if err != nil {
		return failing(err)
	}
	return func(r *request) {
		r.units = r.units.merged(o.units)
		if o.cost != keep {
			r.cost = uint32(o.cost)
		}
	}
}

func (c Costs) outcome() (outcome, error) {
	o := asCharged
	for _, written := range slices.Sorted(maps.Keys(c)) {
		unit, n := strings.ToLower(written), c[written]
		if err := checkCost(n); err != nil {
			return o, err
		}
		if unit == PlainCost {
			o.cost = n
			continue
		}
		if err := limit.CheckUnitName(unit); err != nil {
			return o, invalidf("the unit %.40q %v", written, err)
		}
		o.units = o.units.set(unit, uint32(n))
	}
	return o, checkUnits(o.units)
}

func checkUnits(units named[uint32]) error {
	if len(units) > limit.MaxAmounts {
		return invalidf("a pair has at most %d named costs", limit.MaxAmounts)
	}
	return nil
}

// An outcome is how a call with an id ends: what each of its pairs costs, and how many calls that counts as.
// A cost of 0 takes back all that is not given.
type outcome struct {
	cost, calls int64
	units       named[uint32]
}

// keep leaves a part of an outcome as it was charged.
const keep = -1

var asCharged, undone = settledAt(keep), settledAt(0)

func settledAt(cost int64) outcome { return outcome{cost: cost, calls: keep} }

func (o outcome) is(other outcome) bool {
	return o.cost == other.cost && o.calls == other.calls && slices.Equal(o.units, other.units)
}

// stillCounting keeps a cost of 0 from taking the calls back.
func (o outcome) stillCounting(calls uint32) outcome {
	if o.cost == 0 {
		o.calls = int64(calls)
	}
	return o
}

// final is the outcome as the local counts take it.
func (o outcome) final() limit.Final {
	final := limit.Final{Cost: o.cost, Calls: o.calls}
	for _, u := range o.units {
		final.Named = limit.AppendAmount(final.Named, limit.Amount{Name: []byte(u.name), N: u.value})
	}
	return final
}

// ending returns the pair with the costs that an outcome leaves it.
func (p pair) ending(o outcome) pair {
	if o.cost != keep {
		p.cost = uint32(o.cost)
	}
	if o.cost == 0 {
		p.units = nil
	}
	p.units = p.units.merged(o.units)
	return p
}

// less takes another pair's costs off this one's, down to 0. A unit stays named, so that prices still apply.
func (p pair) less(other *pair) pair {
	p.cost -= min(other.cost, p.cost)
	p.units = slices.Clone(p.units)
	for i, u := range p.units {
		p.units[i].value -= min(other.units.get(u.name), u.value)
	}
	return p
}

// exceeds reports whether any of the pair's costs is above another's.
func (p *pair) exceeds(other *pair) bool {
	return p.cost > other.cost ||
		slices.ContainsFunc(p.units, func(u entry[uint32]) bool { return u.value > other.units.get(u.name) })
}

// plus adds the costs and the calls of a pair with the same units, unless that is more than one call can have.
func (p pair) plus(other *pair) (sum pair, fits bool) {
	fits = true
	add := func(a, b uint32) uint32 {
		fits = fits && int64(a)+int64(b) <= limit.MaxCount
		return a + b
	}
	p.cost, p.calls, p.units = add(p.cost, other.cost), add(p.calls, other.calls), slices.Clone(p.units)
	for i, u := range p.units {
		p.units[i].value = add(u.value, other.units.get(u.name))
	}
	return p, fits
}
