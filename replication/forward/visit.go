package forward

import (
	"slices"

	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

const (
	// maxVisits bounds the visits in progress, and maxVisitBytes one peer's requests among them.
	// Past either, calls are sent back to be tried again.
	maxVisits     = 32 << 10
	maxVisitBytes = 32 << 20
	// maxSpareVisits is how many visits keep their buffers when they are over.
	maxSpareVisits = 256
)

// A visit is what a job has if it came from a peer, as one of that peer's legs.
type visit struct {
	from     *peer
	leg      uint64
	hops     int
	requests []byte
	record   *record
	local    []*Call // those to run here
}

// Local lists the calls of a job from Next that are to be given to a Server.
func (job *Job) Local() []*Call { return job.visit.local }

func (m *Machine) receiveLeg(from *peer, message []byte) error {
	job, ok := pop(&m.spareVisits)
	if !ok {
		job = &Job{}
	}
	v := &job.visit
	v.from, v.requests = from, append(v.requests, message...)
	if err := m.readLeg(job); err != nil {
		return err
	}
	job.deadline, job.expired, m.lastVisit = m.now+Timeout, false, m.now
	m.visits++
	from.visitBytes += len(v.requests)
	if m.visits <= maxVisits && from.visitBytes <= maxVisitBytes && !m.stopped {
		v.record = m.kept.admit(m.now, job.ticket)
	}
	if v.record != nil {
		m.Repeated += v.record.recall(job)
		m.place(job)
	}
	m.endRoundIfBack(job)
	return nil
}

// place queues a visit's calls that belong here to be run, and relays the others.
func (m *Machine) place(job *Job) {
	v := &job.visit
	for i := range job.Calls {
		call := &job.Calls[i]
		if call.doubt == m.Self && !v.record.relayed[call.index] {
			call.doubt = 0 // unless it was recalled, the earlier try came to nothing, and now never will
		}
		switch local := m.routes[call.Partition] == m.Self; {
		case call.Outcome != Pending:
		case local && call.Once && call.doubt != 0:
			call.Outcome = Unknown
		case local:
			v.local = append(v.local, call)
		case v.hops < maxHops:
			v.record.noteRelayed(call)
			m.addToLeg(job, call, m.routes[call.Partition])
		}
	}
	m.sendLegs(job)
	if len(v.local) > 0 {
		v.record.running = true
		job.round.owed++
		m.runnable = append(m.runnable, job)
	}
}

// Runnable reports whether Next may have a job.
func (m *Machine) Runnable() bool { return len(m.runnable) > m.nextRunnable }

// Next returns a job whose Local calls are to be run and then given to Served, or nil if there is none.
// The calls may be run while the Machine is used for other things.
func (m *Machine) Next() *Job {
	for m.Runnable() {
		job := m.takeRunnable()
		// A peer that is not taking its replies gets no more of them, which bounds their memory.
		if from := job.visit.from; !from.closed && !from.backedUp() {
			return job
		}
		m.Served(job)
	}
	return nil
}

func (m *Machine) takeRunnable() *Job {
	job := m.runnable[m.nextRunnable]
	m.nextRunnable++
	if 2*m.nextRunnable >= len(m.runnable) {
		m.runnable, m.nextRunnable = slices.Delete(m.runnable, 0, m.nextRunnable), 0
	}
	return job
}

// HoldsBack reports whether a job's replies are long, and their peer has yet to take earlier ones. They should then
// stay with the Server, whose memory is bounded: many visits can have started before the peer was backed up.
func (m *Machine) HoldsBack(job *Job) bool {
	if from := job.visit.from; m.stopped || from.closed || !from.backedUp() {
		return false
	}
	bytes := 0
	for _, call := range job.visit.local {
		bytes += len(call.Reply)
	}
	return bytes > keptBufferBytes
}

// Served takes the outcomes of a job from Next, and copies the replies.
func (m *Machine) Served(job *Job) {
	m.kept.keep(job)
	if job.round.owed--; job.round.owed > 0 {
		for _, call := range job.visit.local {
			job.settle(call, call.Outcome, call.Reply)
		}
	}
	m.endRoundIfBack(job)
	m.loopBack()
}

func (m *Machine) endVisit(job *Job) {
	v := &job.visit
	if v.record != nil {
		v.record.noteReturned(job)
	}
	if !v.from.closed {
		m.scratch = m.appendOutcomes(reuse(m.scratch), job)
		m.send(v.from, m.scratch)
	}
	m.visits--
	v.from.visitBytes -= len(v.requests)
	if len(m.spareVisits) < maxSpareVisits && cap(v.requests) <= keptBufferBytes {
		clear(job.Calls)
		job.Calls, job.replies = job.Calls[:0], reuse(job.replies)
		*v = visit{requests: v.requests[:0], local: v.local[:0]}
		m.spareVisits = append(m.spareVisits, job)
	}
}

// receiveOutcomes ignores the answer to a leg that has been given up.
func (m *Machine) receiveOutcomes(from *peer, message []byte) error {
	fields := wire.NewReader(message)
	head := wire.NewReader(fields.Bytes())
	id := head.Uint()
	l := from.legs[id]
	if l == nil {
		return head.Err()
	}
	if err := readOutcomes(&fields, l); err != nil {
		return err
	}
	m.endLeg(id, l)
	return nil
}
