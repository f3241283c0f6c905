package tally

import (
	"github.com/ringlimit/ringlimit/ring"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// LastDenials remembers which limit last denied a key, as a count does not keep the limit that a caller gave. It has
// room for some thirty thousand keys; a newer denial takes an older one's place. A key's shard must be locked.
type LastDenials [ring.Partitions][denialsPerShard]lastDenial

const denialsPerShard = 32

type lastDenial struct {
	hash   uint64
	limit  limit.Limit
	byRule bool
}

// places returns the two that a key may have.
func (d *LastDenials) places(slot int, key *ringbuf.Key) []lastDenial {
	return d[ring.PartitionOf(slot)][key.Hash()%(denialsPerShard/2)*2:][:2]
}

// Note remembers that a limit has denied a pair.
func (d *LastDenials) Note(slot int, p *limit.Pair, l *limit.Limit) {
	places := d.places(slot, &p.Key)
	if places[0].hash != p.Key.Hash() {
		places[1] = places[0]
	}
	places[0] = lastDenial{p.Key.Hash(), *l, p.ByRule}
}

// Find returns the limit that last denied a key, and whether it was a rule's.
func (d *LastDenials) Find(slot int, key *ringbuf.Key) (l limit.Limit, byRule, found bool) {
	for _, last := range d.places(slot, key) {
		if last.hash == key.Hash() {
			return last.limit, last.byRule, true
		}
	}
	return l, false, false
}
