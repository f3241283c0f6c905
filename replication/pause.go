package replication

import "time"

// maxBacklog bounds how long it takes to read what arrived during a pause.
const maxBacklog = time.Second

// A Pause is a stretch in which calls were not being read.
type Pause struct{ From, Until time.Duration }

// Earliest is when a call that is read now may have been sent: during the pause if that has only just ended, or else now.
func (p Pause) Earliest(now time.Duration) time.Duration {
	if now < p.Until+min((p.Until-p.From)/2, maxBacklog) {
		return min(p.From, now)
	}
	return now
}
