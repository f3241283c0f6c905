// Package client is a typed API for ringlimit over the caller's own go-redis client.
//
// Concurrent calls share pipelines, one queue for each node, and no call waits for a batch to fill. Whatever
// time-outs and retries the go-redis client has:
//
//   - A call returns within [Config.Timeout].
//   - Only a command with an [ID] is ever written twice, so a lost reply never charges or refunds twice.
//   - When the store gives no answer, a [Policy] decides. The default goes on limiting in this process.
//     What it admits is recorded when the store returns.
//   - A bad argument or a refusal by the store, such as a wrong password, is an error with Allowed false,
//     under every policy.
//
// A Client is safe for concurrent use. Its goroutines end when it is idle, owes the store nothing and has no open
// [Reservation]. [Client.Close] waits for what is owed.
package client

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"
)

// DefaultTimeout is how long a call waits for the store unless [Config.Timeout] says otherwise.
const DefaultTimeout = 100 * time.Millisecond

var (
	// ErrInvalid marks an argument that the store would refuse. Nothing was sent.
	ErrInvalid = errors.New("ringlimit: invalid argument")
	// ErrUnavailable marks a refund, reset or settlement that got no answer. It may or may not have run.
	ErrUnavailable = errors.New("ringlimit: store unavailable")
	// ErrNever is Wait's error for a call that no wait can help.
	ErrNever = errors.New("ringlimit: the cost is above the limit or what is left of a total, so the call can never pass")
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
	// OwedBytes caps what is kept for a store that is away. Past it, calls are dropped and counted in [Backlog].
	// The default is 64 MiB.
	OwedBytes int64
	// OnStoreFailure, if set, is told of each pipeline that got no answer, and if the store refuses what is owed to it.
	// It must not block.
	OnStoreFailure func(error)
}

// A Client asks ringlimit for decisions.
type Client struct {
	store   *store
	local   *local
	denials *denials
	holding holding
	owed    *queue
}

// New wraps rdb, which stays the caller's to use and to close.
func New(rdb redis.UniversalClient, config Config) *Client {
	c := &Client{
		local:   newLocal(cmp.Or(max(config.LocalBytes, 0), 32<<20)),
		denials: newDenials(config.DenialCache),
		holding: holding{byService: newCache[bool](maxClassesSeen)},
	}
	c.store = newStore(rdb, cmp.Or(max(config.Timeout, 0), DefaultTimeout), c.local, config.OnStoreFailure)
	c.owed = newQueue(c.store, c.local, cmp.Or(max(config.OwedBytes, 0), 64<<20))
	return c
}

// Allow decides whether user may call service now, and records the hit if so. A denial is not an error.
func (c *Client) Allow(ctx context.Context, user, service string, options ...Option) (Result, error) {
	return c.allow(ctx, newCall(opAllow, user, service, options))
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
		if errors.Is(err, ErrUnavailable) && !call.mayHaveRun {
			c.owed.withdraw(&call.request)
		}
		return Result{}, err
	}
	return call.result, nil
}

// Reset forgets the pair's counts and lockouts in the default policy, and reports whether there was any.
func (c *Client) Reset(ctx context.Context, user, service string) (bool, error) {
	return c.ResetPolicy(ctx, "", user, service)
}

// ResetPolicy is Reset for any policy. [Account], [Address] and [With] pick its count, as they do for a call.
func (c *Client) ResetPolicy(ctx context.Context, policy, user, service string, options ...Option) (bool, error) {
	call := newCall(opReset, user, service, options)
	call.policy = policy
	if err := c.giveBack(ctx, call); err != nil {
		return false, err
	}
	return call.found, nil
}

func (c *Client) allow(ctx context.Context, call *call) (Result, error) {
	result, err := c.decide(ctx, call)
	if result.Source != FromStore || call.mayHaveRun {
		c.follow(call, &result, time.Now())
	}
	return result, err
}

func (c *Client) decide(ctx context.Context, call *call) (Result, error) {
	if err := call.validate(call.op); err != nil {
		return Result{}, err
	}
	result, missed, cached := c.denials.find(call)
	if cached {
		return result, nil
	}
	switch err := c.store.send(ctx, call); {
	case err == nil:
		c.holding.note(call)
		c.denials.note(call, missed)
		return call.result, nil
	case !errors.Is(err, ErrUnavailable):
		return Result{}, err
	case call.onFailure == Local && call.taken.Swap(true):
		return call.result, nil // the answer came just as the caller's time ran out
	case call.onFailure == Local:
		return c.local.run(call)
	default:
		return call.onFailure.result(), nil
	}
}

// giveBack sends a refund, a reset or a settlement. Without an answer it still applies here, where the hit may have
// been counted.
func (c *Client) giveBack(ctx context.Context, call *call) error {
	if err := call.validate(call.op); err != nil {
		return err
	}
	err := c.store.send(ctx, call)
	if errors.Is(err, ErrUnavailable) {
		c.giveBackHere(call)
	} else if !call.settled.is(asCharged) {
		c.denials.forget(&call.request)
	}
	return err
}

func (c *Client) giveBackHere(call *call) {
	_, _ = c.local.run(call) // the caller needs to hear of the store's failure, not of this copy's
	if !call.settled.is(asCharged) {
		c.denials.forget(&call.request)
	}
}
