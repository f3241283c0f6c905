package client

import (
	"context"
	"slices"
	"time"
)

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

// FinishCosts is [Reservation.FinishCosts] for a call that was allowed with [ID]. Otherwise it is like Settle.
func (c *Client) FinishCosts(ctx context.Context, user, service, id string, costs Costs, options ...Option) error {
	final, err := costs.outcome()
	if err != nil {
		return err
	}
	first := newCall(opSettle, user, service, append(slices.Clip(options), ID(id)))
	return c.end(ctx, first, final.stillCounting(first.calls))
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
