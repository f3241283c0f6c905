package client

import (
	"hash/maphash"
	"math/bits"
)

// recent remembers the values that were last put: at least size of them, and at most twice that.
// Its keys are seeded hashes, so its memory does not depend on the length of names.
type recent[V any] struct {
	size       int
	young, old map[uint64]V
}

func (r *recent[V]) get(key uint64) (V, bool) {
	if v, ok := r.young[key]; ok {
		return v, true
	}
	v, ok := r.old[key]
	return v, ok
}

func (r *recent[V]) put(key uint64, v V) {
	if len(r.young) >= r.size {
		clear(r.old)
		r.young, r.old = r.old, r.young
	}
	if r.young == nil {
		r.young = map[uint64]V{}
	}
	r.young[key] = v
}

func (r *recent[V]) remove(key uint64) {
	delete(r.young, key)
	delete(r.old, key)
}

// ruleKey hashes all that picks a pair's limits but for its user.
func (p *pair) ruleKey(seed maphash.Seed) uint64 {
	key := maphash.Comparable(seed, [2]string{p.service, p.group})
	for _, limit := range p.limits {
		key = bits.RotateLeft64(key, 1) ^ maphash.Comparable(seed, limit)
	}
	return key
}
