package decide

import (
	"errors"
	"fmt"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/tally"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// A direct call has one count: the plain cost of its own names, in the default policy.

var defaultLimits = []limit.Limit{rules.Default}

// resolvePlain reports whether a plain call is direct, and then gives its count its limits.
func (b *Batch) resolvePlain(c *call) (direct bool) {
	count, set := &b.counts[c.count], b.ruleSet()
	if set.Empty() {
		if count.Limits = c.given; len(c.given) == 0 {
			count.Limits, count.ByRule = defaultLimits, true
		}
		return true
	}
	q := b.queryOf(c)
	set.Apply(q)
	return lookUpDirect(set, q, c.given, count)
}

// mayBeDirect reports whether the rules could leave a request with one count.
func (r *Request) mayBeDirect() bool {
	return r.Verb <= Refund && len(r.Pairs) == 1 && r.ID == nil && r.DelayMs == 0 && !r.Detail && !r.Staged &&
		r.Pairs[0].Policy == nil && !r.asker.keepsCalendars
}

func (r *Request) isPlain() bool {
	p := &r.Pairs[0]
	hasAttributes := len(p.Account)+len(p.Group)+len(p.With) > 0 || p.Address.IsValid()
	hasUnits := len(p.costs.Named) > 0 || p.callsGiven || !standAsWritten(p.Limits)
	return !hasAttributes && !hasUnits && !p.Force && r.Verb <= Peek && r.mayBeDirect()
}

// resolveRequest is resolvePlain for a request.
func (b *Batch) resolveRequest(c *call) (direct bool) {
	if !c.plan.mayBeDirect() {
		return false
	}
	pair := &c.plan.Pairs[0]
	c.count = int32(len(b.counts))
	count := push(&b.counts)
	count.Key = pair.key
	count.AgeMs, count.Force = pair.AgeMs, pair.Force
	count.Cost, count.Calls = int64(pair.costs.Plain), pair.costs.Calls
	return lookUpDirect(b.set, &pair.Query, pair.Limits, count)
}

func lookUpDirect(set *rules.Set, q *rules.Query, given []limit.Limit, count *limit.Pair) (direct bool) {
	var m rules.Match
	for _, policy := range set.Policies()[1:] {
		if policy.Lookup(q, &m); len(m.Limits)+len(m.Shadow)+len(m.Lifted) > 0 {
			return false
		}
	}
	byRule := lookUpDefault(set, q, given, &m)
	if len(m.Shadow)+len(m.Prices)+m.Weight > 0 || m.Override || !standAsWritten(m.Limits) {
		return false
	}
	m.Give(count)
	count.ByRule, count.Listed = byRule, hasCalendar(m.Limits) && set.Names(q)
	return true
}

// standAsWritten reports whether some limits are all of the plain cost, and the same for every call.
func standAsWritten(limits []limit.Limit) bool {
	for i := range limits {
		if l := &limits[i]; l.Unit != (limit.Unit{}) || l.From() != "" {
			return false
		}
	}
	return true
}

func hasCalendar(limits []limit.Limit) bool {
	for i := range limits {
		if limits[i].IsBilled() {
			return true
		}
	}
	return false
}

// lookUpDefault is the default policy's Lookup for a caller that may have given limits of its own.
func lookUpDefault(set *rules.Set, q *rules.Query, given []limit.Limit, m *rules.Match) (byRule bool) {
	if policy := set.Default(); len(given) == 0 || policy.BeatsCaller() {
		if policy.Lookup(q, m); len(given) == 0 {
			return true
		}
		if m.Override || m.Blocked {
			m.Shadow, m.Lifted = nil, given
			return true
		}
	}
	*m = rules.Match{Limits: given}
	return false
}

func (b *Batch) decideDirect(shard *ringbuf.Shard, c *call) error {
	count, d := &b.counts[c.count], &b.result.Decision
	switch {
	case c.verb != Take || !limit.TakeDirectly(shard, count, d):
		return b.decideAlone(shard, c)
	case d.Allowed:
		b.recorder.Allowed(&count.Key)
	default:
		b.rememberDirect(c)
		b.recorder.Denied(&count.Key).Set("", &count.Limits[0], d.Limit, d.WindowMs, d.RetryMs)
	}
	return nil
}

// decideAlone is for a direct call that is more than one plain window.
func (b *Batch) decideAlone(shard *ringbuf.Shard, c *call) error {
	count, run := &b.counts[c.count], &b.runner.call
	run.Action, run.Pairs = actions[c.verb], b.counts[c.count:][:1]
	run.DelayMs, run.Undoable, run.KeepsBilled, run.ID.Key.Kind = 0, false, false, ringbuf.Counted
	if err := run.Run(shard); err != nil {
		return refusal(err)
	}
	switch b.result.Decision = run.Decision; {
	case c.verb != Take:
	case run.Decision.Allowed:
		if b.recorder.Allowed(&count.Key); run.Unheld {
			b.recorder.Note(&count.Key, tally.Unheld)
		}
	default:
		row := limit.Binding(run.Rows)
		b.rememberDirect(c)
		explain(b.recorder.Denied(&count.Key), row, "")
	}
	return nil
}

// refusal is the error of a call that its counts could not take.
func refusal(err error) error {
	if errors.Is(err, limit.ErrNoRoom) {
		return fmt.Errorf("OOM %w", err)
	}
	return fmt.Errorf("ERR %w", err)
}
