package client

import (
	"context"
	"fmt"
	"time"
)

// defaultWaitDelay is how far ahead Wait takes a bucket's tokens.
const defaultWaitDelay = time.Minute

// Wait blocks until the call may go ahead. It returns at once if that would outlast ctx's deadline.
//
// Under a bucket it takes its tokens ahead, by a minute unless [Delay] says otherwise, and so waiters go in order and
// ask once each. One whose ctx is cancelled leaves its turn unused. Under other limits it sleeps as long as each denial
// says and asks again, in no order.
func (c *Client) Wait(ctx context.Context, user, service string, options ...Option) (Result, error) {
	r := request{pair: newPair(user, service), delayMs: roundUpMs(defaultWaitDelay)}
	r.apply(options)
	if r.force {
		return Result{}, invalidf("Wait with Force would charge every attempt")
	}
	for {
		attempt := &call{op: opAllow, request: r}
		attempt.detail, attempt.delayMs = true, delayWithin(ctx, r.delayMs)
		result, err := c.allow(ctx, attempt)
		if err == nil {
			err = await(ctx, &result, attempt.delayMs)
		}
		if !r.detail {
			result.rows = nil
		}
		if err != nil || result.Allowed {
			return result, err
		}
	}
}

// delayWithin keeps a call from taking tokens that it could not wait for.
func delayWithin(ctx context.Context, delayMs uint32) uint32 {
	if deadline, ok := ctx.Deadline(); ok {
		return uint32(min(max(time.Until(deadline).Milliseconds(), 0), int64(delayMs)))
	}
	return delayMs
}

// await sleeps until an allowed call's turn, or until a denied one should ask again.
func await(ctx context.Context, result *Result, delayMs uint32) error {
	if result.Allowed {
		return awaitTurn(ctx, result)
	}
	if result.RetryAfter == Never {
		return ErrNever
	}
	turn := result.RetryAfter
	for _, row := range result.Rows() {
		if row.Limit.Paces() && row.Limit.LockoutMs == 0 && !row.Allowed {
			turn = max(turn, row.RetryAfter+milliseconds(int64(delayMs))) // it will then be allowed with the whole delay
		}
	}
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < turn {
		return fmt.Errorf("ringlimit: the next turn is in %v: %w", turn, context.DeadlineExceeded)
	}
	return sleep(ctx, result.RetryAfter)
}

// awaitTurn sleeps through an allowed call's delay. If ctx ends first, the call may not go ahead.
func awaitTurn(ctx context.Context, result *Result) error {
	if err := sleep(ctx, result.RetryAfter); err != nil {
		result.Allowed = false
		return err
	}
	result.RetryAfter = 0
	return nil
}

func sleep(ctx context.Context, wait time.Duration) error {
	if wait <= 0 {
		return nil
	}
	select {
	case <-time.After(wait):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
