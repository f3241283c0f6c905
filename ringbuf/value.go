package ringbuf

import (
	"bytes"
	"cmp"
	"math"
	"strconv"
)

// MaxValueBytes bounds a value.
const MaxValueBytes = 1024

// Get returns a live value and its deadline. The bytes are good until the shard next changes.
func (s *Shard) Get(key *Key) (value []byte, deadlineMs int64, ok bool) {
	r := s.find(key, 0)
	if r == nil || r.deadline() <= s.now {
		return nil, 0, false
	}
	return r.value(), r.deadline(), true
}

// Set stores at most MaxValueBytes until a deadline from 0 to Never. The value must not borrow from the shard.
func (s *Shard) Set(key *Key, value []byte, deadlineMs int64) {
	r := s.find(key, 0)
	if r == nil {
		r = s.insert(key, 0, len(value))
	}
	r = s.reserve(r, len(value))
	r.total = uint32(copy(r.data(), value))
	s.setDeadline(r, deadlineMs)
	s.notePut(r)
}

func (r *record) value() []byte { return r.data()[:r.total] }

// mergeValue keeps the greater of two copies of a value, with the later deadline.
func (s *Shard) mergeValue(key *Key, value []byte, deadlineMs int64) {
	if mine, myDeadline, ok := s.Get(key); ok {
		deadlineMs = max(deadlineMs, myDeadline)
		if compareValues(mine, value) > 0 {
			value = bytes.Clone(mine)
		}
	}
	s.Set(key, value, deadlineMs)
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
