package client

import (
	"context"
	"crypto/rand"
	"runtime"
	"sync/atomic"
	"time"
)

// renewalsPerHold lets a reservation outlive an outage of over half its hold.
const renewalsPerHold = 4

// A Reservation is a call whose work is under way. It keeps its place in concurrent limits, and its cost can still be
// corrected. It renews itself, and takes its place again after an outage. If the process dies it lapses after its
// [Hold], and if the program forgets it, it is released some time after the garbage collector finds it.
//
// Only the first Settle, Finish, FinishCosts or Release counts, and they do nothing if the call was not allowed.
// So defer Release at once.
type Reservation struct {
	Result
	lease   *lease // nil unless allowed
	first   pair   // the zero one unless allowed
	ended   atomic.Bool
	cleanup runtime.Cleanup
}

// Reserve is Allow for work that takes a while, or whose cost is known only afterwards. It waits out a [Delay].
// ctx bounds only this call: if it ends first, nothing stays charged. The Reservation is never nil.
func (c *Client) Reserve(ctx context.Context, user, service string, options ...Option) (*Reservation, error) {
	first := newCall(opAllow, user, service, options)
	if first.id == "" {
		first.id, first.once = rand.Text(), true
	}
	first.delayMs = delayWithin(ctx, first.delayMs)
	start := time.Now()
	result, err := c.decide(ctx, first)
	if !result.Allowed {
		c.follow(first, &result, start)
		if result.Source == FromStore && first.once && first.forcesAny() { // which holds a place all the same
			_ = c.end(context.WithoutCancel(ctx), first, asCharged) // which goes on trying
		}
		return &Reservation{Result: result}, err
	}
	r := &Reservation{Result: result, lease: c.newLease(first, start, result.Source), first: first.pair}
	r.cleanup = runtime.AddCleanup(r, func(l *lease) { l.forgotten.Store(true) }, r.lease)
	if err = awaitTurn(ctx, &r.Result); err != nil {
		_ = r.Settle(ctx, 0) // which goes on trying
	}
	return r, err
}

// Cost is what was reserved for the first pair, or 0 if the call was not allowed.
func (r *Reservation) Cost() int64 { return int64(r.first.cost) }

// CostOf is Cost for a unit, by its name in lower case.
func (r *Reservation) CostOf(unit string) int64 {
	if unit == PlainCost {
		return r.Cost()
	}
	return int64(r.first.units.get(unit))
}

// Settle ends the reservation, and makes cost the cost of each of its pairs, even over a limit. 0 undoes the call.
// It runs even if ctx has ended. After ErrUnavailable it goes on trying in the background.
func (r *Reservation) Settle(ctx context.Context, cost int64) error {
	if err := checkCost(cost); err != nil {
		return err
	}
	return r.end(ctx, settledAt(cost))
}

// Finish is Settle for work that was done. A cost of 0 then still counts in the limits that count calls.
func (r *Reservation) Finish(ctx context.Context, cost int64) error {
	return r.FinishCosts(ctx, Costs{PlainCost: cost})
}

// FinishCosts is Finish for several units. Those that it does not name stay as reserved, unless [PlainCost] is 0:
// then they become 0 too.
func (r *Reservation) FinishCosts(ctx context.Context, costs Costs) error {
	final, err := costs.outcome()
	if err != nil {
		return err
	}
	return r.end(ctx, final.stillCounting(r.first.calls))
}

// Release is Settle at the cost that was reserved.
func (r *Reservation) Release(ctx context.Context) error { return r.end(ctx, asCharged) }

func (r *Reservation) end(ctx context.Context, final outcome) error {
	if r.lease == nil || r.ended.Swap(true) {
		return nil
	}
	r.cleanup.Stop()
	return r.lease.end(context.WithoutCancel(ctx), final)
}

// A lease keeps a reservation's id alive. It does not point to the Reservation, so that a forgotten one is collected.
type lease struct {
	debt
	timer     *time.Timer // guarded by the debt's lock
	forgotten atomic.Bool
}

func (c *Client) newLease(first *call, start time.Time, source Source) *lease {
	l := &lease{debt: debt{renewed: true}}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open(c, first, start, source)
	l.timer = time.AfterFunc(first.hold()/renewalsPerHold, l.renew)
	if source != FromStore {
		c.owed.keep(&l.debt)
	}
	return l
}

func (l *lease) renew() {
	if l.forgotten.Load() {
		_ = l.end(context.Background(), asCharged) // nobody is left to tell
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ended.Load() {
		return
	}
	l.timer.Reset(l.request.hold() / renewalsPerHold)
	_, _ = l.client.local.run(l.repeat(ancientMs)) // an error only frees its place here
	_ = l.pay(context.Background())                // which goes on trying
}

// end waits for the store only if that has answered for the call.
func (l *lease) end(ctx context.Context, final outcome) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.timer.Stop()
	if l.ended.Load() {
		return nil // by Client.Settle, under the caller's id
	}
	l.finish(final)
	switch {
	case l.progress == recorded:
		return l.pay(ctx)
	case l.progress == unsure || !l.request.once:
		l.client.owed.keep(&l.debt)
	default:
		l.client.owed.cancel(&l.debt)
		if !final.is(undone) {
			l.client.oweInSum(l.request.costing(final), l.at)
		}
	}
	return nil
}
