package limit

import "github.com/ringlimit/ringlimit/ringbuf"

// Action is what Decide does with the cost.
type Action = ringbuf.Action

// The actions.
const (
	Take   = ringbuf.Take
	Peek   = ringbuf.Peek
	Refund = ringbuf.Refund
)

// A Pair is one user and service of a call.
type Pair struct {
	Key    ringbuf.Key
	Limits []Limit // as Normalize leaves them; none means unlimited
	Cost   uint32
	AgeMs  uint32 // Refund only from hits at least this old
	Force  bool   // Take records the cost whatever the answer
}

// A Decision describes the one limit of a call that binds most.
type Decision = ringbuf.Decision

// Decide answers one call on a locked shard, all or nothing. The pairs are distinct. An error changes nothing.
func Decide(s *ringbuf.Shard, action Action, pairs []Pair, d *Decision) error {
	var room [2]ringbuf.Limit
	var pairRoom [1]ringbuf.Pair
	limits, plain := room[:0], pairRoom[:0]
	for i := range pairs {
		p, first := &pairs[i], len(limits)
		for _, l := range p.Limits {
			limits = append(limits, ringbuf.Limit{Max: uint32(l.Max), WindowMs: l.WindowMs})
		}
		plain = append(plain, ringbuf.Pair{Key: p.Key, Limits: limits[first:], Cost: p.Cost, AgeMs: p.AgeMs, Force: p.Force})
	}
	return s.Decide(action, plain, d)
}

// Reset forgets every count of a pair, and reports whether any was live.
func Reset(s *ringbuf.Shard, key *ringbuf.Key) bool { return s.Delete(key) }

// Windows copies out what a pair holds, shortest window first.
func Windows(s *ringbuf.Shard, key *ringbuf.Key) []ringbuf.Window { return s.Windows(key) }
