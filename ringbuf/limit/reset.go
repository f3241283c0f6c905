package limit

import (
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/op"
	"github.com/ringlimit/ringlimit/ringbuf/period"
	"github.com/ringlimit/ringlimit/ringbuf/window"
)

// Reset forgets every count and lockout of a key, and reports whether there was any.
// Each leaves a mark, so that no older copy brings it back.
func Reset(s *ringbuf.Shard, key *ringbuf.Key) (found bool) {
	resetShares(s, key)
	r := s.Open(key)
	found = len(Holdings(&r)) > 0 || LongestLockoutMs(&r) > 0 || len(period.Totals(nil, &r)) > 0
	resetEach(&r, func(*ringbuf.Entry) bool { return true })
	period.ResetEmpty(&r)
	return found
}

// ResetUnbilled is Reset, but leaves calendar counts and totals.
func ResetUnbilled(s *ringbuf.Shard, key *ringbuf.Key) (found bool) {
	resetShares(s, key)
	r := s.Open(key)
	found = len(Holdings(&r)) > 0 || LongestLockoutMs(&r) > 0
	resetEach(&r, func(e *ringbuf.Entry) bool { return e.Type() != op.Period })
	return found
}

// IsBilled is as for a Limit.
func (h Holding) IsBilled() bool { return h.Kind == Period }

func resetEach(r *ringbuf.Record, wanted func(*ringbuf.Entry) bool) {
	for e := firstCount(r, wanted); e != nil; e = firstCount(r, wanted) {
		ResetEntry(r, e)
	}
}

func firstCount(r *ringbuf.Record, wanted func(*ringbuf.Entry) bool) *ringbuf.Entry {
	for e := range r.Entries() {
		if !e.IsMark() && wanted(e) {
			return e
		}
	}
	return nil
}

// ResetEntry turns one entry of a count into a mark.
func ResetEntry(r *ringbuf.Record, e *ringbuf.Entry) {
	switch e.Type() {
	case op.Window, op.CallWindow:
		window.Reset(r, e)
	case op.Period:
		period.Reset(r, e)
	default:
		r.Erase(e, e.DeadlineMs(), ringbuf.Vital)
	}
}
