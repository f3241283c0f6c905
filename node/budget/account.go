package budget

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

const (
	// Patience is how long large holders may keep others waiting before they are closed.
	Patience = 5 * time.Second
	// clientTimeout and peerTimeout bound a wait for room. A peer has to answer before its caller gives up.
	clientTimeout = time.Minute
	peerTimeout   = 2 * time.Second
	// hogBytes is the most that a client which reads nothing may keep of a crowded budget.
	hogBytes = 1 << 20
)

// Errors are replies, so they start with a Redis error code.
var (
	ErrBusy    = errors.New("OOM the node has no room for this command now (--maxmemory-clients); try again")
	ErrEvicted = errors.New("OOM this client held the most of --maxmemory-clients, and is being closed")
)

// A Client is whoever an account's memory is held for.
type Client interface {
	// Send writes a piece of a reply. It may wait for the client to read.
	Send(piece []byte) error
	// Evict starts to close the client. Any goroutine may call it. It must not wait, nor use the budget.
	Evict(heldBytes int64)
}

// An Account is one client's part of a budget. It is safe for concurrent use. A nil one has no bound and never spills.
type Account struct {
	budget         *Budget
	client         Client // nil for a peer
	timeout        time.Duration
	held, reserved atomic.Int64
	gone           chan struct{} // closed at eviction
}

// Open returns a client's account, which must be closed.
func (b *Budget) Open(client Client) *Account {
	a := &Account{budget: b, client: client, timeout: clientTimeout, gone: make(chan struct{})}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.open[a] = struct{}{}
	b.clients.Add(1)
	return a
}

// ForPeer returns an account for forwarded calls. It is never evicted and needs no closing, and it cannot Spill.
func (b *Budget) ForPeer() *Account { return &Account{budget: b, timeout: peerTimeout} }

// Close gives back all that the account still has.
func (a *Account) Close() {
	a.Add(-int(a.held.Load()))
	a.Release(int(a.reserved.Load()))
	b := a.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.open, a)
	delete(b.leaving, a)
	b.clients.Add(-1)
}

// Add charges for memory that is held already, or gives it back if bytes is negative. It may evict any client.
func (a *Account) Add(bytes int) {
	if a != nil && bytes != 0 {
		a.held.Add(int64(bytes))
		a.budget.add(int64(bytes))
	}
}

func (b *Budget) add(bytes int64) {
	used := b.used.Add(bytes)
	if bytes < 0 {
		b.reserving.wake()
		b.pacing.wake()
		return
	}
	if used > b.limit/2 {
		signal(b.filling)
	}
	if used > b.limit {
		b.shed()
	}
}

// fits reports whether Add would stay within the limit.
func (a *Account) fits(bytes int) bool {
	return a == nil || a.budget.used.Load()+int64(bytes) <= a.budget.limit
}

// Crowded reports whether memory is short, so that a client should take on no more than it must.
func (a *Account) Crowded() bool {
	return a != nil && !a.budget.isFreeFor(0)
}

// Bytes is all that the account is charged for.
func (a *Account) Bytes() int { return int(a.held.Load() + a.reserved.Load()) }

// MustPace reports whether Pace would wait.
func (a *Account) MustPace() bool { return !a.fits(0) && a.held.Load() > a.budget.small() }

// Pace holds a large client back while evicted ones have yet to let go of their memory. Call it before growing further.
func (a *Account) Pace() error {
	if !a.MustPace() {
		return nil
	}
	return a.budget.pacing.wait(a.gone, a.timeout, func(time.Duration) bool { return a.fits(0) })
}

// Evict closes the client now, as one that keeps others waiting.
func (a *Account) Evict() {
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	a.budget.evict(a)
}

// TryReserve is Reserve if that would not wait. The caller may hold a lock.
func (a *Account) TryReserve(bytes int) bool {
	if a == nil {
		return true
	}
	if bytes > smallBytes && !a.budget.isFreeFor(int64(bytes)) {
		return false
	}
	a.reserve(int64(bytes))
	return true
}

// Reserve waits for room for work, which Release gives back. The caller must hold no lock and no other reservation.
// The error is a reply.
func (a *Account) Reserve(bytes int) error {
	if a.TryReserve(bytes) {
		return nil
	}
	b := a.budget
	if int64(bytes) > b.limit {
		return fmt.Errorf("OOM this command needs %d bytes of memory, and --maxmemory-clients is %d", bytes, b.limit)
	}
	err := b.reserving.wait(a.gone, a.timeout, func(first time.Duration) bool {
		admitted := a.hasTurn(bytes, first)
		if admitted {
			a.reserve(int64(bytes))
		}
		return admitted
	})
	if err == nil && a.evicted() { // to make that very room; it would never learn what its work had done
		a.Release(bytes)
		return ErrEvicted
	}
	return err
}

// hasTurn is for work that has been first in the queue for some time.
func (a *Account) hasTurn(bytes int, first time.Duration) bool {
	b := a.budget
	others := b.reserved.Load()
	switch {
	case b.hasRoom(int64(bytes)):
		return true
	case others <= smallBytes: // Other work ends by itself. What idle clients hold does not, so in the end they make way.
		return a.fits(bytes) || first > Patience
	}
	// Work keeps a share of a crowded budget, so that one slow reader does not hold up the rest.
	return a.fits(bytes) && others+int64(bytes) <= b.limit/8
}

func (a *Account) evicted() bool {
	select {
	case <-a.gone:
		return true
	default:
		return false
	}
}

// CheckAlone refuses work that would crowd the budget by itself. The error is a reply.
func (a *Account) CheckAlone(bytes int) error {
	if b := a.budget; int64(bytes) > b.crowdedBytes() {
		return fmt.Errorf("OOM this command needs %d bytes of memory, over three quarters of --maxmemory-clients (%d)", bytes, b.limit)
	}
	return nil
}

// Hogs reports whether the client has so much, or a turn, that others may be waiting for it.
func (a *Account) Hogs() bool { return a.Bytes() > hogBytes || a.reserved.Load() > smallBytes }

// WithRoom does work between a Reserve and its Release.
func (a *Account) WithRoom(bytes int, work func()) error {
	if err := a.Reserve(bytes); err != nil {
		return err
	}
	defer a.Release(bytes)
	work()
	return nil
}

// Release gives back what was reserved.
func (a *Account) Release(bytes int) {
	if a != nil && bytes != 0 {
		a.reserve(-int64(bytes))
	}
}

func (a *Account) reserve(bytes int64) {
	a.reserved.Add(bytes)
	a.budget.reserved.Add(bytes)
	a.budget.add(bytes)
}

// Spill sends out to the client once it makes a piece, and returns the buffer to go on with. The caller must hold no
// lock. After an error the client is gone.
func (a *Account) Spill(out []byte) ([]byte, error) {
	if a == nil || len(out) < PieceBytes {
		return out, nil
	}
	return out[:0], a.client.Send(out)
}

// Append appends a reply to out, and sends the client each piece that this completes, as Spill does.
func (a *Account) Append(out, reply []byte) (_ []byte, err error) {
	for len(reply) > 0 && err == nil {
		n := min(len(reply), PieceBytes-len(out)%PieceBytes)
		out, err = a.Spill(append(out, reply[:n]...))
		reply = reply[n:]
	}
	return out, err
}
