package forward

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

const (
	// backedUpBytes is how much may wait for a peer before it is sent no more calls, and its own go back unrun.
	backedUpBytes = 4 << 20
	// maxMessageBytes is far above what a job's requests or replies can come to.
	maxMessageBytes = 1 << 30
	// Two nodes' clocks run at rates that differ by less than one part in maxDrift.
	maxDrift = 1000
)

// A peer is the other end of a link. A new link makes a new peer.
//
// Each direction is a stream of messages, each after its length as a uvarint. Frames cut it at any byte.
type peer struct {
	boot       Boot
	closed     bool
	legs       map[uint64]*leg // sent and not yet answered, by number
	visitBytes int             // of its visits in progress
	// Its clock and ours, as the message that came fastest left and arrived.
	fastLeft, fastCame time.Duration

	outbox  []byte
	drained int    // how much of outbox has been taken
	partial []byte // the start of a message that has yet to arrive whole
}

func newPeer(boot Boot) *peer { return &peer{boot: boot, legs: map[uint64]*leg{}} }

func (p *peer) queued() int    { return len(p.outbox) - p.drained }
func (p *peer) backedUp() bool { return p.queued() >= backedUpBytes }

// ourTime is when a leg that has just come left the peer, by our clock. So it shows how long a link held the leg up.
func (p *peer) ourTime(now, left time.Duration) time.Duration {
	since := left - p.fastLeft
	if due := p.fastCame + since + since/maxDrift; p.fastCame != 0 && due < now {
		return due
	}
	p.fastLeft, p.fastCame = left, now
	return now
}

func (m *Machine) send(to *peer, message []byte) {
	idle := to.queued() == 0
	to.outbox = wire.AppendBytes(to.outbox, message)
	if idle && to != m.self {
		m.Wake(to.boot)
	}
}

// Drain appends to dst what is waiting for a peer, up to maxBytes.
func (m *Machine) Drain(dst []byte, to Boot, maxBytes int) []byte {
	p := m.peer(to)
	if p == nil {
		return dst
	}
	end := p.drained + min(p.queued(), maxBytes)
	dst, p.drained = append(dst, p.outbox[p.drained:end]...), end
	if p.queued() == 0 {
		p.outbox, p.drained = reuse(p.outbox), 0
		return dst
	}
	if p.drained > p.queued() {
		p.outbox, p.drained = slices.Delete(p.outbox, 0, p.drained), 0
	}
	m.Wake(to)
	return dst
}

// Receive takes the next bytes that a linked peer has drained. After an error the caller closes that link.
func (m *Machine) Receive(now time.Duration, boot Boot, data []byte) (err error) {
	from := m.peer(boot)
	if from == nil {
		return nil
	}
	m.now = now
	if len(from.partial) > 0 {
		from.partial = append(from.partial, data...)
		data = from.partial
	}
	rest, err := m.receiveMessages(from, data)
	if len(rest) != len(from.partial) {
		from.partial = append(reuse(from.partial), rest...)
	}
	m.loopBack()
	return err
}

func (m *Machine) receiveMessages(from *peer, data []byte) (rest []byte, err error) {
	for err == nil {
		size, head := binary.Uvarint(data)
		if head < 0 || head > 0 && size == 0 || size > maxMessageBytes {
			return nil, wire.ErrMalformed
		}
		end := head + int(size)
		if head == 0 || end > len(data) {
			return data, nil
		}
		switch kind, message := data[head], data[head+1:end]; kind {
		case kindLeg:
			err = m.receiveLeg(from, message)
		case kindOutcomes:
			err = m.receiveOutcomes(from, message)
		case kindClock:
			err = m.receiveClock(from, message)
		}
		data = data[end:]
	}
	return nil, err
}

// loopBack delivers what this node has sent to itself. Every input ends with it.
func (m *Machine) loopBack() {
	for self := m.self; len(self.outbox) > 0; {
		data := self.outbox
		self.outbox = reuse(self.partial)
		if _, err := m.receiveMessages(self, data); err != nil {
			panic(err)
		}
		self.partial = data
	}
}
