// Package limittest lets tests decide on a shard without a node.
package limittest

import (
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// Decide answers a call on a locked shard, all or nothing. The pairs' keys are distinct.
func Decide(s *ringbuf.Shard, action limit.Action, pairs []limit.Pair, d *limit.Decision) error {
	if action == limit.Take && len(pairs) == 1 && limit.TakeDirectly(s, &pairs[0], d) {
		return nil
	}
	c := limit.Call{Action: action, Pairs: pairs}
	err := c.Run(s)
	*d = c.Decision
	return err
}
