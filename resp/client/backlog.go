package client

import (
	"context"
	"fmt"
)

// A Backlog counts the calls that the store did not hear of in time. All but Owed only grow.
type Backlog struct {
	// Owed is the calls whose charge, settlement or renewal is waiting for the store.
	Owed int64
	// CaughtUp is those that the store has heard of since.
	CaughtUp int64
	// Doubtful is the calls that the store may have charged otherwise than they ended, for want of a live id.
	Doubtful int64
	// Dropped is the calls that were given up: at [Config.OwedBytes], by Close, or because the store refused them.
	Dropped int64
}

// Backlog says how much the store has missed of this Client's calls.
func (c *Client) Backlog() Backlog {
	c.owed.mu.Lock()
	defer c.owed.mu.Unlock()
	return c.owed.counts
}

// Close waits until the store has heard all that is owed to it. If ctx ends first it drops the rest, as it will all
// that is owed later, and returns an error that says how many calls that was. Call it once the work has ended, and
// before closing the go-redis client. It ends no Reservation.
func (c *Client) Close(ctx context.Context) error {
	c.owed.mu.Lock()
	emptied := c.owed.emptied
	c.owed.mu.Unlock()
	if emptied == nil {
		return nil
	}
	select {
	case <-emptied:
	case <-ctx.Done():
		if calls := c.owed.giveUp(); calls > 0 {
			return fmt.Errorf("%w: it has not heard of %d calls", ErrUnavailable, calls)
		}
	}
	return nil
}

func (q *queue) giveUp() (calls int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	calls, q.maxBytes = q.counts.Owed, 0
	q.counts.Dropped += calls
	for q.tickets.Len() > 0 {
		t := q.tickets.Front().Value.(*ticket)
		t.givenUp = true
		q.remove(t)
	}
	return calls
}

// doubt counts a call that may or may not have been charged, and cannot be repeated.
func (q *queue) doubt() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.counts.Doubtful++
}
