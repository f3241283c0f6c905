package custody

import (
	"slices"
	"time"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/op"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// A Log takes the records from which a node restarts. It is one more stream: every batch that changes a held
// partition, interleaved with exports of whole partitions. A snapshot is a stretch of it that exports them all.
//
// Any prefix of the records can be loaded, and so can a log with gaps. A batch says which version it leads to only
// if the log has everything before it, so a loaded version never claims a write that the keys lack.
type Log interface {
	// Add queues a copy of a record, given in two pieces. It must not wait or call back.
	Add(head, ops []byte)
	// HasRoom is asked before each batch, which is left out if the answer is no.
	HasRoom() bool
}

// A record is its kind, a partition, a version, a shift of its times (zigzag) and ops. What a kind does not use is empty.
const (
	recordBatch   = iota // ops, and the latest marks of the version, or none after a gap
	recordBegin          // an export begins
	recordKeys           // exported ops
	recordWhole          // version: the export is whole, and replaces what came before it
	recordPartial        // the same, but some of the batches after that version are missing
	recordUnmet          // in place of ops, the unmet members
	recordKinds
)

// logging is the machine's side of its Log.
type logging struct {
	toSave   []*partition // those that wait for an export, the last first
	unsaved  bool
	logHead  []byte
	logMarks Version
	lasting  []byte // a batch without its brief ops
	budget   logBudget
}

// logState is what the log has of one partition.
type logState struct {
	intact bool    // every write
	export *export // nil unless one is under way
}

type export struct {
	cursor ringbuf.Cursor
	from   Version // the version at which it began
	missed bool    // a batch since then is not whole in the log
}

func (l *logState) noteGap() {
	l.intact = false
	if l.export != nil {
		l.export.missed = true
	}
}

func (m *Machine) record(kind uint64, p *partition, version Version, shiftMs int64, ops []byte) {
	head := version.Append(wire.Append(m.logHead[:0], kind, uint64(p.index)))
	m.logHead = wire.Append(wire.AppendInt(head, shiftMs), uint64(len(ops)))
	m.Log.Add(m.logHead, ops)
}

// logJournal logs a primary's own batch, under the shard's lock.
func (m *Machine) logJournal(p *partition, ops []byte) {
	if m.Log != nil && !p.shard.Journaling() { // it overflowed
		p.shard.SetJournaling(true)
		m.logAnew(p)
	}
	m.logBatch(p, ops, 0)
}

// logBatch logs the ops that have just brought a partition to its version.
func (m *Machine) logBatch(p *partition, ops []byte, shiftMs int64) {
	if m.Log == nil {
		return
	}
	m.unsaved = true
	if !m.Log.HasRoom() {
		m.budget.startLeavingOut(m.now)
		p.log.noteGap()
		return
	}
	if p.skipsBrief {
		p.log.noteGap()
	} else if m.budget.leavingOut {
		m.lasting = op.DropBrief(m.lasting[:0], ops)
		if len(m.lasting) < len(ops) {
			p.log.noteGap()
		}
		ops = m.lasting
	}
	if len(ops) == 0 && !p.log.intact {
		return
	}
	m.budget.spend(m.now, len(ops))
	m.logMarks = m.logMarks[:0]
	if p.log.intact {
		m.logMarks = p.version.appendLatest(m.logMarks)
	}
	m.record(recordBatch, p, m.logMarks, shiftMs, ops)
}

// logAnew puts a partition first in line for an export, as the log no longer describes it.
func (m *Machine) logAnew(p *partition) {
	if m.Log != nil {
		p.log, m.unsaved = logState{}, true
		m.toSave = append(slices.DeleteFunc(m.toSave, func(other *partition) bool { return other == p }), p)
	}
}

// LogLost says that records which were added have not reached the disk.
func (m *Machine) LogLost() {
	for i := range m.parts {
		m.parts[i].log = logState{}
	}
}

// Unsaved reports whether anything has changed since SaveAll.
func (m *Machine) Unsaved() bool { return m.unsaved }

// Holds reports whether this node holds any partition.
func (m *Machine) Holds() bool {
	return slices.ContainsFunc(m.parts, func(p partition) bool { return p.role != none })
}

// SaveAll begins a snapshot: once nothing is left to save, the records from here on describe all that the node holds.
func (m *Machine) SaveAll() {
	m.toSave, m.unsaved = m.toSave[:0], false
	for i := range m.parts {
		m.parts[i].log.export = nil
		m.toSave = append(m.toSave, &m.parts[i])
	}
}

// Saving reports whether SaveSome has work to do.
func (m *Machine) Saving() bool { return len(m.toSave) > 0 }

// SaveSome exports one chunk to the log, and returns its size. The caller sets the pace.
func (m *Machine) SaveSome(now time.Duration) (bytes int) {
	if m.now = now; !m.Saving() {
		return 0
	}
	p := m.toSave[len(m.toSave)-1]
	done := p.role == none
	if !done {
		m.commitThen(p, func() { done = m.saveChunk(p) })
		bytes = len(m.scratch)
		m.sendFrames()
	}
	if done {
		m.toSave = m.toSave[:len(m.toSave)-1]
	}
	return bytes
}

// saveChunk needs the shard's lock, and an empty journal.
func (m *Machine) saveChunk(p *partition) (done bool) {
	if p.log.export == nil {
		p.log.export = &export{from: slices.Clone(p.version)}
		m.record(recordBegin, p, nil, 0, nil)
	}
	e := p.log.export
	m.scratch, done = p.shard.Export(m.scratch[:0], &e.cursor, chunkBytes)
	m.record(recordKeys, p, nil, 0, m.scratch)
	if !done {
		return false
	}
	m.logUnmet(p)
	if e.missed {
		m.record(recordPartial, p, e.from, 0, nil)
	} else {
		m.record(recordWhole, p, p.version, 0, nil)
	}
	p.log = logState{intact: !e.missed}
	return true
}
