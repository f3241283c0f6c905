package ringbuf

// cachedPages is the size up to which a table is likely to be in the cache already.
const cachedPages = 64

// A Warmer pulls the memory that a batch of look-ups will need into the processor's cache. One look-up is
// a chain of dependent misses; taking each step for the whole batch lets the misses overlap.
//
// It follows chains without their locks, so it may read anything. That is safe because it only reads,
// stays inside the arena, and nothing depends on what it finds.
type Warmer struct {
	probes []probe
	sink   byte // keeps the compiler from dropping the loads
}

type probe struct {
	shard *Shard
	page  *ref // where the shard notes the page of the key's bucket
	hash  uint32
	at    ref // first the bucket's number, then a record
}

// noPage stands in for the bucket page of a shard that has none.
var noPage ref

// Add queues a key of a shard.
func (w *Warmer) Add(s *Shard, key *Key) {
	w.probes = append(w.probes, probe{})
	p := &w.probes[len(w.probes)-1]
	p.shard, p.hash = s, key.short()
}

// Run fetches for the queued keys and forgets them. The caller holds no shard's lock.
func (w *Warmer) Run() {
	probes := w.probes
	if w.probes = probes[:0]; len(probes) > 0 && probes[0].shard.arena.used.Load() > cachedPages {
		w.findBuckets(probes)
		w.follow(probes[0].shard.arena, probes)
	}
}

func (w *Warmer) findBuckets(probes []probe) {
	// Taking a lock waits for memory, so the shards are fetched first.
	for i := range probes {
		if probes[i].shard.arena == nil {
			w.sink++
		}
	}
	for i := range probes {
		p := &probes[i]
		s := p.shard
		s.mu.Lock()
		if p.page = &noPage; s.buckets != 0 {
			bucket := s.bucketOf(p.hash)
			p.page, p.at = &s.bucketPages[bucket/pageBuckets], ref(bucket)
		}
		s.mu.Unlock()
	}
}

// follow has no branch that waits on memory.
//
//go:norace
func (w *Warmer) follow(a *arena, probes []probe) {
	for i := range probes {
		p := &probes[i]
		p.at = min(*a.bucket(*p.page, uint32(p.at)), a.lastRef)
	}
	for range 2 {
		for i := range probes {
			p := &probes[i]
			r := a.record(p.at)
			at, next := p.at, min(r.next, a.lastRef)
			if r.hash != p.hash {
				at = next
			}
			p.at = at
		}
	}
	sink := w.sink
	for i := range probes {
		r := a.record(probes[i].at)
		slots, shift := a.bytes(probes[i].at, 3*pageBytes)[headerBytes+r.keyBytes():], r.slotShift()
		oldest := int(r.head)
		free := oldest + int(r.n)
		wrapped := free - RingSlots
		free = int(min(uint(free), uint(wrapped)))
		sink += slots[oldest<<shift] + slots[free<<shift]
	}
	w.sink = sink
}
