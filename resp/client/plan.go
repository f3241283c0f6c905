package client

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

const defaultPolicy = "default"

// A plan is the limits that the store applies to a pair, policy by policy. An empty one is unlimited.
// Plans are shared, and never changed in place.
type plan []rule

// A rule is one policy's part of a plan.
type rule struct {
	policy string
	per    per
	limits []limit.Limit
}

func defaultRule(limits ...limit.Limit) rule {
	return rule{defaultPolicy, per{subject: user, service: true}, limits}
}

// planOf gathers the rows of one pair.
func planOf(rows []Row, pair int) (p plan) {
	for i := range rows {
		row := &rows[i]
		if row.Pair != pair {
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
		if row.Pair != pair {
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

// explains reports whether a reply without rows could have come from p.
func (p plan) explains(reply *Result) bool {
	if reply.Limit == Unlimited {
		return len(p) == 0
	}
	return p.has(func(l limit.Limit) bool { return l.Capacity() == reply.Limit && windowOf(l) == reply.Window })
}

func (p plan) has(wanted func(limit.Limit) bool) bool {
	return slices.ContainsFunc(p, func(r rule) bool { return slices.ContainsFunc(r.limits, wanted) })
}

// guess is the plan of a reply without rows, which could as well be a bucket's or a calendar's.
func guess(reply *Result) plan {
	if reply.Limit < 0 {
		return nil
	}
	l := limit.Limit{Max: min(reply.Limit, limit.MaxCount), WindowMs: uint32(min(reply.Window.Milliseconds(), limit.MaxWindowMs))}
	if reply.Window <= 0 {
		l.Kind, l.WindowMs = limit.Concurrent, 0
	}
	return plan{defaultRule(l)}
}

// A per says who has a count of their own in a policy.
type per struct {
	subject subject
	service bool
}

type subject uint8

const (
	everyone subject = iota
	user
	account
	address
	subnet
)

var subjectNames = []string{everyone: "none", user: "user", account: "account", address: "address", subnet: "subnet"}

func parsePer(text string) (p per) {
	for field := range strings.SplitSeq(text, ",") {
		p.service = p.service || field == "service"
		p.subject = max(p.subject, subject(max(slices.Index(subjectNames, field), 0)))
	}
	return p
}

// source is the address that the store counts the pair under, if any.
func (p *pair) source() netip.Addr {
	text, named := strings.CutPrefix(p.user, "ip:")
	if p.address.IsValid() || !named {
		return p.address
	}
	source, _ := netip.ParseAddr(strings.TrimSuffix(text, "/64")) // a name that is no address has none
	return source.Unmap()
}

// appendSubject appends the name of whom the pair is counted as.
func (p *pair) appendSubject(name []byte, s subject) []byte {
	switch s {
	case everyone:
		return name
	case user:
		return append(name, p.user...)
	case account:
		return append(name, cmp.Or(p.account, p.user)...)
	}
	source, bits4, bits6 := p.source(), 32, 64
	if s == subnet {
		bits4, bits6 = 24, 56
	}
	bits := bits6
	if source.Is4() {
		bits = bits4
	}
	network, _ := source.Prefix(bits) // these lengths fit
	all := network.Addr().As16()
	return append(name, all[:]...)
}
