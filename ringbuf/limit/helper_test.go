package limit

import "github.com/ringlimit/ringlimit/ringbuf"

// Decide is that of limittest, which this package's own tests cannot import.
func Decide(s *ringbuf.Shard, action Action, pairs []Pair, d *Decision) error {
	if action == Take && len(pairs) == 1 && TakeDirectly(s, &pairs[0], d) {
		return nil
	}
	c := Call{Action: action, Pairs: pairs}
	err := c.Run(s)
	*d = c.Decision
	return err
}
