package limit

import (
	"slices"

	"github.com/ringlimit/ringlimit/ringbuf"
)

// terms say what a run should cost.
type terms struct {
	keeps runState // admitted for every pair's charge, forced for only theirs, or withdrawn for none
	final Final
}

var asCharged = terms{admitted, Unchanged}

func (t terms) drops(p *Pair) bool { return t.keeps == withdrawn || t.keeps == forced && !p.Force }

func (t terms) amount(p *Pair, l *Limit) int64 {
	switch {
	case t.drops(p), l.Calls && t.final.Calls < 0 && t.final.Cost == 0:
		return 0
	case l.Calls && t.final.Calls >= 0:
		return t.final.Calls
	case !l.Calls && t.keeps == forced && t.final.Cost < 0 && len(t.final.Named) == 0:
		return l.counted(p.ForcedCost())
	case !l.Calls && len(p.formula) > 0:
		return l.counted(p.formula.cost(t.final))
	case !l.Calls && t.final.Cost >= 0:
		return t.final.Cost
	}
	return l.amount(p)
}

// A revision is a change to the charge of one count.
type revision struct {
	run      *run
	count    int   // which of the ledger's
	from, to int64 // the amount under the terms that the run had, and those that it gets
	// settledAgeMs is how long ago anything beyond the charge was added.
	settledAgeMs int64
	ended        bool // the call is no longer in flight
	duplicate    bool // another run stands for the call
	mayLackParts bool

	// These are scratch.
	row  Row
	more charge
}

// reconcile makes the counts what the loaded receipt says. The first run costs what the call should, and any other
// nothing. It does only what is left to do, so it can follow any change to the receipt.
func (c *Call) reconcile(s *ringbuf.Shard, merging bool) {
	t := &c.receipt
	isLive := func(attempt uint32) bool { return !slices.Contains(t.undone, attempt) }
	for i := range t.runs {
		if u := &t.runs[i]; u.state == admitted && len(u.attempts) > 0 && !slices.ContainsFunc(u.attempts, isLive) {
			u.state = withdrawn
		}
	}
	slices.SortFunc(t.runs, compareRuns)
	for i := range t.runs {
		want := t.termsOf(i)
		if t.runs[i].state == presumed && s.Doubt() != ringbuf.StartedEmpty {
			want = asCharged // the shard has met the copy that would have the charge, so the call was denied or is yet to come
		}
		c.revise(s, &t.runs[i], want, false, merging)
	}
}

func (t *receipt) termsOf(run int) terms {
	switch state := t.runs[run].state; {
	case state == presumed && run == 0:
		return terms{admitted, t.final}
	case state == presumed:
		return asCharged // its charge is some other run's, which has turned up
	case run == 0:
		return terms{state, t.final}
	}
	return terms{withdrawn, Unchanged}
}

// revise gives one run of the loaded receipt new terms. A call that has no receipt is over, and holds nothing.
func (c *Call) revise(s *ringbuf.Shard, u *run, want terms, unreceipted, merging bool) {
	t, w, v := &c.receipt, &c.walk, &c.revision
	*v = revision{run: u, settledAgeMs: s.Now() - t.settledAtMs, mayLackParts: merging || s.Doubt() != ringbuf.Whole}
	v.duplicate = u != &t.runs[0] && u.state != withdrawn
	w.each(s, u, c.owner, func(l *Limit, ch *charge) {
		p := &w.pair
		v.from, v.to = u.applied.amount(p, l), want.amount(p, l)
		v.ended = unreceipted || t.settled || t.termsOf(0).drops(p)
		counters[l.Kind].revise(&w.record, p, l, ch, v)
		if p.weight > 0 && v.to > v.from { // the tenant may have left since its call
			claim := p.claim(l)
			claim.Note(s, min(v.to, l.Max), false)
			w.record = s.Open(&p.Key)
		}
		if v.ended && l.LockoutMs > 0 {
			l.pending().Release(&w.record, ch.holdID)
		}
		v.count++
	})
	u.applied = want
}

// move revises a window or a bucket. giveBack takes an amount off the charge itself, and reports whether that still
// cost anything. If so, a lockout that began since would not have without it, and ends with it.
func (v *revision) move(r *ringbuf.Record, p *Pair, l *Limit, ch *charge, giveBack func(amount int64) bool) {
	if v.to > v.from {
		v.chargeMore(r, p, l, v.to-v.from)
		return
	}
	less := min(v.from, ch.amount) - v.to
	if less > 0 && giveBack(less) && v.to == 0 && l.LockoutMs > 0 && !v.duplicate {
		sinceMs := ch.timeMs
		if ch.lockedOut {
			sinceMs++ // not that one, even if it began in the same millisecond
		}
		l.lockout().LiftIfSince(r, sinceMs)
	}
	if added := v.from - max(v.to, ch.amount); added > 0 {
		counters[l.Kind].refund(r, p, l, added, v.settledAgeMs)
	}
}

// chargeMore records now what a settlement adds to a charge.
func (v *revision) chargeMore(r *ringbuf.Record, p *Pair, l *Limit, amount int64) (id uint32) {
	counters[l.Kind].read(r, p, l, 0, &v.row)
	v.more = charge{amount: amount, worth: ringbuf.WorthOf(v.row.Used+amount, l.Capacity())}
	counters[l.Kind].charge(r, p, l, &v.more)
	return v.more.id
}
