package ringbuf

import (
	"fmt"
	"math"
	"math/bits"
	"sync"
	"sync/atomic"
	"unsafe"
)

const (
	// A page holds 14, 8 or 4 full rings. One more cache line gives it an odd number of lines,
	// or the first blocks of all pages would compete for an eighth of the cache.
	pageBytes = 8*448 + 64
	// A ref counts in 16 bytes, or in 32 where that would not reach the end of the mapping.
	fineRefShift = 4
	hugeBytes    = 2 << 20
	// overshootBytes is address space past the cap, for what calls add between two MakeRooms.
	overshootBytes = 1 << 30
	// maxReleaseBytes keeps one return of memory to the system short.
	maxReleaseBytes = 16 * hugeBytes
)

// A ref is an offset into the arena in units of 1<<refShift bytes. Page 0 stays zero, so ref 0 is an empty block.
type ref uint32

// An arena hands out pages of one mapping, lowest first, so that what is free gathers at the top.
// The mapping never moves or shrinks, which makes a read at any ref safe, if not meaningful.
type arena struct {
	mem      []byte
	base     unsafe.Pointer
	refShift uint8
	lastRef  ref // the highest ref at which a whole block can be read
	maxBytes int64
	_        [64]byte // every call reads the fields above, and only some write those below

	used      atomic.Int64 // pages
	heapBytes atomic.Int64 // of the shards' heaps

	mu      sync.Mutex // guards the rest
	taken   []uint64   // a bit for each page, up to the highest in use
	firstAt int        // no word of taken before this one has a free page
	touched int        // bytes from the start that may be resident
}

func newArena(maxBytes int64) (*arena, error) {
	if maxBytes <= 0 || maxBytes > MaxTableBytes {
		return nil, fmt.Errorf("the memory cap must be above 0 and at most %dgb", MaxTableBytes>>30)
	}
	mem, err := mapMemory(int(maxBytes + min(overshootBytes, 8*maxBytes+hugeBytes)))
	if err != nil {
		return nil, fmt.Errorf("reserve %d bytes of address space: %w", maxBytes, err)
	}
	if maxBytes >= 8*hugeBytes { // a smaller table would pay for huge pages that it leaves empty
		preferHugePages(mem)
	}
	a := &arena{mem: mem, base: unsafe.Pointer(&mem[0]), refShift: fineRefShift, maxBytes: maxBytes, taken: []uint64{1}}
	if int64(len(mem))>>fineRefShift > math.MaxUint32 {
		a.refShift++
	}
	a.lastRef = a.refs(len(mem) - 4*pageBytes)
	return a, nil
}

func (a *arena) refs(bytes int) ref { return ref(bytes >> a.refShift) }

func (a *arena) offset(r ref) int { return int(r) << (a.refShift & 31) }

func (a *arena) at(r ref) unsafe.Pointer { return unsafe.Add(a.base, a.offset(r)) }

func (a *arena) address(r ref) uintptr { return uintptr(a.at(r)) }

func (a *arena) block(r ref) *block { return (*block)(a.at(r)) }

func (a *arena) copy(to, from ref, bytes int) {
	copy(a.mem[a.offset(to):], a.mem[a.offset(from):][:bytes])
}

// classFor is the smallest class whose blocks hold a body, and lie where refs can point.
func (a *arena) classFor(bodyBytes int) (class int) {
	for classBytes[class] < blockBytes+bodyBytes || classBytes[class]&(1<<a.refShift-1) != 0 {
		class++
	}
	return class
}

func (a *arena) usedBytes() int64 { return a.used.Load()*pageBytes + a.heapBytes.Load() }

// take returns a page with whatever it last held.
func (a *arena) take() ref {
	a.mu.Lock()
	defer a.mu.Unlock()
	for a.firstAt < len(a.taken) && a.taken[a.firstAt] == ^uint64(0) {
		a.firstAt++
	}
	if a.firstAt == len(a.taken) {
		a.taken = append(a.taken, 0)
	}
	bit := bits.TrailingZeros64(^a.taken[a.firstAt])
	page := a.firstAt*64 + bit
	if page*pageBytes > a.offset(a.lastRef) {
		panic("ringbuf: the table outgrew its cap; MakeRoom was not called")
	}
	a.taken[a.firstAt] |= 1 << bit
	a.touched = max(a.touched, (page+1)*pageBytes)
	a.used.Add(1)
	return a.refs(page * pageBytes)
}

func (a *arena) free(r ref) {
	a.mu.Lock()
	defer a.mu.Unlock()
	page := a.offset(r) / pageBytes
	a.taken[page/64] &^= 1 << (page % 64)
	a.firstAt = min(a.firstAt, page/64)
	a.used.Add(-1)
}

func (a *arena) freeAll(pages []ref) {
	for _, page := range pages {
		a.free(page)
	}
}

// release gives the free top of the arena back to the system, and reports whether enough holes
// remain below it that pages are worth moving down.
func (a *arena) release() (sparse bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for a.taken[len(a.taken)-1] == 0 {
		a.taken = a.taken[:len(a.taken)-1]
	}
	a.firstAt = min(a.firstAt, len(a.taken))
	top := len(a.taken) * 64 * pageBytes
	if keep := roundUp(top, hugeBytes) + hugeBytes; a.touched > keep {
		end := min(roundUp(a.touched, hugeBytes), len(a.mem))
		a.touched = max(keep, roundUp(end-maxReleaseBytes, hugeBytes))
		releaseMemory(a.mem[a.touched:end])
	}
	usedBytes := int(a.used.Load()) * pageBytes
	return top > usedBytes+usedBytes/4+hugeBytes
}

// stranded reports whether there must be a free page below this one.
func (a *arena) stranded(page ref) bool { return int64(a.offset(page)/pageBytes) > a.used.Load()+1 }

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }
