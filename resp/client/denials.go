package client

import (
	"hash/maphash"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/elastic/go-freelru"

	"github.com/ringlimit/ringlimit/node/rules/attr"
)

const (
	maxDenials = 16 << 10
	// Subjects that share a slot only make each other ask the store once more.
	subjectSlots = 4 << 10
)

// denials repeats the store's recent denials, so that a flood from a throttled user does not reach it.
//
// A denial applies only to the same call again, with the same attributes and costs. It holds until its retry time
// unless a rule or a profile changes, or quota is given back to the count that denied it, perhaps by another user.
// ttl bounds how late a change made by another process shows. A nil *denials is no cache.
type denials struct {
	ttl  time.Duration
	turn atomic.Uint64 // counts the give-backs

	mu     sync.Mutex // guards the rest
	byCall *freelru.LRU[digest, denial]
	freed  [subjectSlots]uint64 // the turn of each subject's last give-back
}

type denial struct {
	result          Result
	answered, until time.Time
	slot            int    // of the subject whose count denied
	turn            uint64 // when the call was made
}

// A lookup is what the cache needs to note a call that it could not answer. The zero lookup notes nothing.
type lookup struct {
	key  digest
	turn uint64
}

func newDenials(ttl time.Duration) *denials {
	if ttl <= 0 {
		return nil
	}
	return &denials{ttl: ttl, byCall: newCache[denial](maxDenials)}
}

// subjects are the attributes that no profile sets, and "" for none. A count by any other, such as an account's, may be
// reached by calls that do not show it.
var subjects = [...]string{attr.User, attr.Address, attr.Subnet, ""}

func slotOf(p *pair, subject string) int {
	var call attr.Call
	p.attributes(&call, nil)
	return int(maphash.Bytes(seed, call.Get(subject)) % subjectSlots)
}

// find leaves to the store a call that records something when it is denied, and one that may be a repeat.
func (d *denials) find(c *call) (Result, lookup, bool) {
	if d == nil || c.forcesAny() || c.id != "" && !c.once {
		return Result{}, lookup{}, false
	}
	type manner struct {
		op      op // a peek starts no lockout
		detail  bool
		delayMs uint32
	}
	key := digestOf(c.fingerprint(), manner{c.op, c.detail, c.delayMs})
	d.mu.Lock()
	last, ok := d.byCall.Get(key)
	ok = ok && d.freed[last.slot] <= last.turn
	d.mu.Unlock()
	if !ok || time.Until(last.until) <= 0 {
		return Result{}, lookup{key, d.turn.Load()}, false
	}
	return last.result.repeated(time.Since(last.answered).Truncate(time.Millisecond)), lookup{}, true
}

// repeated is the result as it stands a while later.
func (r Result) repeated(passed time.Duration) Result {
	less := func(d time.Duration) time.Duration { return max(d-passed, min(d, 0)) } // Never stays
	r.RetryAfter, r.ResetAfter, r.Source = less(r.RetryAfter), less(r.ResetAfter), FromCache
	if r.rows != nil {
		rows := slices.Clone(*r.rows)
		for i := range rows {
			rows[i].RetryAfter, rows[i].ResetAfter = less(rows[i].RetryAfter), less(rows[i].ResetAfter)
		}
		r.rows = &rows
	}
	return r
}

// note takes an answered call. The store decided at some moment between the question and the answer, so the cache
// ends counting from the first, and the wait that it reports counts from the second.
func (d *denials) note(c *call, missed lookup) {
	if missed == (lookup{}) || c.result.Allowed {
		return
	}
	slot, known := denierOf(c)
	if !known && c.result.Window == 0 { // a concurrent limit's, in which a place can come free at any moment
		return
	}
	life := d.ttl
	if c.result.RetryAfter != Never {
		life = min(life, c.result.RetryAfter-time.Millisecond) // the store's clock counts whole milliseconds
	}
	last := denial{result: c.result, answered: time.Now(), until: c.asked.Add(life), slot: slot, turn: missed.turn}
	if c.detail {
		last.result.rows = new(c.rows) // so as not to keep the whole call
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.byCall.Add(missed.key, last)
}

// denierOf says whose count has the longest wait. If the rows do not tell, it may be everyone's.
func denierOf(c *call) (slot int, known bool) {
	for i := range c.rows {
		if row := &c.rows[i]; !row.Allowed && row.RetryAfter == c.result.RetryAfter && !row.Limit.HoldsPlaces() {
			at := slices.IndexFunc(subjects[:], func(subject string) bool { return subject == "" || row.per.Has(subject) })
			return slotOf(c.pairAt(row.Pair), subjects[at]), true
		}
	}
	return slotOf(&c.pair, ""), false
}

// forget ends the denials by any count that the request may have given back to, those still on their way included.
func (d *denials) forget(r *request) {
	if d == nil {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	turn := d.turn.Add(1)
	for _, p := range r.pairs() {
		for _, subject := range subjects {
			d.freed[slotOf(p, subject)] = turn
		}
	}
}
