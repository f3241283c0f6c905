package gossip

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"
)

const (
	// A lost peer is looked for this long. Past maxLost of them, the one lost
	// longest ago is forgotten.
	lostMemory = time.Hour
	maxLost    = 256
)

// roster turns the boots that memberlist believes alive into members. Of several
// boots with one name, the member is the earliest that still answers. So a
// restart takes over as soon as its last boot misses a ping, and a second node
// that was given a name in use displaces nobody.
type roster struct {
	self    boot
	changed signal
	doubt   signal // raised when there may be a boot to ping

	mu       sync.Mutex      // guards all below; never held while calling memberlist
	boots    map[string]boot // by id, without self
	silent   map[string]bool // by id: boots that have been replaced and do not answer
	lost     map[netip.AddrPort]time.Time
	shown    []Member
	resigned bool // self lost its name to an earlier node
}

func newRoster(self boot, changed signal) *roster {
	return &roster{
		self: self, changed: changed, doubt: make(signal, 1),
		boots: map[string]boot{}, silent: map[string]bool{}, lost: map[netip.AddrPort]time.Time{},
	}
}

// update makes a change under the lock, and publishes its effect on the members.
func (r *roster) update(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
	var members []Member
	for _, b := range slices.SortedFunc(maps.Values(r.boots), byNameAndAge) {
		taken := b.Name == r.self.Name || len(members) > 0 && members[len(members)-1].Name == b.Name
		if !taken && !r.silent[b.id] && !r.resigned {
			members = append(members, b.Member)
		}
	}
	if !slices.Equal(members, r.shown) {
		r.shown = members
		r.changed.raise()
	}
}

func byNameAndAge(a, b boot) int {
	return cmp.Or(cmp.Compare(a.Name, b.Name), byAge(a, b))
}

func (r *roster) add(b boot) {
	if b.id == r.self.id {
		return
	}
	r.update(func() {
		// Two boots cannot listen at one address: no ping is needed to tell.
		r.silent[b.id] = b.gossipAddr == r.self.gossipAddr
		for _, other := range r.boots {
			if other.gossipAddr == b.gossipAddr && other.id != b.id {
				r.silent[slices.MinFunc([]boot{b, other}, byAge).id] = true
			}
		}
		r.boots[b.id] = b
		delete(r.lost, b.gossipAddr)
	})
	r.doubt.raise()
}

func (r *roster) remove(id string) {
	r.update(func() {
		b, ok := r.boots[id]
		if ok && b.gossipAddr != r.self.gossipAddr {
			r.lost[b.gossipAddr] = time.Now()
		}
		delete(r.boots, id)
		delete(r.silent, id)
		if len(r.lost) > maxLost {
			byTime := func(a, b netip.AddrPort) int { return r.lost[a].Compare(r.lost[b]) }
			delete(r.lost, slices.MinFunc(slices.Collect(maps.Keys(r.lost)), byTime))
		}
	})
}

// doubtful returns the boots to ping: those that are silent, and those whose
// name a later boot has too.
func (r *roster) doubtful() (boots []boot) {
	r.mu.Lock()
	defer r.mu.Unlock()
	all := append(slices.Collect(maps.Values(r.boots)), r.self)
	slices.SortFunc(all, byNameAndAge)
	for i, b := range all {
		followed := i+1 < len(all) && all[i+1].Name == b.Name
		if b.id != r.self.id && b.gossipAddr != r.self.gossipAddr && (followed || r.silent[b.id]) {
			boots = append(boots, b)
		}
	}
	return boots
}

func (r *roster) setSilent(id string, silent bool) {
	r.update(func() {
		if _, ok := r.boots[id]; ok {
			r.silent[id] = silent
		}
	})
}

// resign empties the members for good, and reports whether this is the first call.
func (r *roster) resign() (first bool) {
	r.update(func() { first, r.resigned = !r.resigned, true })
	return first
}

func (r *roster) members() []Member {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.shown)
}

// addrs returns the gossip addresses of live boots, and when others were lost.
func (r *roster) addrs() (live []netip.AddrPort, lost map[netip.AddrPort]time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, b := range r.boots {
		if !r.silent[b.id] {
			live = append(live, b.gossipAddr)
		}
	}
	maps.DeleteFunc(r.lost, func(_ netip.AddrPort, since time.Time) bool { return time.Since(since) > lostMemory })
	return live, maps.Clone(r.lost)
}

func (r *roster) isAt(name string, addr netip.AddrPort) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, b := range r.boots {
		if b.Name == name && b.gossipAddr == addr {
			return true
		}
	}
	return false
}

func (r *roster) isLost(addr netip.AddrPort) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, lost := r.lost[addr]
	return lost
}
