package custody

import "time"

const (
	// LogBytesPerSecond is the log's budget for batches: about 600,000 hits a second.
	LogBytesPerSecond = 32 << 20
	// burst is how much of the budget may be spent ahead. After leaving out it is less, so a load that goes on costs little.
	burst, retryBurst = 250 * time.Millisecond, 50 * time.Millisecond
	// leaveOutFor is how long the log goes without brief ops before it tries to take them all again.
	leaveOutFor = 10 * time.Second
)

// A logBudget says when the log leaves out brief ops, which are the hits in windows of 10 s or less.
type logBudget struct {
	paidUntil time.Duration // when the bytes logged so far will be within the budget
	// leavingOut is set from when the budget is overspent, or the log has no room, until a review after leaveOutUntil.
	leavingOut    bool
	leaveOutUntil time.Duration
}

func (b *logBudget) spend(now time.Duration, bytes int) {
	b.paidUntil = max(b.paidUntil, now) + time.Duration(bytes)*time.Second/LogBytesPerSecond
	if b.paidUntil > now+burst {
		b.startLeavingOut(now)
	}
}

func (b *logBudget) startLeavingOut(now time.Duration) {
	b.leavingOut, b.leaveOutUntil, b.paidUntil = true, now+leaveOutFor, now
}

// ReviewLog reports whether the log is leaving out brief ops, and ends that when it is time. Call it now and then.
func (m *Machine) ReviewLog(now time.Duration) (leavingOut bool) {
	m.now = now
	if !m.budget.leavingOut {
		return false
	}
	m.unsaved = true // what shards skip is in no batch yet
	if now >= m.budget.leaveOutUntil {
		m.budget.leavingOut, m.budget.paidUntil = false, now+burst-retryBurst
		for i := range m.parts {
			if p := &m.parts[i]; p.skipsBrief {
				m.commit(p)
			}
		}
		m.sendFrames()
	}
	return true
}

// updateSkipping spares a shard the work of journaling what neither a stream nor the log would take.
// It needs the shard's lock, and an empty journal.
func (m *Machine) updateSkipping(p *partition) {
	p.setSkipping(m.budget.leavingOut && p.role == primary && len(p.out) == 0)
}

func (p *partition) setSkipping(on bool) {
	p.skipsBrief = on
	p.shard.SkipBrief(on)
}
