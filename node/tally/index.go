package tally

import (
	"encoding/binary"
	"math/bits"
	"math/rand/v2"
)

const (
	indexBits  = 11 // eight slots a service, so nearly every search ends at the first
	printBytes = 16
)

// A fingerprint is a name's ends, which are all of a name of up to printBytes, and a digest of the rest.
// Taking and comparing one is several times cheaper than a map's hash and comparison.
type fingerprint struct {
	head, tail, rest uint64
}

func printOf(name []byte) fingerprint {
	switch n := len(name); {
	case n >= 8:
		p := fingerprint{binary.LittleEndian.Uint64(name), binary.LittleEndian.Uint64(name[n-8:]), uint64(n)}
		for at := 8; at < n-8; at += 8 {
			p.rest = bits.RotateLeft64(p.rest*spread, 29) ^ binary.LittleEndian.Uint64(name[at:])
		}
		return p
	case n >= 4:
		return fingerprint{uint64(binary.LittleEndian.Uint32(name)), uint64(binary.LittleEndian.Uint32(name[n-4:])), uint64(n)}
	case n > 0:
		return fingerprint{uint64(name[0]) | uint64(name[n/2])<<8, uint64(name[n-1]), uint64(n)}
	}
	return fingerprint{}
}

const spread = 0x9e3779b97f4a7c15

// An index finds the services that are counted by name. It never changes.
type index struct {
	all   []*service
	seeds [2]uint64
	slots [1 << indexBits]*service
}

func newIndex(all []*service) *index {
	x := &index{all: all, seeds: [2]uint64{rand.Uint64(), rand.Uint64()}}
	for _, s := range all {
		at := x.home(s.print)
		for x.slots[at] != nil {
			at = (at + 1) % uint64(len(x.slots))
		}
		x.slots[at] = s
	}
	return x
}

func (p fingerprint) hash(seeds *[2]uint64) uint64 {
	high, low := bits.Mul64(p.head^seeds[0], p.tail^seeds[1])
	return (high ^ low ^ p.rest) * spread
}

func (x *index) home(p fingerprint) uint64 { return p.hash(&x.seeds) >> (64 - indexBits) }

func (x *index) find(p fingerprint, name []byte) *service {
	for at := x.home(p); ; at++ {
		if s := x.slots[at%uint64(len(x.slots))]; s == nil || s.print == p && (len(name) <= printBytes || s.name == string(name)) {
			return s
		}
	}
}
