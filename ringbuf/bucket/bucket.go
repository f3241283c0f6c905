// Package bucket has token buckets, and the lockouts that a window or a bucket can start.
//
// Neither has parts, or they would refill in parallel. Of two copies that were both written, the stricter is kept.
package bucket

import (
	"math"
	"math/bits"
	"unsafe"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/op"
)

const (
	// maxDebt and maxFillMs bound what FORCE can take from a bucket.
	maxDebt   = 1 << 62
	maxFillMs = 366 * 24 * 60 * 60 * 1000
	maxRate   = 1<<32 - 1
	// briefMs is the longest time to fill for which a log under pressure may leave a bucket out.
	briefMs = 10_000
)

// A Bucket names one bucket of a record, and gives its rate.
//
// What it lacks of being full is its debt. A token is WindowMs units of debt, and each millisecond repays Rate of
// them, so the arithmetic is exact. If the rate has changed since the last charge, the faster of the two applies until
// the next, so that reading changes nothing.
type Bucket struct {
	Type     op.Type // op.Bucket or op.CallBucket
	WindowMs uint32
	Rate     int64 // tokens gained in each window
}

// A level starts an entry's payload, and a trail may follow. The debt is paid off earlyMs before the entry's deadline,
// with excess units to spare, and spanMs after it was set. The deadline never moves back, so the entry outlasts any
// older copy that is emptier.
type level struct {
	earlyMs              int64
	rate, excess, spanMs uint32
}

const levelBytes = int(unsafe.Sizeof(level{}))

func levelOf(r *ringbuf.Record, e *ringbuf.Entry) *level {
	return (*level)(unsafe.Pointer(unsafe.SliceData(r.Data(e))))
}

func (l *level) setMs(e *ringbuf.Entry) int64 { return e.DeadlineMs() - l.earlyMs - int64(l.spanMs) }

// debt is what is left for a reader with a rate of its own, which may be 0.
func (l *level) debt(deadlineMs, nowMs, rate int64) int64 {
	leftMs := deadlineMs - l.earlyMs - nowMs
	if leftMs <= 0 {
		return 0
	}
	debt := product(leftMs, int64(l.rate)) - int64(l.excess)
	if rate > int64(l.rate) {
		debt = max(debt-product(max(int64(l.spanMs)-leftMs, 0), rate-int64(l.rate)), 0)
	}
	return debt
}

// product stops at maxDebt.
func product(a, b int64) int64 {
	high, low := bits.Mul64(uint64(a), uint64(b))
	if high != 0 {
		return maxDebt
	}
	return int64(min(low, maxDebt))
}

// Units is the debt of so many tokens.
func (b Bucket) Units(tokens int64) int64 { return product(tokens, int64(b.WindowMs)) }

// Tokens is a debt in tokens, rounded up.
func (b Bucket) Tokens(debt int64) int64 { return (debt + int64(b.WindowMs) - 1) / int64(b.WindowMs) }

// RepayMs is how long a debt takes to repay.
func (b Bucket) RepayMs(debt int64) int64 { return (max(debt, 0) + b.Rate - 1) / b.Rate }

// Debt returns the debt now, and the bucket with the rate at which that is being repaid.
func (b Bucket) Debt(r *ringbuf.Record) (debt int64, repaying Bucket) {
	if e := r.Find(b.Type, b.WindowMs); e != nil {
		l := levelOf(r, e)
		if debt = l.debt(e.DeadlineMs(), r.Now(), b.Rate); debt > 0 {
			b.Rate = max(b.Rate, int64(l.rate))
		}
	}
	return debt, b
}

// Left is the debt that would remain of so many tokens, taken ageMs ago from a full bucket.
func (b Bucket) Left(tokens, ageMs int64) int64 {
	return max(b.Units(tokens)-product(max(ageMs, 0), b.Rate), 0)
}

// A Charge is tokens taken from a bucket.
type Charge struct {
	Tokens int64
	AgeMs  int64  // how long before it was recorded it happened
	Serial uint32 // its place on the bucket's trail, or 0
	Before State
}

// A State is a bucket's debt and rate at some moment, and how long before that they were set.
type State struct{ Debt, Rate, AgeMs int64 }

// Take adds a charge to the debt, whether or not the bucket holds its tokens, and returns how long that now takes to
// repay. If the charge may be given back, Take sets its Serial and Before.
func (b Bucket) Take(r *ringbuf.Record, ch *Charge, mayGiveBack bool, worth ringbuf.Worth) (repayMs int64) {
	var debt int64
	e, fresh := r.Write(b.Type, b.WindowMs, levelBytes, trailedBytes)
	if fresh {
		e = r.Resize(e, levelBytes, levelBytes)
	} else {
		l := levelOf(r, e)
		debt = l.debt(e.DeadlineMs(), r.Now(), b.Rate)
		ch.Before = State{l.debt(e.DeadlineMs(), r.Now(), 0), int64(l.rate), max(r.Now()-l.setMs(e), 0)}
	}
	if mayGiveBack && trailOf(r, e) == nil {
		e = startTrail(r, e)
	}
	if t := trailOf(r, e); t != nil {
		ch.Serial = t.note(debt, b.Rate)
	}
	e.Rate(worth)
	return b.set(r, e, debt+min(b.Left(ch.Tokens, ch.AgeMs), maxDebt-debt), 0)
}

// Undo puts the bucket back as it would be without a charge, rate and all, if nothing has changed it since.
// It reports whether it did so while the bucket was still short.
func (b Bucket) Undo(r *ringbuf.Record, ch Charge, elapsedMs int64) (undone bool) {
	e := r.Find(b.Type, b.WindowMs)
	if e == nil || ch.Serial == 0 || trailOf(r, e) == nil || trailOf(r, e).last != ch.Serial {
		return false
	}
	undone = levelOf(r, e).debt(e.DeadlineMs(), r.Now(), 0) > 0
	trailOf(r, e).next()
	if ch.Before.Rate > 0 && ch.Before.Rate <= maxRate && undone {
		b.Rate = ch.Before.Rate
		b.set(r, e, max(ch.Before.Debt-product(max(elapsedMs, 0), b.Rate), 0), ch.Before.AgeMs+max(elapsedMs, 0))
	} else {
		b.set(r, e, 0, 0)
	}
	return undone
}

// GiveBack returns up to so many tokens of a charge that was recorded elapsedMs ago, as far as it still costs them.
// It reports whether that was anything.
func (b Bucket) GiveBack(r *ringbuf.Record, ch Charge, elapsedMs, tokens int64) (gave bool) {
	e := r.Find(b.Type, b.WindowMs)
	if e == nil {
		return false
	}
	taken, l, t := b.Left(ch.Tokens, ch.AgeMs), levelOf(r, e), trailOf(r, e)
	debt := l.debt(e.DeadlineMs(), r.Now(), 0)
	b.Rate = max(b.Rate, int64(l.rate))
	var lowest int64
	if ch.Serial != 0 {
		if t == nil || !t.has(ch.Serial) {
			return false // the bucket has been full, or was reset
		}
		b.Rate, lowest = max(b.Rate, int64(t.fastest)), t.lowestAfter(ch.Serial)
	}
	costs := lowest
	if ch.Serial == 0 || !t.refundedAfter(ch.Serial) {
		costs = max(lowest, b.Left(ch.Tokens, ch.AgeMs+elapsedMs))
	}
	return b.lower(r, e, ch.Serial, debt, min(b.Units(tokens), taken, costs))
}

// Refund returns tokens that were taken at least ageMs ago, as far as they still cost anything.
func (b Bucket) Refund(r *ringbuf.Record, tokens, ageMs int64) {
	e := r.Find(b.Type, b.WindowMs)
	if e == nil {
		return
	}
	l, units := levelOf(r, e), b.Units(tokens)
	if l.setMs(e) > r.Now()-ageMs {
		units = b.Left(tokens, ageMs) // later charges hide how full it has been
	}
	b.lower(r, e, 0, l.debt(e.DeadlineMs(), r.Now(), b.Rate), units)
}

func (b Bucket) lower(r *ringbuf.Record, e *ringbuf.Entry, serial uint32, debt, units int64) (gave bool) {
	if units = min(units, debt); units <= 0 {
		return false
	}
	if t := trailOf(r, e); t != nil {
		t.lowerAfter(serial, units)
	}
	b.Rate = int64(levelOf(r, e).rate)
	b.set(r, e, debt-units, 0)
	return true
}

// set makes a debt the bucket's now, as what is left of one that was set ageMs ago.
func (b Bucket) set(r *ringbuf.Record, e *ringbuf.Entry, debt, ageMs int64) (repayMs int64) {
	repayMs = min(b.RepayMs(debt), maxFillMs)
	fullMs := r.Now() + repayMs
	r.SetDeadline(e, max(e.DeadlineMs(), fullMs))
	*levelOf(r, e) = level{
		earlyMs: e.DeadlineMs() - fullMs, rate: uint32(b.Rate), excess: uint32(max(repayMs*b.Rate-debt, 0)),
		spanMs: uint32(min(ageMs+repayMs, math.MaxUint32)),
	}
	r.Touch(e)
	if brief := e.DeadlineMs()-r.Now() <= briefMs && debt > 0; r.Journals(brief) {
		var body [128]byte
		r.NoteChange(e, export(body[:0], *r, e), brief)
	}
	return repayMs
}
