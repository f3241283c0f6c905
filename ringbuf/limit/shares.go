package limit

import (
	"slices"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/fair"
)

// ShareOf makes the pair a tenant's share of a count, to stand beside that in a call. It is charged as the count is,
// and has the count's hard windows, if there are any. Their rows give the tenant's share as the limit.
// The pair's key and limits are appended to text and room, which it returns.
func (p *Pair) ShareOf(count *Pair, table *ringbuf.Table, tenant []byte, weight int, text []byte, room []Limit) ([]byte, []Limit) {
	first := len(room)
	for _, l := range count.Limits {
		if l.Kind == Window && !l.Soft && l.Max > 0 {
			l.LockoutMs = 0
			room = append(room, l)
		}
	}
	*p = *count
	p.Limits, p.weight, p.LeftMs, p.After = room[first:], uint16(weight), 0, nil
	p.Key, text = fair.AppendKey(text, table, &count.Key, tenant)
	return text, room
}

// IsShareOf reports whether ShareOf made the pair for another.
func (p *Pair) IsShareOf(count *Pair) bool { return fair.IsTenantOf(&p.Key, &count.Key) }

func (p *Pair) claim(l *Limit) fair.Claim {
	return fair.Claim{Key: &p.Key, Window: l.window(), Limit: l.Max, Weight: uint32(p.weight)}
}

// share puts a tenant's share in place of a row's limit, and returns how much of it an amount needs.
func (p *Pair) share(s *ringbuf.Shard, row *Row, amount int64) (needs int64) {
	whole := slices.IndexFunc(p.Limits, func(l Limit) bool { return l.window() == row.Limit.window() })
	claim := p.claim(&p.Limits[whole])
	row.Limit.Max = claim.Share(s)
	return fair.Needs(amount, row.Limit.Max)
}

// noteTenants follows the charging or the denial of a call.
func (c *Call) noteTenants(s *ringbuf.Shard, admitted bool) {
	for i := range c.Pairs {
		p := &c.Pairs[i]
		for j := 0; j < len(p.Limits) && p.weight > 0; j++ {
			l := &p.Limits[j]
			denied, charged := !admitted && c.hungers(p, l), (admitted || p.Force) && l.amount(p) > 0
			if claim := p.claim(l); denied || charged {
				claim.Note(s, min(l.needs(p), l.Max), denied)
				c.open = -1
			}
		}
	}
}

// hungers reports whether a share or its window has denied a call that more room would have let in.
func (c *Call) hungers(share *Pair, l *Limit) bool {
	if c.Action != Take || share.AgeMs > 0 || l.needs(share) == 0 || l.needs(share) > l.Max {
		return false
	}
	return slices.ContainsFunc(c.Rows, func(row Row) bool {
		p := &c.Pairs[row.Pair]
		return !row.Allowed && row.Limit.Kind == Window && row.Limit.window() == l.window() && (p == share || share.IsShareOf(p))
	})
}

func resetShares(s *ringbuf.Shard, count *ringbuf.Key) {
	for _, key := range fair.Keys(s, count) {
		r := s.Open(&key)
		resetEach(&r, func(*ringbuf.Entry) bool { return true })
	}
}
