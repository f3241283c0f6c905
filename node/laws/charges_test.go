package laws

import (
	"slices"

	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

func (h *holder) enter(e *event, r *receipt, row row, amount bounds) {
	switch {
	case e.verb == refund && !row.limit.Calls && row.limit.Kind != limit.Concurrent:
		h.refund(e, row.limit, amount)
	case e.verb == take:
		h.charge(e, r, row, amount)
	}
}

func (h *holder) charge(e *event, r *receipt, row row, amount bounds) {
	l, pairs := row.limit, e.reaching(h)
	if l.Kind == limit.Concurrent && r == nil || !e.reply.allowed && !(call{pairs: pairs}).forces() {
		return
	}
	unsure := row.unseen || !e.reply.allowed && !e.pairs[row.pair].force
	if unsure {
		amount[least] = 0
	}
	made := entry{limit: l, amount: amount, atMs: bounds{e.atMs, e.atMs}, event: e, receipt: r}
	if slices.ContainsFunc(pairs, func(p pair) bool { return p.ageMs > 0 }) {
		h.age(&made, pairs)
	}
	if l.Kind != limit.Window || made.atMs[most] > e.atMs-int64(l.WindowMs) {
		h.entries = append(h.entries, made)
	}
	if r != nil {
		r.charges = append(r.charges, charge{made, h, unsure})
	}
}

// age moves a hit back by its AGE. A window takes it no earlier than its newest hit, and a bucket at any time since.
func (h *holder) age(hit *entry, pairs []pair) {
	nowMs := hit.event.atMs
	hit.atMs[most] = 0
	for _, p := range pairs {
		hit.atMs = bounds{min(hit.atMs[least], nowMs-p.ageMs), max(hit.atMs[most], nowMs-p.ageMs)}
	}
	switch l := hit.limit; {
	case l.Kind == limit.Bucket:
		hit.amount[least], hit.atMs[most] = 0, nowMs
	case l.Kind == limit.Window && hit.atMs[most] > nowMs-int64(l.WindowMs):
		for _, e := range h.entries {
			hit.atMs[most] = max(hit.atMs[most], e.atMs[most])
		}
	}
}

// reset leaves only which calendars the counts have had, as a running period keeps its end.
func (h *holder) reset(e *event) {
	h.entries = slices.DeleteFunc(h.entries, func(e entry) bool { return e.limit.Kind != limit.Period })
	for i := range h.entries {
		h.entries[i].amount = bounds{}
	}
	h.lockouts, h.lastReset = nil, e.index
}

// refund gives back hits that are at least AGE old. A bucket has no hits, so it may take the caller's word for a
// charge of that age, and return what would be left of that.
func (h *holder) refund(e *event, l limit.Limit, amount bounds) {
	ageMs := e.pairs[0].ageMs
	h.lastRefund = e.index
	back := entry{limit: l, amount: amount, atMs: bounds{e.atMs - ageMs, e.atMs - ageMs}, event: e}
	if l.Kind == limit.Bucket && ageMs > 0 {
		entries, all := h.entriesOf(l), back
		all.amount[most] *= -1
		stillCosts := level(entries, l, e.atMs, most) - level(append(entries, all), l, e.atMs, most)
		units := max(stillCosts, amount[most]*unit(l)-ageMs*l.Max)
		back.atMs[least], back.amount = e.atMs, bounds{0, (units + unit(l) - 1) / unit(l)}
	}
	h.giveBack(back)
}

// giveBack enters an amount that a count may return. A bucket that has been charged since may round it down.
func (h *holder) giveBack(back entry) {
	back.back, back.amount = true, bounds{-back.amount[most], -back.amount[least]}
	isLater := func(e entry) bool {
		return e.atMs[most] > back.atMs[most] || back.receipt != nil && e.event.index > back.receipt.first.index
	}
	if back.limit.Kind == limit.Bucket && slices.ContainsFunc(h.entries, isLater) {
		back.amount[most] = 0
	}
	h.entries, h.givenBack = append(h.entries, back), true
}
