// Package clock is the time that a node gives its table.
package clock

import (
	"math"
	"sync/atomic"
	"time"
)

// A Clock is a node's time. It starts at the wall clock's reading and then runs monotonically,
// so a step of the wall clock neither frees nor freezes quota.
type Clock struct {
	start  time.Time
	epoch  time.Duration
	manual *Manual // nil but in tests
}

// New starts a clock.
func New() Clock {
	now := time.Now()
	return Clock{start: now, epoch: time.Duration(now.UnixNano())}
}

// Now is the time since 1970, as the wall clock had it when the node started.
func (c Clock) Now() time.Duration { return c.epoch + time.Since(c.start) }

// NowMs is Now in the unit of the table.
func (c Clock) NowMs() int64 { return c.MsAt(c.Now()) }

// MsAt is NowMs for a caller that has just read Now.
func (c Clock) MsAt(now time.Duration) int64 {
	if c.manual != nil {
		return c.manual.nowMs.Load()
	}
	return now.Milliseconds()
}

// DeadlineMs is what NowMs reads once Now has reached a time. A manual clock never gets there.
func (c Clock) DeadlineMs(at time.Duration) int64 {
	if c.manual != nil {
		return math.MaxInt64
	}
	return at.Milliseconds()
}

// StepMs is how far the wall clock has moved away from this one since the node started. It is usually 0.
func (c Clock) StepMs() int64 {
	if c.manual != nil {
		return c.manual.stepMs.Load()
	}
	now := time.Now()
	return (time.Duration(now.UnixNano()) - c.epoch - now.Sub(c.start)).Round(time.Millisecond).Milliseconds()
}

// A Manual is the time of counts and overrides, as a test sets it. Links and custody go on by Now, which stays real.
type Manual struct{ nowMs, stepMs atomic.Int64 }

// Set gives NowMs, which must be ahead of the real time and never go back, and the wall clock's reading.
func (m *Manual) Set(nowMs, wallMs int64) {
	m.nowMs.Store(nowMs)
	m.stepMs.Store(wallMs - nowMs)
}

// With returns a clock that follows m, unless that is nil.
func (c Clock) With(m *Manual) Clock {
	c.manual = m
	return c
}
