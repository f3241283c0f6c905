//go:build chaos

package chaos

import "time"

const (
	longForm = true
	// A crash may lose the hits acknowledged this long before it.
	replicationGrace = 100 * time.Millisecond
	// The load runs this long before and after each event.
	calm = time.Second
)
