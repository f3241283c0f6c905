package custody

import (
	"cmp"
	"slices"
	"time"
)

// A Verdict says whether a reply that has waited for copies may go.
type Verdict uint8

// The verdicts, from the best.
const (
	Copied   Verdict = iota
	Uncopied         // some partition has no copy in sync in another zone; its writes are queued for the log
	Refused          // this node stopped deciding some partition, and nobody else may have its last writes
	waiting
)

// A wait is for copies to have every write that some partitions had when it began.
type wait struct {
	partitions []int  // those still waited for
	frame      uint64 // the last that had been sent by then
	verdict    Verdict
	refuseAt   time.Duration // 0 until a partition is found to have stopped deciding
	done       func(Verdict)
}

// Await calls done once, as soon as there is a verdict on what has been flushed of some partitions. It keeps
// the slice. done must not wait or call back.
func (m *Machine) Await(now time.Duration, partitions []int, done func(Verdict)) {
	m.now = now
	if w := (&wait{partitions: partitions, frame: m.framesSent, done: done}); !m.review(w) {
		m.waits = append(m.waits, w)
	}
}

// reviewWaits follows all of a frame's messages, since a replica also acknowledges writes that it has refused.
func (m *Machine) reviewWaits() { m.waits = slices.DeleteFunc(m.waits, m.review) }

func (m *Machine) review(w *wait) (over bool) {
	for ; len(w.partitions) > 0; w.partitions = w.partitions[1:] {
		verdict := m.judge(&m.parts[w.partitions[0]], w)
		if verdict == waiting {
			return false
		}
		w.verdict = max(w.verdict, verdict)
	}
	w.done(w.verdict)
	return true
}

// judge gives a node that has stopped deciding a while to decide again, or to have its writes merged.
func (m *Machine) judge(p *partition, w *wait) Verdict {
	switch {
	case p.role == primary:
		return m.judgeReplicas(p, w.frame)
	case p.passedOn:
		return Copied
	}
	w.refuseAt = cmp.Or(w.refuseAt, m.now+wakeWait)
	if m.stopped && p.role != passing || m.now >= w.refuseAt {
		return Refused
	}
	return waiting
}

// judgeReplicas waits for a slow replica as long as for a silent one. If it gave up sooner, a primary that was about to
// be lost would answer for writes that never left it.
func (m *Machine) judgeReplicas(p *partition, frame uint64) Verdict {
	verdict := Uncopied
	for _, s := range p.out {
		switch {
		case s.state != confirmed || s.peer.lag(m.now) > PeerTimeout:
		case !s.peer.hasAcknowledged(frame):
			verdict = waiting
		case m.inOtherZone(s.peer) || !slices.ContainsFunc(p.placed, m.inOtherZone):
			return Copied
		}
	}
	return verdict
}

func (m *Machine) inOtherZone(who *peer) bool {
	return who != m.self && (who.Zone == "" || who.Zone != m.Self.Zone)
}
