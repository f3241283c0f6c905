package bucket

import (
	"encoding/binary"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/op"
)

// A Lockout names the lockout of one count. Its entry lasts as long as it does. The payload, which is also
// the body of a Put, is its whole length in milliseconds, in four little-endian bytes.
type Lockout uint32

const lockoutBytes = 4

// LockoutOf returns the lockout of the count that has a type and id.
func LockoutOf(t op.Type, id uint32) Lockout {
	const spread = 0x9e3779b1 // keeps the usual windows of different types apart
	return Lockout(id + uint32(t)*spread)
}

// LeftMs is how long the lockout goes on, or 0.
func (l Lockout) LeftMs(r *ringbuf.Record) int64 {
	if e := r.Find(op.Lockout, uint32(l)); e != nil {
		return e.DeadlineMs() - r.Now()
	}
	return 0
}

// Start begins a lockout that is not in force.
func (l Lockout) Start(r *ringbuf.Record, lengthMs uint32) {
	e, _ := r.Write(op.Lockout, uint32(l), lockoutBytes, lockoutBytes)
	binary.LittleEndian.PutUint32(r.Data(e), lengthMs)
	r.SetDeadline(e, r.Now()+int64(lengthMs))
	e.SetWorth(ringbuf.Vital)
	r.NotePut(e)
}

// LiftIfSince ends a lockout that began at or after a time.
func (l Lockout) LiftIfSince(r *ringbuf.Record, timeMs int64) {
	if e := r.Find(op.Lockout, uint32(l)); e != nil && useLockout(*r, e).LastMs >= timeMs {
		r.Erase(e, e.DeadlineMs(), ringbuf.Vital)
	}
}

func init() {
	ringbuf.Register(op.Lockout, ringbuf.Type{
		Valid:  func(o *op.Op) bool { return o.Action == op.Put && len(o.Body) == lockoutBytes },
		Export: func(body []byte, r ringbuf.Record, e *ringbuf.Entry) []byte { return append(body, r.Data(e)...) },
		Apply:  applyLockout, Join: joinLockouts, Use: useLockout,
	})
}

func applyLockout(r *ringbuf.Record, o *op.Op) {
	e, _ := r.Accept(o, lockoutBytes, lockoutBytes)
	copy(r.Data(e), o.Body)
}

func joinLockouts(r *ringbuf.Record, e *ringbuf.Entry, o *op.Op, _ *ringbuf.History) (changed bool) {
	if o.DeadlineMs <= e.DeadlineMs() {
		return false
	}
	applyLockout(r, o)
	return true
}

func useLockout(r ringbuf.Record, e *ringbuf.Entry) ringbuf.Use {
	lengthMs := int64(binary.LittleEndian.Uint32(r.Data(e)))
	return ringbuf.Use{LastMs: e.DeadlineMs() - lengthMs, SpanMs: lengthMs, Amount: ringbuf.Never}
}
