package custody

import (
	"slices"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

const (
	// chunkBytes is how much of a partition is exported under one hold of its lock.
	chunkBytes = 32 << 10
	// transferWindowBytes is how much of the transfers to a peer may be unacknowledged. It is small
	// because live writes and forwarded calls queue behind it. At a round trip of 1 ms it still moves 64 MB a second.
	transferWindowBytes = 64 << 10
	// maxUnackedBytes is how far a peer may fall behind before its streams are started afresh.
	maxUnackedBytes = 32 << 20
)

// A purpose says what the receiver of a stream does with the keys.
type purpose uint8

const (
	replicate  purpose = iota // replace its copy, and follow
	contribute                // merge them
	yield                     // merge them and take the token
	purposes
)

type streamState uint8

const (
	queued streamState = iota
	exporting
	exported
	confirmed
	closed
)

// A stream sends one partition to one peer: an export, interleaved with the writes made meanwhile and, for a replica, ever after.
type stream struct {
	part    *partition
	peer    *peer
	id      uint64
	purpose purpose
	state   streamState
	cursor  ringbuf.Cursor
}

func (m *Machine) openStream(p *partition, to *peer, purpose purpose) {
	if old := p.streamTo(to); old != nil {
		m.stopStream(old)
	}
	m.lastStream++
	s := &stream{part: p, peer: to, id: m.lastStream, purpose: purpose}
	p.out = append(p.out, s)
	to.enqueue(s)
}

// enqueue puts keys to merge, which calls may be waiting for, ahead of the copies that have yet to begin.
func (p *peer) enqueue(s *stream) {
	place := len(p.transfers)
	for place > 0 && s.purpose != replicate && p.transfers[place-1].mayWait() {
		place--
	}
	p.transfers = slices.Insert(p.transfers, place, s)
}

func (s *stream) mayWait() bool { return s.purpose == replicate && s.state != exporting }

// endStream forgets a stream without a word to its peer.
func (m *Machine) endStream(s *stream) {
	s.state = closed
	s.part.out = slices.DeleteFunc(s.part.out, func(other *stream) bool { return other == s })
	if len(s.part.out) == 0 {
		m.setJournaling(s.part, false)
	}
}

func (m *Machine) stopStream(s *stream) {
	if s.state != queued {
		m.send(s.peer, msgStop, s.part, s.id)
	}
	m.endStream(s)
}

func (m *Machine) stopStreams(p *partition) {
	for len(p.out) > 0 {
		m.stopStream(p.out[0])
	}
}

// setJournaling has a primary write its changes down if streams or the log want them.
func (m *Machine) setJournaling(p *partition, streaming bool) {
	p.shard.Lock(m.nowMs())
	p.shard.SetJournaling(streaming || m.Log != nil && p.role == primary)
	if streaming || p.role != primary {
		p.setSkipping(false)
	}
	p.shard.Unlock()
}

func (m *Machine) nextBatch(p *partition) uint64 {
	batch := p.version.latest() + 1
	p.version.advance(writerOf(m.Self.Boot, p.drops), batch)
	return batch
}

// commit numbers a primary's latest writes as a batch, and sends it down the streams.
func (m *Machine) commit(p *partition) { m.commitThen(p, func() {}) }

// commitThen runs next under the same hold of the shard's lock, so that no write comes between.
func (m *Machine) commitThen(p *partition, next func()) {
	p.shard.Lock(m.nowMs())
	m.commitLocked(p, next)
}

// commitLocked is commitThen for a caller that has locked the shard. It unlocks it.
func (m *Machine) commitLocked(p *partition, next func()) {
	var behind []*stream
	if ops, changed := p.shard.TakeJournal(); changed && p.role == primary {
		batch := m.nextBatch(p)
		for _, s := range p.out {
			switch {
			case s.state == queued:
			case !p.shard.Journaling() || s.peer.bytes > maxUnackedBytes:
				behind = append(behind, s)
			default:
				m.sendOps(s, batch, ops)
			}
		}
		m.logJournal(p, ops)
	}
	m.updateSkipping(p)
	next()
	p.shard.Unlock()
	for _, s := range behind {
		m.stopStream(s)
		m.counters.Overflows++
		p.retryAt = m.now + retryPause
	}
}

// transfer exports to a peer as much as its window allows, and reports whether some export has ended.
func (m *Machine) transfer(to *peer) (ended bool) {
	for len(to.transfers) > 0 && to.bulkBytes+to.frameBulk < transferWindowBytes && to.bytes < maxUnackedBytes/2 {
		if s := to.transfers[0]; s.state <= exporting {
			m.exportChunk(s)
			ended = ended || s.state > exporting
		} else {
			to.transfers = to.transfers[1:]
		}
	}
	return ended
}

func (m *Machine) exportChunk(s *stream) {
	p, done := s.part, false
	m.commitThen(p, func() {
		if s.state == queued {
			s.state = exporting
			p.shard.SetJournaling(p.role == primary)
			m.fields = wire.Append(p.version.Append(m.fields[:0]), uint64(s.purpose), uint64(p.shard.Bytes()))
			m.sendWith(s.peer, msgBegin, p, s.id, m.fields, nil)
		}
		m.scratch, done = p.shard.Export(m.scratch[:0], &s.cursor, chunkBytes)
	})
	if s.state == closed {
		return
	}
	s.peer.frameBulk += len(m.scratch)
	m.sendOps(s, 0, m.scratch)
	if done {
		m.endExport(s)
	}
}

func (m *Machine) endExport(s *stream) {
	p := s.part
	if s.purpose == yield {
		m.stopDeciding(p)
		if s.state == closed {
			return
		}
	}
	s.state = exported
	m.sendEnd(s)
	switch s.purpose {
	case contribute:
		m.endStream(s)
	case yield:
		m.passed(p, s)
	}
}
