package custody

import (
	"cmp"
	"slices"
	"time"
)

// Making a copy never costs a live count. A node declines a partition that it has no room for, and says so in its
// claim. Every node then puts another in its place among the partition's targets, or does without.

// The parts of the memory cap that stay free, as divisors.
const (
	copyHeadroom     = 10 // after taking a copy, for the counts to grow into
	lastCopyHeadroom = 50 // after taking a partition that would otherwise leave the cluster
	shedBelow        = 20 // with less, a node gives recent copies back
	resumeAbove      = 7  // with more, it asks again for what it declined
)

const (
	// trialPeriod is how long after making a copy a node gives it back rather than evict. After that the copy is part
	// of its load: a flood of keys is met by eviction, and does not switch replication off.
	trialPeriod = 10 * time.Minute
	// declineFor is how long a partition is declined on the strength of one size, as it may shrink.
	declineFor = time.Minute
	// resumeInterval is how often declined partitions are looked at.
	resumeInterval = 250 * time.Millisecond
)

// room is what memory has to do with a partition's place.
type room struct {
	decliners   []*peer // this node may be one
	substituted []*peer // the buffer of targets, while there are decliners
	trialUntil  time.Duration
	// While this node declines: the size that did not fit, and when to ask again regardless.
	bytes int64
	until time.Duration
}

func (p *partition) declinedBy(who *peer) bool { return slices.Contains(p.room.decliners, who) }

func (p *partition) setDeclined(who *peer, declined bool) {
	p.room.decliners = slices.DeleteFunc(p.room.decliners, func(other *peer) bool { return other == who })
	if declined {
		p.room.decliners = append(p.room.decliners, who)
	}
}

func (m *Machine) decline(p *partition, bytes int64) {
	p.setDeclined(m.self, true)
	p.room.bytes, p.room.until, p.claimChanged = bytes, m.now+declineFor, true
}

func (m *Machine) freeBytes() int64 { return m.Table.Room() - m.reservedBytes }

// lastCopy reports whether only leaving nodes have a partition.
func (p *partition) lastCopy() bool {
	return p.role == none && len(p.claims) > 0 &&
		!slices.ContainsFunc(p.claims, func(c claim) bool { return c.peer.phase != Leaving })
}

// makeRoomForCopy reports whether a new copy fits, and declines the partition if not. The sender has every write of
// the old copy, which is dropped now if both do not fit.
func (m *Machine) makeRoomForCopy(p *partition, bytes int64) bool {
	old, free := m.bytes(p), m.freeBytes()
	headroom := m.maxBytes / copyHeadroom
	switch {
	case bytes <= old+old/8: // the node has borne this much all along
		headroom = 0
	case p.lastCopy():
		headroom = m.maxBytes / lastCopyHeadroom
	}
	if growth := bytes - old; growth > 0 && free-growth < headroom {
		m.decline(p, bytes)
		return false
	}
	if headroom > 0 {
		p.room.trialUntil = m.now + trialPeriod
	}
	if p.role == holder && bytes > free {
		m.drop(p)
	}
	return true
}

func (m *Machine) checkRoom() {
	if m.now >= m.checkRoomAt {
		m.checkRoomAt = m.now + resumeInterval
		m.resume()
	}
	if m.Table.Room() < m.maxBytes/shedBelow {
		m.shed()
	}
	if m.Table.Full() {
		m.giveUpCopies()
	}
}

// giveUpCopies makes room on a node that has nothing left to evict. A copy goes whole, since one that lacked some
// counts could take over and lose them. It goes at once, without waiting for another to be made.
func (m *Machine) giveUpCopies() {
	for i := 0; i < len(m.parts) && m.Table.Room() < m.maxBytes/lastCopyHeadroom; i++ {
		switch p := &m.parts[i]; {
		case p.role == replica:
			m.decline(p, m.bytes(p))
			m.send(p.source, msgRefuse, p, p.sourceStream)
			m.drop(p)
			m.counters.GivenUp++
		case p.in != nil && p.in.purpose == replicate:
			m.decline(p, p.in.bytes)
			m.refuseInbound(p)
		}
	}
}

// shed declines copies on trial, until the headroom will be free again once they are gone.
func (m *Machine) shed() {
	lacking := m.maxBytes/copyHeadroom - m.freeBytes()
	for i := range m.parts {
		if p := &m.parts[i]; p.role != none && p.declinedBy(m.self) && len(p.claims) > 0 {
			lacking -= p.room.bytes
		}
	}
	for i := 0; i < len(m.parts) && lacking > 0; i++ {
		if p := &m.parts[i]; m.now < p.room.trialUntil && p.role != none && !p.declinedBy(m.self) && len(p.claims) > 0 {
			m.decline(p, m.bytes(p))
			lacking -= p.room.bytes
		}
	}
}

// resume stops declining as many partitions as fit with room to spare.
func (m *Machine) resume() {
	spare, lastSpare := m.freeBytes()-m.maxBytes/resumeAbove, m.freeBytes()-m.maxBytes/lastCopyHeadroom
	for i := range m.parts {
		p := &m.parts[i]
		if !p.declinedBy(m.self) {
			continue
		}
		if p.room.bytes <= spare || p.lastCopy() && p.room.bytes <= lastSpare || m.now >= p.room.until {
			spare, lastSpare = spare-p.room.bytes, lastSpare-p.room.bytes
			p.setDeclined(m.self, false)
			p.claimChanged = true
		}
	}
}

// chooseTargets puts other members in place of those that decline a partition.
func (m *Machine) chooseTargets(p *partition) {
	if len(p.room.decliners) == 0 {
		p.targets = p.placed
		return
	}
	p.targets = slices.DeleteFunc(append(p.room.substituted[:0], p.placed...), p.declinedBy)
	for len(p.targets) < len(p.placed) {
		substitute := m.substitute(p)
		if substitute == nil {
			break
		}
		p.targets = append(p.targets, substitute)
	}
	if len(p.targets) == 0 && p.route != nil && p.route.phase == Active {
		p.targets = append(p.targets, p.route) // with room nowhere, it stays with its primary
	}
	p.room.substituted = p.targets
}

// substitute picks one more target. It prefers a member that has the partition, so that it stays where it is, and then
// one in another zone. Each partition starts its search at another member.
func (m *Machine) substitute(p *partition) (best *peer) {
	roleOf := func(who *peer) role {
		if who == m.self {
			return p.role
		}
		return p.claimOf(who).role
	}
	newZone := func(who *peer) uint64 {
		return bit(!slices.ContainsFunc(p.targets, func(t *peer) bool { return t.Zone == who.Zone }))
	}
	for i := range m.active {
		who := m.active[(p.index+i)%len(m.active)]
		if p.declinedBy(who) || slices.Contains(p.targets, who) {
			continue
		}
		if best == nil || cmp.Or(cmp.Compare(roleOf(who), roleOf(best)), cmp.Compare(newZone(who), newZone(best))) > 0 {
			best = who
		}
	}
	return best
}
