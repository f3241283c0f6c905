package custody

import (
	"slices"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// A primary tells its shard what it may lack: see ringbuf.Doubt.
//
// A partition that starts empty notes the members that are missing then as unmet. That list is part of the copy: it goes
// to replicas and to the log. A name leaves it when that member is back and has nothing more to give, or is forgotten.

// SetLost names the members that went out of sight, and may hold counts or be deciding. It holds at once, as one of them
// may have taken over before its link was seen to end.
func (m *Machine) SetLost(names []string) {
	if slices.Equal(m.self.lost, names) {
		return
	}
	m.self.lost, m.statusChanged = names, true
	m.findMissing()
	for i := range m.parts {
		if p := &m.parts[i]; p.role == primary {
			m.updateDoubt(p)
		}
	}
}

// probe gives each peer something to acknowledge, if there has been nothing else for a while.
func (m *Machine) probe() {
	for _, to := range m.peers {
		if len(to.unacked) == 0 && m.now >= to.reachedAt+HeartbeatInterval {
			m.send(to, msgProbe, &m.parts[0], 0)
		}
	}
}

// renewTrust tells the table when a peer could first have given this node up, to take over unseen. Only the peer's
// acknowledgements show that: what is read from it may have lain in a socket, and the end of its link may come late.
// Calls check the time themselves, so it holds on a node that is too starved to tick.
func (m *Machine) renewTrust() {
	untilMs := int64(ringbuf.Never)
	for _, p := range m.peers {
		untilMs = min(untilMs, m.trustEndsMs(p))
	}
	m.Table.SetTrustedUntil(untilMs)
}

func (m *Machine) trustEndsMs(p *peer) int64 { return m.Clock.DeadlineMs(p.reachedAt + PeerTimeout) }

// findMissing takes the peers' word too, as a node that has just joined never knew those whom they have lost.
func (m *Machine) findMissing() {
	names := slices.Clone(m.self.lost)
	for _, p := range m.peers {
		names = append(names, p.lost...)
	}
	slices.Sort(names)
	m.missing = slices.DeleteFunc(slices.Compact(names), func(name string) bool {
		return name == m.Self.Name || m.hearsName(name)
	})
}

// Forget stops waiting for what a member had, and reports whether any partition was.
func (m *Machine) Forget(name string) (wasUnmet bool) {
	m.Known = slices.DeleteFunc(m.Known, func(known string) bool { return known == name })
	for i := range m.parts {
		p := &m.parts[i]
		wasUnmet = wasUnmet || slices.Contains(p.unmet, name)
		m.dropUnmet(p, func(unmet string) bool { return unmet == name })
	}
	return wasUnmet
}

// updateDoubt is part of a primary's step, and comes before it decides.
func (m *Machine) updateDoubt(p *partition) {
	unmerged := p.hasUnmerged()
	if len(p.unmet) > 0 && !unmerged && !p.hasStrayReplica() {
		m.dropUnmet(p, m.hearsName)
	}
	doubt := ringbuf.Whole
	switch {
	case p.staysUnmet():
		doubt = ringbuf.StartedEmpty
	case unmerged || len(m.missing) > 0:
		doubt = ringbuf.Apart
	}
	if doubt != p.doubt {
		p.doubt = doubt
		p.shard.Lock(m.nowMs())
		p.shard.SetDoubt(doubt)
		p.shard.Unlock()
	}
}

// staysUnmet reports whether some member will be unmet even after the merge under way, whose receipts are mended by that.
func (p *partition) staysUnmet() bool {
	if p.in == nil || p.in.merge == nil {
		return len(p.unmet) > 0
	}
	return slices.ContainsFunc(p.unmet, func(name string) bool { return slices.Contains(p.in.merge.unmet, name) })
}

// hasUnmerged reports whether a node in sight may have writes that this primary lacks.
func (p *partition) hasUnmerged() bool {
	return p.in != nil || p.hasRival() || slices.ContainsFunc(p.claims, p.lacksWritesOf)
}

func (p *partition) hasRival() bool {
	return slices.ContainsFunc(p.claims, func(c claim) bool { return c.role == primary || c.yields })
}

func (p *partition) lacksWritesOf(c claim) bool {
	return c.role == holder && !p.version.covers(c.version)
}

// hasStrayReplica reports whether a node in sight follows another primary, or is passing its writes to one.
func (p *partition) hasStrayReplica() bool {
	return slices.ContainsFunc(p.claims, func(c claim) bool { return c.role >= replica && p.streamTo(c.peer) == nil })
}

func (m *Machine) dropUnmet(p *partition, drop func(name string) bool) {
	m.setUnmet(p, slices.DeleteFunc(slices.Clone(p.unmet), drop))
}

func (m *Machine) setUnmet(p *partition, names []string) {
	if slices.Equal(p.unmet, names) {
		return
	}
	p.unmet = names
	if m.Log != nil {
		m.unsaved = true
		m.logUnmet(p)
	}
	if p.role == primary {
		m.sendEnds(p)
	}
}

func (m *Machine) logUnmet(p *partition) { m.record(recordUnmet, p, nil, 0, appendNames(nil, p.unmet)) }

func appendNames(dst []byte, names []string) []byte {
	dst = wire.Append(dst, uint64(len(names)))
	for _, name := range names {
		dst = wire.AppendBytes(dst, name)
	}
	return dst
}

func readNames(r *wire.Reader) (names []string) {
	for n := r.Below(maxMembers); n > 0 && r.Err() == nil; n-- {
		names = append(names, string(r.Bytes()))
	}
	return names
}
