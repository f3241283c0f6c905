package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// renewalsPerHold lets a reservation outlive two renewals in a row that fail.
	renewalsPerHold = 4
	// settlePause is the time between tries of a settlement that got no answer.
	settlePause = time.Second
)

// A Reservation is a call whose work is under way. It keeps its place in concurrent limits, and its cost can still be
// corrected. It renews itself for up to a day. If the process dies it lapses after its [Hold], and if the program
// forgets it, it is released some time after the garbage collector finds it.
//
// Only the first Settle or Release counts, and both do nothing if the call was not allowed. So defer Release at once.
type Reservation struct {
	Result
	lease   *lease // nil unless allowed
	ended   atomic.Bool
	cleanup runtime.Cleanup
}

// Reserve is Allow for work that takes a while, or whose cost is known only afterwards. It waits out a [Delay].
// ctx bounds only this call: if it ends first, nothing stays charged. The Reservation is never nil.
func (c *Client) Reserve(ctx context.Context, user, service string, options ...Option) (*Reservation, error) {
	first := newCall(opAllow, user, service, options)
	if first.id == "" {
		first.id, first.purpose = rand.Text(), reserving
	}
	first.delayMs = delayWithin(ctx, first.delayMs)
	if err := first.validate(opAllow); err != nil {
		return &Reservation{}, err
	}
	start := time.Now()
	result, err := c.decide(ctx, first)
	if !result.Allowed {
		unanswered := ctx.Err() != nil && err != nil || result.Source == FromLocal || result.Source == FromPolicy
		if unanswered && first.purpose == reserving {
			c.undoLater(&first.request)
		}
		return &Reservation{Result: result}, err
	}
	r := &Reservation{Result: result, lease: c.newLease(&first.request, &result, start)}
	r.cleanup = runtime.AddCleanup(r, func(l *lease) { l.forgotten.Store(true) }, r.lease)
	if err = awaitTurn(ctx, &r.Result); err != nil {
		_ = r.Settle(ctx, 0) // which goes on trying
	}
	return r, err
}

// undoLater is for a call that was given up, but that the store may yet allow.
func (c *Client) undoLater(r *request) {
	time.AfterFunc(c.store.timeout, func() { _, _ = c.settle(context.Background(), r, undone) })
}

// Settle ends the reservation, and makes cost the cost of each of its pairs, even over a limit. 0 undoes the call.
// It runs even if ctx has ended. After ErrUnavailable it goes on trying in the background, until the hold has lapsed.
func (r *Reservation) Settle(ctx context.Context, cost int64) error {
	if err := checkCost(cost); err != nil {
		return err
	}
	return r.end(ctx, settledAt(cost))
}

// Finish is Settle for work that was done. A cost of 0 then still counts in the limits that count calls.
func (r *Reservation) Finish(ctx context.Context, cost int64) error {
	if err := checkCost(cost); err != nil {
		return err
	}
	return r.end(ctx, outcome{cost: cost})
}

// Cost is what was reserved for the first pair, or 0 if the call was not allowed.
func (r *Reservation) Cost() int64 {
	if r.lease == nil {
		return 0
	}
	return int64(r.lease.request.cost)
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
	client    *Client
	request   *request
	grantor   Source
	hold      time.Duration
	started   time.Time
	forgotten atomic.Bool

	// mu guards the rest. It is held during a renewal, since one that followed the settlement would be charged afresh.
	mu    sync.Mutex
	timer *time.Timer // nil once it has ended
	until time.Time   // the id is held at least this long
}

func (c *Client) newLease(r *request, granted *Result, start time.Time) *lease {
	hold := cmp.Or(milliseconds(int64(r.holdMs)), DefaultHold)
	l := &lease{client: c, request: r, grantor: granted.Source, hold: hold, started: start, until: start.Add(hold)}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.timer = time.AfterFunc(hold/renewalsPerHold, l.renew)
	return l
}

// renew repeats the call. It stops short of a repeat that might find the id lapsed, which would be charged afresh.
func (l *lease) renew() {
	if l.forgotten.Load() {
		_ = l.end(context.Background(), asCharged) // nobody is left to tell
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	now, pause := time.Now(), l.hold/renewalsPerHold
	if l.timer == nil || l.until.Sub(now) < pause/2 {
		return
	}
	l.timer.Reset(pause)
	if l.repeat() {
		l.until = now.Add(min(l.hold, MaxHold-now.Sub(l.started)))
	}
}

// repeat asks whoever granted the reservation, and reports whether it still holds there.
func (l *lease) repeat() bool {
	repeat := &call{op: opAllow, purpose: renewing, request: *l.request}
	if l.grantor == FromPolicy {
		return false
	}
	if l.grantor == FromStore {
		if err := l.client.store.send(context.Background(), repeat); !errors.Is(err, ErrUnavailable) {
			return err == nil && repeat.result.Allowed
		}
	}
	result, _ := l.client.local.run(repeat) // after an error it is not allowed
	return result.Allowed && l.grantor == FromLocal
}

func (l *lease) end(ctx context.Context, final outcome) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.timer != nil {
		l.timer.Stop()
		l.timer = nil
	}
	found, err := l.client.settle(ctx, l.request, final)
	switch {
	case errors.Is(err, ErrUnavailable) && l.grantor != FromStore:
		return nil // it was granted without the store, and has ended without it
	case errors.Is(err, ErrUnavailable) && time.Until(l.until) > settlePause:
		time.AfterFunc(settlePause, func() { _ = l.end(ctx, final) })
		return err
	case err != nil || found:
		return err
	case l.grantor == FromStore:
		return l.client.recordRest(ctx, l.request, final.cost, asked)
	}
	return l.client.recordRest(ctx, new(l.request.unpaid()), final.cost, catchingUp) // the store never heard of the call
}
