package fair

import (
	"cmp"
	"math"
	"slices"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/window"
)

// dividedPart is how much of a limit is given out. The rest lets a light tenant's demand vary without a denial.
const dividedPart = 0.97

// A demand is what a tenant wants for each unit of its weight.
type demand struct {
	*tenant
	each float64
}

// divide drops the tenants that have left, and works out the others' shares. It changes no other record.
func (l *roster) divide(s *ringbuf.Shard, key *ringbuf.Key, count window.Count) {
	now := s.Now()
	l.size = int64(len(slices.DeleteFunc(l.tenants(), func(t tenant) bool { return t.leavesMs <= now })))
	l.divisions, l.dividedMs, l.limit, l.nextLimit = l.divisions+1, now, l.nextLimit, 0
	if l.scarceUntilMs <= now {
		return
	}
	demands, room, tenants := make([]demand, l.size), make([]byte, 0, tenantBytes), l.tenants()
	var own ringbuf.Key
	var allHeld int64
	for i := range tenants {
		t := &tenants[i]
		own = tenantKey(room, s, key, t.id)
		r := s.Open(&own)
		held, _ := count.Read(&r)
		t.share, demands[i] = 0, demand{t, t.wants(held, now) / float64(t.weight)}
		allHeld += held
	}
	if now-l.deniedSinceMs >= int64(count.WindowMs) {
		if allHeld+l.denied <= l.limit && l.size < MaxTenants {
			l.scarceUntilMs = now // or denials for the part that is not divided would go on for ever
		}
		l.denied, l.deniedSinceMs = 0, now
	}
	if l.level = float64(l.limit); l.size > 1 {
		level, unmet := fill(demands, dividedPart*float64(l.limit))
		l.level = min(l.level, level)
		roundToCalls(unmet, l.level, l.divisions/divisionsPerWindow)
	}
}

func (t *tenant) wants(held, nowMs int64) float64 {
	switch {
	case t.hungryUntilMs <= nowMs:
		return float64(held)
	case t.waits:
		return math.Inf(1)
	}
	return float64(2*held + t.cost)
}

// fill returns the level at which the demands, each cut off there, add up to an amount, and those that it cuts off.
// It is infinite if all fit.
func fill(demands []demand, amount float64) (level float64, unmet []demand) {
	slices.SortFunc(demands, func(a, b demand) int { return cmp.Compare(a.each, b.each) })
	weight := 0.0
	for _, d := range demands {
		weight += float64(d.weight)
	}
	for i, d := range demands {
		if d.each*weight >= amount {
			return amount / weight, demands[i:]
		}
		amount, weight = amount-d.each*float64(d.weight), weight-float64(d.weight)
	}
	return math.Inf(1), nil
}

// roundToCalls gives each tenant a whole number of its calls, by the largest remainder. If each rounded by itself,
// many tenants with a few calls each would leave the limit idle, or race for it. Equals take turns.
func roundToCalls(unmet []demand, level float64, window uint64) {
	turn := window * 0x9e3779b97f4a7c15 // the golden ratio, whose multiples spread most evenly
	exact := func(d demand) float64 { return level * float64(d.weight) }
	rest := func(d demand) float64 { return (exact(d) - float64(d.share)) / float64(d.cost) }
	left := 0.0
	for _, d := range unmet {
		if d.share = int64(exact(d)) / d.cost * d.cost; d.share == 0 {
			d.share = int64(exact(d)) + 1 // which lets in one call
		}
		left += exact(d) - float64(max(d.share, d.cost))
	}
	slices.SortFunc(unmet, func(a, b demand) int { return cmp.Or(cmp.Compare(rest(b), rest(a)), cmp.Compare(a.id+turn, b.id+turn)) })
	for _, d := range unmet {
		if rest(d) > 0 && 2*left >= float64(d.cost) {
			d.share, left = d.share+d.cost, left-float64(d.cost)
		}
	}
}
