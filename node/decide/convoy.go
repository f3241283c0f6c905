package decide

import (
	"slices"

	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// A convoy is calls whose last steps, on one shared count of this node, are put off to run together. Every core wants
// that count's lock, and a batch then takes it twice and not once for each call.
//
// A call joins only while the count has room for it and all before it, as the step that leads the convoy found.
// So unless another batch takes that room, the replies are those of calls that ran in turn.
type convoy struct {
	lead  *step
	room  int64
	plans []*plan
}

// mayRideTogether reports whether a step takes one shared count, and is all that its call has left to do.
func (s *step) mayRideTogether() bool { return s.takesShared() && !s.undoable && len(s.counts) == 1 }

// follow makes a step that has just run here the lead, if there is no convoy to finish.
func (c *convoy) follow(s *step) {
	if len(c.plans) > 0 || !s.mayRideTogether() || !s.ok {
		return
	}
	if least := limit.Binding(s.rows); least != nil {
		c.lead, c.room = s, least.Remaining
	}
}

func (c *convoy) join(p *plan, s *step) (joined bool) {
	if c.lead == nil || !s.mayRideTogether() {
		return false
	}
	count, first := &s.counts[0], &c.lead.counts[0]
	cost := max(count.Cost, int64(count.Calls), 1)
	if cost > c.room || !sameNames(&count.Key, &first.Key) || !slices.Equal(count.Limits, first.Limits) {
		return false
	}
	c.room, c.plans, s.state = c.room-cost, append(c.plans, p), sent
	return true
}

// isIn reports whether the convoy must run before a step in a slot does.
func (c *convoy) isIn(slot int) bool { return c.lead != nil && c.lead.slot == slot }

// runConvoy leaves any undoing to the next stage, and has later calls wait for that.
func (b *Batch) runConvoy(host Host) {
	c := &b.stages.convoy
	for _, p := range c.plans {
		if s := p.steps[len(p.steps)-1]; b.runOrSend(host, p, s) {
			p.advance(s)
		}
		if !p.done() {
			b.stages.claim(p)
		}
	}
	c.lead, c.plans = nil, c.plans[:0]
}
