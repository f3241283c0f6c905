package client

import (
	"slices"
	"sync"

	"github.com/elastic/go-freelru"
)

// holding remembers whether any call to a service has met a concurrent limit.
type holding struct {
	mu        sync.Mutex // guards byService
	byService *freelru.LRU[digest, bool]
}

// Holds reports whether calls to service may meet a concurrent limit, and so need Reserve in place of Allow.
// It goes by the replies so far, and is true before the first.
func (c *Client) Holds(service string) bool {
	c.holding.mu.Lock()
	defer c.holding.mu.Unlock()
	holds, ok := c.holding.byService.Get(digest(0).text(service))
	return holds || !ok
}

// note takes an answered decision.
func (h *holding) note(c *call) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for i, p := range c.pairs() {
		service := digest(0).text(p.service)
		holds := slices.ContainsFunc(c.rows, func(r Row) bool { return r.Pair == i && r.Limit.HoldsPlaces() })
		if held, ok := h.byService.Get(service); !ok || holds && !held {
			h.byService.Add(service, holds)
		}
	}
}
