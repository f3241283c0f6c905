package laws

import (
	"cmp"
	"math"
	"slices"

	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// A use is a command with an id, and that id's receipt if it had one.
type use struct {
	event   *event
	receipt *receipt
	repeat  bool
}

type receipt struct {
	first   *event
	untilMs bounds
	settled bool
	charges []charge
}

// A charge is the entry that a call made with a holder.
type charge struct {
	entry
	holder *holder
	unsure bool // it may not have been made
}

func (r *receipt) isOpen(nowMs int64, s side) bool { return !r.settled && nowMs < r.untilMs[s] }

func (r *receipt) isRepeatedBy(e *event) bool {
	return e.verb == take && (!r.settled || e.once && sameCall(e.call, r.first.call))
}

func (e *event) receiptName() (name [3]string) {
	if e.id == "" || e.verb == peek {
		return name
	}
	return [3]string{e.pairs[0].user, e.pairs[0].service, e.id}
}

// losesTrack reports whether the replies leave it open what has become of an event's receipt. DELAY may or may not have
// kept it from lapsing, and a settled one may have given way to a new call that a later slot then denied.
func (b *books) losesTrack(e *event) bool {
	r := b.receipts[e.receiptName()]
	if r == nil || e.atMs >= r.untilMs[most] {
		return false
	}
	passedASlot := e.reply.denied() && slices.ContainsFunc(e.reply.rows, func(r row) bool { return r.allowed })
	return e.atMs >= r.untilMs[least] || !r.isRepeatedBy(e) && !e.forces() && passedASlot
}

func (b *books) useID(e *event) {
	r := b.receipts[e.receiptName()]
	if r != nil && e.atMs >= r.untilMs[most] {
		r = nil
	}
	repeat := r != nil && r.isRepeatedBy(e)
	b.uses = append(b.uses, use{e, r, repeat})
	untilMs := e.atMs + cmp.Or(e.holdMs, 60_000)
	switch {
	case e.reply.failed():
	case e.verb == settle:
		if r != nil && !r.settled {
			r.settle(e)
		}
	case repeat:
		if !r.settled && e.reply.text == r.first.reply.text {
			r.untilMs[least] = max(r.untilMs[least], untilMs)
		}
		r.untilMs[most] = max(r.untilMs[most], untilMs+e.delayMs)
		for _, c := range r.charges {
			c.holder.repeated = true
		}
	case e.reply.allowed || e.forces():
		waitMs := bounds{0, 2 * e.delayMs}
		if e.reply.allowed {
			waitMs = bounds{e.reply.retryMs, e.reply.retryMs + e.delayMs}
		}
		r = &receipt{first: e, untilMs: bounds{untilMs + waitMs[least], untilMs + waitMs[most]}}
		b.receipts[e.receiptName()] = r
		b.decide(e, r)
	default:
		b.decide(e, nil)
	}
}

// repeatedBy returns the call that an event repeats, or nil.
func (b *books) repeatedBy(e *event) *event {
	if at := slices.IndexFunc(b.uses, func(u use) bool { return u.event == e && u.repeat }); at >= 0 {
		return b.uses[at].receipt.first
	}
	return nil
}

func (r *receipt) settle(e *event) {
	r.settled = true
	for _, c := range r.charges {
		if final, changes := c.final(e); changes {
			c.settle(e, final)
		}
	}
}

// final is what a settlement makes a charge. It is worked out from one of the pairs that reached the count.
func (c charge) final(e *event) (final bounds, changes bool) {
	final[least] = math.MaxInt64
	for _, p := range c.event.reaching(c.holder) {
		amount := c.holder.policy.amountOf(c.limit, p.settledBy(e.pairs[0]))
		final = bounds{min(final[least], amount), max(final[most], amount)}
		changes = changes || amount != c.holder.policy.amountOf(c.limit, p) || amount != c.amount[most]
	}
	return final, changes
}

func (c charge) settle(e *event, final bounds) {
	h, charged := c.holder, c.amount
	if final[least] < charged[most] {
		c.giveBack(e, bounds{max(charged[least]-final[most], 0), charged[most] - final[least]})
	}
	if final[most] > charged[least] {
		more := bounds{max(final[least]-charged[most], 0), final[most] - charged[least]}
		if c.unsure {
			more[least] = 0
		}
		extra := entry{limit: c.limit, amount: more, atMs: bounds{e.atMs, e.atMs}, event: e, receipt: c.receipt}
		for _, w := range h.windows {
			if c.limit.Kind == limit.Window && sameUnit(w.limit, c.limit) {
				extra.heirs = append(extra.heirs, w.limit) // the rest goes to any window that may have the charge
			}
		}
		h.entries = append(h.entries, extra)
	}
}

// giveBack returns some of a charge, unless a reset has. A refund may have too.
func (c charge) giveBack(e *event, amount bounds) {
	h := c.holder
	if h.lastReset > c.event.index {
		return
	}
	if h.lastRefund > c.event.index {
		amount[least] = 0
	}
	h.giveBack(entry{limit: c.limit, amount: amount, atMs: c.atMs, event: e, receipt: c.receipt})
	for _, lock := range h.lockouts {
		// A store cannot tell the order of a charge and a lockout within one millisecond.
		helped := lock.event.atMs == c.event.atMs || stillCosts(c.receipt, lock.entries, lock.limit, lock.event.atMs, most)
		lock.certain = lock.certain && !helped
	}
}
