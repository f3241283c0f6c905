package decide

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/ring"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// A plan is a request with its counts, by slot, and how far it has got. It can be used again.
type plan struct {
	Request
	batch *Batch
	given []attr.Call // the pairs' own attributes, if there are profiles

	home        int     // the first user's slot, whose receipt names the others
	fingerprint uint64  // of the pairs and costs, if the call has an ID
	steps       []*step // in the order in which a take charges them
	billed      bool    // some count is a calendar count
	counts      int     // added so far
	alike       int     // of an order: how many calls it stands for

	// The steps' keys, notes and own lists of limits are slices of these.
	text   []byte
	limits []limit.Limit

	stopped bool // a step has denied or failed
	undone  bool // and an earlier one had charged
	err     error

	// The lists start out here, so that the usual plan is one stretch of memory.
	first struct {
		steps [4]*step
		text  [64]byte
		pairs [1]Pair
	}
}

func (b *Batch) newPlan() *plan {
	if b.planned == len(b.plans) {
		p := &plan{batch: b}
		p.steps, p.text, p.Pairs = p.first.steps[:], p.first.text[:], p.first.pairs[:]
		b.plans = append(b.plans, p)
	}
	p := b.plans[b.planned]
	b.planned++
	pairs := p.Pairs[:0]
	p.Request = Request{}
	p.Pairs, p.given = pairs, p.given[:0]
	p.steps, p.counts, p.text, p.limits = p.steps[:0], 0, p.text[:0], p.limits[:0]
	p.billed, p.stopped, p.undone, p.err = false, false, false, nil
	return p
}

// stepAt returns the plan's step for a slot, which it adds if there is none.
func (p *plan) stepAt(slot int) *step {
	for _, s := range p.steps {
		if s.slot == slot {
			return s
		}
	}
	s := p.batch.stock.take()
	s.reset(slot, p.Verb)
	s.detail, p.steps = p.Detail, append(p.steps, s)
	if p.DelayMs > 0 || p.Verb == Refund || p.Verb == Reset {
		s.extend()
		s.delayMs, s.asker = p.DelayMs, p.asker
	}
	return s
}

// fetch starts loading some plans into the processor's cache, which a round trip has emptied.
func fetch(plans []*plan) {
	for _, p := range plans {
		ringbuf.Fetch(p)
	}
	for _, p := range plans {
		for _, s := range p.steps {
			ringbuf.Fetch(s)
		}
	}
}

// build makes the steps, and leaves the first of them ready.
func (p *plan) build(set *rules.Set, home int) {
	p.home = home
	if p.Verb == Peek {
		p.ID = nil
	}
	switch p.Verb {
	case Settle:
	case Reset:
		p.err = p.addReset(set)
	default:
		for i := 0; i < len(p.Pairs) && p.err == nil; i++ {
			if !p.Pairs[i].UnlessListed || !set.Names(&p.Pairs[0].Query) {
				p.err = p.addCounts(set, i)
			}
		}
	}
	if p.ID != nil || len(p.steps) == 0 {
		p.stepAt(p.home).rank = homeRank
	}
	if byRank := func(a, b *step) int { return int(a.rank - b.rank) }; !slices.IsSortedFunc(p.steps, byRank) {
		slices.SortStableFunc(p.steps, byRank)
	}
	if p.ID != nil {
		p.addReceipts()
	}
	p.start()
}

// planDirect gives a direct call the one step that stages need.
func (b *Batch) planDirect(c *call) {
	if c.plan == nil {
		b.planPlain(c)
	}
	c.direct, c.plan.home = false, int(c.slot)
	s := c.plan.stepAt(int(c.slot))
	s.counts, s.sources = append(s.counts, b.counts[c.count]), append(s.sources, Source{Per: attr.DefaultPer})
	c.plan.start()
}

// Ranks order the steps, so that a caller's own limits come before those that others share.
const (
	homeRank   = -1
	sharedRank = limit.MaxPairs * attr.SharedRank
	lastRank   = sharedRank + limit.MaxPairs
)

func rankOf(pair int, per attr.Per) int32 {
	if per.Shared() {
		return int32(sharedRank + pair)
	}
	return int32(pair*attr.SharedRank + per.Rank())
}

// place adds a count with the key of one unit of a pair in a policy, to the step of that key's slot.
func (p *plan) place(policy *rules.Policy, pair int, unit limit.Unit) (*step, *limit.Pair) {
	from, slot := &p.Pairs[pair], p.home
	var key attr.Key
	p.text = policy.Key(&key, p.text, &from.Query, unit)
	if pair > 0 || policy.Name != "" {
		slot = ring.Slot(key.User)
	}
	s := p.stepAt(slot)
	s.rank = min(s.rank, rankOf(pair, policy.Per))
	count := push(&s.counts)
	if key.Kind == ringbuf.Counted {
		count.Key = from.key
	} else {
		count.Key.Set(p.batch.node.Table, key.Kind, key.User, key.Service)
	}
	return s, count
}

// policyOf returns the one policy that a pair names, or nil.
func policyOf(set *rules.Set, pair *Pair) (*rules.Policy, error) {
	if pair.Policy == nil {
		return nil, nil
	}
	if policy := set.Policy(string(pair.Policy)); policy != nil {
		return policy, nil
	}
	return nil, fmt.Errorf("ERR there is no policy %s", command.Quote(pair.Policy))
}

// addReset adds a count for the plain cost, and one for each unit.
func (p *plan) addReset(set *rules.Set) error {
	policy, err := policyOf(set, &p.Pairs[0])
	if err != nil {
		return err
	}
	if policy = cmp.Or(policy, set.Default()); !policy.Per.Reaches(&p.Pairs[0].Call) {
		return fmt.Errorf("ERR the policy %s is per %s, so give ADDRESS <ip>", policy, policy.Per)
	}
	for _, unit := range append([]string{""}, set.Units()...) {
		p.place(policy, 0, limit.UnitOf(unit))
	}
	return nil
}
