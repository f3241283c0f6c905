package ringbuf

import "unsafe"

const (
	// cachedPages is the size up to which a table is likely to be in the cache already.
	cachedPages = 64
	lineBytes   = 64
	// warmBytes is how much of a block is fetched.
	warmBytes = 7 * lineBytes
	// warmSteps is how far a chain is followed.
	warmSteps = 3
)

// A Warmer pulls the memory that a batch of look-ups will need into the processor's cache. One look-up is
// a chain of dependent misses; taking each step for the whole batch lets the misses overlap.
//
// It takes no lock, so it may read anything. That is safe because it only reads,
// stays inside the arena, and nothing depends on what it finds.
type Warmer struct {
	probes    []probe
	addresses []uintptr
}

type probe struct {
	shard  *Shard
	hash   uint64
	bucket *ref
	block  ref
}

// Add queues a key of a shard.
func (w *Warmer) Add(s *Shard, key *Key) {
	w.probes = append(w.probes, probe{})
	p := &w.probes[len(w.probes)-1]
	p.shard, p.hash = s, key.hash
}

// Run fetches for the queued keys and forgets them.
func (w *Warmer) Run() {
	probes := w.probes
	w.probes = probes[:0]
	if len(probes) == 0 || probes[0].shard.arena.used.Load() <= cachedPages {
		return
	}
	if cap(w.addresses) < len(probes)*warmBytes/lineBytes {
		w.addresses = make([]uintptr, cap(probes)*warmBytes/lineBytes)
	}
	a := probes[0].shard.arena
	prefetch(findBuckets(a, probes, w.addresses))
	prefetch(findFirstBlocks(a, probes, w.addresses))
	prefetch(findJournals(probes, w.addresses))
	for range warmSteps {
		var lines []uintptr
		probes, lines = follow(a, probes, w.addresses)
		prefetch(lines)
	}
}

//go:norace
func findBuckets(a *arena, probes []probe, addresses []uintptr) []uintptr {
	for i := range probes {
		p := &probes[i]
		bucket, pages := bucketOf(p.hash, p.shard.buckets), p.shard.directory.Load().pages
		p.bucket = a.bucket(pages[min(int(bucket/pageBuckets), len(pages)-1)], bucket)
		addresses[i] = addressOf(p.bucket)
	}
	return addresses[:len(probes)]
}

//go:norace
func findFirstBlocks(a *arena, probes []probe, addresses []uintptr) []uintptr {
	for i := range probes {
		p := &probes[i]
		p.block = min(*p.bucket, a.lastRef)
		addresses[i] = a.address(p.block)
	}
	return addresses[:len(probes)]
}

// findJournals returns where the next ops will go, and any list of shared changes. Unlocking a shard waits until they
// have got there.
//
//go:norace
func findJournals(probes []probe, addresses []uintptr) []uintptr {
	addresses = addresses[:0]
	for i := range probes {
		s := probes[i].shard
		if s.shares {
			list := uintptr(unsafe.Pointer(s.sharing))
			addresses = append(addresses, list, list+lineBytes)
		}
		if s.filling {
			end := uintptr(unsafe.Pointer(unsafe.SliceData(s.journal))) + uintptr(len(s.journal))
			addresses = append(addresses, end, end+lineBytes, end+2*lineBytes)
		}
	}
	return addresses
}

// follow takes one step down each chain. It returns the probes that have further to go, and the lines to fetch: the rest
// of each block that seems to be the right one, the start of the next for the others, and what adding a key takes where a
// chain has ended.
//
//go:norace
func follow(a *arena, probes []probe, addresses []uintptr) (further []probe, lines []uintptr) {
	further, lines = probes[:0], addresses[:0]
	for _, p := range probes {
		b, start := a.block(p.block), a.address(p.block)
		if b.label>>tagShift == uint32(p.hash>>(32+tagShift)) {
			end := start + uintptr(min(classBytes[min(b.class(), len(classBytes)-1)], warmBytes))
			for line := start&^(lineBytes-1) + lineBytes; line < end; line += lineBytes {
				lines = append(lines, line)
			}
		} else if p.block = min(b.next, a.lastRef); p.block != 0 {
			further, lines = append(further, p), append(lines, a.address(p.block))
		} else {
			classes := uintptr(unsafe.Pointer(&p.shard.classes))
			lines = append(lines, classes, classes+lineBytes, classes+2*lineBytes, uintptr(unsafe.Pointer(&p.shard.records)))
		}
	}
	return further, lines
}

func addressOf(r *ref) uintptr { return uintptr(unsafe.Pointer(r)) }

// Fetch starts loading a value into the processor's cache, for a caller that is about to go through many.
func Fetch[T any](value *T) {
	prefetchLines(uintptr(unsafe.Pointer(value)), int(unsafe.Sizeof(*value)))
}
