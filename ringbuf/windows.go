package ringbuf

import (
	"math"
	"slices"
)

func (s *Shard) liveWindows(key *Key) (n int) {
	s.records(key, func(r *record) {
		if r.deadline() > s.now {
			n++
		}
	})
	return n
}

// Delete forgets a value or every window of a pair, and reports whether any was live.
func (s *Shard) Delete(key *Key) bool {
	live := s.liveWindows(key) > 0
	for {
		var found *record
		s.records(key, func(r *record) { found = r })
		if found == nil {
			break
		}
		s.remove(found)
	}
	// A copy may still hold the key a moment longer, so it hears of the deletion either way.
	s.note(opDelete, key, 0, 0, 0, 0)
	return live
}

// A Window is the live hits of a pair under one window.
type Window struct {
	WindowMs uint32
	Hits     []Hit
}

// Windows copies out what a pair holds, shortest window first.
func (s *Shard) Windows(key *Key) (windows []Window) {
	s.records(key, func(r *record) {
		g := r.ring()
		if g.expire(s.now, math.MaxInt64); g.n > 0 {
			windows = append(windows, Window{r.window, g.hits(nil)})
		}
	})
	slices.SortFunc(windows, func(a, b Window) int { return int(a.WindowMs) - int(b.WindowMs) })
	return windows
}
