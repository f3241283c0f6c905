package forward

import (
	"cmp"
	"slices"
	"time"

	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

const (
	// keepFor is how long a seat's record outlasts its last use. By then its job is long over.
	keepFor = 2 * Timeout
	// maxRecords bounds the seats on record. Past it, the calls of other seats are sent back to be tried again.
	maxRecords = 256 << 10
	// maxKeptBytes bounds the kept replies. Past it, a call that comes again is not run again, but its outcome is
	// Unknown. Replies longer than shortReplyBytes get only the first half, so that they cannot crowd out the rest.
	maxKeptBytes    = 32 << 20
	shortReplyBytes = 1 << 10
)

// A keeper remembers what this node did for the latest job of each seat.
type keeper struct {
	records map[seat]*record
	bytes   int
	sweepAt time.Duration
}

type record struct {
	job, round uint64
	usedAt     time.Duration
	running    bool         // some of the job's calls are with a Server
	relayed    map[int]bool // by index, the Once calls that were sent on, and may have run elsewhere
	outcomes   []byte       // for each call that was settled here: its index, outcome and reply
}

// admit returns the record for a visit, or nil if its calls must go back: when a later round or job has overtaken it,
// or an earlier round is still running.
func (k *keeper) admit(now time.Duration, t ticket) *record {
	r := k.records[t.seat]
	switch {
	case r == nil && len(k.records) >= maxRecords:
		return nil
	case r == nil:
		r = &record{job: t.job}
		k.records[t.seat] = r
	case t.job > r.job:
		k.bytes -= len(r.outcomes)
		*r = record{job: t.job, outcomes: r.outcomes[:0]}
		if cap(r.outcomes) > 4*shortReplyBytes {
			r.outcomes = nil
		}
	case t.job < r.job || t.round < r.round || r.running:
		return nil
	}
	r.round, r.usedAt = t.round, now
	return r
}

// keep records the outcomes of a visit's local calls, unless the seat has gone on to another job.
func (k *keeper) keep(job *Job) {
	r := job.visit.record
	if r.job != job.ticket.job {
		return
	}
	r.running = false
	for _, call := range job.visit.local {
		outcome, reply := call.Outcome, call.Reply
		if outcome == Pending {
			continue
		}
		if outcome == Answered && !k.hasRoomFor(reply) {
			outcome, reply = Unknown, nil
		}
		before := len(r.outcomes)
		r.outcomes = wire.AppendBytes(wire.Append(r.outcomes, uint64(call.index), uint64(outcome)), reply)
		k.bytes += len(r.outcomes) - before
	}
}

func (k *keeper) hasRoomFor(reply []byte) bool {
	if len(reply) > shortReplyBytes {
		return k.bytes+len(reply) <= maxKeptBytes/2
	}
	return k.bytes+len(reply) <= maxKeptBytes
}

// recall settles those of a visit's calls that have been here before, and counts them.
func (r *record) recall(job *Job) (calls uint64) {
	for fields := wire.NewReader(r.outcomes); fields.More(); {
		index, outcome, reply := fields.Below(MaxCalls), Outcome(fields.Uint()), fields.Bytes()
		at, found := slices.BinarySearchFunc(job.Calls, index, func(c Call, index int) int { return cmp.Compare(c.index, index) })
		if found {
			job.settle(&job.Calls[at], outcome, reply)
			calls++
		}
	}
	return calls
}

func (k *keeper) expire(now time.Duration) {
	if now < k.sweepAt {
		return
	}
	k.sweepAt = now + time.Second
	for seat, r := range k.records {
		if now >= r.usedAt+keepFor && !r.running {
			k.bytes -= len(r.outcomes)
			delete(k.records, seat)
		}
	}
}
