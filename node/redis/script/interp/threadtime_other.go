//go:build !(linux || darwin || freebsd)

package interp

import "time"

var started = time.Now()

// threadTime has only the time that has passed to go by.
func threadTime() time.Duration { return time.Since(started) }
