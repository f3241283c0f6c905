package client

import (
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// mirrorBatch is the number of answers that are copied together, so that their cache misses overlap.
const mirrorBatch = 32

var actions = [...]limit.Action{opAllow: limit.Take, opPeek: limit.Peek, opRefund: limit.Refund}

// local decides when the store does not. It also copies the hits that the store admits for this process, so that the
// start of an outage hands out no fresh quota.
//
// It has one shard and one lock, which the senders take once for a whole batch.
type local struct {
	started time.Time
	err     error // why there is no table

	mu          sync.Mutex // guards the rest
	table       *ringbuf.Table
	limits      *limitsSeen
	answers     []answer // not yet in table and limits
	warmer      ringbuf.Warmer
	nextSweepMs int64
	pairs       []limit.Pair // scratch
	names       []byte       // scratch, borrowed by pairs
}

// An answer is a call that the store decided, and when.
type answer struct {
	call *call
	atMs int64
}

func newLocal(maxBytes int64) *local {
	l := &local{started: time.Now(), limits: newLimitsSeen()}
	if l.table, l.err = ringbuf.New(1, maxBytes); l.err == nil {
		runtime.AddCleanup(l, func(table *ringbuf.Table) { _ = table.Close() }, l.table) // it lies outside the heap
	}
	return l
}

func (l *local) nowMs() int64 { return time.Since(l.started).Milliseconds() }

// catchUp copies the waiting answers, and does any upkeep that is due. Calls pace the sweep, so it needs no goroutine.
func (l *local) catchUp(nowMs int64) {
	for _, a := range l.answers {
		l.load(a.call, nil)
		l.warmer.Add(l.table.Shard(0), &l.pairs[0].Key)
	}
	l.warmer.Run()
	for _, a := range l.answers {
		l.mirrorOne(a.call, a.atMs)
	}
	clear(l.answers)
	l.answers = l.answers[:0]
	if nowMs >= l.nextSweepMs {
		l.nextSweepMs = nowMs + l.table.Sweep(nowMs).Milliseconds()
	}
}

// run answers a call from the local counts.
func (l *local) run(c *call) (Result, error) {
	if l.err != nil {
		return Result{}, fmt.Errorf("ringlimit: no local table: %w", l.err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	nowMs := l.nowMs()
	l.catchUp(nowMs)
	l.load(c, l.limits.of(&c.pair))
	d, err := l.apply(c.op, nowMs)
	if err != nil {
		return Result{}, invalidf("%v", err)
	}
	return Result{
		Allowed: d.Allowed, Limit: d.Limit, Remaining: d.Remaining, Source: FromLocal,
		RetryAfter: milliseconds(d.RetryMs), ResetAfter: milliseconds(d.ResetMs), Window: milliseconds(d.WindowMs),
	}, nil
}

// mirror repeats here what the store did, no later than the next local decision.
func (l *local) mirror(calls ...*call) {
	if l.err != nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	nowMs := l.nowMs()
	for _, c := range calls {
		if c.err == nil {
			l.answers = append(l.answers, answer{c, nowMs})
		}
	}
	if len(l.answers) >= mirrorBatch {
		l.catchUp(nowMs)
	}
}

func (l *local) mirrorOne(c *call, nowMs int64) {
	alone := c.op != opReset && len(c.and) == 0 // the reply to several pairs does not say whose limit it gives
	if alone {
		l.load(c, l.limits.learn(&c.pair, &c.result))
	} else {
		l.load(c, l.limits.of(&c.pair))
	}
	if c.op == opAllow {
		for i := range l.pairs {
			p := &l.pairs[i]
			if !c.result.Allowed && !p.Force {
				p.Cost = 0
			}
			p.Force = true
		}
	}
	d, err := l.apply(c.op, nowMs)
	// The store counts at least what this process does, so a limit that binds here and not there is no longer in force.
	if err == nil && alone && c.result.Allowed && (!d.Allowed || d.Remaining < c.result.Remaining) &&
		milliseconds(d.WindowMs) != c.result.Window {
		l.limits.forget(&c.pair, uint32(d.WindowMs))
	}
}

// load puts the call's pairs in l.pairs, given the limits of the first.
func (l *local) load(c *call, limits []limit.Limit) {
	l.pairs, l.names = l.pairs[:0], l.names[:0]
	l.add(&c.pair, limits)
	for i := range c.and {
		l.add(&c.and[i], l.limits.of(&c.and[i]))
	}
}

func (l *local) add(p *pair, limits []limit.Limit) {
	start := len(l.names)
	l.names = append(append(l.names, p.user...), p.service...)
	names := l.names[start:]
	l.pairs = append(l.pairs, limit.Pair{
		Key:    l.table.Key(ringbuf.Counted, names[:len(p.user)], names[len(p.user):]),
		Limits: limits, Cost: p.cost, AgeMs: uint32(p.ageMs), Force: p.force,
	})
}

func (l *local) apply(op op, nowMs int64) (d limit.Decision, err error) {
	l.table.MakeRoom(nowMs)
	shard := l.table.Shard(0)
	shard.Lock(nowMs)
	defer shard.Unlock()
	if op == opReset {
		limit.Reset(shard, &l.pairs[0].Key)
		return d, nil
	}
	err = limit.Decide(shard, actions[op], l.pairs, &d)
	return d, err
}
