package tally

import (
	"sync"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// LastDenials remembers which limit last denied a key, as a count does not keep the limit that a caller gave. It has
// room for some thirty thousand keys; a newer denial takes an older one's place.
type LastDenials struct {
	mu     sync.Mutex
	places [denialPlaces][2]lastDenial // the newer of each two first
}

const denialPlaces = 1 << 14

type lastDenial struct {
	hash   uint64
	limit  limit.Limit
	byRule bool
}

// DeniedBy notes for LastDenials that a limit has denied one of this node's counts.
func (r *Recorder) DeniedBy(p *limit.Pair, l *limit.Limit) {
	r.lasts = append(r.lasts, lastDenial{})
	last := &r.lasts[len(r.lasts)-1]
	last.hash, last.limit, last.byRule = p.Key.Hash(), *l, p.ByRule
}

// add takes a batch's denials together, so that their cache misses overlap.
func (d *LastDenials) add(denials []lastDenial) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for i := range denials {
		places := &d.places[denials[i].hash%denialPlaces]
		if places[0].hash != denials[i].hash {
			places[1] = places[0]
		}
		places[0] = denials[i]
	}
}

// Find returns the limit that last denied a key, and whether it was a rule's.
func (d *LastDenials) Find(key *ringbuf.Key) (l limit.Limit, byRule, found bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, last := range d.places[key.Hash()%denialPlaces] {
		if last.hash == key.Hash() {
			return last.limit, last.byRule, true
		}
	}
	return l, false, false
}
