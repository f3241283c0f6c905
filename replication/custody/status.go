package custody

import (
	"slices"
	"time"
)

// A Route says where a partition's calls go.
type Route struct {
	To     Boot // this node, a peer, or 0 while calls must wait
	Direct bool // To is a peer that is the primary, not a node that relays
}

// Revision changes whenever Route, Phase or PeerPhase would answer differently.
func (m *Machine) Revision() uint64 { return m.revision }

// Route returns a partition's route.
func (m *Machine) Route(partition int) Route {
	return Route{m.parts[partition].routeBoot(), m.parts[partition].direct}
}

// Phase is this node's phase.
func (m *Machine) Phase() Phase { return m.self.phase }

// PeerPhase is a linked peer's phase, once it has been heard.
func (m *Machine) PeerPhase(boot Boot) (phase Phase, heard bool) {
	if p := m.peer(boot); p != nil {
		return p.phase, p.heard
	}
	return Waiting, false
}

// PeerHolds reports whether a linked peer holds any partition.
func (m *Machine) PeerHolds(boot Boot) bool {
	who := m.peer(boot)
	return slices.ContainsFunc(m.parts, func(p partition) bool { return p.claimOf(who).role != none })
}

// Status describes one node's share of the cluster.
type Status struct {
	Counters
	Phase     Phase
	Replicas  int
	Primaries int            // partitions that it decides for
	Copies    int            // partitions that it holds for another primary
	Keys      int            // in its primaries
	KeysApart map[int]int    // by partition, those of Keys that are of a database other than 0
	Short     int            // primaries with fewer copies in sync than Replicas
	NoRoom    int            // partitions that placement gives it and that it declines for lack of memory
	Missing   []string       // the members that this node or a peer has lost
	Unmet     map[string]int // by member, the primaries that started empty while it was missing, and have not met it since
	Merging   int            // primaries that have yet to merge another node's writes
	Placed    bool           // it has every partition that placement gives it and that it can get
	Settled   bool           // all nodes in sight agree on the members, and nothing is left to move from or to this one
	// Unacked is whether a peer has yet to acknowledge something, and Lag is how long the oldest such frame has waited.
	Unacked bool
	Lag     time.Duration
}

// Status describes the node now.
func (m *Machine) Status(now time.Duration) Status {
	s := Status{Counters: m.counters, Phase: m.self.phase, Replicas: m.replicas, Placed: m.self.phase == Active, Settled: true}
	s.KeysApart, s.Missing, s.Unmet = map[int]int{}, m.missing, map[string]int{}
	for _, p := range m.peers {
		s.Settled = s.Settled && p.phase == Active && p.view == m.self.view
		s.Unacked, s.Lag = s.Unacked || len(p.unacked) > 0, max(s.Lag, p.lag(now))
	}
	for i := range m.parts {
		m.count(now, &m.parts[i], &s)
	}
	s.Settled = s.Settled && s.Placed
	s.Placed = s.Placed || m.placedAsFarAsPossible(now)
	return s
}

// placedAsFarAsPossible reports whether some nodes have long been unable to reach each other, so that no token will
// move, while this one has taken the copies that it was offered and knows where to send every call.
func (m *Machine) placedAsFarAsPossible(now time.Duration) bool {
	return m.self.phase == Active && !m.agreed && now >= m.viewsChangedAt+agreementWait &&
		!slices.ContainsFunc(m.parts, func(p partition) bool { return p.in != nil || p.routeBoot() == 0 })
}

func (m *Machine) count(now time.Duration, p *partition, s *Status) {
	want := none
	if at := slices.Index(p.targets, m.self); at == 0 {
		want = primary
	} else if at > 0 {
		want = replica
	}
	s.Placed = s.Placed && p.role >= want
	s.Settled = s.Settled && p.role == want && len(p.targets) > 0 && p.route == p.targets[0] && p.in == nil
	if p.declinedBy(m.self) && slices.Contains(p.placed, m.self) {
		s.NoRoom++
	}
	switch p.role {
	case none:
	case primary:
		s.Primaries++
		s.Merging += int(bit(p.hasUnmerged()))
		for _, name := range p.unmet {
			s.Unmet[name]++
		}
		s.Keys += p.shard.Keys()
		if apart := p.shard.KeysApart(); apart > 0 {
			s.KeysApart[p.index] = apart
		}
		s.Settled = s.Settled && m.allTargets(p, (*partition).confirmedBy) && len(p.claims) == len(p.targets)-1
		if p.copiesInSync(now) < m.replicas {
			s.Short++
		}
	default:
		s.Copies++
	}
}

func (p *partition) copiesInSync(now time.Duration) (n int) {
	for _, s := range p.out {
		if s.state == confirmed && s.peer.lag(now) <= maxSyncLag {
			n++
		}
	}
	return n
}
