package client

import (
	"context"
	"errors"
	"slices"
)

// Settle ends a call that was allowed with [ID], and makes cost the cost of each of its pairs. A cost of 0 undoes it.
// Pass the options of that call: if the id has lapsed, Settle records with [Force] what cost is above theirs.
//
// While the store holds the id, only the first Settle or Release has an effect, so one may be repeated after
// ErrUnavailable. [Client.Reserve] does all of this by itself.
func (c *Client) Settle(ctx context.Context, user, service, id string, cost int64, options ...Option) error {
	if err := checkCost(cost); err != nil {
		return err
	}
	first := newCall(opSettle, user, service, append(slices.Clip(options), ID(id)))
	found, err := c.settle(ctx, &first.request, settledAt(cost))
	if err != nil || found {
		return err
	}
	return c.recordRest(ctx, &first.request, cost, asked)
}

// Release ends a call that was allowed with [ID], and leaves its cost as it is.
func (c *Client) Release(ctx context.Context, user, service, id string) error {
	_, err := c.settle(ctx, &newCall(opSettle, user, service, []Option{ID(id)}).request, asCharged)
	return err
}

func (c *Client) settle(ctx context.Context, r *request, final outcome) (found bool, err error) {
	settlement := &call{op: opSettle, request: *r, settled: final}
	if err := c.giveBack(ctx, settlement); err != nil {
		return false, err
	}
	return settlement.found, nil
}

// recordRest charges each pair what cost is above its own. The caller sends this at most once.
func (c *Client) recordRest(ctx context.Context, r *request, cost int64, why purpose) error {
	rest, owed := r.unpaid(), false
	for i, p := range rest.pairs() {
		p.cost, p.force = uint32(max(cost-int64(r.pairAt(i).cost), 0)), true
		owed = owed || p.cost > 0
	}
	if !owed {
		return nil
	}
	forced := &call{op: opAllow, purpose: why, request: rest}
	err := c.store.send(ctx, forced)
	if errors.Is(err, ErrUnavailable) && why == asked {
		_, _ = c.local.run(forced) // the caller needs to hear of the store's failure, not of this copy's
	}
	return err
}

// unpaid is a request with the same pairs, at no cost.
func (r *request) unpaid() request {
	free := request{pair: r.pair, and: slices.Clone(r.and)}
	for _, p := range free.pairs() {
		p.cost = 0
	}
	return free
}
