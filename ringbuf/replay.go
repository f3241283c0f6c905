package ringbuf

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"
)

// ErrMalformed refuses ops that no shard could have written.
var ErrMalformed = errors.New("malformed key data")

// replayGroup is how many ops are fetched into the cache together.
const replayGroup = 64

// A Replay applies ops from another table to this one. It gathers them first, so that their cache misses overlap.
type Replay struct {
	table  *Table
	ops    []op
	warmer Warmer
	hits   []Hit
}

type op struct {
	shard                 *Shard
	key                   Key
	body                  []byte
	timeMs                int64
	windowMs, cost, total uint32
	code                  byte
}

// NewReplay returns an empty Replay. It is for one goroutine at a time.
func (t *Table) NewReplay() *Replay { return &Replay{table: t} }

// Add checks a list of ops and queues all of it, or none, for a shard. shiftMs turns the writer's times into ours.
// The bytes must stay unchanged until Run.
func (p *Replay) Add(shard *Shard, ops []byte, shiftMs int64) error {
	queued := len(p.ops)
	for len(ops) > 0 {
		p.ops = slices.Grow(p.ops, 1)[:len(p.ops)+1]
		o := &p.ops[len(p.ops)-1]
		size := o.decode(ops)
		if size == 0 || !o.valid() {
			p.ops = p.ops[:queued]
			return ErrMalformed
		}
		o.shard, o.key.hash, ops = shard, p.table.hash(o.key.User, o.key.Service), ops[size:]
		if o.timeMs != Never && o.timeMs != 0 {
			o.timeMs = min(max(o.timeMs+shiftMs, 0), Never-1)
		}
	}
	return nil
}

// decode returns the op's size, or 0 if it is cut short.
func (o *op) decode(ops []byte) int {
	if len(ops) < opHeaderBytes {
		return 0
	}
	timeMs, user, service := splitStamp(binary.LittleEndian.Uint64(ops[1:]))
	o.code, o.timeMs, o.key.Kind = ops[0], timeMs, Kind(ops[0]&kindMask)
	o.windowMs, o.cost = binary.LittleEndian.Uint32(ops[9:]), binary.LittleEndian.Uint32(ops[13:])
	keyAt, body := opHeaderBytes, 0
	switch o.code & opMask {
	case opHit:
		keyAt += 4
	case opPut:
		body = int(o.cost)
	}
	bodyAt := keyAt + user + service
	if len(ops) < bodyAt+body {
		return 0
	}
	o.total = binary.LittleEndian.Uint32(ops[keyAt-4:])
	o.key.User, o.key.Service, o.body = ops[keyAt:keyAt+user], ops[keyAt+user:bodyAt], ops[bodyAt:bodyAt+body]
	return bodyAt + body
}

func (o *op) valid() bool {
	if len(o.key.User) > MaxNameBytes || len(o.key.Service) > MaxNameBytes || o.key.Kind > Value {
		return false
	}
	isRing := o.key.Kind != Value && o.windowMs >= 1 && o.windowMs <= MaxWindowMs
	switch o.code & opMask {
	case opHit:
		return isRing && o.cost > 0 && o.total >= o.cost
	case opPut:
		return isRing && validHits(o.body, o.windowMs) || o.key.Kind == Value && len(o.body) <= MaxValueBytes
	case opDenied:
		return isRing
	}
	return o.code&opMask == opDelete || o.code&opMask == opClear
}

func validHits(body []byte, windowMs uint32) bool {
	for n, before := 0, uint64(windowMs); len(body) > 0; n++ {
		age, weight, rest := cutHit(body)
		if n == RingSlots || age >= before || weight == 0 || weight > uint64(maxWeight(windowMs, 3)) {
			return false
		}
		before, body = age, rest
	}
	return true
}

// cutHit gives weight 0 for a malformed hit.
func cutHit(body []byte) (age, weight uint64, rest []byte) {
	age, n := binary.Uvarint(body)
	if n <= 0 {
		return 0, 0, nil
	}
	weight, m := binary.Uvarint(body[n:])
	return age, weight, body[n+max(m, 0):]
}

// Run applies what is queued. The caller holds no shard's lock.
func (p *Replay) Run(nowMs int64) {
	for group := range slices.Chunk(p.ops, replayGroup) {
		p.table.MakeRoom(nowMs)
		for i := range group {
			p.warmer.Add(group[i].shard, &group[i].key)
		}
		p.warmer.Run()
		for i := range group {
			o := &group[i]
			o.shard.Lock(nowMs)
			p.apply(o.shard, o)
			o.shard.Unlock()
		}
	}
	p.ops = p.ops[:0]
}

func (p *Replay) apply(s *Shard, o *op) {
	switch o.code & opMask {
	case opHit:
		s.replayHit(o)
	case opPut:
		p.put(s, o)
	case opDenied:
		if r := s.find(&o.key, o.windowMs); r != nil {
			r.flags |= flagDenied
		}
	case opDelete:
		s.Delete(&o.key)
	case opClear:
		s.Clear()
	}
}

func (s *Shard) replayHit(o *op) {
	h := Hit{min(o.timeMs, s.now), int64(o.cost)}
	var g ring
	if s.openRing(&g, &o.key, o.windowMs); g.record != nil && g.n > 0 {
		h.TimeMs = max(h.TimeMs, g.newestMs())
		if o.total < math.MaxUint32 && g.total > o.total-o.cost {
			// Hits reach us late, so we may still hold some that had expired for the writer. They would overfill the ring.
			g.expire(s.now, int64(o.total-o.cost))
		}
	}
	if h.TimeMs+int64(o.windowMs) > s.now {
		s.add(&g, &o.key, o.windowMs, h)
	}
}

func (p *Replay) put(s *Shard, o *op) {
	if o.key.Kind == Value {
		s.setValue(&o.key, o.body, o.timeMs, o.code)
		return
	}
	p.hits = p.hits[:0]
	for body := o.body; len(body) > 0; {
		age, weight, rest := cutHit(body)
		if expiry := o.timeMs - int64(age); expiry > s.now {
			p.hits = appendHit(p.hits, Hit{min(expiry-int64(o.windowMs), s.now), int64(weight)})
		}
		body = rest
	}
	r := s.find(&o.key, o.windowMs)
	if r == nil {
		if len(p.hits) == 0 {
			return
		}
		r = s.insert(&o.key, o.windowMs, 4*roomFor(len(p.hits)))
	}
	r.flags = o.code & (kindMask | flagDenied)
	s.setHits(r, p.hits)
}
