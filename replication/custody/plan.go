package custody

import (
	"cmp"
	"slices"

	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// reconcile takes, for each partition, the next step from what is towards what placement wants.
func (m *Machine) reconcile() {
	if m.membersChanged {
		m.place()
	}
	m.updateAgreed()
	founder := m.founder()
	// With no active member left, the cluster is stopping. The latest counts may have gone with a node that has exited.
	mayTakeOver := m.self.phase >= Active && !m.stopped && !m.awaitsSomeone() && len(m.active) > 0
	for i := range m.parts {
		p := &m.parts[i]
		m.chooseTargets(p)
		if p.role == primary {
			m.lead(p)
		} else {
			m.watch(p, mayTakeOver && p.claimOf(p.route).role != primary && m.best(p, founder) == m.self)
		}
	}
	for _, to := range m.peers {
		m.transfer(to)
	}
	for i := range m.parts {
		m.reroute(&m.parts[i], founder)
	}
	m.announce()
	m.sendFrames()
	m.reviewWaits()
}

// founder is the node that starts a partition which nobody holds. Any rule serves, if all nodes apply the same.
func (m *Machine) founder() *peer {
	founder := m.self
	for _, p := range m.peers {
		if p.heard && compareNodes(p, founder) > 0 {
			founder = p
		}
	}
	return founder
}

// compareNodes breaks ties: active nodes before leaving ones before starting ones, then the lowest boot.
func compareNodes(a, b *peer) int {
	rank := [phases]int{Active: 2, Leaving: 1}
	return cmp.Or(cmp.Compare(rank[a.phase], rank[b.phase]), cmp.Compare(b.Boot, a.Boot))
}

// best is the node in sight, this one included, with the strongest claim. Each node that a call passes
// through has a stronger claim than the last, so calls do not go round in circles.
func (m *Machine) best(p *partition, founder *peer) *peer {
	best := claim{peer: founder}
	consider := func(c claim) {
		if c.role != none && compareClaims(c, best) > 0 {
			best = c
		}
	}
	consider(claim{peer: m.self, role: p.role, version: p.version, wroteLast: p.wroteLast && p.role == holder})
	for _, c := range p.claims {
		if c.peer.phase >= Active || m.now < c.peer.linkedAt+joinerWait {
			consider(c)
		}
	}
	return best.peer
}

// compareClaims prefers, of equal copies, the last primary's: that node has the replies to the calls that were in flight.
func compareClaims(a, b claim) int {
	if a.role != b.role {
		return cmp.Compare(a.role, b.role)
	}
	return cmp.Or(
		cmp.Compare(a.version.latest(), b.version.latest()),
		cmp.Compare(bit(a.wroteLast), bit(b.wroteLast)),
		compareNodes(a.peer, b.peer),
	)
}

// watch takes a partition over once this node has been first in line for it throughout the grace.
func (m *Machine) watch(p *partition, firstInLine bool) {
	if !firstInLine || p.role > holder {
		p.orphaned = false
		return
	}
	if !p.orphaned {
		p.orphaned, p.orphanedAt = true, m.now
	}
	if m.everLinked && m.now < p.orphanedAt+takeoverGrace {
		return
	}
	if p.role == none {
		m.counters.EmptyStart++
		m.setUnmet(p, m.missing)
	} else {
		m.counters.Takeovers++
	}
	// A primary that was only frozen or stopped goes on as it was, so that its counts stay in one part. But a member that
	// is missing may have writes of that origin which a wrong clock or an old disk has cost this copy.
	origin := p.origin
	if !p.wroteLast || len(m.missing) > 0 {
		origin = m.newOrigin()
	}
	m.promote(p, origin)
	p.gatherUntil = m.now + gatherWait
	m.lead(p)
}

func (m *Machine) reroute(p *partition, founder *peer) {
	route := m.chooseRoute(p, founder)
	direct := route != nil && p.claimOf(route).role == primary
	if route != p.route || direct != p.direct {
		p.claimChanged = p.claimChanged || p.role != none && route != p.route
		p.route, p.direct = route, direct
		m.revision++
	}
}

// chooseRoute keeps to the primary that it has, and then to that one's successor, even if another
// primary appears: only these are sure to have our callers' hits.
func (m *Machine) chooseRoute(p *partition, founder *peer) *peer {
	current := p.claimOf(p.route)
	switch {
	case p.role == primary:
		return m.self
	case p.role == passing:
		return p.source
	case current.role >= passing:
		return p.route
	}
	switch next := m.peer(current.via); {
	case next != nil && p.claimOf(next).role >= passing:
		return next
	case (current.role == replica || current.role > p.role) && current.via != 0 && current.via != m.Self.Boot:
		return p.route
	case p.role == replica:
		return p.source
	}
	if best := m.best(p, founder); best != m.self {
		return best
	}
	return nil
}

// lead is a primary's step.
func (m *Machine) lead(p *partition) {
	m.updateDoubt(p)
	behind := m.gather(p)
	waits := behind && p.gatherUntil > 0 && m.now < max(p.gatherUntil, m.mergedAt+gatherWait)
	if !waits && !m.Decides(p.index) {
		p.gatherUntil = 0
		m.lastTenure++
		m.tenures[p.index].Store(m.lastTenure)
		m.revision++
	}
	contested := m.meetRivals(p) || behind || p.in != nil
	if len(p.targets) == 0 {
		return
	}
	heir := p.targets[0]
	if heir != m.self && !contested && (m.agreed && len(m.absent) == 0 || m.self.phase == Leaving) {
		if m.keepsUp(p, heir) {
			m.handOff(p, p.streamTo(heir))
		} else {
			m.offerCopy(p, heir)
		}
		return
	}
	for _, target := range p.targets {
		m.offerCopy(p, target)
	}
	if m.allTargets(p, m.keepsUp) {
		m.release(p)
	}
}

// gather asks for the keys of a holder that has writes which this primary lacks, and reports whether there is one.
// Unless calls wait, a rival goes first: it may keep giving the holder new writes, and would never get its turn.
func (m *Machine) gather(p *partition) bool {
	i := slices.IndexFunc(p.claims, p.lacksWritesOf)
	if i >= 0 && p.in == nil && m.now >= p.askAt && (!p.hasRival() || !m.Decides(p.index)) {
		p.askAt = m.now + retryPause
		m.send(p.claims[i].peer, msgPull, p, 0)
	}
	return i >= 0
}

// meetRivals yields to the first in rank of several primaries, and reports whether there may be several.
func (m *Machine) meetRivals(p *partition) (rivals bool) {
	if slices.ContainsFunc(p.out, func(s *stream) bool { return s.purpose == yield }) {
		return true
	}
	winner := m.self
	for _, c := range p.claims {
		rivals = rivals || c.role >= passing // a token that is refused goes back
		if c.role == primary && compareNodes(c.peer, winner) > 0 {
			winner = c.peer
		}
	}
	if winner != m.self && (m.agreed || m.now >= m.viewsChangedAt+agreementWait) && m.now >= p.retryAt {
		m.openStream(p, winner, yield)
	}
	return rivals
}

// offerCopy starts a stream to a target, unless it has one, is busy with another primary, or has writes to
// contribute first.
func (m *Machine) offerCopy(p *partition, target *peer) {
	if target == m.self || p.streamTo(target) != nil || m.now < p.retryAt {
		return
	}
	if c := p.claimOf(target); c.role <= holder && p.version.covers(c.version) {
		m.openStream(p, target, replicate)
	}
}

// allTargets reports whether a test holds for each of a partition's targets but this node.
func (m *Machine) allTargets(p *partition, test func(*partition, *peer) bool) bool {
	return !slices.ContainsFunc(p.targets, func(t *peer) bool { return t != m.self && !test(p, t) })
}

// surplus reports whether a peer's copy is no longer wanted. A starting node may be a target in a moment,
// and while views differ a copy may be relaying for someone.
func (m *Machine) surplus(p *partition, who *peer) bool {
	return (who.phase == Leaving || who.phase == Active && m.agreed) && !slices.Contains(p.targets, who)
}

// release tells those with a surplus copy to drop it.
func (m *Machine) release(p *partition) {
	for i := len(p.out) - 1; i >= 0; i-- {
		if s := p.out[i]; s.purpose == replicate && m.surplus(p, s.peer) {
			m.stopStream(s)
		}
	}
	if m.now < p.askAt {
		return
	}
	for _, c := range p.claims {
		if c.role == holder && m.surplus(p, c.peer) && p.version.covers(c.version) {
			p.askAt = m.now + retryPause
			m.sendWith(c.peer, msgRelease, p, 0, p.version.Append(nil), nil)
		}
	}
}

// handOff passes the token behind the last writes. The stream then runs the other way, so this node stays a copy.
func (m *Machine) handOff(p *partition, s *stream) {
	m.stopDeciding(p)
	if s.state == closed { // the last writes overflowed it
		return
	}
	m.sendWith(s.peer, msgToken, p, s.id, wire.Append(nil, p.origin), nil)
	m.passed(p, s)
}

func (m *Machine) passed(p *partition, s *stream) {
	m.endStream(s)
	m.demote(p)
	m.follow(p, passing, s.peer, s.id)
	p.yields = s.purpose == yield
	m.counters.Handoffs++
}
