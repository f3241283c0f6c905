package limit

import (
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/bucket"
	"github.com/ringlimit/ringlimit/ringbuf/hold"
	"github.com/ringlimit/ringlimit/ringbuf/op"
	"github.com/ringlimit/ringlimit/ringbuf/period"
	"github.com/ringlimit/ringlimit/ringbuf/window"
)

// A counter connects a kind of limit to the package that keeps its counts.
type counter interface {
	// entry names the count in a record.
	entry(r *ringbuf.Record, l *Limit) (op.Type, uint32)
	// read fills in a row's Remaining, ResetMs and WindowMs, and returns how long until amount fits.
	// The amount is no more than the limit's capacity, and 0 always fits.
	read(r *ringbuf.Record, l *Limit, amount int64, row *Row) (waitMs int64)
	// charge records an amount above 0, notes in ch where it lies, and returns the count's new ResetMs.
	charge(r *ringbuf.Record, l *Limit, ch *charge) (resetMs int64)
	// giveBack takes ch.amount off an earlier charge.
	giveBack(r *ringbuf.Record, l *Limit, ch *charge)
	refund(r *ringbuf.Record, l *Limit, amount, ageMs int64)
}

var counters = [...]counter{Window: windows{}, Period: periods{}, Bucket: buckets{}, Concurrent: holds{}}

// A charge is an amount on one count.
type charge struct {
	amount  int64
	owner   window.Owner
	worth   ringbuf.Worth
	holdID  uint64 // 0 for a call that holds nothing
	untilMs int64  // of the hold

	// Where it lies, for giving it back.
	origin uint64
	timeMs int64
	id     uint32
	at     window.Position
}

// Capacity is the most that can be used at once.
func (l *Limit) Capacity() int64 {
	if l.Kind == Bucket {
		return int64(l.Burst)
	}
	return l.Max
}

// countsCalls reports whether every call counts 1, whatever its cost.
func (l *Limit) countsCalls() bool { return l.Calls || l.Kind == Concurrent }

func (l *Limit) amount(cost uint32) int64 {
	if l.countsCalls() {
		return 1
	}
	return int64(cost)
}

func (l *Limit) lockout(r *ringbuf.Record) bucket.Lockout {
	return bucket.LockoutOf(counters[l.Kind].entry(r, l))
}

type windows struct{}

func (l *Limit) window() window.Count {
	if l.Calls {
		return window.Count{Type: op.CallWindow, WindowMs: l.WindowMs}
	}
	return window.Count{Type: op.Window, WindowMs: l.WindowMs}
}

func (windows) entry(_ *ringbuf.Record, l *Limit) (op.Type, uint32) {
	return l.window().Type, l.WindowMs
}

func (windows) read(r *ringbuf.Record, l *Limit, amount int64, row *Row) (waitMs int64) {
	used, resetMs := l.window().Read(r)
	row.Remaining, row.ResetMs, row.WindowMs = max(l.Max-used, 0), resetMs, int64(l.WindowMs)
	if amount <= row.Remaining {
		return 0
	}
	return l.window().WaitMs(r, used+amount-l.Max)
}

func (windows) charge(r *ringbuf.Record, l *Limit, ch *charge) (resetMs int64) {
	ch.at = l.window().Charge(r, ch.amount, ch.owner, ch.worth)
	return int64(l.WindowMs)
}

func (windows) giveBack(r *ringbuf.Record, l *Limit, ch *charge) {
	l.window().GiveBack(r, ch.origin, ch.at, ch.timeMs, ch.amount)
}

func (windows) refund(r *ringbuf.Record, l *Limit, amount, ageMs int64) {
	l.window().Refund(r, amount, ageMs)
}

type periods struct{}

func (l *Limit) period(r *ringbuf.Record) period.Count {
	return period.Count{Span: l.Calendar.At(r.Shard().WallMs()), Calls: l.Calls}
}

func (periods) entry(r *ringbuf.Record, l *Limit) (op.Type, uint32) {
	return op.Period, l.period(r).ID()
}

func (periods) read(r *ringbuf.Record, l *Limit, amount int64, row *Row) (waitMs int64) {
	count := l.period(r)
	used, leftMs := count.Used(r), count.EndMs-r.Shard().WallMs()
	row.Remaining, row.ResetMs, row.WindowMs = max(l.Max-used, 0), 0, count.EndMs-count.StartMs
	if used > 0 {
		row.ResetMs = leftMs
	}
	if amount <= row.Remaining {
		return 0
	}
	return leftMs
}

func (periods) charge(r *ringbuf.Record, l *Limit, ch *charge) (resetMs int64) {
	count := l.period(r)
	ch.id, ch.at.Charged = count.ID(), count.Charge(r, ch.amount, ch.owner == window.Rule, ch.worth)
	return count.EndMs - r.Shard().WallMs()
}

func (periods) giveBack(r *ringbuf.Record, _ *Limit, ch *charge) {
	period.GiveBack(r, ch.id, ch.origin, ch.at.Charged, ch.amount)
}

// refund gives nothing for a charge of the period before.
func (periods) refund(r *ringbuf.Record, l *Limit, amount, ageMs int64) {
	if count := l.period(r); r.Shard().WallMs()-ageMs >= count.StartMs {
		count.Refund(r, amount)
	}
}

type buckets struct{}

func (l *Limit) bucket() bucket.Bucket {
	if l.Calls {
		return bucket.Bucket{Type: op.CallBucket, WindowMs: l.WindowMs, Rate: l.Max}
	}
	return bucket.Bucket{Type: op.Bucket, WindowMs: l.WindowMs, Rate: l.Max}
}

func (buckets) entry(_ *ringbuf.Record, l *Limit) (op.Type, uint32) {
	return l.bucket().Type, l.WindowMs
}

func (buckets) read(r *ringbuf.Record, l *Limit, amount int64, row *Row) (waitMs int64) {
	b := l.bucket()
	debt, whole := b.Debt(r), b.Units(l.Capacity())
	row.Remaining, row.ResetMs, row.WindowMs = max(l.Capacity()-b.Tokens(debt), 0), b.RepayMs(debt), b.RepayMs(whole)
	if amount <= row.Remaining {
		return 0
	}
	return b.RepayMs(debt + b.Units(amount) - whole)
}

func (buckets) charge(r *ringbuf.Record, l *Limit, ch *charge) (resetMs int64) {
	return l.bucket().Take(r, ch.amount, ch.worth)
}

func (buckets) giveBack(r *ringbuf.Record, l *Limit, ch *charge) { l.bucket().GiveBack(r, ch.amount) }

func (buckets) refund(r *ringbuf.Record, l *Limit, amount, _ int64) { l.bucket().GiveBack(r, amount) }

type holds struct{}

// maxHoldWaitMs is the longest retry that a concurrent limit gives, since any call may be settled at any moment.
const maxHoldWaitMs = 1000

func (holds) entry(*ringbuf.Record, *Limit) (op.Type, uint32) { return op.Holds, 0 }

func (holds) read(r *ringbuf.Record, l *Limit, amount int64, row *Row) (waitMs int64) {
	open, firstMs, lastMs := hold.Open(r)
	row.Remaining, row.ResetMs, row.WindowMs = max(l.Max-open, 0), lastMs, 0
	if amount <= row.Remaining {
		return 0
	}
	return min(firstMs, maxHoldWaitMs)
}

func (holds) charge(r *ringbuf.Record, _ *Limit, ch *charge) (resetMs int64) {
	hold.Take(r, ch.holdID, ch.untilMs)
	_, _, lastMs := hold.Open(r)
	return lastMs
}

func (holds) giveBack(r *ringbuf.Record, _ *Limit, ch *charge) { hold.Release(r, ch.holdID) }

func (holds) refund(*ringbuf.Record, *Limit, int64, int64) {}
