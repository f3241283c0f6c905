package client

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// maxSenders is the number of pipelines in flight to one node. Calls that arrive meanwhile form the next.
	maxSenders = 2
	// After maxFailures batches in a row get no answer, calls fail at once, but for one trial every trialPause.
	maxFailures = 3
	trialPause  = 250 * time.Millisecond
	// senderLinger keeps an idle sender, and the stack it has grown, for the next call.
	senderLinger = 100 * time.Millisecond
)

// errProbeFirst says that a call was not sent, as it would change something on a node that has been failing.
var errProbeFirst = fmt.Errorf("%w: its node has not answered lately", ErrUnavailable)

// A lane batches the calls for one node, and stops waiting for a node that is away.
//
// go-redis ignores a context's deadline unless it was built to honour it. So callers wait for a batch, which either its
// sender or its timer settles, whichever comes first. Only a lone call is sent by its caller: see sendDirect.
type lane struct {
	store  *store
	direct *direct       // nil if the node is not known
	wake   chan struct{} // an idle sender receives here

	mu        sync.Mutex // guards the rest, and each batch's sent flag
	open      *batch     // takes new calls, and waits for a sender
	sending   int        // batches in flight whose time has not run out
	lastSize  int        // of a batch: if it had company, the next call probably will
	failures  int        // in a row
	lastErr   error
	nextTrial time.Time
}

// A batch is the calls of one pipeline. They share the first one's deadline, and so one timer.
type batch struct {
	calls   []*call
	opened  time.Time
	timer   *time.Timer
	sent    bool
	settled atomic.Bool
	err     error         // set if the time ran out; read it after done
	done    chan struct{} // closed by whoever set settled
}

func newLane(s *store, node *redis.Client) *lane {
	l := &lane{store: s, wake: make(chan struct{})}
	if node != nil {
		l.direct = newDirect(node, s.timeout, &s.labels)
	}
	return l
}

// join queues the call, or refuses it at once while the node is away.
func (l *lane) join(c *call) (*batch, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.refuses():
		return nil, l.lastErr
	case c.op != opPeek && (l.failures >= maxFailures || l.failures > 0 && c.owed):
		return nil, errProbeFirst
	case l.failures >= maxFailures:
		l.nextTrial = time.Now().Add(trialPause)
	}
	if l.open == nil {
		b := &batch{calls: make([]*call, 0, l.lastSize), opened: time.Now(), done: make(chan struct{})}
		b.timer = time.AfterFunc(l.store.timeout, func() { l.expire(b) })
		l.open = b
		l.callSender()
	}
	l.open.calls = append(l.open.calls, c)
	return l.open, nil
}

// refuses needs mu.
func (l *lane) refuses() bool { return l.failures >= maxFailures && time.Now().Before(l.nextTrial) }

// callSender finds a sender for the open batch, unless it has to wait for one to finish. The caller holds mu.
func (l *lane) callSender() {
	if l.open == nil || l.sending >= maxSenders {
		return
	}
	select {
	case l.wake <- struct{}{}:
	default:
		go l.runSender()
	}
}

func (l *lane) runSender() {
	idle := time.NewTicker(senderLinger)
	defer idle.Stop()
	for worked := true; ; {
		for b := l.take(); b != nil; b = l.take() {
			l.send(b)
		}
		select {
		case <-l.wake:
			worked = true
		case <-idle.C:
			if !worked {
				return
			}
			worked = false
		}
	}
}

// take first lets the goroutines that are ready run, so that their calls join the batch. On an idle machine that takes no time.
func (l *lane) take() *batch {
	runtime.Gosched()
	l.mu.Lock()
	defer l.mu.Unlock()
	b := l.open
	if b == nil || l.sending >= maxSenders {
		return nil
	}
	l.open, b.sent = nil, true
	l.sending++
	l.lastSize = len(b.calls)
	return b
}

func (l *lane) send(b *batch) {
	err := l.store.exchange(b.calls)
	inTime := b.settled.CompareAndSwap(false, true)
	l.mu.Lock()
	if inTime {
		l.sending--
	}
	if err == nil {
		l.failures = 0 // even a late answer shows that the node is back
	} else if inTime {
		l.countFailure(err)
	}
	l.mu.Unlock()
	if !inTime {
		return
	}
	b.timer.Stop()
	if err != nil {
		l.store.failed(err)
	}
	l.store.local.mirror(b.calls...)
	close(b.done)
}

// expire releases a batch's callers. If it was not sent it never will be; if it was, its sender no longer counts.
func (l *lane) expire(b *batch) {
	l.mu.Lock()
	if !b.settled.CompareAndSwap(false, true) {
		l.mu.Unlock()
		return
	}
	l.countFailure(l.store.errSilent)
	if b.sent {
		l.sending--
		l.callSender()
	} else {
		l.open = nil
	}
	l.mu.Unlock()
	b.err = l.store.errSilent
	l.store.failed(b.err)
	close(b.done)
}

// countFailure needs mu.
func (l *lane) countFailure(err error) {
	if isAboutOneCall(err) {
		l.failures = 0
		return
	}
	l.failures++
	l.lastErr, l.nextTrial = err, time.Now().Add(trialPause)
}

func (b *batch) wait(ctx context.Context) error {
	if ctx.Done() == nil {
		<-b.done
		return b.err
	}
	select {
	case <-b.done:
		return b.err
	case <-ctx.Done():
		return ctx.Err()
	}
}
