package forward

import (
	"maps"
	"slices"
	"time"
)

// keptBufferBytes is the largest buffer that is used again.
const keptBufferBytes = 256 << 10

// A Job is calls that travel together. Those of one partition run in order.
// It keeps its buffers, and may be started again once it is done; replies are good until then.
type Job struct {
	// Calls is set before Start, and is the Machine's until the job is done.
	Calls []Call
	// SentAt is the earliest that the client may have sent the calls, on this node's clock. It is set with Calls.
	SentAt time.Duration

	ticket     ticket
	deadline   time.Duration
	doubtUntil time.Duration // 0 unless a Once call is in doubt at a node with no link
	expired    bool
	replies    []byte
	round      round
	visit      visit         // unused at the entry node
	done       chan struct{} // for a Forwarder
}

// A ticket names one round of one job. The jobs of a seat follow each other, with growing numbers.
type ticket struct {
	seat
	job, round uint64
}

// A seat is one of the places for a job in progress at an entry node.
type seat struct {
	entry  Boot
	number uint64
}

type round struct {
	legs     []*leg // while they are being gathered
	owed     int    // legs that are out, and one more while calls run here
	revision uint64 // of the routes that it took
	advanced bool   // some call has got its outcome
}

// A leg is one round's calls for one peer.
type leg struct {
	job   *Job
	to    *peer
	calls []*Call
}

// Start begins a job at this node.
func (m *Machine) Start(now time.Duration, job *Job) {
	m.now = now
	m.lastJob++
	job.ticket = ticket{seat: seat{m.Self, m.takeSeat()}, job: m.lastJob}
	job.deadline, job.doubtUntil = now+Timeout-2*TickInterval, 0
	job.expired, job.replies = false, reuse(job.replies)
	for i := range job.Calls {
		job.Calls[i].index, job.Calls[i].doubt = i, 0
	}
	if m.stopped {
		m.finish(job)
		return
	}
	m.startRound(job)
	m.loopBack()
}

func reuse(buffer []byte) []byte {
	if cap(buffer) > keptBufferBytes {
		return nil
	}
	return buffer[:0]
}

// takeSeat prefers the seat that was used last, so that peers keep few replies.
func (m *Machine) takeSeat() uint64 {
	if seat, ok := pop(&m.freeSeats); ok {
		return seat
	}
	m.seats++
	return m.seats
}

func pop[T any](stack *[]T) (top T, ok bool) {
	if last := len(*stack) - 1; last >= 0 {
		top, *stack = (*stack)[last], (*stack)[:last]
		return top, true
	}
	return top, false
}

// startRound sends each pending call one step. All take the same routes, so a partition's calls stay together.
func (m *Machine) startRound(job *Job) {
	job.ticket.round++
	job.round.revision, job.round.advanced = m.revision, false
	var detours map[int]Boot
	if job.ticket.round > 1 {
		detours = m.detours(job)
	}
	for i := range job.Calls {
		call := &job.Calls[i]
		switch {
		case call.Outcome != Pending:
		case detours != nil && detours[call.Partition] != 0:
			m.addToLeg(job, call, detours[call.Partition])
		default:
			m.addToLeg(job, call, m.routes[call.Partition])
		}
	}
	m.sendLegs(job)
	m.endRoundIfBack(job)
}

// addToLeg leaves a call where it is if its route has no link, or one that is backed up.
func (m *Machine) addToLeg(job *Job, call *Call, route Boot) {
	for _, l := range job.round.legs {
		if l.to.boot == route {
			l.calls = append(l.calls, call)
			return
		}
	}
	to := m.peer(route)
	if to == nil || to.backedUp() {
		return
	}
	l, ok := pop(&m.spareLegs)
	if !ok {
		l = &leg{}
	}
	l.job, l.to, l.calls = job, to, append(l.calls, call)
	job.round.legs = append(job.round.legs, l)
}

func (m *Machine) sendLegs(job *Job) {
	for _, l := range job.round.legs {
		m.lastLeg++
		l.to.legs[m.lastLeg] = l
		hops := job.visit.hops
		if l.to != m.self {
			hops++
			m.Sent += uint64(len(l.calls))
		}
		m.scratch = m.appendLeg(reuse(m.scratch), hops, l)
		m.send(l.to, m.scratch)
	}
	job.round.owed += len(job.round.legs)
	job.round.legs = job.round.legs[:0]
}

// loseLegs stops waiting for a peer's answers to some jobs. It goes in order, so that a simulation repeats.
func (m *Machine) loseLegs(to *peer, lost func(*Job) bool) {
	if len(to.legs) == 0 {
		return
	}
	for _, id := range slices.Sorted(maps.Keys(to.legs)) {
		if l := to.legs[id]; lost(l.job) {
			for _, call := range l.calls {
				call.addDoubt(to.boot)
			}
			m.endLeg(id, l)
		}
	}
}

func (m *Machine) endLeg(id uint64, l *leg) {
	job := l.job
	delete(l.to.legs, id)
	clear(l.calls)
	*l = leg{calls: l.calls[:0]}
	m.spareLegs = append(m.spareLegs, l)
	job.round.owed--
	m.endRoundIfBack(job)
}

func (m *Machine) endRoundIfBack(job *Job) {
	switch {
	case job.round.owed > 0:
	case job.visit.from != nil:
		m.endVisit(job)
	case job.expired || !job.pending():
		m.finish(job)
	case job.round.advanced || job.round.revision != m.revision:
		m.startRound(job)
	default:
		m.waiting = append(m.waiting, job)
	}
}

func (job *Job) pending() bool {
	for i := range job.Calls {
		if job.Calls[i].Outcome == Pending {
			return true
		}
	}
	return false
}

// settle gives a call its outcome, and a copy of its reply.
func (job *Job) settle(call *Call, outcome Outcome, reply []byte) {
	start := len(job.replies)
	job.replies = append(job.replies, reply...)
	call.Outcome, call.Reply = outcome, job.replies[start:]
	job.round.advanced = true
}

func (m *Machine) finish(job *Job) {
	for i := range job.Calls {
		call := &job.Calls[i]
		if call.Outcome == Pending && call.doubt != 0 {
			call.Outcome = Unknown
		}
		if call.Outcome == Pending || call.Outcome == Unknown {
			m.Failed++
		}
	}
	m.freeSeats = append(m.freeSeats, job.ticket.number)
	m.Done(job)
}
