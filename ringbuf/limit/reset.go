package limit

import (
	"cmp"
	"slices"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/op"
	"github.com/ringlimit/ringlimit/ringbuf/period"
	"github.com/ringlimit/ringlimit/ringbuf/window"
)

// Reset forgets every count and lockout of a key, and reports whether there was any.
// Each leaves a mark, so that no older copy brings it back.
func Reset(s *ringbuf.Shard, key *ringbuf.Key) (found bool) {
	r := s.Open(key)
	for e := firstCount(&r); e != nil; e = firstCount(&r) {
		found = true
		ResetEntry(&r, e)
	}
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

// A Ring is the live hits of a key under one window.
type Ring struct {
	window.Count
	Hits []window.Hit
}

// Windows copies out the windows that a key has hits in, shortest first.
func Windows(s *ringbuf.Shard, key *ringbuf.Key) (rings []Ring) {
	r := s.Open(key)
	for _, w := range heldWindows(nil, &r) {
		if hits := w.Hits(nil, &r); len(hits) > 0 {
			rings = append(rings, Ring{w.Count, hits})
		}
	}
	slices.SortFunc(rings, func(a, b Ring) int { return cmp.Compare(a.WindowMs, b.WindowMs) })
	return rings
}
