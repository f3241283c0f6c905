package custody

import (
	"time"

	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// Load applies whole records of a Log, in their order, before any link is up. shiftMs turns their times into ours.
// After an error, what came before it is still good.
func (m *Machine) Load(now time.Duration, records []byte, shiftMs int64) error {
	m.now = now
	defer m.replay.Run(m.nowMs())
	for r := wire.NewReader(records); r.More(); {
		kind, p := r.Below(recordKinds), &m.parts[r.Below(len(m.parts))]
		version, ownShiftMs, ops := ReadVersion(&r), r.Int(), r.Bytes()
		if r.Err() != nil {
			return r.Err()
		}
		if err := m.loadRecord(kind, p, version, ops, shiftMs+ownShiftMs); err != nil {
			return err
		}
	}
	return nil
}

func (m *Machine) loadRecord(kind int, p *partition, version Version, ops []byte, shiftMs int64) error {
	switch kind {
	case recordBatch:
		if err := m.replay.Add(p.shard, ops, shiftMs); err != nil {
			return err
		}
		p.loadMarks(version)
		return m.addToExport(p, ops, shiftMs)
	case recordBegin:
		m.LoadBegin(p.index)
	case recordKeys:
		return m.addToExport(p, ops, shiftMs)
	case recordUnmet:
		names := wire.NewReader(ops)
		p.unmet = readNames(&names)
		return names.Err()
	default:
		m.endLoadedExport(p, version, kind == recordWhole)
	}
	return nil
}

// LoadBegin, LoadKeys and LoadWhole load an export that was not saved as records.
// It is built up in the spare shard, so one that never ends costs nothing.
func (m *Machine) LoadBegin(partition int) {
	p := &m.parts[partition]
	m.dropLoadedExport(p)
	p.log.export = &export{}
}

// LoadKeys adds ops to the export begun.
func (m *Machine) LoadKeys(now time.Duration, partition int, ops []byte, shiftMs int64) error {
	m.now = now
	defer m.replay.Run(m.nowMs())
	return m.addToExport(&m.parts[partition], ops, shiftMs)
}

// LoadWhole ends the export begun.
func (m *Machine) LoadWhole(partition int, version Version) {
	m.endLoadedExport(&m.parts[partition], version, true)
}

func (m *Machine) addToExport(p *partition, ops []byte, shiftMs int64) error {
	if p.log.export == nil {
		return nil
	}
	return m.replay.Add(p.spare, ops, shiftMs)
}

func (m *Machine) endLoadedExport(p *partition, version Version, intact bool) {
	if p.log.export != nil {
		m.replay.Run(m.nowMs())
		m.swap(p)
		m.dropLoadedExport(p)
		p.role, p.version, p.log.intact = holder, version, intact
	}
}

func (p *partition) loadMarks(marks Version) {
	p.role = holder
	p.log.intact = p.log.intact && len(marks) > 0
	if p.log.intact {
		for _, mark := range marks {
			p.version.advance(mark.writer, mark.batch)
		}
	}
}

func (m *Machine) dropLoadedExport(p *partition) {
	if p.log.export != nil {
		m.replay.Run(m.nowMs())
		m.clear(p.spare)
		p.log.export = nil
	}
}

// LoadGap says that records are missing at this point.
func (m *Machine) LoadGap() {
	for i := range m.parts {
		m.dropLoadedExport(&m.parts[i])
	}
	m.LogLost()
}

// EndLoad follows the last Load. A partition whose log has gaps has writes beyond its version, so it gets a batch of
// its own: no other copy covers that, and they are merged.
func (m *Machine) EndLoad() {
	for i := range m.parts {
		p := &m.parts[i]
		m.dropLoadedExport(p)
		p.shard.Lock(m.nowMs())
		p.shard.Distrust()
		p.shard.Unlock()
		if p.role == holder && !p.log.intact {
			m.nextBatch(p)
		}
	}
}

// Diverge makes sure that what this node holds is merged with other copies, even with those that have seen all its
// writes. It is for meeting a node that may have let counts expire early. Call it before that node's LinkUp.
func (m *Machine) Diverge() {
	for i := range m.parts {
		if p := &m.parts[i]; p.role == holder || p.role == primary {
			m.nextBatch(p)
			p.claimChanged = true
		}
	}
}
