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
	r := s.Open(key)
	found = len(Holdings(&r)) > 0 || LongestLockoutMs(&r) > 0 || len(period.Totals(nil, &r)) > 0
	for e := firstCount(&r); e != nil; e = firstCount(&r) {
		ResetEntry(&r, e)
	}
	period.ResetEmpty(&r)
	return found
}

func firstCount(r *ringbuf.Record) *ringbuf.Entry {
	for e := range r.Entries() {
		if !e.IsMark() {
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
