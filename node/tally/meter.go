package tally

import "sync"

// A Meter tells how much a count that is kept elsewhere has grown lately. The zero value follows none.
type Meter struct {
	mu     sync.Mutex // guards the rest
	total  func() uint64
	totals [RecentSeconds + 1]uint64 // at the last ticks, newest first
}

// Follow sets the count, which starts at zero and never falls.
func (m *Meter) Follow(total func() uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.total = total
}

// Recent is the growth in the last RecentSeconds.
func (m *Meter) Recent() uint64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.totals[0] - m.totals[RecentSeconds]
}

func (m *Meter) tick() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.total != nil {
		copy(m.totals[1:], m.totals[:])
		m.totals[0] = m.total()
	}
}
