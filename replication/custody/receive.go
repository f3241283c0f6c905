package custody

import (
	"cmp"
	"slices"
	"time"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// An inbound is a stream that fills a partition's spare shard. The live shard is untouched until it is whole.
type inbound struct {
	peer    *peer
	id      uint64
	purpose purpose
	bytes   int64  // reserved for it
	merge   *merge // once it is whole, if its keys are to be merged
}

// is reports whether a stream is the one that is still filling the spare shard.
func (in *inbound) is(from *peer, stream uint64) bool {
	return in != nil && in.peer == from && in.id == stream && in.merge == nil
}

func (p *partition) follows(from *peer, stream uint64) bool {
	return p.role == replica && p.source == from && p.sourceStream == stream
}

// A message is one decoded message of a frame.
type message struct {
	from                *peer
	kind                uint64
	part                *partition
	stream              uint64
	detail              int    // a phase, role or purpose
	number              uint64 // a batch, view, route, size or origin
	wroteLast, declined bool
	yields              bool
	writer              writer
	version             Version
	ops                 []byte
	boots               []Boot
	names               []string // lost or unmet members
}

// Receive acts on a frame from a linked peer. After an error the caller closes that link.
func (m *Machine) Receive(now time.Duration, boot Boot, frame []byte) error {
	from := m.peer(boot)
	if from == nil {
		return nil
	}
	m.now = now
	r := wire.NewReader(frame)
	// Taking the frame to be new, and rounding up, makes a hit that moves expire late rather than early.
	shiftMs := (now - time.Duration(r.Uint())).Truncate(time.Millisecond).Milliseconds() + 1
	from.acknowledged(r.Below(len(from.unacked) + 1))
	if r.More() {
		from.acksOwed++
	}
	control, err := m.receiveMessages(from, &r, shiftMs)
	m.replay.Run(m.nowMs())
	// Each billed call brings a frame of writes and an acknowledgement. If those cost a pass over all partitions, the
	// link would fall behind its calls, and their retries would keep it there.
	if control || m.transfer(from) {
		m.reconcile()
	} else {
		m.sendFrames()
		m.reviewWaits()
	}
	return err
}

func (m *Machine) receiveMessages(from *peer, r *wire.Reader, shiftMs int64) (control bool, err error) {
	for err == nil && r.More() {
		msg := message{from: from}
		if m.decode(r, &msg) != nil || !from.heard && msg.kind != msgStatus {
			return control, wire.ErrMalformed
		}
		switch msg.kind {
		case msgProbe:
		case msgOps:
			err = m.receiveOps(&msg, shiftMs)
		default:
			m.replay.Run(m.nowMs())
			m.receiveControl(&msg)
			control = true
		}
	}
	if err == nil {
		err = r.Err()
	}
	return control, err
}

func (m *Machine) decode(r *wire.Reader, msg *message) error {
	msg.kind, msg.part, msg.stream = r.Uint(), &m.parts[r.Below(len(m.parts))], r.Uint()
	fields := wire.NewReader(r.Bytes())
	msg.ops = r.Bytes()
	msg.readFields(&fields)
	return cmp.Or(r.Err(), fields.Err())
}

func (msg *message) readFields(r *wire.Reader) {
	switch msg.kind {
	case msgStatus:
		msg.detail, msg.number = r.Below(int(phases)), r.Uint()
		for n := r.Below(maxMembers); n > 0 && r.Err() == nil; n-- {
			msg.boots = append(msg.boots, Boot(r.Uint()))
		}
		msg.names = readNames(r)
	case msgClaim:
		msg.detail, msg.number, msg.version = r.Below(int(roles)), r.Uint(), ReadVersion(r)
		msg.wroteLast, msg.declined, msg.yields = r.Bool(), r.Bool(), r.Bool()
	case msgBegin:
		msg.version, msg.detail, msg.number = ReadVersion(r), r.Below(int(purposes)), uint64(r.Below(ringbuf.MaxTableBytes))
	case msgToken:
		msg.number = r.Uint()
	case msgOps:
		msg.writer, msg.number = writerOf(msg.from.Boot, r.Uint()), r.Uint()
	case msgEnd:
		msg.version, msg.names = ReadVersion(r), readNames(r)
	case msgRelease:
		msg.version = ReadVersion(r)
	}
}

// receiveOps ignores a stream that this node has left; its sender is about to hear of that.
func (m *Machine) receiveOps(msg *message, shiftMs int64) error {
	p := msg.part
	if p.in.is(msg.from, msg.stream) && m.Table.Overrun() {
		m.replay.Run(m.nowMs())
		m.refuseInbound(p)
	}
	if p.in.is(msg.from, msg.stream) {
		if p.in.purpose != replicate {
			m.mergedAt = m.now
		}
		return m.replay.Add(p.spare, msg.ops, shiftMs)
	}
	if !p.follows(msg.from, msg.stream) {
		return nil
	}
	err := m.replay.Add(p.shard, msg.ops, shiftMs)
	if err == nil {
		p.version.advance(msg.writer, msg.number)
		m.logBatch(p, msg.ops, shiftMs)
	}
	return err
}

func (m *Machine) receiveControl(msg *message) {
	p, from := msg.part, msg.from
	switch msg.kind {
	case msgStatus:
		m.receiveStatus(msg)
	case msgClaim:
		p.setClaim(claim{from, role(msg.detail), msg.version, Boot(msg.number), msg.wroteLast, msg.yields})
		p.setDeclined(from, msg.declined)
	case msgBegin:
		m.receiveBegin(msg)
	case msgEnd:
		m.receiveEnd(msg)
	case msgConfirm, msgRefuse:
		m.receiveAnswer(msg)
	case msgStop:
		m.sourceEnded(p, from, msg.stream)
		if p.in.is(from, msg.stream) {
			m.discardInbound(p)
		}
	case msgToken:
		m.receiveToken(msg)
	case msgTaken:
		if p.role == passing && p.source == from && p.sourceStream == msg.stream {
			m.follow(p, replica, from, msg.stream)
		}
	case msgPull:
		if p.role == holder && len(p.out) == 0 {
			m.openStream(p, from, contribute)
		}
	case msgRelease:
		if p.role == holder && p.in == nil && msg.version.covers(p.version) {
			m.drop(p)
		}
	}
}

func (m *Machine) receiveStatus(msg *message) {
	from := msg.from
	slices.Sort(msg.boots)
	for _, boot := range msg.boots {
		if _, listed := slices.BinarySearch(from.reaches, boot); !listed && !m.hears(boot) {
			from.awaited = append(from.awaited, awaited{boot, m.now + linkWait})
		}
	}
	from.awaited = slices.DeleteFunc(from.awaited, func(a awaited) bool { return !slices.Contains(msg.boots, a.boot) })
	m.membersChanged = m.membersChanged || !from.heard || from.phase != Phase(msg.detail)
	from.heard, from.phase, from.reaches = true, Phase(msg.detail), msg.boots
	m.setView(from, msg.number)
	if !slices.Equal(from.lost, msg.names) {
		from.lost = msg.names
		m.findMissing()
	}
}

// receiveBegin takes keys to merge whatever their size, as they are live counts that nobody else may have.
// A full table leaves them with their holder, and the partition in doubt.
func (m *Machine) receiveBegin(msg *message) {
	p, in := msg.part, &inbound{peer: msg.from, id: msg.stream, purpose: purpose(msg.detail), bytes: int64(msg.number)}
	wanted := p.in == nil && !m.stopped
	if in.purpose == replicate {
		wanted = wanted && p.role <= holder && msg.version.covers(p.version) && m.makeRoomForCopy(p, in.bytes)
	} else {
		wanted = wanted && p.role == primary && m.hasRoomToMerge(p) && !m.Table.Full()
	}
	if !wanted {
		m.send(msg.from, msgRefuse, p, msg.stream)
		return
	}
	p.in = in
	m.reservedBytes += in.bytes
}

func (m *Machine) receiveEnd(msg *message) {
	p, from := msg.part, msg.from
	switch {
	case p.follows(from, msg.stream):
		p.version = msg.version
		m.setUnmet(p, msg.names)
	case !p.in.is(from, msg.stream):
	case p.in.purpose != replicate && p.role == primary:
		m.beginMerge(p, msg.version, msg.names)
	case p.in.purpose == replicate && msg.version.covers(p.version):
		m.replace(p, msg.version)
		m.follow(p, replica, from, msg.stream)
		m.setUnmet(p, msg.names)
		m.send(from, msgConfirm, p, msg.stream)
	default:
		m.refuseInbound(p)
	}
}

// receiveAnswer takes the other end's word on a stream or a token of ours.
func (m *Machine) receiveAnswer(msg *message) {
	p := msg.part
	if msg.kind == msgRefuse {
		p.retryAt = m.now + retryPause
	}
	if p.role == passing && p.source == msg.from && p.sourceStream == msg.stream {
		m.setRole(p, holder)
		p.passedOn = msg.kind == msgConfirm
		if msg.kind == msgRefuse && !m.stopped {
			m.promote(p, p.origin)
		}
	}
	switch s := p.streamTo(msg.from); {
	case s == nil || s.id != msg.stream:
	case msg.kind == msgRefuse:
		m.endStream(s)
	case s.state == exported:
		s.state = confirmed
	}
}

func (m *Machine) receiveToken(msg *message) {
	p, from := msg.part, msg.from
	if !p.follows(from, msg.stream) || m.stopped {
		m.sourceEnded(p, from, msg.stream)
		m.send(from, msgRefuse, p, msg.stream)
		return
	}
	m.promote(p, msg.number)
	p.setClaim(claim{peer: from, role: passing})
	p.out = append(p.out, &stream{part: p, peer: from, id: msg.stream, state: confirmed})
	m.setJournaling(p, true)
	m.send(from, msgTaken, p, msg.stream)
}

// replace makes the spare shard the live one.
func (m *Machine) replace(p *partition, version Version) {
	m.stopStreams(p)
	m.swap(p)
	p.version = version
	m.logAnew(p)
	m.counters.Received++
	m.discardInbound(p)
}

func (m *Machine) refuseInbound(p *partition) {
	if p.in != nil {
		m.send(p.in.peer, msgRefuse, p, p.in.id)
		m.discardInbound(p)
	}
}

func (m *Machine) discardInbound(p *partition) {
	if p.in.merge != nil {
		m.merging = slices.DeleteFunc(m.merging, func(other *partition) bool { return other == p })
	}
	m.reservedBytes -= p.in.bytes
	p.in = nil
	m.clear(p.spare)
}
