package ringbuf

import (
	"github.com/ringlimit/ringlimit/ringbuf/op"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// A gap sums up the calendar counts that a partition has lost to eviction. Its times are on the wall clock.
type gap struct {
	firstEndMs, lastEndMs int64 // of their periods
	untilMs               int64 // when the last of them would have expired
}

// Evicted returns the earliest and the latest end of the calendar periods that lack a count through eviction, or 0, 0.
// That is copied and saved with the shard, until a flush.
func (s *Shard) Evicted() (firstEndMs, lastEndMs int64) {
	if s.evicted.untilMs <= s.WallMs() {
		return 0, 0
	}
	return s.evicted.firstEndMs, s.evicted.lastEndMs
}

// widenGap reports whether it changed anything.
func (s *Shard) widenGap(more gap) (changed bool) {
	before, g := s.evicted, &s.evicted
	switch {
	case more.untilMs <= s.WallMs():
	case g.untilMs <= s.WallMs():
		*g = more
	default:
		*g = gap{min(g.firstEndMs, more.firstEndMs), max(g.lastEndMs, more.lastEndMs), max(g.untilMs, more.untilMs)}
	}
	return *g != before
}

// noteEvicted is widenGap, and journals that.
func (s *Shard) noteEvicted(more gap) {
	if s.widenGap(more) {
		s.changed = true
		s.write(s.evicted.op())
	}
}

func (g *gap) op() *op.Op {
	return &op.Op{Action: op.Evicted, Body: wire.Append(nil, uint64(g.firstEndMs), uint64(g.lastEndMs), uint64(g.untilMs))}
}

func readGap(body []byte) (gap, error) {
	fields := wire.NewReader(body)
	return gap{fields.UpTo(Never), fields.UpTo(Never), fields.UpTo(Never)}, fields.Err()
}
