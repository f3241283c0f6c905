package tally

import (
	"bytes"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/ringlimit/ringlimit/ringbuf"
)

const (
	denialBuckets = 1 << 13
	denialWays    = 4
	maxTimes      = 1 << 10
	denialLife    = 24 * time.Hour
	// A newcomer keeps its place for denialGrace, so a flood of strangers writes little, and leaves it time to come again.
	denialGrace = 2 * time.Second
	// Each place has ownBytes for its names and call. Longer ones share spareBytes.
	ownBytes   = 256
	spareBytes = 4 << 20
)

// LastDenials remembers the last denied call of some thirty thousand pairs, for a day. A newcomer takes the place of the
// one of its bucket that was denied least often, so strangers only push each other out.
type LastDenials struct {
	mu     sync.Mutex
	places [denialBuckets][denialWays]denialPlace
	texts  [denialBuckets][denialWays]denialText // apart, as the same call again needs only its place
	spent  int                                   // of spareBytes
}

type denialPlace struct {
	pair        uint64 // its hash
	at          time.Duration
	call, times uint32 // a hash of the call, and how often the pair was denied; 0 times if the place is free
}

type denialText struct {
	text                    []byte // the user, the service and the call
	userBytes, serviceBytes uint16
}

// A LastDenial is a pair's last denied call, in the form that was given to Remember.
type LastDenial struct {
	Service Name
	Ago     time.Duration
	Call    []byte
}

type notedCall struct {
	key  *ringbuf.Key
	call []byte
	hash uint32 // of the call
}

// Remember notes a denied call for LastDenials. Its bytes must stay unchanged until Flush.
func (r *Recorder) Remember(key *ringbuf.Key, call []byte) {
	r.lasts = append(r.lasts, notedCall{key, call, uint32(xxhash.Sum64(call))})
}

// RememberAgain is Remember with the call that it was last given since Flush.
func (r *Recorder) RememberAgain(key *ringbuf.Key) {
	n := len(r.lasts)
	r.lasts = slices.Grow(r.lasts, 1)[:n+1]
	r.lasts[n].key, r.lasts[n].call, r.lasts[n].hash = key, r.lasts[n-1].call, r.lasts[n-1].hash
}

var started = time.Now()

// add takes a batch's denials together, so that their cache misses overlap.
func (d *LastDenials) add(calls []notedCall, now time.Duration) {
	for i := range calls {
		ringbuf.Fetch(&d.places[calls[i].key.Hash()%denialBuckets])
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for i := range calls {
		c := &calls[i]
		pair := c.key.Hash()
		places := &d.places[pair%denialBuckets]
		way := wayFor(places, pair, now)
		if way < 0 {
			continue
		}
		p := &places[way]
		if p.pair != pair {
			*p = denialPlace{}
		}
		if (p.times == 0 || p.call != c.hash) && !d.write(&d.texts[pair%denialBuckets][way], c) {
			*p = denialPlace{} // an earlier call must not pass for the last
			continue
		}
		p.pair, p.at, p.call, p.times = pair, now, c.hash, min(p.times+1, maxTimes)
	}
}

// wayFor returns a pair's place, or one that it may take, or -1. Its loops have no branch for the processor to guess.
func wayFor(places *[denialWays]denialPlace, pair uint64, now time.Duration) (way int) {
	way = -1
	for i := range places {
		if places[i].pair == pair {
			way = i
		}
	}
	if way >= 0 {
		return way
	}
	// A rank's bits, from the top: worth, time in microseconds (50), way (2).
	least := uint64(math.MaxUint64)
	for i := range places {
		least = min(least, uint64(places[i].worth(now))<<52|uint64(places[i].at.Microseconds())<<2|uint64(i))
	}
	if way = int(least % denialWays); least>>52 > 0 && now-places[way].at < denialGrace {
		return -1
	}
	return way
}

// worth halves every few hours in which the pair is not denied.
func (p *denialPlace) worth(now time.Duration) uint32 {
	return p.times >> (max(now-p.at, 0) / (denialLife / 8))
}

func (d *LastDenials) write(t *denialText, c *notedCall) (fits bool) {
	user, service := c.key.User, c.key.Service
	if size := len(user) + len(service) + len(c.call); size > cap(t.text) || cap(t.text) > max(2*size, ownBytes) {
		more := max(size-ownBytes, 0) - max(cap(t.text)-ownBytes, 0)
		if d.spent+more > spareBytes {
			return false
		}
		t.text, d.spent = make([]byte, 0, max(size, ownBytes/4)), d.spent+more
	}
	t.text = append(append(append(t.text[:0], user...), service...), c.call...)
	t.userBytes, t.serviceBytes = uint16(len(user)), uint16(len(service))
	return true
}

// Of returns a user's last denial in each service.
func (d *LastDenials) Of(user []byte) []LastDenial { return d.of(user, time.Since(started)) }

func (d *LastDenials) of(user []byte, now time.Duration) (found []LastDenial) {
	for bucket := range d.places {
		d.mu.Lock() // for each, so that no decision waits long
		for way, p := range d.places[bucket] {
			if t := &d.texts[bucket][way]; p.times > 0 && now-p.at < denialLife && bytes.Equal(t.text[:t.userBytes], user) {
				rest := t.text[t.userBytes:]
				found = append(found, LastDenial{Name(rest[:t.serviceBytes]), max(now-p.at, 0), slices.Clone(rest[t.serviceBytes:])})
			}
		}
		d.mu.Unlock()
	}
	return found
}
