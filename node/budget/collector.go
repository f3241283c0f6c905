package budget

import (
	"runtime/debug"
	"time"
)

const (
	hurriedPercent = 20
	hurryCheck     = time.Second
)

// HurryCollector makes the process collect garbage more often whenever half of the budget is in use, until done is
// closed. Go lets garbage grow as large as the live heap, and clients that fill a budget make garbage fast.
func (b *Budget) HurryCollector(done <-chan struct{}) {
	for {
		select {
		case <-done:
			return
		case <-b.filling:
		}
		usual := debug.SetGCPercent(hurriedPercent)
		for hurry := true; hurry; hurry = b.used.Load() > b.limit/2 {
			select {
			case <-done:
				return
			case <-time.After(hurryCheck):
			}
		}
		debug.SetGCPercent(usual)
	}
}
