package client

import (
	"bytes"
	"slices"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// counts are the keys of the local table that one call reaches. They are good until the next reset.
type counts struct {
	table   *ringbuf.Table
	pairs   []limit.Pair
	sources []countSource // of each of pairs
	names   []byte        // borrowed by the keys
}

type countSource struct {
	pair int
	rule *rule
}

func (c *counts) reset(table *ringbuf.Table) {
	*c = counts{table, c.pairs[:0], c.sources[:0], c.names[:0]}
}

// add takes in one pair of a request. A count that several pairs reach is charged once, with their largest cost.
func (c *counts) add(r *request, pair int, plan plan) {
	p := r.pairAt(pair)
	for i := range plan {
		rule := &plan[i]
		key := c.key(p, rule)
		at := slices.IndexFunc(c.pairs, func(other limit.Pair) bool {
			return other.Key.Kind == key.Kind && bytes.Equal(other.Key.User, key.User) && bytes.Equal(other.Key.Service, key.Service)
		})
		if at >= 0 {
			shared := &c.pairs[at]
			if int64(p.cost) > shared.Cost {
				shared.Cost, shared.AgeMs = int64(p.cost), p.ageMs
			}
			shared.Calls, shared.Force = max(shared.Calls, p.calls), shared.Force || p.force
			continue
		}
		c.sources = append(c.sources, countSource{pair, rule})
		c.pairs = append(c.pairs, limit.Pair{
			Key: key, Limits: rule.limits, Cost: int64(p.cost), Calls: p.calls, AgeMs: p.ageMs, Force: p.force,
			ByRule: rule.policy != defaultPolicy || len(p.limits) == 0,
		})
	}
}

func (c *counts) key(p *pair, r *rule) ringbuf.Key {
	start, kind := len(c.names), ringbuf.Counted
	c.names = p.appendSubject(c.names, r.per.subject)
	middle := len(c.names)
	if r.policy != defaultPolicy {
		kind, c.names = ringbuf.Policy, append(append(c.names, r.policy...), ' ', byte(r.per.subject))
	}
	if r.per.service {
		c.names = append(c.names, p.service...)
	}
	return c.table.Key(kind, c.names[start:middle], c.names[middle:])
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
