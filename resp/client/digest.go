package client

import (
	"hash/maphash"
	"math/bits"

	"github.com/elastic/go-freelru"
)

// A digest stands for some values in a cache, whose memory then does not depend on the length of names.
// It is seeded, so callers cannot aim names at each other's entries.
type digest uint64

var seed = maphash.MakeSeed()

func (d digest) with(hash uint64) digest {
	const odd = 0x9e3779b97f4a7c15
	return digest(bits.RotateLeft64(uint64(d)*odd, 29) ^ hash)
}

func (d digest) text(text string) digest { return d.with(maphash.String(seed, text)) }

func digestOf[T comparable](d digest, value T) digest { return d.with(maphash.Comparable(seed, value)) }

// classOf digests all that picks a pair's limits but for who is calling. Most users of a class have the same limits.
func (r *request) classOf(i int) digest {
	p := r.pairAt(i)
	// A count that several pairs reach is reported only for the first, so a later pair's limits are not a first one's.
	class := digestOf(digest(0).text(p.service).text(p.group).text(p.policy), [...]bool{i > 0, p.unlessListed, p.hasAddress()})
	for _, l := range p.limits {
		class = digestOf(class, l)
	}
	return class
}

// callerOf adds the rest to a pair's class.
func (r *request) callerOf(i int, class digest) digest {
	p := r.pairAt(i)
	caller := p.with.digest(class.text(p.user).text(p.account))
	if p.address.IsValid() {
		caller = digestOf(caller, p.address.As16())
	}
	if i > 0 {
		caller = caller.text(r.user)
	}
	return caller
}

// charges is equal for calls that one ID may stand for.
func (r *request) charges() (d digest) {
	for _, p := range r.pairs() {
		d = p.digestCosts(d.text(p.user).text(p.service))
	}
	return d
}

func (p *pair) digestCosts(d digest) digest {
	return p.units.digest(digestOf(d, [...]uint32{p.cost, p.calls}))
}

// idKey is equal for calls with one receipt.
func (r *request) idKey() digest { return digest(0).text(r.user).text(r.service).text(r.id) }

// fingerprint is equal for calls that meet the same limits, with the same costs.
func (r *request) fingerprint() (d digest) {
	for i, p := range r.pairs() {
		d = p.digestCosts(d.with(uint64(r.callerOf(i, r.classOf(i)))))
	}
	return d
}

func newCache[V any](capacity uint32) *freelru.LRU[digest, V] {
	cache, err := freelru.New[digest, V](capacity, func(key digest) uint32 { return uint32(key) })
	if err != nil {
		panic(err)
	}
	return cache
}
