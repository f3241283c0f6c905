package budget

import (
	"errors"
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

// A Holder is whoever an account's memory is held for.
type Holder interface {
	// HeldBytes is all that it holds now, but for what its turn covers and what it has given to Add.
	HeldBytes() int
}

// A Client is a holder that can be sent replies, and closed.
type Client interface {
	Holder
	// Send writes a piece of a reply. It may wait for the client to read.
	Send(piece []byte) error
	// Evict starts to close the client. Any goroutine may call it. It must not wait, nor use the budget.
	Evict(heldBytes int64)
}

// An Account is one client's part of a budget. A nil one has no bound and never spills.
// Any goroutine may call Add, Crowded and EvictIfHogging. The rest are for the one that serves the client.
type Account struct {
	budget         *Budget
	holder         Holder
	measured       int    // the part of held that came by Measure
	client         Client // nil for a peer
	timeout        time.Duration
	held, reserved atomic.Int64
	gone           chan struct{} // closed at eviction
}

// Open returns a client's account, which must be closed.
func (b *Budget) Open(client Client) *Account {
	a := &Account{budget: b, holder: client, client: client, timeout: clientTimeout, gone: make(chan struct{})}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.open[a] = struct{}{}
	b.clients.Add(1)
	return a
}

// ForPeer returns an account for forwarded calls. It is never evicted and needs no closing, and it cannot Spill.
func (b *Budget) ForPeer(holder Holder) *Account {
	return &Account{budget: b, holder: holder, timeout: peerTimeout}
}

// Close gives back all that the account still has.
func (a *Account) Close() {
	a.Add(-int(a.held.Load()))
	a.Release()
	b := a.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.open, a)
	delete(b.leaving, a)
	b.clients.Add(-1)
}

// Measure asks the holder what it holds. It may evict any client.
func (a *Account) Measure() {
	if a != nil {
		before := a.measured
		a.measured = a.holder.HeldBytes()
		a.Add(a.measured - before)
	}
}

// Add is for memory that the holder cannot measure, and gives it back if bytes is negative. It may evict any client.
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

// fits reports whether so much more would be within the limit.
func (a *Account) fits(bytes int) bool {
	return a == nil || a.budget.used.Load()+int64(bytes) <= a.budget.limit
}

// Crowded reports whether memory is short, so that a client should take on no more than it must.
func (a *Account) Crowded() bool {
	return a != nil && !a.budget.isFreeFor(0)
}

// MustPace reports whether Pace would wait.
func (a *Account) MustPace() bool { return !a.fits(0) && a.held.Load() > a.budget.small() }

// Pace holds a large client back while evicted ones have yet to let go of their memory. Call it before growing further.
func (a *Account) Pace() error {
	if !a.MustPace() {
		return nil
	}
	return a.budget.pacing.wait(a.gone, a.timeout, func(time.Duration) bool { return a.fits(0) })
}

// EvictIfHogging is for a client that has stopped reading. It closes one whose memory or turn others may be waiting for.
func (a *Account) EvictIfHogging() {
	if a.Crowded() && (a.held.Load() > hogBytes || a.Turn() > smallBytes) {
		a.budget.mu.Lock()
		defer a.budget.mu.Unlock()
		a.budget.evict(a)
	}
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
