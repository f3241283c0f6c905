package custody

import (
	"slices"
	"time"

	"github.com/ringlimit/ringlimit/ringbuf"
)

const (
	// mergeKeys is how many keys are merged in one piece, under one hold of the shard's lock.
	mergeKeys = 512
	// maxMerging bounds the copies that wait in memory to be merged. Past it, more are refused for now.
	// Partitions whose calls wait may have as many again.
	maxMerging = 4
	// mergeWindowBytes is how far behind a replica may be before a merge waits for it.
	mergeWindowBytes = 1 << 20
)

// A merge joins a primary's spare shard into its live one, a piece at a time. Calls go on meanwhile: a count only
// comes closer to the sum, and whoever has seen the other copy's count waits for the end.
type merge struct {
	version Version  // of the spare
	unmet   []string // likewise
	cursor  ringbuf.Cursor
}

func (m *Machine) hasRoomToMerge(p *partition) bool {
	if m.Decides(p.index) {
		return len(m.merging) < maxMerging
	}
	return len(m.merging) < 2*maxMerging
}

// beginMerge does the first piece at once, which for most partitions is all. One whose calls wait goes first in line.
func (m *Machine) beginMerge(p *partition, version Version, unmet []string) {
	p.in.merge = &merge{version: version, unmet: unmet}
	place := len(m.merging)
	for place > 0 && !m.Decides(p.index) && m.Decides(m.merging[place-1].index) {
		place--
	}
	m.merging = slices.Insert(m.merging, place, p)
	m.updateDoubt(p)
	// A shard that started empty also learns from a copy that has nothing new: what it lacks was never there.
	if p.version.covers(version) && len(p.unmet) == 0 || m.mergePiece(p) {
		m.endMerge(p)
	}
}

// Merging reports whether MergeSome has work to do now.
func (m *Machine) Merging() bool { return slices.ContainsFunc(m.merging, m.mayMerge) }

// mayMerge keeps a merge to the pace of the replicas, which are sent its results. One that has stalled is left behind.
func (m *Machine) mayMerge(p *partition) bool {
	return !slices.ContainsFunc(p.out, func(s *stream) bool {
		return s.peer.bytes > mergeWindowBytes && s.peer.lag(m.now) <= maxHandOffLag
	})
}

// MergeSome does one piece of a merge.
func (m *Machine) MergeSome(now time.Duration) {
	m.now = now
	i := slices.IndexFunc(m.merging, m.mayMerge)
	if i < 0 {
		return
	}
	if p := m.merging[i]; m.mergePiece(p) {
		m.endMerge(p)
		m.reconcile()
	}
	m.sendFrames()
}

// mergePiece takes on the spare's version with the last piece, so no copy claims writes that it has only in part.
func (m *Machine) mergePiece(p *partition) (done bool) {
	m.mergedAt = m.now
	m.Table.MakeRoom(m.nowMs())
	p.shard.Lock(m.nowMs())
	p.spare.Lock(m.nowMs())
	done = p.shard.Merge(p.spare, &p.in.merge.cursor, m.mergeKeys)
	p.spare.Unlock()
	p.shard.Unlock()
	m.commit(p)
	if !done {
		return false
	}
	p.version.join(p.in.merge.version)
	m.nextBatch(p)
	m.logBatch(p, nil, 0)
	m.sendEnds(p)
	m.counters.Merges++
	p.askAt = 0
	return true
}

func (m *Machine) endMerge(p *partition) {
	m.dropUnmet(p, func(name string) bool { return !slices.Contains(p.in.merge.unmet, name) })
	if in := p.in; in.purpose == yield && !in.peer.gone {
		p.setClaim(claim{peer: in.peer, role: passing})
		m.send(in.peer, msgConfirm, p, in.id)
	}
	m.discardInbound(p)
}
