package ringbuf

import (
	"bytes"
	"cmp"
	"math"
	"strconv"
)

const (
	// MaxValueBytes bounds a value.
	MaxValueBytes = 1024
	// busyUses is how many uses make a value count as denied. A counter's limit is known only to its client,
	// and a caller who is being throttled is one who keeps coming back.
	busyUses = 16
)

func (s *Shard) liveValue(key *Key) *record {
	if r := s.find(key, 0); r != nil && r.deadline() > s.now {
		return r
	}
	return nil
}

// Get returns a live value and its deadline. The bytes are good until the shard next changes.
func (s *Shard) Get(key *Key) (value []byte, deadlineMs int64, ok bool) {
	r := s.liveValue(key)
	if r == nil {
		return nil, 0, false
	}
	return r.value(), r.deadline(), true
}

// Use is Get on behalf of a client. A value that is used often is evicted last.
func (s *Shard) Use(key *Key) (value []byte, deadlineMs int64, ok bool) {
	r := s.liveValue(key)
	if r == nil {
		return nil, 0, false
	}
	if r.n < busyUses {
		if r.n++; r.n == busyUses {
			s.keep(r)
		}
	}
	return r.value(), r.deadline(), true
}

// Deny notes that a value has refused a call, so that it is evicted last.
func (s *Shard) Deny(key *Key) {
	if r := s.liveValue(key); r != nil {
		s.keep(r)
	}
}

func (s *Shard) keep(r *record) {
	if r.flags&flagDenied == 0 {
		r.flags |= flagDenied
		s.notePut(r)
	}
}

// Set stores at most MaxValueBytes until a deadline from 0 to Never. The value must not borrow from the shard.
func (s *Shard) Set(key *Key, value []byte, deadlineMs int64) { s.setValue(key, value, deadlineMs, 0) }

// setValue is Set for a value that may bring the denied flag from another copy.
func (s *Shard) setValue(key *Key, value []byte, deadlineMs int64, flags uint8) {
	r := s.find(key, 0)
	if r == nil {
		r = s.insert(key, 0, len(value))
	} else if r.deadline() <= s.now {
		r.flags, r.n = uint8(Value), 0
	}
	r = s.reserve(r, len(value))
	r.flags |= flags & flagDenied
	r.total = uint32(copy(r.data(), value))
	s.setDeadline(r, deadlineMs)
	s.notePut(r)
}

func (r *record) value() []byte { return r.data()[:r.total] }

// mergeValue keeps the greater of two copies of a value, with the later deadline.
func (s *Shard) mergeValue(key *Key, theirs *record) {
	value, deadlineMs := theirs.value(), theirs.deadline()
	if mine, myDeadline, ok := s.Get(key); ok {
		deadlineMs = max(deadlineMs, myDeadline)
		if compareValues(mine, value) > 0 {
			value = bytes.Clone(mine)
		}
	}
	s.setValue(key, value, deadlineMs, theirs.flags)
}

// compareValues orders numbers by size, so that a counter never goes down, and above other text.
func compareValues(a, b []byte) int {
	return cmp.Or(cmp.Compare(asNumber(a), asNumber(b)), cmp.Compare(asInteger(a), asInteger(b)), bytes.Compare(a, b))
}

// asNumber is NaN, which compares lowest, for text that is not a number.
func asNumber(text []byte) float64 {
	n, err := strconv.ParseFloat(string(text), 64)
	if err != nil {
		return math.NaN()
	}
	return n
}

// asInteger separates large counters that round to one float. It is 0 for other text.
func asInteger(text []byte) int64 {
	n, _ := strconv.ParseInt(string(text), 10, 64)
	return n
}
