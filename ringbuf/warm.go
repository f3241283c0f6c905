package ringbuf

// cachedPages is the size up to which a table is likely to be in the cache already.
const cachedPages = 64

// A Warmer pulls the memory that a batch of look-ups will need into the processor's cache. One look-up is
// a chain of dependent misses; taking each step for the whole batch lets the misses overlap.
//
// It follows chains without their locks, so it may read anything. That is safe because it only reads,
// stays inside the arena, and nothing depends on what it finds.
type Warmer struct {
	arena  *arena
	probes []probe
	sink   byte // keeps the compiler from dropping the loads
}

type probe struct {
	bucket *ref
	hash   uint32
	at     ref
}

// Add queues a key of a shard. The caller holds no shard's lock.
func (w *Warmer) Add(s *Shard, key *Key) {
	if s.arena.used.Load() > cachedPages {
		w.add(s, key)
	}
}

func (w *Warmer) add(s *Shard, key *Key) {
	s.mu.Lock()
	if s.buckets != 0 {
		w.probes = append(w.probes, probe{bucket: s.bucket(key.hash), hash: key.hash})
	}
	s.mu.Unlock()
	w.arena = s.arena
}

// Run fetches for the queued keys and forgets them. Its loops have no branch that waits on memory.
func (w *Warmer) Run() {
	a, probes := w.arena, w.probes
	w.probes = probes[:0]
	for i := range probes {
		probes[i].at = min(*probes[i].bucket, a.lastRef)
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
