// Package region shares global counts between clusters, so that each holds the hits of all.
//
// A Machine is a state machine like custody's, and a Service runs it over links. No decision waits for either.
//
//   - Every node dials every node of every other region. The dialed end says which partitions it decides, and the
//     dialing end sends it the parts that change in those which it decides too.
//   - Parts travel whole, and are merged as between two copies of one cluster. So a repeat changes nothing.
//   - A tenure is one unbroken stretch in which a node decides a partition. Whenever a link or either end's tenure is
//     new, something may have been missed, and all the partition's shared parts are sent again, those of other regions
//     included. That one rule covers cuts, crashes, hand-offs and a region that returns empty, and a region that is out
//     of reach costs no memory.
package region

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/ringlimit/ringlimit/ringbuf"
)

// TickInterval is how often Tick is to be called, and so how long changes gather.
const TickInterval = 40 * time.Millisecond

// Config is what a Machine needs.
type Config struct {
	Table *ringbuf.Table
	Peers []string // the other regions
	// Tenure is 0 unless this node decides a partition, and then greater than in any earlier stretch of deciding it.
	// Whether it is 0 holds while the caller has the shard's lock.
	Tenure func(partition int) uint64
}

// A Machine is one node's share of the exchange. It is for one goroutine at a time, and locks shards itself.
type Machine struct {
	Config
	scope     ringbuf.Scope
	rescoped  uint64 // how often scope has changed, which begins a new tenure everywhere
	scopeText string // as other regions compare it
	members   []string
	regions   []*region
	inlets    []*Inlet
	tenures   []uint64 // as of the last tick
	head, ops []byte   // of a section
	packed    []byte
	warmer    ringbuf.Warmer
}

// A region is another region, as this node sends to it.
type region struct {
	name     string
	outlets  []*Outlet
	members  []string      // its nodes' addresses, as one of them last listed them
	syncedAt time.Duration // it has all that this node had then
	sent     uint64        // bytes
}

// New returns a Machine that shares nothing yet.
func New(config Config, now time.Duration) *Machine {
	m := &Machine{Config: config, scopeText: describe(ringbuf.Scope{}), tenures: make([]uint64, config.Table.Shards())}
	for _, name := range config.Peers {
		m.regions = append(m.regions, &region{name: name, syncedAt: now})
	}
	return m
}

func (m *Machine) region(name string) *region { return m.regions[slices.Index(m.Peers, name)] }

// SetScope says which keys are global.
func (m *Machine) SetScope(now time.Duration, scope ringbuf.Scope) {
	m.scope.Counts = scope.Counts
	if scope.Counted == m.scope.Counted && slices.Equal(scope.Policies, m.scope.Policies) {
		return
	}
	m.scope, m.scopeText = scope, describe(scope)
	m.rescoped++
	shared := &scope
	if !scope.Counted && len(scope.Policies) == 0 {
		shared = nil
	}
	for i := range m.tenures {
		shard := m.Table.Shard(i)
		shard.Lock(now.Milliseconds())
		shard.Share(shared)
		shard.Unlock()
	}
}

func describe(scope ringbuf.Scope) string { return fmt.Sprintf("%t %q", scope.Counted, scope.Policies) }

// SetMembers gives the addresses of this cluster's other nodes, for other regions to learn.
func (m *Machine) SetMembers(addrs []string) { m.members = addrs }

// Members is the addresses that have been learnt of a peer region's nodes.
func (m *Machine) Members(region string) []string { return m.region(region).members }

// Tick tells the other regions of new tenures, and sends them what has changed.
func (m *Machine) Tick(now time.Duration) {
	for i := range m.tenures {
		if m.tenures[i] = m.Tenure(i); m.tenures[i] != 0 {
			m.tenures[i] += m.rescoped
			m.sendChanges(now, i)
		}
	}
	for _, in := range m.inlets {
		m.announce(in)
	}
	for _, r := range m.regions {
		for _, out := range r.outlets {
			m.catchUp(now, out)
		}
		m.updateSynced(now, r)
	}
}

// updateSynced lets the lag grow while any partition that this node decides has nobody to go to.
func (m *Machine) updateSynced(now time.Duration, r *region) {
	for i, tenure := range m.tenures {
		if tenure != 0 && !slices.ContainsFunc(r.outlets, func(out *Outlet) bool { return out.feeds[i].theirs != 0 }) {
			return
		}
	}
	for _, out := range r.outlets {
		now = min(now, out.syncedAt)
	}
	r.syncedAt = max(r.syncedAt, now)
}

// Status describes another region, as this node sends to it.
type Status struct {
	Name      string `json:"name"`
	Links     int    `json:"links"`  // its nodes that this one is linked to
	LagMs     int64  `json:"lag_ms"` // it may lack what this node has counted in so long
	SentBytes uint64 `json:"sent_bytes"`
	// Behind says that this node may lack what the region counted over a second ago.
	Behind  bool   `json:"behind,omitempty"`
	Problem string `json:"problem,omitempty"`
}

// Status describes each peer region.
func (m *Machine) Status(now time.Duration) (all []Status) {
	for _, r := range m.regions {
		s := Status{Name: r.name, Links: len(r.outlets), LagMs: (now - r.syncedAt).Milliseconds(), SentBytes: r.sent}
		s.Behind = m.isBehind(now, r)
		for _, out := range r.outlets {
			s.Problem = max(s.Problem, m.disagreement(out)) // the same in any order of links
		}
		all = append(all, s)
	}
	return all
}

// disagreement says how the policies at the other end of an outlet differ from this node's, if they do.
func (m *Machine) disagreement(out *Outlet) string {
	if out.scope != "" && out.scope != m.scopeText {
		return "has other global policies; only those that are global in both regions are shared"
	}
	for _, policy := range slices.Sorted(maps.Keys(out.counts)) {
		if out.counts[policy] != m.scope.Counts[policy] {
			return "has other windows or calendars in the rules of the global policy " + policy +
				"; a hit counts only where its rule has the same"
		}
	}
	return ""
}
