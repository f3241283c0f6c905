package client

import (
	"context"
	"slices"
	"time"
)

// An outcome is how a call with an id ends: what each of its pairs costs, and how many calls that counts as.
type outcome struct{ cost, calls int64 }

// keep leaves a part of an outcome as it was charged. A cost of 0 then takes the calls back too.
const keep = -1

var asCharged, undone = settledAt(keep), settledAt(0)

func settledAt(cost int64) outcome { return outcome{cost: cost, calls: keep} }

// Settle ends a call that was allowed with [ID], and makes cost the cost of each of its pairs. A cost of 0 undoes it.
// Pass the options of that call: if the id has lapsed, Settle records with [Force] what cost is above theirs.
//
// After ErrUnavailable it goes on trying in the background. Until it is through, and then for as long as the store
// holds the id, only the first Settle or Release has an effect. [Client.Reserve] does all of this by itself.
func (c *Client) Settle(ctx context.Context, user, service, id string, cost int64, options ...Option) error {
	if err := checkCost(cost); err != nil {
		return err
	}
	return c.end(ctx, newCall(opSettle, user, service, append(slices.Clip(options), ID(id))), settledAt(cost))
}

// Release ends a call that was allowed with [ID], and leaves its cost as it is.
func (c *Client) Release(ctx context.Context, user, service, id string) error {
	return c.end(ctx, newCall(opSettle, user, service, []Option{ID(id)}), asCharged)
}

func (c *Client) end(ctx context.Context, first *call, final outcome) error {
	if err := first.validate(opSettle); err != nil {
		return err
	}
	d := c.owed.find(&first.request)
	if d == nil {
		d = new(debt).open(c, first, time.Now(), FromStore)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.finish(final)
	return d.pay(ctx)
}
