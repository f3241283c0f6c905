// Package budget bounds the memory that clients make a node hold outside its table (--maxmemory-clients).
//
// Each client has an Account, and there are two mechanisms:
//
//   - Memory that exists already is measured at the connection: its input, its transaction, its batch and its unread
//     replies. Past the limit, the clients that hold the most are closed until the rest fit.
//   - Large work that has yet to start, such as the sorting behind a long reply, waits for a turn in one queue.
//     Work that gets none does not run. A client is closed for its turn only if it stops reading meanwhile.
//
// A budget is crowded from three quarters of its limit, so that there is room in which to wait before anyone is closed.
// A long reply is sent in pieces with Spill, so that it is never held whole.
package budget

import (
	"sync"
	"sync/atomic"
)

const (
	// PieceBytes is how much of a reply is built before it is sent.
	PieceBytes = 64 << 10
	// smallBytes is the most work that never waits for its turn.
	smallBytes = 32 << 10

	// MinBytes leaves room for the longest reply.
	MinBytes        = 16 << 20
	minDefaultBytes = 32 << 20
	maxDefaultBytes = 128 << 20
)

// Default is the limit that goes with a table of a size.
func Default(tableBytes int64) int64 { return min(max(tableBytes/4, minDefaultBytes), maxDefaultBytes) }

// A Budget is safe for concurrent use.
type Budget struct {
	limit    int64
	used     atomic.Int64
	reserved atomic.Int64 // the part of used that came by Reserve
	clients  atomic.Int64
	evicted  atomic.Uint64

	reserving, pacing queue
	filling           chan struct{} // signals that half is in use

	mu      sync.Mutex            // guards the rest
	open    map[*Account]struct{} // those that can be evicted
	leaving map[*Account]struct{} // those that have been, and may still hold memory
}

// Stats describes a Budget.
type Stats struct {
	UsedBytes, MaxBytes int64
	Evicted             uint64 // clients
}

// New returns a budget of which nothing is used.
func New(limitBytes int64) *Budget {
	return &Budget{
		limit: limitBytes, reserving: newQueue(), pacing: newQueue(), filling: make(chan struct{}, 1),
		open: map[*Account]struct{}{}, leaving: map[*Account]struct{}{},
	}
}

// Stats describes the budget now.
func (b *Budget) Stats() Stats { return Stats{b.used.Load(), b.limit, b.evicted.Load()} }

func (b *Budget) crowdedBytes() int64 { return b.limit / 4 * 3 }

func (b *Budget) hasRoom(bytes int64) bool { return b.used.Load()+bytes <= b.crowdedBytes() }

// isFreeFor is hasRoom for a newcomer, who may not pass those that wait.
func (b *Budget) isFreeFor(bytes int64) bool { return b.reserving.empty() && b.hasRoom(bytes) }

// shed evicts the largest holders, until the rest fit.
func (b *Budget) shed() {
	b.mu.Lock()
	defer b.mu.Unlock()
	excess := b.used.Load() - b.limit
	for a := range b.leaving {
		excess -= a.held.Load() + a.reserved.Load()
	}
	for excess > 0 {
		a, bytes := b.largest()
		if a == nil {
			return
		}
		b.evict(a)
		excess -= bytes
	}
}

// small is what a client may hold without being held back or evicted. All such clients together take half the limit at most.
func (b *Budget) small() int64 { return min(smallBytes, b.limit/(2*b.clients.Load()+1)) }

// largest is nil if all are small: the memory is then held by work and by peers, and will come back by itself.
func (b *Budget) largest() (largest *Account, bytes int64) {
	bytes = b.small()
	for a := range b.open {
		if held := a.held.Load(); held > bytes {
			largest, bytes = a, held
		}
	}
	return largest, bytes
}

// evict needs mu held.
func (b *Budget) evict(a *Account) {
	if _, ok := b.open[a]; !ok {
		return
	}
	delete(b.open, a)
	b.leaving[a] = struct{}{}
	b.evicted.Add(1)
	close(a.gone)
	a.client.Evict(a.held.Load() + a.reserved.Load())
}
