// Package bucket has token buckets, and the lockouts that a window or a bucket can start.
//
// Neither has parts, or they would refill in parallel. Of two copies that were both written, the stricter is kept.
package bucket

import (
	"math/bits"
	"unsafe"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/op"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

const (
	// maxDebt and maxFillMs bound what FORCE can take from a bucket.
	maxDebt   = 1 << 62
	maxFillMs = 366 * 24 * 60 * 60 * 1000
	maxRate   = 1<<32 - 1
)

// A Bucket names one bucket of a record, and gives its rate.
//
// What it lacks of being full is its debt. A token is WindowMs units of debt, and each millisecond repays Rate of
// them, so the arithmetic is exact.
type Bucket struct {
	Type     op.Type // op.Bucket or op.CallBucket
	WindowMs uint32
	Rate     int64 // tokens gained in each window
}

// A level is an entry's payload: the debt is paid off earlyMs before the entry's deadline, and excess units to spare.
// The deadline never moves back, so the entry outlasts any older copy that is emptier.
type level struct {
	earlyMs      int64
	rate, excess uint32
}

const levelBytes = int(unsafe.Sizeof(level{}))

func levelOf(r *ringbuf.Record, e *ringbuf.Entry) *level {
	return (*level)(unsafe.Pointer(unsafe.SliceData(r.Data(e))))
}

func (l *level) debt(deadlineMs, nowMs int64) int64 {
	leftMs := deadlineMs - l.earlyMs - nowMs
	if leftMs <= 0 {
		return 0
	}
	return product(leftMs, int64(l.rate)) - int64(l.excess)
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
func (b Bucket) Units(tokens int64) int64 {
	return product(tokens, int64(b.WindowMs))
}

// Tokens is a debt in tokens, rounded up.
func (b Bucket) Tokens(debt int64) int64 { return (debt + int64(b.WindowMs) - 1) / int64(b.WindowMs) }

// RepayMs is how long a debt takes to repay.
func (b Bucket) RepayMs(debt int64) int64 { return (max(debt, 0) + b.Rate - 1) / b.Rate }

// Debt is the bucket's debt now. If the rate has changed, the new one applies from here on.
func (b Bucket) Debt(r *ringbuf.Record) int64 {
	e := r.Find(b.Type, b.WindowMs)
	if e == nil {
		return 0
	}
	l := levelOf(r, e)
	debt := l.debt(e.DeadlineMs(), r.Now())
	if debt > 0 && int64(l.rate) != b.Rate {
		b.set(r, e, debt)
	}
	return debt
}

// Lacks returns the tokens that the bucket lacks, and how long it takes to fill at the rate that it last had.
func (b Bucket) Lacks(r *ringbuf.Record) (tokens, fullMs int64) {
	e := r.Find(b.Type, b.WindowMs)
	if e == nil {
		return 0, 0
	}
	l := levelOf(r, e)
	return b.Tokens(l.debt(e.DeadlineMs(), r.Now())), e.DeadlineMs() - l.earlyMs - r.Now()
}

// Take adds tokens to the debt, whether or not the bucket holds them, and returns how long that now takes to repay.
func (b Bucket) Take(r *ringbuf.Record, tokens int64, worth ringbuf.Worth) (repayMs int64) {
	var debt int64
	e, fresh := r.Write(b.Type, b.WindowMs, levelBytes, levelBytes)
	if !fresh {
		debt = levelOf(r, e).debt(e.DeadlineMs(), r.Now())
	}
	e.Rate(worth)
	return b.set(r, e, debt+min(b.Units(tokens), maxDebt-debt))
}

// GiveBack returns tokens, as far as the bucket has room.
func (b Bucket) GiveBack(r *ringbuf.Record, tokens int64) {
	if e := r.Find(b.Type, b.WindowMs); e != nil {
		b.set(r, e, max(levelOf(r, e).debt(e.DeadlineMs(), r.Now())-b.Units(tokens), 0))
	}
}

func (b Bucket) set(r *ringbuf.Record, e *ringbuf.Entry, debt int64) (repayMs int64) {
	repayMs = min(b.RepayMs(debt), maxFillMs)
	fullMs := r.Now() + repayMs
	r.SetDeadline(e, max(e.DeadlineMs(), fullMs))
	*levelOf(r, e) = level{earlyMs: e.DeadlineMs() - fullMs, rate: uint32(b.Rate), excess: uint32(max(repayMs*b.Rate-debt, 0))}
	r.Touch(e)
	if brief := e.DeadlineMs()-r.Now() <= briefMs && debt > 0; r.Journals(brief) {
		var body [32]byte
		r.NoteChange(e, export(body[:0], *r, e), brief)
	}
	return repayMs
}

// briefMs is the longest time to fill for which a log under pressure may leave a bucket out.
const briefMs = 10_000

func init() {
	definition := ringbuf.Type{Valid: valid, Export: export, Apply: apply, Join: join, Use: use}
	ringbuf.Register(op.Bucket, definition)
	ringbuf.Register(op.CallBucket, definition)
}

// The body of a Put, and of a Change, is the three numbers of a level, as uvarints.
func export(body []byte, r ringbuf.Record, e *ringbuf.Entry) []byte {
	l := levelOf(&r, e)
	return wire.Append(body, uint64(l.earlyMs), uint64(l.rate), uint64(l.excess))
}

func decode(body []byte) (l level, err error) {
	fields := wire.NewReader(body)
	l.earlyMs, l.rate = fields.UpTo(ringbuf.Never), uint32(fields.UpTo(maxRate))
	l.excess = uint32(fields.UpTo(int64(l.rate) - 1))
	return l, fields.Err()
}

func valid(o *op.Op) bool {
	_, err := decode(o.Body)
	return err == nil && o.ID > 0
}

func apply(r *ringbuf.Record, o *op.Op) {
	e, _ := r.Accept(o, levelBytes, levelBytes)
	*levelOf(r, e), _ = decode(o.Body)
}

func join(r *ringbuf.Record, e *ringbuf.Entry, o *op.Op, _ *ringbuf.History) (changed bool) {
	theirs, _ := decode(o.Body)
	if theirs.debt(o.DeadlineMs, r.Now()) <= levelOf(r, e).debt(e.DeadlineMs(), r.Now()) {
		return false
	}
	apply(r, o)
	return true
}

// use takes a bucket to have been used one token before it will be full, so that an emptier one counts as less idle.
func use(r ringbuf.Record, e *ringbuf.Entry) ringbuf.Use {
	l := levelOf(&r, e)
	leftMs, tokens := e.DeadlineMs()-r.Now(), l.debt(e.DeadlineMs(), r.Now())/int64(e.ID())
	oneTokenMs := int64(e.ID()) / int64(l.rate)
	return ringbuf.Use{LastMs: e.DeadlineMs() - l.earlyMs - oneTokenMs, SpanMs: max(leftMs, oneTokenMs), Amount: tokens}
}
