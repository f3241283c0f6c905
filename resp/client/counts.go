package client

import (
	"bytes"
	"slices"
	"strings"

	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// counts are the keys of the local table that one call reaches. They are good until the next reset.
type counts struct {
	table   *ringbuf.Table
	pairs   []limit.Pair
	sources []countSource // of each of pairs
	names   []byte        // borrowed by the keys and the costs

	// Of the pair that is being added.
	call  attr.Call
	costs limit.Costs
}

type countSource struct {
	pair int
	rule *rule
}

func (c *counts) reset(table *ringbuf.Table) {
	c.table, c.pairs, c.sources, c.names = table, c.pairs[:0], c.sources[:0], c.names[:0]
}

// add takes in one pair of a request.
func (c *counts) add(r *request, pair int, plan plan) {
	p := r.pairAt(pair)
	c.load(p)
	for i := range plan {
		rule := &plan[i]
		c.standIn(rule.per)
		if !rule.per.Reaches(&c.call) {
			continue
		}
		for limits := range limit.ByUnit(rule.limits) {
			count := limit.Pair{
				Key: c.key(rule, limits[0].Unit), Limits: limits, AgeMs: p.ageMs, Force: p.force,
				ByRule: rule.policy != defaultPolicy || len(p.limits) == 0,
			}
			c.names = count.SetCost(&c.costs, nil, c.names)
			c.join(&count, countSource{pair, rule})
		}
	}
}

func (c *counts) load(p *pair) {
	c.names = p.attributes(&c.call, c.names)
	c.costs = limit.Costs{Plain: p.cost, Calls: p.calls, Named: c.costs.Named[:0]}
	for _, u := range p.units {
		c.costs.Named = append(c.costs.Named, limit.Amount{Name: []byte(u.name), N: u.value})
	}
}

// standIn puts the user in place of each attribute that the call lacks. At the store a profile may give it, and all
// the users of many such counts must not share one here.
func (c *counts) standIn(per attr.Per) {
	if per.Brief() {
		return
	}
	for name := range strings.SplitSeq(per.Text(), ",") {
		if name != attr.Address && name != attr.Subnet && len(c.call.Get(name)) == 0 {
			c.call.Put([]byte(name), c.call.User)
		}
	}
}

func (c *counts) key(r *rule, unit limit.Unit) ringbuf.Key {
	policy := r.policy
	if policy == defaultPolicy {
		policy = ""
	}
	var key attr.Key
	c.names = key.Set(c.names, policy, r.per, &c.call, unit.String())
	return key.In(c.table)
}

// join charges a count that several pairs reach once, with their largest cost.
func (c *counts) join(count *limit.Pair, source countSource) {
	at := slices.IndexFunc(c.pairs, func(other limit.Pair) bool {
		a, b := &other.Key, &count.Key
		return a.Kind == b.Kind && bytes.Equal(a.User, b.User) && bytes.Equal(a.Service, b.Service)
	})
	if at < 0 {
		c.pairs, c.sources = append(c.pairs, *count), append(c.sources, source)
		return
	}
	shared := &c.pairs[at]
	if count.Cost > shared.Cost {
		shared.TakeCost(count)
		shared.AgeMs = count.AgeMs
	}
	shared.Calls, shared.Force = max(shared.Calls, count.Calls), shared.Force || count.Force
}

func (c *counts) receipt(r *request) ringbuf.Key {
	start := len(c.names)
	c.names = append(c.names, r.user...)
	middle := len(c.names)
	c.names = append(wire.AppendBytes(c.names, []byte(r.id)), r.service...)
	return c.table.Key(ringbuf.Receipt, c.names[start:middle], c.names[middle:])
}

// takeDirectly charges the counts that have one plain window with room, by the short path, and drops them from the list.
func (c *counts) takeDirectly(shard *ringbuf.Shard) {
	left := 0
	for i := range c.pairs {
		var d limit.Decision
		if !limit.TakeDirectly(shard, &c.pairs[i], &d) || !d.Allowed {
			c.pairs[left], c.sources[left] = c.pairs[i], c.sources[i]
			left++
		}
	}
	c.pairs, c.sources = c.pairs[:left], c.sources[:left]
}

func (c *counts) hasLockout() bool {
	return slices.ContainsFunc(c.sources, func(s countSource) bool {
		return slices.ContainsFunc(s.rule.limits, func(l limit.Limit) bool { return l.LockoutMs > 0 })
	})
}

// describe words the rows of a local decision as the store does.
func (c *counts) describe(rows []limit.Row) []Row {
	described := make([]Row, len(rows))
	for i, r := range rows {
		source := countSource{rule: &unseenPlan[0]}
		if r.Pair < len(c.sources) { // a repeat has its first rows, though the plan may have changed since
			source = c.sources[r.Pair]
		}
		described[i] = Row{
			Pair: source.pair, Policy: source.rule.policy, per: source.rule.per, Text: r.Limit.String(), Limit: r.Limit,
			Allowed: r.Allowed, Capacity: r.Capacity, Remaining: r.Remaining,
			RetryAfter: milliseconds(r.RetryMs), ResetAfter: milliseconds(r.ResetMs), Window: milliseconds(r.WindowMs),
		}
	}
	return described
}
