package forward

import "github.com/ringlimit/ringlimit/ringbuf/wire"

// A message is its kind and then uvarints and byte strings.
const (
	// The leg's number, the hops so far and the ticket; for each call, its index, partition, Once, doubt and request.
	kindLeg = iota
	// The leg's number; for each of its calls, the outcome and then the doubt if it is Pending, or else the reply.
	kindOutcomes
)

func appendLeg(dst []byte, id uint64, hops int, l *leg) []byte {
	t := l.job.ticket
	dst = wire.Append(dst, kindLeg, id, uint64(hops), t.entry, t.number, t.job, t.round)
	for _, call := range l.calls {
		dst = wire.Append(dst, uint64(call.index), uint64(call.Partition))
		dst = wire.AppendBool(dst, call.Once)
		dst = wire.Append(dst, call.doubt)
		dst = wire.AppendBytes(dst, call.Request)
	}
	return dst
}

// readLeg fills a job from its visit's requests.
func readLeg(job *Job, partitions int) error {
	fields := wire.NewReader(job.visit.requests)
	job.visit.leg, job.visit.hops = fields.Uint(), fields.Below(maxHops+1)
	job.ticket = ticket{seat{fields.Uint(), fields.Uint()}, fields.Uint(), fields.Uint()}
	for previous := -1; fields.More(); {
		call := Call{index: fields.Below(MaxCalls), Partition: fields.Below(partitions)}
		call.Once, call.doubt, call.Request = fields.Bool(), fields.Uint(), fields.Bytes()
		if call.index <= previous {
			return wire.ErrMalformed
		}
		job.Calls, previous = append(job.Calls, call), call.index
	}
	return fields.Err()
}

func appendOutcomes(dst []byte, job *Job) []byte {
	dst = wire.Append(dst, kindOutcomes, job.visit.leg)
	for i := range job.Calls {
		if call := &job.Calls[i]; call.Outcome == Pending {
			dst = wire.Append(dst, uint64(Pending), call.doubt)
		} else {
			dst = wire.AppendBytes(append(dst, byte(call.Outcome)), call.Reply)
		}
	}
	return dst
}

func readOutcomes(fields *wire.Reader, l *leg) error {
	for _, call := range l.calls {
		outcome := Outcome(fields.Below(int(outcomes)))
		if outcome == Pending {
			call.takeDoubt(fields.Uint())
		} else if reply := fields.Bytes(); fields.Err() == nil {
			l.job.settle(call, outcome, reply)
		}
	}
	return fields.Err()
}
