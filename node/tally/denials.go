package tally

import (
	"bytes"
	"math"
	"math/bits"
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
	places  [denialBuckets][denialWays]denialPlace
	mu      sync.Mutex
	texts   [denialBuckets][denialWays]denialText // apart, as the same call again needs only its place
	spent   int                                   // of spareBytes
	fetched uint32                                // keeps the compiler from dropping the loads that fetch a batch's buckets
}

// A denialPlace is small enough for its bucket to be one cache line.
type denialPlace struct {
	pair  uint32 // the high bits of its hash
	call  uint32 // a hash
	stamp stamp  // 0 if the place is free
}

// A stamp says how often a pair was denied, and beneath that when last, in microseconds since the process started.
type stamp uint64

const timeBits = 51

func stampOf(times uint64, at time.Duration) stamp {
	return stamp(times<<timeBits | uint64(at.Microseconds()))
}

func (s stamp) times() uint64     { return uint64(s >> timeBits) }
func (s stamp) at() time.Duration { return time.Duration(s%(1<<timeBits)) * time.Microsecond }

func (s stamp) age(now time.Duration) time.Duration { return max(now-s.at(), 0) }

// faded halves the times for every few hours in which the pair was not denied. The least is the first to go.
func (s stamp) faded(now time.Duration) stamp {
	return stamp(s.times()>>(s.age(now)/(denialLife/8))<<timeBits) | s%(1<<timeBits)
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

// lastCalls are a batch's denied calls. Neighbours mostly have the same.
type lastCalls struct {
	pairs []deniedPair
	calls []notedCall
}

type deniedPair struct {
	key  *ringbuf.Key
	call int
}

type notedCall struct {
	text []byte
	hash uint32
}

// Remember notes a denied call for LastDenials. Its bytes must stay unchanged until Flush.
func (r *Recorder) Remember(key *ringbuf.Key, call []byte) {
	r.lasts.calls = append(r.lasts.calls, notedCall{call, uint32(xxhash.Sum64(call))})
	r.RememberAgain(key)
}

// RememberAgain is Remember with the call that it was last given since Flush.
func (r *Recorder) RememberAgain(key *ringbuf.Key) {
	r.lasts.pairs = append(r.lasts.pairs, deniedPair{key, len(r.lasts.calls) - 1})
}

var started = time.Now()

// add takes a batch's denials together, so that their cache misses overlap, and empties the list.
func (d *LastDenials) add(denied *lastCalls, now time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	var fetched uint32
	for _, each := range denied.pairs {
		fetched += d.places[each.key.Hash()%denialBuckets][0].pair
	}
	d.fetched = fetched
	for _, each := range denied.pairs {
		d.note(each.key, &denied.calls[each.call], now)
	}
	denied.pairs, denied.calls = denied.pairs[:0], denied.calls[:0]
}

func (d *LastDenials) note(key *ringbuf.Key, call *notedCall, now time.Duration) {
	bucket, pair := key.Hash()%denialBuckets, uint32(key.Hash()>>32)
	way := wayFor(&d.places[bucket], pair, now)
	if way < 0 {
		return
	}
	p := &d.places[bucket][way]
	if p.pair != pair {
		*p = denialPlace{}
	}
	if (p.stamp == 0 || p.call != call.hash) && !d.write(&d.texts[bucket][way], key, call.text) {
		*p = denialPlace{} // an earlier call must not pass for the last
		return
	}
	p.pair, p.call, p.stamp = pair, call.hash, stampOf(min(p.stamp.times()+1, maxTimes), now)
}

// wayFor returns a pair's place, or one that it may take, or -1.
func wayFor(places *[denialWays]denialPlace, pair uint32, now time.Duration) (way int) {
	is := func(way int) uint64 { return (uint64(places[way].pair^pair) - 1) >> 63 << way } // a branch would be a guess
	if found := is(0) | is(1) | is(2) | is(3); found != 0 {
		return bits.TrailingZeros64(found)
	}
	if least := min(places[0].stamp, places[1].stamp, places[2].stamp, places[3].stamp); least != 0 && least.age(now) < denialGrace {
		return -1
	}
	least := stamp(math.MaxUint64)
	for i := range places {
		least = min(least, places[i].stamp.faded(now)*denialWays+stamp(i))
	}
	return int(least % denialWays)
}

func (d *LastDenials) write(t *denialText, key *ringbuf.Key, call []byte) (fits bool) {
	user, service := key.User, key.Service
	if size := len(user) + len(service) + len(call); size > cap(t.text) || cap(t.text) > max(2*size, ownBytes) {
		more := max(size-ownBytes, 0) - max(cap(t.text)-ownBytes, 0)
		if d.spent+more > spareBytes {
			return false
		}
		t.text, d.spent = make([]byte, 0, max(size, ownBytes/4)), d.spent+more
	}
	t.text = append(append(append(t.text[:0], user...), service...), call...)
	t.userBytes, t.serviceBytes = uint16(len(user)), uint16(len(service))
	return true
}

// Of returns a user's last denial in each service.
func (d *LastDenials) Of(user []byte) []LastDenial { return d.of(user, time.Since(started)) }

func (d *LastDenials) of(user []byte, now time.Duration) (found []LastDenial) {
	for bucket := range d.places {
		d.mu.Lock() // for each, so that no decision waits long
		for way, p := range d.places[bucket] {
			if t := &d.texts[bucket][way]; p.stamp != 0 && p.stamp.age(now) < denialLife && bytes.Equal(t.text[:t.userBytes], user) {
				rest := t.text[t.userBytes:]
				found = append(found, LastDenial{Name(rest[:t.serviceBytes]), p.stamp.age(now), slices.Clone(rest[t.serviceBytes:])})
			}
		}
		d.mu.Unlock()
	}
	return found
}
