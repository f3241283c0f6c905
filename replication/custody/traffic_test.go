package custody

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/ringlimit/ringlimit/replication/forward"
	"github.com/ringlimit/ringlimit/ringbuf"
)

// traffic is the clients. It sends calls through the real forwarding, and holds that to its promises.
type traffic struct {
	idle      bool          // for now
	noClients bool          // for good
	replaced  bool          // since the cluster last converged, some owner may have been replaced, or stuck
	maxStall  time.Duration // 0 while faults overlap
	calls     []*simCall
	runs      uint64
	ballast   int // keys so far that only take up memory
}

type simJob struct {
	entry     Boot
	startedAt time.Duration
	calls     []*simCall
}

type simCall struct {
	job     *simJob
	key     *simKey
	action  action
	bill    *billCall // in place of an action
	runs    []simRun
	refused bool // its client was told that it did not run
}

type simRun struct {
	at     Boot
	number uint64 // which is its reply
}

func (w *world) offerLoad() {
	n := w.nodes[w.rng.IntN(len(w.nodes))]
	if w.idle || w.noClients || w.rng.IntN(3) > 0 || !w.awake(n) || !n.takesCalls() {
		return
	}
	job := &simJob{entry: n.m.Self.Boot, startedAt: w.now}
	for range 1 + w.rng.IntN(3) {
		key := w.oracle.anyKey()
		job.calls = append(job.calls, &simCall{job: job, key: key, action: key.anyAction(w.rng)})
	}
	w.startJob(n, job, w.clock(n))
}

func (n *simNode) takesCalls() bool { return n.m != nil && n.m.Phase() >= Active && n.drainedAt == 0 }

func (w *world) startJob(n *simNode, job *simJob, sentAt time.Duration) {
	sent := &forward.Job{SentAt: sentAt}
	for _, c := range job.calls {
		request := binary.AppendUvarint(nil, uint64(len(w.calls)))
		sent.Calls = append(sent.Calls, forward.Call{Partition: c.key.partition, Once: c.action.once(), Request: request})
		w.calls = append(w.calls, c)
	}
	n.jobs[sent] = job
	w.publish(n)
	n.calls.Start(w.clock(n), sent)
}

func (w *world) publish(n *simNode) {
	if n.revision == n.m.Revision() {
		return
	}
	routes := make([]forward.Boot, w.partitions)
	for i := range routes {
		routes[i] = forward.Boot(n.m.Route(i).To)
	}
	n.revision = n.m.Revision()
	n.calls.SetRoutes(routes)
}

// serve hands some jobs back a step after they ran, as a slow Server would.
func (w *world) serve(n *simNode) {
	w.publish(n)
	n.calls.Retry()
	if w.now < n.stuckUntil {
		return
	}
	for _, job := range n.served {
		n.calls.Served(job)
	}
	n.served = n.served[:0]
	for job := n.calls.Next(); job != nil; job = n.calls.Next() {
		for _, call := range job.Local() {
			if n.m.Decides(call.Partition) {
				index, _ := binary.Uvarint(call.Request)
				call.Outcome, call.Reply = forward.Answered, w.runCall(n, w.calls[index], w.clock(n)-job.SentAt)
			}
		}
		switch asked := w.askedForCopies(n, job); {
		case len(asked) > 0:
			w.holdReplies(n, job, asked)
		case w.rng.IntN(4) == 0:
			n.served = append(n.served, job)
		default:
			n.calls.Served(job)
		}
	}
}

func (w *world) askedForCopies(n *simNode, job *forward.Job) (partitions []int) {
	for _, call := range job.Local() {
		if n.m.Table.Shard(call.Partition).TakeCopyAsked() {
			partitions = append(partitions, call.Partition)
		}
	}
	return partitions
}

func (w *world) holdReplies(n *simNode, job *forward.Job, partitions []int) {
	n.m.FlushSome(w.clock(n), partitions)
	n.m.Await(w.clock(n), partitions, func(v Verdict) {
		switch v {
		case Uncopied:
			n.disk.unsaved = nil
		case Refused:
			for _, call := range job.Local() {
				call.Outcome = forward.Unknown
			}
		}
		n.served = append(n.served, job)
	})
}

func (w *world) runCall(n *simNode, c *simCall, late time.Duration) (reply []byte) {
	boot, partition := n.m.Self.Boot, c.key.partition
	switch {
	case c.refused:
		w.fail(partition, "a call ran at %s after its client was told that it had not", n.name)
	case slices.ContainsFunc(c.runs, func(r simRun) bool { return r.at == boot }):
		w.fail(partition, "a call ran twice at %s", n.name)
	case len(c.runs) > 0 && (c.action.once() || !w.replaced):
		w.fail(partition, "a call to %s ran again at %s", c.action, n.name)
	}
	for _, earlier := range c.job.calls[:slices.Index(c.job.calls, c)] {
		if earlier.key.partition == partition && len(earlier.runs) == 0 && !w.replaced {
			w.fail(partition, "a call overtook an earlier one at %s", n.name)
		}
	}
	w.runs++
	c.runs = append(c.runs, simRun{boot, w.runs})
	reply = binary.AppendUvarint(nil, w.runs)
	if c.bill == nil {
		w.oracle.decide(n, c)
	} else {
		w.withShard(n, partition, func(s *ringbuf.Shard) { reply = append(reply, w.runBill(s, c.bill, late)) })
	}
	return reply
}

func (w *world) finished(n *simNode, sent *forward.Job) {
	job := n.jobs[sent]
	delete(n.jobs, sent)
	waited := w.now - max(job.startedAt, n.frozenUntil)
	for i, c := range job.calls {
		outcome, partition := sent.Calls[i].Outcome, c.key.partition
		reply, _ := binary.Uvarint(sent.Calls[i].Reply)
		c.refused = outcome == forward.Pending
		switch {
		case waited > forward.Timeout || w.maxStall > 0 && waited > w.maxStall:
			w.fail(partition, "a call at %s waited %v", n.name, waited)
		case outcome != forward.Answered && !w.replaced:
			w.fail(partition, "a call to %s at %s failed with outcome %d", c.action, n.name, outcome)
		case c.refused && len(c.runs) > 0:
			w.fail(partition, "%s says that a call did not run, and it did", n.name)
		case outcome == forward.Answered && !slices.ContainsFunc(c.runs, func(r simRun) bool { return r.number == reply }):
			w.fail(partition, "a call at %s got another's reply", n.name)
		case c.bill != nil:
			w.told(c.bill, &sent.Calls[i])
		}
	}
}
