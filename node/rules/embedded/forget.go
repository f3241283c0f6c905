package embedded

import (
	"runtime/debug"
	"time"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/journal"
)

// A deletion is worth keeping, because it beats an older write that is still on the other side of a split. So
// deletions are forgotten only when there are many, and then only those that have had time to get around.
const (
	maxDeletedBytes = 1 << 20
	forgetAfter     = time.Minute
	forgetInterval  = 15 * time.Second
)

// forget gives back the room that deletions take.
func (r *Replica) forget() {
	if time.Since(r.started) >= forgetAfter && r.Table().DeletedBytes() > maxDeletedBytes && r.dropDeletions() {
		debug.FreeOSMemory() // a node that only decides makes too little garbage to start a collection
	}
}

func (r *Replica) dropDeletions() (dropped bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	seen, before := r.Table().Marks().Seen(), stampTime(time.Now().Add(-forgetAfter))
	// Entries from journal format 1 count as seen from now on. Until now, peers could still bring some that we lacked.
	oldEnd := rules.Stamp{Time: seen[journal.OldEndOrigin], Origin: journal.OldOrigin}
	seen[oldEnd.Origin] = oldEnd.Time
	change := r.Table().Forget(func(s rules.Stamp) bool { return s.Time < before && seen.Covers(s) })
	if len(change) == 0 {
		return false
	}
	if oldEnd.Time > 0 {
		change = rules.Append(change, rules.Mark(oldEnd))
	}
	r.accept(change)
	return true
}
