package client

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// mirrorBatch is the number of answers that are copied together, so that their cache misses overlap.
const mirrorBatch = 32

var actions = [...]limit.Action{opAllow: limit.Take, opPeek: limit.Peek, opRefund: limit.Refund}

// local decides when the store does not, with the store's own code. It also copies the hits that the store admits for
// this process, so that the start of an outage hands out no fresh quota.
//
// It has one shard and one lock, which the senders take once for a whole batch.
type local struct {
	started time.Time
	err     error // why there is no table

	mu          sync.Mutex // guards the rest
	table       *ringbuf.Table
	plans       *reported
	answers     []answer // not yet in table and plans
	warmer      ringbuf.Warmer
	nextSweepMs int64
	reached     [mirrorBatch]counts // scratch
	decision    limit.Call          // scratch
}

// An answer is a call that the store decided, and when.
type answer struct {
	call *call
	atMs int64
}

func newLocal(maxBytes int64) *local {
	l := &local{started: time.Now(), plans: newReported()}
	if l.table, l.err = ringbuf.New(1, maxBytes); l.err == nil {
		runtime.AddCleanup(l, func(table *ringbuf.Table) { _ = table.Close() }, l.table) // it lies outside the heap
	}
	return l
}

func (l *local) nowMs() int64 { return time.Since(l.started).Milliseconds() }

// catchUp copies the waiting answers, and does any upkeep that is due. Calls pace the sweep, so it needs no goroutine.
func (l *local) catchUp(nowMs int64) {
	l.table.SetWallStep(time.Now().UnixMilli() - nowMs)
	for answers := range slices.Chunk(l.answers, mirrorBatch) {
		for i, a := range answers {
			l.learn(a.call, &l.reached[i])
		}
		l.warmer.Run()
		for i, a := range answers {
			l.mirrorOne(a.call, &l.reached[i], a.atMs)
		}
	}
	clear(l.answers)
	l.answers = l.answers[:0]
	if nowMs >= l.nextSweepMs {
		l.nextSweepMs = nowMs + l.table.Sweep(nowMs).Milliseconds()
	}
}

// run answers a call from the local counts. It reads only the call's arguments.
func (l *local) run(c *call) (Result, error) {
	if l.err != nil {
		return Result{}, fmt.Errorf("ringlimit: no local table: %w", l.err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	nowMs := l.nowMs()
	l.catchUp(nowMs)
	shard := l.lock(nowMs)
	defer shard.Unlock()
	reached := &l.reached[0]
	reached.reset(l.table)
	if c.op > opPeek {
		l.giveBack(shard, c, reached)
		return Result{}, nil
	}
	l.load(c, reached)
	if err := l.decide(shard, c, reached, actions[c.op]); err != nil {
		return Result{}, invalidf("%v", err)
	}
	d := &l.decision.Decision
	result := Result{
		Allowed: d.Allowed, Limit: d.Limit, Remaining: d.Remaining, Source: FromLocal,
		RetryAfter: milliseconds(d.RetryMs), ResetAfter: milliseconds(d.ResetMs), Window: milliseconds(d.WindowMs),
	}
	if c.detail {
		result.rows = new(reached.describe(l.decision.Rows))
	}
	return result, nil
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
		if c.err == nil && (!c.owed || c.op == opSettle) && !c.taken.Swap(true) {
			l.answers = append(l.answers, answer{c, nowMs})
		}
	}
	if len(l.answers) >= mirrorBatch {
		l.catchUp(nowMs)
	}
}

// learn takes in a decision's plans, finds the counts that it reached, and starts to fetch them from memory.
func (l *local) learn(c *call, reached *counts) {
	reached.reset(l.table)
	if c.op > opPeek {
		return
	}
	for i := range c.pairs() {
		reached.add(&c.request, i, l.plans.learn(c, i))
	}
	for i := range reached.pairs {
		l.warmer.Add(l.table.Shard(0), &reached.pairs[i].Key)
	}
}

func (l *local) mirrorOne(c *call, reached *counts, nowMs int64) {
	shard := l.lock(nowMs)
	defer shard.Unlock()
	switch {
	case c.op > opPeek:
		l.giveBack(shard, c, reached)
	case c.op == opAllow:
		l.copyCharge(shard, c, reached)
		l.followPrices(shard, c, reached)
	}
}

// copyCharge records what the store recorded, whatever the local counts say. An error only leaves the hit out.
func (l *local) copyCharge(shard *ringbuf.Shard, c *call, reached *counts) {
	allowed := c.result.Allowed
	if allowed && c.id == "" {
		reached.takeDirectly(shard)
	}
	pairs := reached.pairs
	if len(pairs) == 0 {
		return
	}
	// Only a Take starts a lockout, which it should just when the store denied the call too.
	locksOut := reached.hasLockout() && l.decide(shard, c, reached, limit.Peek) == nil && !l.decision.Decision.Allowed
	if allowed {
		for i := range pairs {
			pairs[i].Force = true
		}
	}
	switch {
	case allowed != locksOut:
		_ = l.decide(shard, c, reached, limit.Take)
	case allowed || c.forcesAny():
		_ = l.decide(shard, c, reached, limit.Denied)
	}
}

// followPrices sets each calendar count that a call's named costs may have been priced into to what the store reported.
// Only the store knows the prices, so a copy of the plain costs would drift further from a budget with every call.
func (l *local) followPrices(shard *ringbuf.Shard, c *call, reached *counts) {
	for i, source := range reached.sources {
		count := &reached.pairs[i]
		if len(c.pairAt(source.pair).units) == 0 || count.Limits[0].Unit != (limit.Unit{}) {
			continue
		}
		for _, row := range c.rows {
			isOfCount := row.Pair == source.pair && row.Policy == source.rule.policy && slices.Contains(count.Limits, row.Limit)
			if isOfCount && row.Limit.IsBilled() && !row.Limit.Calls && !row.Limit.Soft {
				l.setRemaining(shard, count.Key, &row)
			}
		}
	}
}

// setRemaining leaves the count as it is after an error.
func (l *local) setRemaining(shard *ringbuf.Shard, key ringbuf.Key, row *Row) {
	d := &l.decision
	d.Action, d.Pairs, d.DelayMs, d.ID = limit.Peek, []limit.Pair{{Key: key, Limits: []limit.Limit{row.Limit}}}, 0, limit.ID{}
	if d.Run(shard) != nil {
		return
	}
	more := d.Decision.Remaining - row.Remaining
	d.Action, d.Pairs[0].Cost, d.Pairs[0].Force = limit.Take, min(max(more, -more), limit.MaxCost), true
	if more < 0 {
		d.Action = limit.Refund
	}
	_ = d.Run(shard)
}

func (l *local) lock(nowMs int64) *ringbuf.Shard {
	l.table.MakeRoom(nowMs)
	shard := l.table.Shard(0)
	shard.Lock(nowMs)
	return shard
}

// load adds the counts that the call probably reaches.
func (l *local) load(c *call, reached *counts) {
	for i := range c.pairs() {
		reached.add(&c.request, i, l.plans.of(&c.request, i))
	}
}

// meetsCalendar reports whether the request is known to reach a calendar count.
func (l *local) meetsCalendar(r *request) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err == nil {
		l.catchUp(l.nowMs())
	}
	for i := range r.pairs() {
		if l.plans.of(r, i).has(func(l limit.Limit) bool { return l.IsBilled() }) {
			return true
		}
	}
	return false
}

// decide leaves the answer in l.decision.
func (l *local) decide(shard *ringbuf.Shard, c *call, reached *counts, action limit.Action) error {
	d := &l.decision
	d.Action, d.Pairs, d.DelayMs, d.ID = action, reached.pairs, c.delayMs, limit.ID{}
	if c.id != "" {
		d.ID = limit.ID{Key: reached.receipt(&c.request), Fingerprint: uint64(c.charges()), HoldMs: roundUpMs(c.hold())}
		d.ID.Reserved = c.holdMs > 0
	}
	return d.Run(shard)
}

// giveBack applies a refund, a reset or a settlement. reached is empty.
func (l *local) giveBack(shard *ringbuf.Shard, c *call, reached *counts) {
	switch c.op {
	case opSettle:
		l.decision.Settle(shard, &limit.ID{Key: reached.receipt(&c.request)}, c.settled.final())
	case opReset:
		reached.add(&c.request, 0, l.plans.toReset(c.policy))
		for i := range reached.pairs {
			limit.Reset(shard, &reached.pairs[i].Key)
		}
	default:
		l.load(c, reached)
		_ = l.decide(shard, c, reached, limit.Refund) // a window that has no room here has nothing to give back
	}
}
