package custody

import (
	"slices"

	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// Origins describes, for a node that has stopped, the origins that it alone may carry on: for each, the partition, the
// origin and the version of the copy.
func (m *Machine) Origins() (origins []byte) {
	for i := range m.parts {
		if p := &m.parts[i]; p.role == holder && p.wroteLast {
			origins = p.version.appendLatest(nil).Append(wire.Append(origins, uint64(i), p.origin))
		}
	}
	return origins
}

// CarryOn takes what Origins returned, after EndLoad, so that counts gain no part by the restart. The caller must be
// sure that it is the first to do so with these bytes: two lines of writes under one origin would hide each other.
// A copy that is not just as it was then begins a new origin, as after a crash.
func (m *Machine) CarryOn(origins []byte) {
	for r := wire.NewReader(origins); r.More(); {
		p, origin, latest := &m.parts[r.Below(len(m.parts))], r.Uint(), ReadVersion(&r)
		if r.Err() == nil && p.role == holder && p.log.intact && slices.Equal(latest, p.version.appendLatest(nil)) {
			p.origin, p.wroteLast = origin, true
		}
	}
}
