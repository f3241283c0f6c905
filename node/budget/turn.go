package budget

import (
	"fmt"
	"time"
)

// Turn is the room that the account has reserved. It has one turn at most, in which its further work runs.
func (a *Account) Turn() (bytes int) {
	if a == nil {
		return 0
	}
	return int(a.reserved.Load())
}

// TryReserve is Reserve if that would not wait. The caller may hold a lock.
func (a *Account) TryReserve(bytes int) bool {
	if a == nil || a.Turn() >= bytes || a.Turn() > smallBytes {
		return true
	}
	a.Release() // a small turn was not waited for, so it admits nothing larger
	if bytes > smallBytes && !a.budget.isFreeFor(int64(bytes)) {
		return false
	}
	a.reserve(int64(bytes))
	return true
}

// Reserve waits for room for work, which Release gives back. The caller must hold no lock. The error is a reply.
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
		a.Release()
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

// WithRoom does work between a Reserve and its Release.
func (a *Account) WithRoom(bytes int, work func()) error {
	if err := a.Reserve(bytes); err != nil {
		return err
	}
	defer a.Release()
	work()
	return nil
}

// Release ends the account's turn, if it has one.
func (a *Account) Release() {
	if bytes := a.Turn(); bytes > 0 {
		a.reserve(-int64(bytes))
	}
}

func (a *Account) reserve(bytes int64) {
	a.reserved.Add(bytes)
	a.budget.reserved.Add(bytes)
	a.budget.add(bytes)
}
