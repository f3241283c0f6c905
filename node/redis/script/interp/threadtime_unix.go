//go:build linux || darwin || freebsd

package interp

import (
	"time"

	"golang.org/x/sys/unix"
)

// threadTime is how long the processor has run the calling thread.
func threadTime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now) // it fails only for an unknown clock
	return time.Duration(now.Nano())
}
