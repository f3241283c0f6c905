package custody

import (
	"cmp"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/ringlimit/ringlimit/ring"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// A peer is the other end of a link. A new link makes a new peer, which starts from nothing.
type peer struct {
	Member
	linkedAt time.Duration
	// reachedAt is when the latest frame that it has acknowledged was sent. Its silence is measured from no earlier.
	reachedAt time.Duration
	heard     bool // its first frame, which has all its claims, has come
	gone      bool // its link is down
	phase     Phase
	view      uint64    // a hash of the members over which it places partitions
	reaches   []Boot    // the running members it is linked to, sorted
	awaited   []awaited // those of them that were not linked here when it named them
	lost      []string  // the members that it has lost

	frame       []byte    // messages not yet sent
	frameBulk   int       // how much of frame is transfers
	headerBytes int       // how much of frame is not messages
	transfers   []*stream // those yet to end, served one at a time
	unacked     []sentFrame
	bytes       int // of unacked
	bulkBytes   int // of unacked
	acksOwed    int
}

// LinkUp starts on a new link, in place of any other to the same boot.
func (m *Machine) LinkUp(now time.Duration, member Member) {
	m.now, m.everLinked = now, true
	if old := m.peer(member.Boot); old != nil {
		m.forget(old)
	}
	to := &peer{Member: member, linkedAt: now, reachedAt: now}
	m.Table.SetTrustedUntil(min(m.Table.TrustedUntilMs(), m.trustEndsMs(to)))
	m.peers = append(m.peers, to)
	slices.SortFunc(m.peers, func(a, b *peer) int { return cmp.Compare(a.Boot, b.Boot) })
	m.sendStatus(to)
	for i := range m.parts {
		if m.parts[i].role != none || m.parts[i].declinedBy(m.self) {
			m.sendClaim(to, &m.parts[i])
		}
	}
	m.reconcile()
}

// An absentee is an active member whose link has ended.
type absentee struct {
	name  string
	until time.Duration
}

// LinkDown ends everything that depended on a link. silent says that it timed out.
func (m *Machine) LinkDown(now time.Duration, boot Boot, silent bool) {
	gone := m.peer(boot)
	if gone == nil {
		return
	}
	m.now = now
	if gone.phase == Active {
		wait := resetWait
		if silent {
			wait = silenceWait
		}
		m.absent = append(m.absent, absentee{gone.Name, now + wait})
	}
	m.forget(gone)
	m.reconcile()
}

func (m *Machine) forget(gone *peer) {
	m.peers = slices.DeleteFunc(m.peers, func(p *peer) bool { return p == gone })
	m.membersChanged, gone.gone = true, true
	for i := range m.parts {
		p := &m.parts[i]
		p.setClaim(claim{peer: gone})
		p.setDeclined(gone, false)
		if s := p.streamTo(gone); s != nil {
			m.endStream(s)
		}
		m.sourceEnded(p, gone, p.sourceStream)
		if p.in != nil && p.in.peer == gone && p.in.merge == nil { // what has arrived whole is still merged
			m.discardInbound(p)
		}
		if p.route == gone {
			p.route, p.claimChanged = nil, p.role != none
		}
	}
}

func (m *Machine) peer(boot Boot) *peer {
	i, ok := slices.BinarySearchFunc(m.peers, boot, func(p *peer, boot Boot) int { return cmp.Compare(p.Boot, boot) })
	if !ok {
		return nil
	}
	return m.peers[i]
}

func (m *Machine) hears(boot Boot) bool {
	p := m.peer(boot)
	return boot == m.Self.Boot || p != nil && p.heard
}

func (m *Machine) hearsName(name string) bool {
	return slices.ContainsFunc(m.peers, func(p *peer) bool { return p.heard && p.Name == name })
}

func (m *Machine) heardPeers() []*peer {
	return slices.DeleteFunc(slices.Clone(m.peers), func(p *peer) bool { return !p.heard })
}

// An awaited member may hold partitions, and is likely to come into sight in a moment.
type awaited struct {
	boot  Boot
	until time.Duration
}

func (m *Machine) awaitsSomeone() bool {
	over := func(a awaited) bool { return m.now >= a.until || m.hears(a.boot) }
	m.former = slices.DeleteFunc(m.former, over)
	awaits := len(m.former) > 0
	for _, p := range m.peers {
		p.awaited = slices.DeleteFunc(p.awaited, over)
		awaits = awaits || len(p.awaited) > 0 || !p.heard && m.now < p.linkedAt+linkWait
	}
	return awaits
}

func (m *Machine) setView(p *peer, view uint64) {
	if p.view != view {
		p.view, m.viewsChangedAt = view, m.now
	}
}

// updateAgreed notes whether links have stopped coming and going. Until then, a token that moved
// could go out of its callers' sight, and they would turn to a primary without their hits.
func (m *Machine) updateAgreed() {
	m.agreed = !slices.ContainsFunc(m.peers, func(p *peer) bool { return p.view != m.self.view && (p.phase >= Active || !p.heard) })
	m.absent = slices.DeleteFunc(m.absent, func(a absentee) bool { return m.now >= a.until || m.hearsName(a.name) })
}

// place works out where each partition belongs among the active members in sight.
func (m *Machine) place() {
	m.membersChanged, m.statusChanged = false, true
	m.revision++
	m.findMissing()
	active := slices.DeleteFunc(append(m.heardPeers(), m.self), func(p *peer) bool { return p.phase != Active })
	slices.SortFunc(active, func(a, b *peer) int { return cmp.Compare(a.Boot, b.Boot) })
	members, boots := make([]ring.Member, len(active)), []byte{}
	m.replicas = m.Self.Replicas
	for i, p := range active {
		members[i], boots = ring.Member{Name: p.Name, Zone: p.Zone}, wire.Append(boots, uint64(p.Boot))
		m.replicas = max(m.replicas, p.Replicas)
	}
	m.active = active
	m.setView(m.self, xxhash.Sum64(boots))
	for i, owners := range ring.Place(members, len(m.parts), m.replicas) {
		p := &m.parts[i]
		p.placed = p.placed[:0]
		for _, owner := range owners {
			p.placed = append(p.placed, active[owner])
		}
	}
}
