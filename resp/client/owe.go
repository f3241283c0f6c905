package client

import (
	"time"
)

// follow makes up for what the store has missed of a call that was made at that time, or may have got wrong. It is for
// every call but an allowed reservation, which follows its own.
func (c *Client) follow(first *call, result *Result, at time.Time) {
	byItself := result.Source == FromLocal || result.Source == FromPolicy
	charged := result.Allowed || first.forcesAll()
	switch {
	case result.Source == FromStore && (result.Allowed || first.forcesAny()):
		return
	case byItself && charged && first.id != "" && !first.once:
		c.oweUnderID(first, at)
		return
	case first.mayHaveRun && first.once:
		c.endLater(new(debt).open(c, first, at, FromNowhere), undone)
	case first.mayHaveRun:
		c.owed.doubt() // an id of the caller's may stand for an earlier call too, so it is not undone
		return
	}
	switch {
	case byItself && charged:
		c.oweInSum(&first.request, at)
	case byItself && first.forcesAny():
		c.oweInSum(first.forcedPairs(), at)
	}
}

// oweUnderID keeps the caller's id, with which another process may repeat or settle the call.
func (c *Client) oweUnderID(first *call, at time.Time) {
	if earlier := c.owed.find(&first.request); earlier != nil && !earlier.ended.Load() {
		return // this is a repeat
	}
	d := new(debt).open(c, first, at, FromNowhere)
	d.receipt.until = d.receipt.until.Add(-c.store.timeout) // it may have been sent that much earlier
	d.mu.Lock()
	defer d.mu.Unlock()
	c.owed.keep(d)
}

// endLater leaves the settlement of a new debt to the queue.
func (c *Client) endLater(d *debt, final outcome) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.finish(final)
	c.owed.keep(d)
}

// forcedPairs is the part of a request that is recorded though the call is denied. There must be one.
func (r *request) forcedPairs() *request {
	var forced []pair
	for _, p := range r.pairs() {
		if p.force {
			forced = append(forced, *p)
			forced[len(forced)-1].unlessListed = p.unlessListed && r.force // it asks about the first pair
		}
	}
	return &request{pair: forced[0], and: forced[1:]}
}
