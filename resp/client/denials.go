package client

import (
	"hash/maphash"
	"sync"
	"time"

	"github.com/elastic/go-freelru"
)

const maxDenials = 16 << 10

// denials repeats the store's recent denials, so that a flood from a throttled user does not reach it.
// A denial holds until its retry time unless quota is given back or a rule changes; ttl bounds how late those show.
type denials struct {
	ttl  time.Duration
	seed maphash.Seed

	mu     sync.Mutex                   // guards byPair
	byPair *freelru.LRU[uint64, denial] // nil without a ttl
}

// A denial applies only to the same call again: one with this rule key and cost.
type denial struct {
	ruleKey         uint64
	cost            uint32
	result          Result
	answered, until time.Time
}

func newDenials(ttl time.Duration) *denials {
	d := &denials{ttl: ttl, seed: maphash.MakeSeed()}
	if ttl > 0 {
		d.byPair = newCache[denial](maxDenials)
	}
	return d
}

func (d *denials) key(p *pair) uint64 {
	return maphash.Comparable(d.seed, [2]string{p.user, p.service})
}

func (d *denials) covers(c *call) bool {
	return d.ttl > 0 && !c.force && len(c.and) == 0
}

func (d *denials) find(c *call) (Result, bool) {
	if !d.covers(c) {
		return Result{}, false
	}
	key := d.key(&c.pair)
	d.mu.Lock()
	last, ok := d.byPair.Get(key)
	d.mu.Unlock()
	if !ok || last.cost != c.cost || last.ruleKey != c.ruleKey(d.seed) {
		return Result{}, false
	}
	now := time.Now()
	if !now.Before(last.until) {
		return Result{}, false
	}
	result, passed := last.result, now.Sub(last.answered).Truncate(time.Millisecond)
	if result.RetryAfter != Never {
		result.RetryAfter -= passed
	}
	result.ResetAfter = max(0, result.ResetAfter-passed)
	result.Source = FromCache
	return result, true
}

// note takes an answered call. The store decided at some moment between the question and the answer, so the cache
// ends counting from the first, and the wait that it reports counts from the second.
func (d *denials) note(c *call) {
	if c.result.Allowed || !d.covers(c) {
		return
	}
	life := d.ttl
	if c.result.RetryAfter != Never {
		life = min(life, c.result.RetryAfter-time.Millisecond) // the store's clock counts whole milliseconds
	}
	last := denial{ruleKey: c.ruleKey(d.seed), cost: c.cost, result: c.result, answered: time.Now(), until: c.asked.Add(life)}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.byPair.Add(d.key(&c.pair), last)
}

func (d *denials) forget(c *call) {
	if d.byPair == nil {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for p := range c.pairs() {
		d.byPair.Remove(d.key(p))
	}
}
