package tally

import (
	"hash/maphash"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// A Recorder gathers the outcomes of one batch. The zero value is ready; it is for one goroutine at a time.
type Recorder struct {
	outcomes []outcome
	column   int // of the sheet that was free last time
}

type outcome struct {
	key    *ringbuf.Key
	result Result
	limit  denial
}

// A denial is the limit that denied a call.
type denial struct {
	max, windowMs uint32
	retryMs       int64
}

// Decided notes the decision on a call's pairs, which must stay unchanged until Flush.
// An allowed call counts for its first pair, and a denied one for the pair that stopped it.
func (r *Recorder) Decided(pairs []limit.Pair, d *limit.Decision) {
	if d.Allowed {
		r.outcomes = append(r.outcomes, outcome{key: &pairs[0].Key})
	} else {
		r.outcomes = append(r.outcomes, outcome{&pairs[d.Pair].Key, Denied, denial{uint32(d.Limit), uint32(d.WindowMs), d.RetryMs}})
	}
}

// ShadowDenied notes that a rule on trial would have denied a pair.
func (r *Recorder) ShadowDenied(key *ringbuf.Key) {
	r.outcomes = append(r.outcomes, outcome{key: key, result: ShadowDenied})
}

// Flush counts what was noted.
func (r *Recorder) Flush(t *Tally) {
	if len(r.outcomes) == 0 {
		return
	}
	s, index := t.take(r.column), t.services.index.Load()
	var service *service
	for i := range r.outcomes {
		o := &r.outcomes[i]
		// Neighbours are often of one service.
		if name := o.key.Service; service == nil || service.name != string(name) {
			hash := maphash.Bytes(t.services.seed, name)
			service = index.find(hash, name)
			if service == nil {
				service = t.services.meet(s, hash, name)
			}
		}
		service.columns[s.column].Counts[o.result]++
		s.totals[o.result]++
		if o.result == Denied {
			if e := s.denials.count(o.key.Hash(), o.key.User, o.key.Service); e != nil {
				e.limit = o.limit
			}
		}
	}
	r.outcomes, r.column = r.outcomes[:0], s.column
	s.mu.Unlock()
}
