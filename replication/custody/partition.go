package custody

import (
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// A role is what a node is to a partition, from the weakest claim to the strongest.
type role uint8

const (
	none    role = iota
	holder       // has a whole copy that nobody keeps up to date
	replica      // has a whole copy, and the primary's stream
	passing      // has sent the token and awaits word of it
	primary
	roles
)

type claim struct {
	peer      *peer
	role      role
	version   Version // the latest marks, and only of a holder: the others' keep changing
	via       Boot    // where it sends calls
	wroteLast bool
	yields    bool // it is passing its keys to a rival, which has yet to merge them
}

type partition struct {
	index        int
	shard, spare *ringbuf.Shard

	role         role
	version      Version
	claimChanged bool   // peers have not heard
	drops        uint64 // counts the times that its copy was dropped
	log          logState
	skipsBrief   bool   // its shard journals no brief ops
	origin       uint64 // of this node's writes, when it was last the primary
	// wroteLast is whether nobody else has had that origin since, so that this copy may go on with it.
	wroteLast bool
	passedOn  bool          // a later primary has had every write that this node made
	unmet     []string      // the members that were missing when this copy started empty
	doubt     ringbuf.Doubt // as its shard was last told

	claims  []claim
	placed  []*peer // where placement wants it, primary first
	targets []*peer // the same, with others in place of those that have no room
	room    room
	route   *peer // where calls go; nil means that they wait
	direct  bool  // the route ends at its first node

	source       *peer // of a replica; for passing, the taker
	sourceStream uint64
	yields       bool // for passing, as in its claim
	in           *inbound
	out          []*stream

	orphaned    bool
	orphanedAt  time.Duration // since when this node has been the one to take over
	gatherUntil time.Duration // until this at least, a new primary decides only once it has every holder's writes
	retryAt     time.Duration // no transfer starts before this
	askAt       time.Duration // no holder is asked to give or let go before this
}

func (p *partition) claimOf(who *peer) claim {
	if i := slices.IndexFunc(p.claims, func(c claim) bool { return c.peer == who }); i >= 0 {
		return p.claims[i]
	}
	return claim{peer: who}
}

func (p *partition) setClaim(c claim) {
	p.claims = slices.DeleteFunc(p.claims, func(old claim) bool { return old.peer == c.peer })
	if c.role != none {
		p.claims = append(p.claims, c)
	}
}

// routeBoot is 0 while calls must wait, as they do for a token that may yet come back.
func (p *partition) routeBoot() Boot {
	if p.route == nil || p.role == passing {
		return 0
	}
	return p.route.Boot
}

func (p *partition) streamTo(who *peer) *stream {
	if i := slices.IndexFunc(p.out, func(s *stream) bool { return s.peer == who }); i >= 0 {
		return p.out[i]
	}
	return nil
}

// confirmedBy reports whether a peer has confirmed a whole copy, and is sent every write.
func (p *partition) confirmedBy(who *peer) bool {
	s := p.streamTo(who)
	return s != nil && s.state == confirmed
}

// keepsUp reports whether a peer is a replica that is recent enough to be relied on in a hand-off.
func (m *Machine) keepsUp(p *partition, who *peer) bool {
	return p.confirmedBy(who) && who.lag(m.now) <= maxHandOffLag
}

func (m *Machine) setRole(p *partition, r role) {
	ledOrLeads := p.role == primary || r == primary
	p.role, p.claimChanged, p.source, p.orphaned = r, true, nil, false
	if ledOrLeads {
		m.setJournaling(p, false)
	}
	m.revision++
}

func (m *Machine) follow(p *partition, r role, source *peer, stream uint64) {
	m.setRole(p, r)
	p.source, p.sourceStream, p.wroteLast = source, stream, false
	p.passedOn = r == replica
}

// sourceEnded makes a holder of a replica whose stream has stopped, or of a node whose token was not taken.
func (m *Machine) sourceEnded(p *partition, from *peer, stream uint64) {
	if p.source == from && p.sourceStream == stream {
		m.setRole(p, holder)
	}
}

// newOrigin returns an origin that no node has used. It is never 0 or 1, which the table keeps for itself.
func (m *Machine) newOrigin() uint64 {
	m.origins++
	return max(xxhash.Sum64(wire.Append(nil, uint64(m.Self.Boot), m.origins)), 2)
}

// promote makes this node the primary. It decides from its next step as one.
// The origin is a new one, unless this copy has all its writes and nobody else can go on with it.
func (m *Machine) promote(p *partition, origin uint64) {
	m.stopStreams(p)
	m.refuseInbound(p)
	if p.role == none {
		m.logAnew(p)
	}
	m.setRole(p, primary)
	p.shard.Lock(m.nowMs())
	p.shard.TakeJournal() // what it replayed as a copy is not its own writing
	p.shard.SetOrigin(origin)
	p.shard.Unlock()
	p.origin, p.wroteLast, p.passedOn = origin, true, false
}

// demote ends a primary's part, once it has stopped deciding. Its shard no longer writes under any origin.
func (m *Machine) demote(p *partition) {
	m.stopStreams(p)
	m.refuseInbound(p)
	p.shard.Lock(m.nowMs())
	p.shard.SetOrigin(0)
	p.shard.Unlock()
	m.setRole(p, holder)
}

// stopDeciding closes the partition to calls and sends its last writes. If it stays primary, its next step opens it again.
func (m *Machine) stopDeciding(p *partition) {
	p.shard.Lock(m.nowMs())
	m.tenures[p.index].Store(0)
	p.origin = p.shard.Origin() // a flush may have begun another
	p.shard.Unlock()
	m.commit(p)
}

func (m *Machine) drop(p *partition) {
	m.stopStreams(p)
	m.setRole(p, none)
	p.version, p.wroteLast, p.unmet = nil, false, nil
	p.drops++
	m.logAnew(p)
	m.clear(p.shard)
}

func (m *Machine) bytes(p *partition) int64 {
	if p.role == none {
		return 0
	}
	p.shard.Lock(m.nowMs())
	defer p.shard.Unlock()
	return p.shard.Bytes()
}

func (m *Machine) clear(s *ringbuf.Shard) {
	s.Lock(m.nowMs())
	s.Clear()
	s.Unlock()
}

// swap exchanges the live shard and the spare.
func (m *Machine) swap(p *partition) {
	p.shard.Lock(m.nowMs())
	p.spare.Lock(m.nowMs())
	p.shard.Swap(p.spare)
	p.spare.Unlock()
	p.shard.Unlock()
}
