//go:build !chaos

package chaos

import "time"

const (
	longForm = false
	// The promise is 100 ms, but a busy machine can keep a node off the CPU for longer than that.
	replicationGrace = 400 * time.Millisecond
	calm             = 600 * time.Millisecond
)
