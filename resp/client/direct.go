package client

import (
	"context"
	"errors"
	"runtime"
	"time"

	"github.com/redis/go-redis/v9"
)

// errUseBatch says that a call was not run, and should join a batch.
var errUseBatch = errors.New("not sent directly")

// A direct link runs a lone call on its caller's goroutine. Handing it to a sender and back wakes two threads, which
// takes as long as a round trip on loopback. It serves one call at a time.
type direct struct {
	node      *redis.Client // a view of the caller's client, on the same connections, that obeys deadlines
	timeout   time.Duration
	labels    *labels
	loneCalls uint // in a row

	// Calls in quick succession share a context, to save a timer each. It ends at most 1% early.
	ctx     context.Context
	cancel  context.CancelFunc
	renewAt time.Time
}

func newDirect(node *redis.Client, timeout time.Duration, labels *labels) *direct {
	view := node.WithTimeout(timeout)
	view.Options().ContextTimeoutEnabled = true // these options are the view's own copy, and nothing has used it yet
	return &direct{node: view, timeout: timeout, labels: labels, cancel: func() {}}
}

func (d *direct) send(ctx context.Context, c *call) error {
	c.asked = time.Now()
	if own, ok := ctx.Deadline(); ok && own.Sub(c.asked) < d.timeout {
		return errUseBatch // whose waiter can leave early without spoiling a connection
	}
	if c.asked.After(d.renewAt) {
		d.cancel()
		d.ctx, d.cancel = context.WithDeadline(context.Background(), c.asked.Add(d.timeout))
		d.renewAt = c.asked.Add(d.timeout / 100)
	}
	if err := d.node.Process(d.ctx, &c.command); err != nil {
		if _, moved := redis.IsMovedError(err); moved {
			c.encode()
			return errUseBatch // which goes through the ClusterClient, and so follows the redirect
		}
	}
	c.decode(d.labels)
	return c.err
}

// sendDirect runs the call if the lane is healthy and nobody else is using it.
func (l *lane) sendDirect(ctx context.Context, c *call) error {
	if l.direct == nil || !l.claim() {
		return errUseBatch
	}
	err := errUseBatch
	if l.staysAlone() {
		err = l.direct.send(ctx, c)
	}
	outage := errors.Is(err, ErrUnavailable)
	l.mu.Lock()
	l.sending--
	l.callSender()
	if outage {
		l.countFailure(err)
	}
	l.mu.Unlock()
	if outage {
		l.store.failed(err)
	} else if err == nil {
		l.store.local.mirror(c)
	}
	return err
}

// staysAlone lets the goroutines that are ready run, and reports whether none of them made a call. Where the node
// shares this process's core it answers before they get a turn, so every call would look like a lone one.
// Yielding wakes an idle thread, so a lane that keeps finding no company seldom tries.
func (l *lane) staysAlone() bool {
	const eagerCalls, yieldEvery = 8, 256
	l.direct.loneCalls++
	if n := l.direct.loneCalls; n > eagerCalls && n%yieldEvery != 0 {
		return true
	}
	runtime.Gosched()
	l.mu.Lock()
	defer l.mu.Unlock()
	alone := l.open == nil && l.lastSize <= 1 && l.sending == 1
	if !alone {
		l.direct.loneCalls = 0
	}
	return alone
}

func (l *lane) claim() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.sending > 0 || l.open != nil || l.failures > 0 || l.lastSize > 1 {
		return false
	}
	l.sending++
	return true
}
