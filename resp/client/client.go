// Package client is a typed API for ringlimit over the caller's own go-redis client.
//
// Concurrent calls share pipelines, one queue for each node, and no call waits for a batch to fill. Whatever
// time-outs and retries the go-redis client has:
//
//   - A call returns within [Config.Timeout].
//   - A command is written at most once, so a lost reply never charges or refunds twice.
//   - When the store gives no answer, a [Policy] decides. The default goes on limiting in this process.
//   - A bad argument or a refusal by the store, such as a wrong password, is an error with Allowed false,
//     under every policy.
//
// A Client is safe for concurrent use. It needs no Close: its goroutines end when it is idle.
package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
)

// DefaultTimeout is how long a call waits for the store unless [Config.Timeout] says otherwise.
const DefaultTimeout = 100 * time.Millisecond

var (
	// ErrInvalid marks an argument that the store would refuse. Nothing was sent.
	ErrInvalid = errors.New("ringlimit: invalid argument")
	// ErrUnavailable marks a Refund or Reset that got no answer. It may or may not have run.
	ErrUnavailable = errors.New("ringlimit: store unavailable")
	// ErrNever is Wait's error for a cost above the limit.
	ErrNever = errors.New("ringlimit: the cost is above the limit, so the call can never pass")
)

// Config tunes a Client. The zero value is ready to use, and a negative field counts as zero.
type Config struct {
	// Timeout bounds the wait for the store. The default is DefaultTimeout.
	Timeout time.Duration
	// DenialCache repeats a denial for up to this long without asking the store, and never past its retry time.
	// A reset, refund or rule change made elsewhere shows that much later. The default is no cache.
	DenialCache time.Duration
	// LocalBytes caps the table of counts that [Local] decides from. The default is 32 MiB.
	LocalBytes int64
	// OnStoreFailure, if set, is told of each pipeline that got no answer. It must not block.
	OnStoreFailure func(error)
}

// A Client asks ringlimit for decisions.
type Client struct {
	store   *store
	local   *local
	denials *denials
}

// New wraps rdb, which stays the caller's to use and to close.
func New(rdb redis.UniversalClient, config Config) *Client {
	c := &Client{
		local:   newLocal(cmp.Or(max(config.LocalBytes, 0), 32<<20)),
		denials: newDenials(config.DenialCache),
	}
	c.store = newStore(rdb, cmp.Or(max(config.Timeout, 0), DefaultTimeout), c.local, config.OnStoreFailure)
	return c
}

// Allow decides whether user may call service now, and records the hit if so. A denial is not an error.
func (c *Client) Allow(ctx context.Context, user, service string, options ...Option) (Result, error) {
	return c.decide(ctx, newCall(opAllow, user, service, options))
}

// Peek is Allow without recording anything. Remaining is what is there now.
func (c *Client) Peek(ctx context.Context, user, service string, options ...Option) (Result, error) {
	return c.decide(ctx, newCall(opPeek, user, service, options))
}

// Refund gives [Cost] back. Pass the options that were charged, so that it finds the same windows.
// Do not repeat it after ErrUnavailable.
func (c *Client) Refund(ctx context.Context, user, service string, options ...Option) (Result, error) {
	call := newCall(opRefund, user, service, options)
	if err := c.giveBack(ctx, call); err != nil {
		return Result{}, err
	}
	return call.result, nil
}

// Reset forgets every hit of the pair, and reports whether there was any.
func (c *Client) Reset(ctx context.Context, user, service string) (bool, error) {
	call := newCall(opReset, user, service, nil)
	if err := c.giveBack(ctx, call); err != nil {
		return false, err
	}
	return call.found, nil
}

// Wait calls Allow until it passes, sleeping as long as each denial says. It returns at once if that would
// outlast ctx's deadline. Waiters are not served in order.
func (c *Client) Wait(ctx context.Context, user, service string, options ...Option) (Result, error) {
	if newCall(opAllow, user, service, options).force {
		return Result{}, fmt.Errorf("%w: Wait with Force would charge every attempt", ErrInvalid)
	}
	for {
		result, err := c.Allow(ctx, user, service, options...)
		if err != nil || result.Allowed {
			return result, err
		}
		if err := sleep(ctx, result.RetryAfter); err != nil {
			return result, err
		}
	}
}

func sleep(ctx context.Context, wait time.Duration) error {
	if wait == Never {
		return ErrNever
	}
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < wait {
		return fmt.Errorf("ringlimit: the next turn is in %v: %w", wait, context.DeadlineExceeded)
	}
	select {
	case <-time.After(wait):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *Client) decide(ctx context.Context, call *call) (Result, error) {
	if err := call.validate(); err != nil {
		return Result{}, err
	}
	if result, ok := c.denials.find(call); ok {
		return result, nil
	}
	switch err := c.store.send(ctx, call); {
	case err == nil:
		c.denials.note(call)
		return call.result, nil
	case !errors.Is(err, ErrUnavailable):
		return Result{}, err
	case call.policy == Local:
		return c.local.run(call)
	default:
		return call.policy.result(), nil
	}
}

// giveBack sends a refund or a reset. Without an answer it still applies here, where the hit may have been counted.
func (c *Client) giveBack(ctx context.Context, call *call) error {
	if err := call.validate(); err != nil {
		return err
	}
	err := c.store.send(ctx, call)
	if errors.Is(err, ErrUnavailable) {
		_, _ = c.local.run(call) // the caller needs to hear of the store's failure, not of this copy's
	}
	c.denials.forget(call)
	return err
}
