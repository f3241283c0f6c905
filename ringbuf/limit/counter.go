package limit

import (
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/bucket"
	"github.com/ringlimit/ringlimit/ringbuf/hold"
	"github.com/ringlimit/ringlimit/ringbuf/op"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// A counter connects a kind of limit to the package that keeps its counts. Each limit is one of its pair's.
type counter interface {
	// entry names the count in a record.
	entry(r *ringbuf.Record, p *Pair, l *Limit) (op.Type, uint32)
	// read fills in a row's Used, Remaining, ResetMs and WindowMs, and returns how long until amount fits. The amount is
	// no more than the limit's capacity, and 0 always fits. It changes nothing.
	read(r *ringbuf.Record, p *Pair, l *Limit, amount int64, row *Row) (waitMs int64)
	// stillHolds reports whether a hit of the pair's age would count now.
	stillHolds(r *ringbuf.Record, p *Pair, l *Limit) bool
	// charge records an amount above 0, notes in ch where it lies, and returns the count's new ResetMs.
	charge(r *ringbuf.Record, p *Pair, l *Limit, ch *charge) (resetMs int64)
	// revise makes an earlier charge what a revision says.
	revise(r *ringbuf.Record, p *Pair, l *Limit, ch *charge, v *revision)
	refund(r *ringbuf.Record, p *Pair, l *Limit, amount, ageMs int64)
}

var counters = [...]counter{Window: windows{}, Period: periods{}, Bucket: buckets{}, Concurrent: holds{}}

// A charge is an amount on one count.
type charge struct {
	amount    int64
	ageMs     int64 // how long before it was recorded it lies
	worth     ringbuf.Worth
	revisable bool
	holdID    uint64 // 0 for a call that holds nothing
	untilMs   int64  // of the hold

	// Where it lies, for revising it. Each kind has its own use for id and at.
	origin uint64
	timeMs int64
	id     uint32
	at     [3]int64

	lockedOut bool // the count already was, so the charge did not help to start that
}

func (ch *charge) appendPlace(places []byte) []byte {
	places = wire.Append(places, uint64(ch.ageMs), uint64(ch.id), uint64(ch.at[0]), uint64(ch.at[1]), uint64(ch.at[2]))
	return wire.AppendBool(places, ch.lockedOut)
}

func (ch *charge) readPlace(fields *wire.Reader) {
	ch.ageMs, ch.id = fields.UpTo(MaxAgeMs), uint32(fields.Uint())
	for i := range ch.at {
		ch.at[i] = int64(fields.Uint())
	}
	ch.lockedOut = fields.Bool()
}

// Capacity is the most that can be used at once.
func (l *Limit) Capacity() int64 {
	if l.Kind == Bucket {
		return int64(l.Burst)
	}
	return l.Max
}

// countsCalls reports whether a call's cost is nothing to the limit.
func (l *Limit) countsCalls() bool { return l.Calls || l.Kind == Concurrent }

func (l *Limit) amount(p *Pair) int64 {
	switch {
	case l.Kind == Concurrent:
		return 1
	case l.Calls:
		return int64(p.calls())
	}
	return l.counted(p.Cost)
}

// counted is what a cost adds to the limit's count. Prices can make one too large for a window's slots and totals,
// so there it stops just past the largest limit.
func (l *Limit) counted(cost int64) int64 {
	if l.Kind == Window {
		return min(cost, MaxCount+1)
	}
	return cost
}

// needs is how much must remain for a pair to pass.
func (l *Limit) needs(p *Pair) int64 {
	if p.gated {
		return max(l.amount(p), 1)
	}
	return l.amount(p)
}

// lockout is for a window or a bucket.
func (l *Limit) lockout() bucket.Lockout {
	return bucket.LockoutOf(counters[l.Kind].entry(nil, nil, l))
}

// pending holds the reservations that are open in a count that has a lockout.
func (l *Limit) pending() hold.Group { return hold.Group(l.lockout()) }

type holds struct{}

// maxHoldWaitMs is the longest retry that a concurrent limit gives, since any call may be settled at any moment.
const maxHoldWaitMs = 1000

func (holds) entry(*ringbuf.Record, *Pair, *Limit) (op.Type, uint32) {
	return op.Holds, uint32(hold.Places)
}

func (holds) read(r *ringbuf.Record, _ *Pair, l *Limit, amount int64, row *Row) (waitMs int64) {
	open, firstMs, lastMs := hold.Places.Open(r)
	row.Used, row.Remaining, row.ResetMs, row.WindowMs = open, max(l.Max-open, 0), lastMs, 0
	if amount <= row.Remaining {
		return 0
	}
	return min(firstMs, maxHoldWaitMs)
}

func (holds) stillHolds(*ringbuf.Record, *Pair, *Limit) bool { return true }

func (holds) charge(r *ringbuf.Record, _ *Pair, _ *Limit, ch *charge) (resetMs int64) {
	hold.Places.Take(r, ch.holdID, ch.untilMs)
	_, _, lastMs := hold.Places.Open(r)
	return lastMs
}

func (holds) revise(r *ringbuf.Record, _ *Pair, _ *Limit, ch *charge, v *revision) {
	if v.ended {
		hold.Places.Release(r, ch.holdID)
	}
}

func (holds) refund(*ringbuf.Record, *Pair, *Limit, int64, int64) {}
