package custody

import (
	"slices"
	"time"

	"github.com/ringlimit/ringlimit/replication/forward"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

type network struct {
	maxDelay time.Duration
	links    []*simLink
	cut      map[[2]int]bool // from, to
	mixed    bool            // every other node runs a later release
	prompt   bool            // nodes dial at once, as they do a peer that they have only just lost
}

// A simLink is one direction of a connection, as its receiver sees it.
type simLink struct {
	from, to  *simNode
	fromBoot  Boot
	back      *simLink
	queue     []parcel
	hasCalls  bool // the sender's forwarding has something for it
	lastHeard time.Duration
	lastSent  time.Duration
	closed    bool
}

// A parcel is a frame of custody, one of forwarding, the end of the connection, or, if none of these, a heartbeat.
type parcel struct {
	at           time.Duration
	frame, calls []byte
	reset        bool
}

func (w *world) isCut(from, to *simNode) bool {
	return len(w.cut) > 0 && w.cut[[2]int{from.index, to.index}]
}

func (w *world) post(l *simLink, p parcel) {
	p.at, l.lastSent = w.now+w.upTo(w.maxDelay), w.now
	if !l.closed {
		l.queue = append(l.queue, p)
	}
}

// dial links two nodes some time after they become able to reach each other, as gossip would.
func (w *world) dial(n *simNode) {
	for _, other := range w.nodes {
		if !w.mayDial(n, other) {
			delete(n.dialAt, other.index)
			continue
		}
		if at, ok := n.dialAt[other.index]; w.prompt || ok && w.now >= at {
			w.connect(n, other)
		} else if !ok {
			n.dialAt[other.index] = w.now + w.upTo(250*time.Millisecond)
		}
	}
}

func (w *world) mayDial(n, other *simNode) bool {
	return w.awake(other) && w.now-other.lastTick <= Lease && n.m.Self.Boot < other.m.Self.Boot &&
		n.links[other.m.Self.Boot] == nil && !w.isCut(n, other) && !w.isCut(other, n) &&
		!n.linkedTo(other) && !other.linkedTo(n)
}

func (n *simNode) linkedTo(other *simNode) bool {
	for _, l := range n.links {
		if l.from == other {
			return true
		}
	}
	return false
}

func (w *world) connect(a, b *simNode) {
	ab := &simLink{from: a, to: b, fromBoot: a.m.Self.Boot, lastHeard: w.now}
	ba := &simLink{from: b, to: a, fromBoot: b.m.Self.Boot, lastHeard: w.now, back: ab}
	ab.back = ba
	for _, l := range []*simLink{ab, ba} {
		w.links, l.to.links[l.fromBoot] = append(w.links, l), l
		if !slices.Contains(l.to.known, l.from.name) {
			l.to.known = append(l.to.known, l.from.name)
		}
		l.to.m.LinkUp(w.clock(l.to), l.from.m.Self)
		l.to.calls.LinkUp(forward.Boot(l.fromBoot))
	}
}

func (w *world) deliver() {
	w.links = slices.DeleteFunc(w.links, func(l *simLink) bool { return l.closed })
	for _, l := range w.links {
		if w.awake(l.from) && !l.back.closed {
			w.send(l)
		}
		if !l.closed && w.awake(l.to) {
			w.receive(l)
		}
	}
}

// send cuts forwarding's stream into frames of any size.
func (w *world) send(l *simLink) {
	for l.hasCalls {
		l.hasCalls = false
		w.post(l, parcel{calls: l.from.calls.Drain(nil, forward.Boot(l.back.fromBoot), 1+w.rng.IntN(200))})
	}
	if w.now-l.lastSent >= HeartbeatInterval {
		w.post(l, parcel{})
	}
}

func (w *world) receive(l *simLink) {
	n, down := l.to, w.now-l.lastHeard > PeerTimeout
	for !down && len(l.queue) > 0 && l.queue[0].at <= w.now && !w.isCut(l.from, n) {
		p := l.queue[0]
		l.queue, l.lastHeard, down = slices.Delete(l.queue, 0, 1), w.now, p.reset
		if p.frame != nil && w.mixed && l.from.index%2 == 1 {
			p.frame = asLaterRelease(p.frame)
		}
		if p.frame != nil {
			w.check(n.m.Receive(w.clock(n), l.fromBoot, p.frame))
		}
		if p.calls != nil {
			w.publish(n)
			w.check(n.calls.Receive(w.clock(n), forward.Boot(l.fromBoot), p.calls))
		}
	}
	if down {
		w.hangUp(l)
	}
}

// hangUp takes a link down at its receiver.
func (w *world) hangUp(l *simLink) {
	l.to.calls.LinkDown(forward.Boot(l.fromBoot))
	l.to.m.LinkDown(w.clock(l.to), l.fromBoot, w.now-l.lastHeard > PeerTimeout)
	w.close(l)
}

func (w *world) close(l *simLink) {
	if !l.closed {
		l.closed, l.queue = true, nil
		delete(l.to.links, l.fromBoot)
		w.post(l.back, parcel{reset: true})
	}
}

// asLaterRelease adds a field to each message of a frame, and after each a message of a new kind.
func asLaterRelease(frame []byte) []byte {
	r := wire.NewReader(frame)
	later := wire.Append(nil, r.Uint(), r.Uint())
	for r.More() {
		later = wire.Append(later, r.Uint(), r.Uint(), r.Uint())
		later = wire.AppendBytes(wire.AppendBytes(later, wire.AppendBytes(r.Bytes(), "a new field")), r.Bytes())
		later = wire.AppendBytes(wire.AppendBytes(wire.Append(later, 200, 0, 0), "its fields"), "its ops")
	}
	return later
}
