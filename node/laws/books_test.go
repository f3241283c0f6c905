package laws

import (
	"math"
	"slices"

	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// callersCount is the number in every caller's LIMIT, and in no rule's.
const callersCount = 7

// The books follow a history. They enter what its replies say was charged, and note beside each row what its count
// could have held.
type books struct {
	policies map[string]*policy
	receipts map[[3]string]*receipt // by user, service and id
	facts    []fact
	uses     []use
}

// A fact is a row of a reply, and what the books say of its count.
type fact struct {
	event  *event
	holder *holder
	row
	amount, needs bounds // that the call asked for, and that had to remain
	before, after bounds // the count's level
	afterDelay    int64  // the least level before the call, once the caller has waited as told
	atReset       bounds // the least level once resetMs is over, and the most just before

	givenBack, repeated                bool
	lockedOut, mayBeLocked, mayGetLock bool
	lockedOutInFlight                  bool
}

func parseLimit(text string) limit.Limit { return must(limit.Parse(text)) }

// audit also returns as much of the history as it could follow.
func audit(h history, given []rule) (history, *books) {
	b := &books{policies: map[string]*policy{}, receipts: map[[3]string]*receipt{}}
	for _, r := range append([]rule{defaultPolicy}, given...) {
		b.policies[r.policy] = newPolicy(r)
	}
	for _, e := range h {
		if b.losesTrack(e) {
			return h[:e.index], b
		}
		b.enter(e)
	}
	return h, b
}

func (b *books) enter(e *event) {
	switch {
	case e.verb == take && e.id != "", e.verb == settle:
		b.useID(e)
	case e.reply.failed():
	case e.reply.decision:
		b.decide(e, nil)
	case e.verb == reset:
		b.policies[e.pairs[0].policy].reset(e)
	case e.verb == define:
		b.policies[e.rule.policy] = newPolicy(e.rule)
	case e.verb == change:
		b.change(e.rule, e.atMs)
	}
}

func (b *books) change(r rule, nowMs int64) {
	p := b.policies[r.policy]
	if p == nil {
		return
	}
	p.hasWindow[r.ruleName] = slices.ContainsFunc(r.limits, isWindow)
	switch {
	case r.limits == nil:
		delete(p.untilMs, r.ruleName)
	case r.override:
		p.untilMs[r.ruleName] = nowMs + r.forMs
	default:
		p.untilMs[r.ruleName] = math.MaxInt64
		for _, text := range r.limits {
			p.noteCalendar(text)
		}
	}
}

// isWindow is for a limit that can hold hits, which one of 0 cannot.
func isWindow(text string) bool {
	l, err := limit.Parse(text)
	return err == nil && l.Kind == limit.Window && l.Max > 0
}

func (p *policy) noteCalendar(text string) {
	if l, err := limit.Parse(text); err == nil && l.Kind == limit.Period {
		p.calendar = append(p.calendar, l)
	}
}

func (b *books) policyOf(r row) *policy {
	if p := b.policies[r.policy]; r.per == p.per {
		return p
	}
	return b.policies[r.policy].shares
}

func (b *books) isShare(r row) bool { return b.policyOf(r).whole != nil }

// decide enters a call that is no repeat.
func (b *books) decide(e *event, r *receipt) {
	var facts []fact
	for _, row := range e.reply.rows {
		facts = append(facts, b.policyOf(row).holderOf(e.pairs[row.pair]).factBefore(e, row))
	}
	for i, f := range facts {
		facts[i].lockedOutInFlight = f.holder.noteDenial(f)
	}
	for _, f := range facts {
		f.holder.enter(e, r, f.row, f.amount)
	}
	b.enterUnseen(e, r)
	for _, f := range facts {
		b.facts = append(b.facts, f.completed())
	}
}

func (h *holder) factBefore(e *event, row row) fact {
	if row.limit.Kind == limit.Window && (row.limit.Max != callersCount || h.policy.whole != nil) {
		h.give(row.limit, e.pairs[row.pair], e.atMs)
	}
	f := fact{event: e, holder: h, row: row, amount: e.amount(row, h, h.policy.amountOf), needs: e.amount(row, h, h.policy.needs)}
	f.before = h.level(row.limit, e.atMs)
	f.afterDelay = h.level(row.limit, e.atMs+min(max(e.reply.retryMs, 0), e.delayMs))[least]
	f.lockedOut, f.mayBeLocked = h.isLockedOut(row.limit, e.atMs)
	return f
}

func (f fact) completed() fact {
	h, nowMs := f.holder, f.event.atMs
	f.after, f.givenBack, f.repeated = h.level(f.limit, nowMs), h.givenBack, h.repeated
	if f.atReset = (bounds{0, f.after[most]}); f.resetMs >= 0 {
		f.atReset = bounds{h.level(f.limit, nowMs+f.resetMs)[least], h.level(f.limit, nowMs+f.resetMs-1)[most]}
	}
	_, f.mayGetLock = h.isLockedOut(f.limit, nowMs)
	return f
}

// enterUnseen is for the calendar counts that go on counting under an override, and have no rows.
func (b *books) enterUnseen(e *event, r *receipt) {
	for name, p := range b.policies {
		if !p.has(e.atMs, func(r ruleName) bool { return r.override }) {
			continue
		}
		for i, pair := range e.pairs {
			p.noteCalendar(pair.limit)
			for _, l := range p.calendar {
				row, h := row{policy: name, pair: i, limit: l, unseen: true}, p.holderOf(pair)
				h.enter(e, r, row, bounds{0, e.amount(row, h, p.amountOf)[most]})
			}
		}
	}
}

// reaching returns the pairs that may have reached a holder. A count that several do is charged their largest cost.
func (e *event) reaching(h *holder) (pairs []pair) {
	for _, p := range e.pairs {
		if h.policy.holderOf(p) == h {
			pairs = append(pairs, p)
		}
	}
	return pairs
}

func (e *event) amount(row row, h *holder, of func(limit.Limit, pair) int64) bounds {
	own := of(row.limit, e.pairs[row.pair])
	amount := bounds{own, own}
	for _, p := range e.reaching(h) {
		amount[most] = max(amount[most], of(row.limit, p))
	}
	return amount
}
