package ringbuf

import (
	"bytes"

	"github.com/cespare/xxhash/v2"

	"github.com/ringlimit/ringlimit/ringbuf/op"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// A PolicySet has one of 64 bits for each policy's name, so it may seem to hold others too. The bits are stored.
type PolicySet uint64

// AllPolicies holds every policy.
const AllPolicies = ^PolicySet(0)

// PolicySetOf returns the set of one policy. The default policy's name is empty.
func PolicySetOf(name []byte) PolicySet { return 1 << (xxhash.Sum64(name) % 64) }

// policy returns the name of a count's policy, which lies between its service's first byte and any colon.
func (b *block) policy() (name []byte) {
	if service := b.service(); len(service) > 0 && (b.kind() == Policy || b.kind() == PolicyShadow) {
		name, _, _ = bytes.Cut(service[1:], []byte(":"))
	}
	return name
}

// A gap sums up the calendar counts that a partition has lost to eviction. Its times are on the wall clock.
type gap struct {
	firstEndMs, lastEndMs int64 // of their periods
	untilMs               int64 // when the last of them would have expired
	policies              PolicySet
}

// Evicted returns the earliest and the latest end of the calendar periods that lack a count through eviction, and
// their policies, or zeros. That is copied and saved with the shard, until a flush.
func (s *Shard) Evicted() (firstEndMs, lastEndMs int64, policies PolicySet) {
	if s.evicted.untilMs <= s.WallMs() {
		return 0, 0, 0
	}
	return s.evicted.firstEndMs, s.evicted.lastEndMs, s.evicted.policies
}

// widenGap reports whether it changed anything.
func (s *Shard) widenGap(more gap) (changed bool) {
	before, g := s.evicted, &s.evicted
	switch {
	case more.untilMs <= s.WallMs():
	case g.untilMs <= s.WallMs():
		*g = more
	default:
		g.firstEndMs, g.lastEndMs = min(g.firstEndMs, more.firstEndMs), max(g.lastEndMs, more.lastEndMs)
		g.untilMs = max(g.untilMs, more.untilMs)
		g.policies |= more.policies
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
	body := wire.Append(nil, uint64(g.firstEndMs), uint64(g.lastEndMs), uint64(g.untilMs), uint64(g.policies))
	return &op.Op{Action: op.Evicted, Body: body}
}

func readGap(body []byte) (gap, error) {
	fields := wire.NewReader(body)
	g := gap{fields.UpTo(Never), fields.UpTo(Never), fields.UpTo(Never), AllPolicies}
	if fields.More() {
		g.policies = PolicySet(fields.Uint())
	}
	return g, fields.Err()
}
