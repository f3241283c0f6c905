package rules

import "math/bits"

// warmAboveBytes is the size of a table that the processor's cache does not keep by itself.
const warmAboveBytes = 128 << 10

// A Warmer pulls the users' entries that a batch of look-ups will need into the processor's cache. Each is two
// dependent misses; taking each step for the whole batch lets them overlap.
type Warmer struct {
	probes []probe
	sink   byte // keeps the compiler from dropping the loads
}

type probe struct {
	shard *shard
	hash  uint64
	at    int // the bucket, and then the record's offset
}

// NeedsWarming reports whether the set is large enough for a Warmer to pay.
func (s *Set) NeedsWarming() bool { return s.Stored.total.bytes > warmAboveBytes }

// Add queues a call.
func (w *Warmer) Add(s *Set, user, service []byte) {
	const byUser = userScopes<<(Enforced*Kind(scopes)) | userScopes<<(Shadow*Kind(scopes)) | userScopes<<(Member*Kind(scopes))
	userHash := nameHash(user)
	for among := s.Stored.shapes & byUser; among != 0; among &= among - 1 {
		sh := shape(bits.TrailingZeros32(among))
		var serviceHash uint64
		if sh.scope() == userService {
			serviceHash = nameHash(service)
		}
		hash := keyHash(sh, userHash, serviceHash)
		if part := &s.Stored.shards[shardOf(hash)]; len(part.buckets) > 0 {
			w.probes = append(w.probes, probe{part, hash, part.home(hash)})
		}
	}
}

// Run fetches for the queued calls and forgets them. Its loops have no branch that waits on memory.
func (w *Warmer) Run() {
	sink := w.sink
	for i := range w.probes {
		p := &w.probes[i]
		sink += byte(p.shard.buckets[p.at].tags)
	}
	for i := range w.probes {
		p := &w.probes[i]
		b := &p.shard.buckets[p.at]
		// Without a match this is the last slot, which is nearly always free and so leads to the shard's first line.
		p.at = int(b.offsets[min(bits.TrailingZeros64(b.matches(p.hash))/8, bucketSlots-1)])
	}
	for i := range w.probes {
		p := &w.probes[i]
		data := p.shard.data
		sink += data[p.at] + data[min(p.at+40, len(data)-1)]
	}
	clear(w.probes) // an idle connection must not keep an old table alive
	w.probes, w.sink = w.probes[:0], sink
}
