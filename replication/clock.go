package replication

import "github.com/ringlimit/ringlimit/ringbuf/clock"

// Clock is the former name of clock.Clock.
type Clock = clock.Clock

// NewClock is the former name of clock.New.
func NewClock() Clock { return clock.New() }
