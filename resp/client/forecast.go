package client

import (
	"slices"
	"sync"
	"time"

	"github.com/elastic/go-freelru"

	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

const (
	// recheckEvery is how often a class with a simple plan is asked for rows all the same, to notice a new policy.
	recheckEvery = time.Second
	// variedFor is how long a class is always asked for rows, after a reply that needed them.
	variedFor = 10 * time.Minute
)

// A forecast says before a call what its limits will probably be.
//
// The fallback needs a reply's rows to know every limit, but they cost the store more than the decision does. So they
// are left out for a class of calls that all have one simple plan, which the six numbers of a reply can confirm.
type forecast struct {
	mu      sync.Mutex // guards the rest
	byClass *freelru.LRU[digest, outlook]
	holds   *freelru.LRU[digest, bool] // by service: some call has met a concurrent limit
}

type outlook struct {
	plan  plan // nil if the class's plans vary, or are not simple
	until time.Time
}

func newForecast() *forecast {
	return &forecast{byClass: newCache[outlook](maxClassesSeen), holds: newCache[bool](maxClassesSeen)}
}

func (r *request) mayOmitRows() bool { return !r.detail && len(r.and) == 0 }

// expect returns nil if the call should ask for rows.
func (f *forecast) expect(r *request) plan {
	if !r.mayOmitRows() {
		return nil
	}
	class := r.classOf(0)
	f.mu.Lock()
	last, _ := f.byClass.Get(class)
	f.mu.Unlock()
	if last.plan == nil || time.Until(last.until) <= 0 {
		return nil
	}
	return last.plan
}

// note takes an answered decision.
func (f *forecast) note(c *call) {
	if !c.wantsRows() && c.expected.explains(&c.result) {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for i, p := range c.pairs() {
		service := digest(0).text(p.service)
		holds := slices.ContainsFunc(c.rows, func(r Row) bool { return r.Pair == i && r.Limit.Kind == limit.Concurrent })
		if held, ok := f.holds.Get(service); !ok || holds && !held {
			f.holds.Add(service, holds)
		}
	}
	if c.mayOmitRows() {
		class := c.classOf(0)
		last, _ := f.byClass.Get(class)
		f.byClass.Add(class, last.after(c))
	}
}

func (o outlook) after(c *call) outlook {
	switch {
	case !isSimple(c) || o.plan != nil && !o.plan.matches(c.rows, 0):
		return outlook{until: c.asked.Add(variedFor)}
	case o.plan == nil && c.asked.Before(o.until):
		return o
	}
	return outlook{planOf(c.rows, 0), c.asked.Add(recheckEvery)}
}

// isSimple reports whether the call met only the default policy, and there one limit or the caller's own.
func isSimple(c *call) bool {
	return len(c.rows) > 0 && !slices.ContainsFunc(c.rows, func(r Row) bool {
		return r.Policy != defaultPolicy || len(c.rows) > 1 && !slices.Contains(c.limits, r.Limit)
	})
}

func (f *forecast) mayHold(service string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	holds, ok := f.holds.Get(digest(0).text(service))
	return holds || !ok
}
