package client

import (
	"slices"

	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

const defaultPolicy = attr.DefaultPolicy

// A plan is the limits that the store applies to a pair, policy by policy. An empty one is unlimited.
// Plans are shared, and never changed in place.
type plan []rule

// A rule is one policy's part of a plan.
type rule struct {
	policy string
	per    attr.Per
	limits []limit.Limit
}

func defaultRule(limits ...limit.Limit) rule {
	return rule{defaultPolicy, attr.DefaultPer, limits}
}

// planOf gathers the rows of one pair. It leaves out shares, which change with every other tenant's demand.
func planOf(rows []Row, pair int) (p plan) {
	for i := range rows {
		row := &rows[i]
		if row.Pair != pair || row.Share {
			continue
		}
		at := p.find(row.Policy)
		if at < 0 {
			at, p = len(p), append(p, rule{policy: row.Policy, per: row.per})
		}
		p[at].limits = limit.Normalize(append(p[at].limits, row.Limit))
	}
	return p
}

func (p plan) find(policy string) int {
	return slices.IndexFunc(p, func(r rule) bool { return r.policy == policy })
}

// matches reports whether p is what planOf would make, without making it.
func (p plan) matches(rows []Row, pair int) bool {
	unmatched := 0
	for i := range p {
		unmatched += len(p[i].limits)
	}
	for i := range rows {
		row := &rows[i]
		if row.Pair != pair || row.Share {
			continue
		}
		at := p.find(row.Policy)
		if at < 0 || p[at].per != row.per || !slices.Contains(p[at].limits, row.Limit) {
			return false
		}
		unmatched--
	}
	return unmatched == 0
}

// is tells a plan from others by its memory, which callers with the same limits share.
func (p plan) is(other plan) bool { return len(p) == len(other) && (len(p) == 0 || &p[0] == &other[0]) }

func (p plan) has(wanted func(limit.Limit) bool) bool {
	return slices.ContainsFunc(p, func(r rule) bool { return slices.ContainsFunc(r.limits, wanted) })
}
