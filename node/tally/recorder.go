package tally

import (
	"hash/maphash"
	"slices"
	"time"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// A Recorder gathers the outcomes of one batch. The zero value is ready; it is for one goroutine at a time.
// Keys must stay unchanged until Flush.
type Recorder struct {
	outcomes []outcome
	denials  []Denial // one for each outcome that is not Allowed
	lasts    lastCalls
	events   []event
	column   int // of the sheet that was free last time
}

type outcome struct {
	key    *ringbuf.Key
	result Result
}

// A Denial is the limit that denied a call, and what the reply said of it.
type Denial struct {
	Policy                      string // empty for the default one
	Limit                       limit.Limit
	Capacity, WindowMs, RetryMs int64
}

// Set gives every field a value.
func (d *Denial) Set(policy string, l *limit.Limit, capacity, windowMs, retryMs int64) {
	d.Limit = *l
	d.Policy, d.Capacity, d.WindowMs, d.RetryMs = policy, capacity, windowMs, retryMs
}

// Allowed notes an allowed call, by its first pair.
func (r *Recorder) Allowed(key *ringbuf.Key) { r.outcomes = append(r.outcomes, outcome{key, Allowed}) }

// Denied notes a denied call, by the pair that stopped it. The caller sets why, which spares a hot path the copy.
func (r *Recorder) Denied(key *ringbuf.Key) (why *Denial) { return r.deny(key, Denied) }

// ShadowDenied is Denied for a pair that a rule on trial would have denied.
func (r *Recorder) ShadowDenied(key *ringbuf.Key) (why *Denial) { return r.deny(key, ShadowDenied) }

func (r *Recorder) deny(key *ringbuf.Key, result Result) *Denial {
	n := len(r.denials)
	r.outcomes, r.denials = append(r.outcomes, outcome{key, result}), slices.Grow(r.denials, 1)[:n+1]
	return &r.denials[n]
}

// Note notes an event of a call, by its first pair.
func (r *Recorder) Note(key *ringbuf.Key, what Event) { r.events = append(r.events, event{key, what}) }

// Flush counts what was noted.
func (r *Recorder) Flush(t *Tally) {
	if len(r.lasts.pairs) > 0 {
		t.LastDenials.add(&r.lasts, time.Since(started))
	}
	if len(r.outcomes) == 0 && len(r.events) == 0 {
		return
	}
	s, index, denials := t.take(r.column), t.services.index.Load(), r.denials
	var service *service
	for _, o := range r.outcomes {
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
		if o.result != Allowed {
			s.countDenial(o, &denials[0])
			denials = denials[1:]
		}
	}
	for _, e := range r.events {
		s.countEvent(e)
	}
	r.outcomes, r.denials, r.events, r.column = r.outcomes[:0], r.denials[:0], r.events[:0], s.column
	s.mu.Unlock()
}

func (s *sheet) countDenial(o outcome, why *Denial) {
	if o.result == ShadowDenied && s.shadows == nil {
		s.shadows = new(watch)
	}
	if e := s.watchOf(o.result).count(o.key.Hash(), o.key.User, o.key.Service); e != nil {
		e.denial = *why
	}
	if why.Policy != "" && o.result == Denied {
		s.countPolicy(why.Policy)
	}
}
