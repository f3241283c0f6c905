package custody

import (
	"time"

	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// A frame is the sender's clock in nanoseconds, the number of frames that it acknowledges, and messages.
// A message is its kind, a partition, a stream number and two byte strings: its fields, and ops. Numbers are uvarints.
// A reader skips kinds that it does not know, and fields after those that it knows, so a later release can add both.
const (
	msgStatus  = iota // phase, view, count, that many boots; the lost members
	msgClaim          // role, route, version, wroteLast, whether it has no room, yields
	msgBegin          // version, purpose, the size of the copy in bytes
	msgOps            // the sender's drops; batch number, or 0 for exported keys
	msgEnd            // version, unmet members: the export is whole, or these have changed
	msgConfirm        // the receiver of a stream has taken the copy, or a yielded token
	msgRefuse         // the receiver of a stream does not want it
	msgStop           // the sender of a stream has ended it
	msgToken          // origin: the receiver is now the primary, and the stream is reversed
	msgTaken          // the token has arrived
	msgPull           // a holder is to contribute its keys
	msgRelease        // version: a holder that it covers is to drop its copy
	msgProbe          // asks for nothing but the acknowledgement of its frame
)

const (
	// fullFrameBytes is where a frame is sent without waiting for the end of the step.
	fullFrameBytes = 1 << 20
	maxMembers     = 4096
)

type sentFrame struct {
	number           uint64 // among all that this node has sent
	at               time.Duration
	bytes, bulkBytes int
}

// send adds a message that has no fields to a peer's frame.
func (m *Machine) send(to *peer, kind uint64, p *partition, stream uint64) {
	m.sendWith(to, kind, p, stream, nil, nil)
}

func (m *Machine) sendWith(to *peer, kind uint64, p *partition, stream uint64, fields, ops []byte) {
	m.startFrame(to)
	to.frame = wire.Append(to.frame, kind, uint64(p.index), stream)
	to.frame = wire.AppendBytes(wire.AppendBytes(to.frame, fields), ops)
}

func (m *Machine) startFrame(to *peer) {
	if len(to.frame) == 0 {
		to.frame, to.acksOwed = wire.Append(to.frame, uint64(m.now), uint64(to.acksOwed)), 0
		to.headerBytes = len(to.frame)
	}
}

func (m *Machine) sendEnd(s *stream) {
	m.fields = appendNames(s.part.version.Append(m.fields[:0]), s.part.unmet)
	m.sendWith(s.peer, msgEnd, s.part, s.id, m.fields, nil)
}

// sendEnds tells the replicas of a change that is in no batch.
func (m *Machine) sendEnds(p *partition) {
	for _, s := range p.out {
		if s.state >= exported {
			m.sendEnd(s)
		}
	}
}

func (m *Machine) sendOps(s *stream, batch uint64, ops []byte) {
	m.fields = wire.Append(m.fields[:0], s.part.drops, batch)
	m.sendWith(s.peer, msgOps, s.part, s.id, m.fields, ops)
	if len(s.peer.frame) > fullFrameBytes {
		m.sendFrame(s.peer)
	}
}

func (m *Machine) sendStatus(to *peer) {
	var running []uint64
	for _, p := range m.peers {
		if p.phase >= Active {
			running = append(running, uint64(p.Boot))
		}
	}
	m.fields = wire.Append(m.fields[:0], uint64(m.self.phase), m.self.view, uint64(len(running)))
	m.fields = appendNames(wire.Append(m.fields, running...), m.self.lost)
	m.sendWith(to, msgStatus, &m.parts[0], 0, m.fields, nil)
}

func (m *Machine) sendClaim(to *peer, p *partition) {
	var version Version
	if p.role == holder {
		version = p.version.appendLatest(nil) // its peers compare it at every pass
	}
	m.fields = version.Append(wire.Append(m.fields[:0], uint64(p.role), uint64(p.routeBoot())))
	m.fields = wire.Append(m.fields, bit(p.wroteLast && p.role == holder), bit(p.declinedBy(m.self)))
	m.fields = wire.AppendBool(m.fields, p.yields && p.role == passing)
	m.sendWith(to, msgClaim, p, 0, m.fields, nil)
}

func bit(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}

// announce tells every peer what has changed here.
func (m *Machine) announce() {
	if m.statusChanged {
		m.statusChanged = false
		for _, to := range m.peers {
			m.sendStatus(to)
		}
	}
	for i := range m.parts {
		if p := &m.parts[i]; p.claimChanged {
			p.claimChanged = false
			for _, to := range m.peers {
				m.sendClaim(to, p)
			}
		}
	}
}

func (m *Machine) sendFrames() {
	for _, to := range m.peers {
		if to.acksOwed > 0 {
			m.startFrame(to)
		}
		if len(to.frame) > 0 {
			m.sendFrame(to)
		}
	}
}

func (m *Machine) sendFrame(to *peer) {
	if len(to.frame) > to.headerBytes { // a bare acknowledgement is not acknowledged
		m.framesSent++
		to.unacked = append(to.unacked, sentFrame{m.framesSent, m.now, len(to.frame), to.frameBulk})
		to.bytes, to.bulkBytes = to.bytes+len(to.frame), to.bulkBytes+to.frameBulk
	}
	m.Send(to.Boot, to.frame)
	to.frame, to.frameBulk = to.frame[:0], 0
}

// lag is how long the oldest frame that the peer has not acknowledged has waited.
func (p *peer) lag(now time.Duration) time.Duration {
	if len(p.unacked) == 0 {
		return 0
	}
	return now - p.unacked[0].at
}

// hasAcknowledged reports whether the peer has every frame that was sent to it, up to a number.
func (p *peer) hasAcknowledged(frame uint64) bool {
	return len(p.unacked) == 0 || p.unacked[0].number > frame
}

func (p *peer) acknowledged(frames int) {
	for _, f := range p.unacked[:frames] {
		p.bytes, p.bulkBytes = p.bytes-f.bytes, p.bulkBytes-f.bulkBytes
		p.reachedAt = f.at
	}
	p.unacked = append(p.unacked[:0], p.unacked[frames:]...)
}
