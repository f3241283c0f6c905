package forward

import (
	"cmp"
	"time"

	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// A message is its kind, a head, and for each call a head and a body. Those are byte strings, and a head holds uvarints.
// A reader skips kinds that it does not know, and whatever follows the fields that it knows in a head.
const (
	// The leg's number, the hops so far, the ticket, the sender's clock and the time since SentAt, both in milliseconds.
	// For each call: its index, partition, Once and doubt; its request.
	kindLeg = iota
	// The leg's number. For each of its calls: the outcome and doubt; the reply.
	kindOutcomes
	// The sender's clock in milliseconds. It comes first on a link, so that even the first leg can be seen to be late.
	kindClock
)

// maxMs keeps a leg's times in range.
const maxMs = 1 << 42

func toMs(d time.Duration) uint64 { return uint64(min(max(d.Milliseconds(), 0), maxMs)) }

func readMs(fields *wire.Reader) time.Duration {
	return time.Duration(fields.UpTo(maxMs)) * time.Millisecond
}

func (m *Machine) sendClock(to *peer) {
	m.send(to, wire.AppendBytes([]byte{kindClock}, wire.Append(nil, toMs(m.now))))
}

func (m *Machine) receiveClock(from *peer, message []byte) error {
	fields := wire.NewReader(message)
	head := wire.NewReader(fields.Bytes())
	from.fastLeft, from.fastCame = readMs(&head), m.now
	return head.Err()
}

func (m *Machine) appendLeg(dst []byte, hops int, l *leg) []byte {
	t := l.job.ticket
	m.head = wire.Append(m.head[:0], m.lastLeg, uint64(hops), t.entry, t.number, t.job, t.round)
	m.head = wire.Append(m.head, toMs(m.now), toMs(m.now-l.job.SentAt))
	dst = wire.AppendBytes(append(dst, kindLeg), m.head)
	for _, call := range l.calls {
		m.head = wire.Append(m.head[:0], uint64(call.index), uint64(call.Partition))
		m.head = wire.Append(wire.AppendBool(m.head, call.Once), call.doubt)
		dst = wire.AppendBytes(wire.AppendBytes(dst, m.head), call.Request)
	}
	return dst
}

// readLeg fills a job from its visit's requests.
func (m *Machine) readLeg(job *Job) error {
	fields := wire.NewReader(job.visit.requests)
	head := wire.NewReader(fields.Bytes())
	job.visit.leg, job.visit.hops = head.Uint(), head.Below(maxHops+1)
	job.ticket = ticket{seat{head.Uint(), head.Uint()}, head.Uint(), head.Uint()}
	job.SentAt = job.visit.from.ourTime(m.now, readMs(&head)) - readMs(&head)
	for previous := -1; fields.More() && head.Err() == nil; {
		head = wire.NewReader(fields.Bytes())
		call := Call{index: head.Below(MaxCalls), Partition: head.Below(m.Partitions)}
		call.Once, call.doubt, call.Request = head.Bool(), head.Uint(), fields.Bytes()
		if call.index <= previous {
			return wire.ErrMalformed
		}
		job.Calls, previous = append(job.Calls, call), call.index
	}
	return cmp.Or(head.Err(), fields.Err())
}

func (m *Machine) appendOutcomes(dst []byte, job *Job) []byte {
	m.head = wire.Append(m.head[:0], job.visit.leg)
	dst = wire.AppendBytes(append(dst, kindOutcomes), m.head)
	for i := range job.Calls {
		call := &job.Calls[i]
		m.head = wire.Append(m.head[:0], uint64(call.Outcome), call.doubt)
		dst = wire.AppendBytes(wire.AppendBytes(dst, m.head), call.Reply)
	}
	return dst
}

func readOutcomes(fields *wire.Reader, l *leg) error {
	for _, call := range l.calls {
		head, reply := wire.NewReader(fields.Bytes()), fields.Bytes()
		outcome, doubt := Outcome(head.Below(int(outcomes))), head.Uint()
		switch {
		case head.Err() != nil || fields.Err() != nil:
			return wire.ErrMalformed
		case outcome == Pending:
			call.takeDoubt(doubt)
		default:
			l.job.settle(call, outcome, reply)
		}
	}
	return nil
}
