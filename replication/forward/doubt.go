package forward

import (
	"cmp"
	"time"
)

// A call is in doubt once a link on which it was sent has ended with no answer. A Once call then runs nowhere until the
// node at the other end has said that it neither ran the call nor passed it on.

// doubtWait is how long a Once call waits for the link to that node to return, before it goes by its route.
const doubtWait = 250 * time.Millisecond

// addDoubt keeps the first doubt: only that node can say that a Once call has not run, so later tries go through it.
func (c *Call) addDoubt(boot Boot) {
	if c.doubt == 0 {
		c.doubt = boot
	}
}

// takeDoubt takes the doubt with which a call has come back. That may be none, if the doubted node has said that the
// call did not run. Only a Once call is cleared by that, as any other may have run at a later try elsewhere.
func (c *Call) takeDoubt(boot Boot) {
	if c.Once {
		c.doubt = 0
	}
	c.addDoubt(boot)
}

// detours says, by partition, where a job's calls go in place of their routes: through the node that can lift a doubt.
// The calls that follow a Once call go with it, to keep their order.
func (m *Machine) detours(job *Job) (detours map[int]Boot) {
	until := cmp.Or(job.doubtUntil, m.now+doubtWait)
	job.doubtUntil = 0
	for i := range job.Calls {
		call := &job.Calls[i]
		if call.Outcome != Pending || !call.Once || call.doubt == 0 || detours[call.Partition] != 0 {
			continue
		}
		if m.peer(call.doubt) == nil {
			job.doubtUntil = until
			if m.now >= until {
				continue
			}
		}
		if detours == nil {
			detours = map[int]Boot{}
		}
		detours[call.Partition] = call.doubt
	}
	return detours
}

// noteRelayed comes before a call is sent on.
func (r *record) noteRelayed(call *Call) {
	if !call.Once {
		return
	}
	if r.relayed == nil {
		r.relayed = map[int]bool{}
	}
	r.relayed[call.index] = true
}

// noteReturned forgets the relaying of those of a visit's calls that have surely not run.
func (r *record) noteReturned(job *Job) {
	if len(r.relayed) == 0 || r.job != job.ticket.job || r.round != job.ticket.round {
		return
	}
	for i := range job.Calls {
		if call := &job.Calls[i]; call.Outcome == Pending && call.doubt == 0 {
			delete(r.relayed, call.index)
		}
	}
}
