// Package clock is the time that a node gives its table.
package clock

import "time"

// A Clock is a node's time. It starts at the wall clock's reading and then runs monotonically,
// so a step of the wall clock neither frees nor freezes quota.
type Clock struct {
	start time.Time
	epoch time.Duration
}

// New starts a clock.
func New() Clock {
	now := time.Now()
	return Clock{now, time.Duration(now.UnixNano())}
}

// Now is the time since 1970, as the wall clock had it when the node started.
func (c Clock) Now() time.Duration { return c.epoch + time.Since(c.start) }

// NowMs is Now in the unit of the table.
func (c Clock) NowMs() int64 { return c.Now().Milliseconds() }

// StepMs is how far the wall clock has moved away from this one since the node started. It is usually 0.
func (c Clock) StepMs() int64 {
	now := time.Now()
	return (time.Duration(now.UnixNano()) - c.epoch - now.Sub(c.start)).Round(time.Millisecond).Milliseconds()
}
