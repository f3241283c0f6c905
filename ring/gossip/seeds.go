package gossip

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	lonelyLookupPause  = 200 * time.Millisecond
	settledLookupPause = 5 * time.Second
	maxProblemsShown   = 3
)

// seed is one address from the configuration, and what it last resolved to.
type seed struct {
	endpoint
	text      string
	saved     bool // it is where a member was, and was not given by the user
	resolved  bool
	lookupErr error
	// addrs leaves this node out, and holds why the last join of each failed.
	addrs map[netip.AddrPort]error
}

// seeds tracks where the configured addresses point.
type seeds struct {
	at      location
	lookup  lookupFunc
	changed signal

	mu  sync.Mutex // guards each seed's resolved, lookupErr and addrs
	all []*seed
}

func newSeeds(c Config, at location, lookup lookupFunc, changed signal) (*seeds, error) {
	ss := &seeds{at: at, lookup: lookup, changed: changed}
	for i, text := range slices.Concat(c.Seeds, c.Saved) {
		if text = strings.TrimSpace(text); text == "" || text == c.Self.Addr {
			continue
		}
		e, err := parseEndpoint(text)
		if err != nil {
			return nil, fmt.Errorf("--join: %w", err)
		}
		s := &seed{endpoint: e, text: text, saved: i >= len(c.Seeds)}
		ss.all = append(ss.all, s)
		// Names are looked up in the background, unless they must be vetted first.
		if _, literal := e.ip(); literal || len(c.Secrets) == 0 {
			ss.refresh(context.Background(), s)
		}
		for addr := range s.addrs {
			if len(c.Secrets) == 0 && !addr.Addr().IsLoopback() {
				return nil, fmt.Errorf("--join %s is %w", text, errNeedsSecret)
			}
		}
	}
	return ss, nil
}

// named returns the seeds that are DNS names.
func (ss *seeds) named() []*seed {
	return slices.DeleteFunc(slices.Clone(ss.all), func(s *seed) bool {
		_, literal := s.ip()
		return literal
	})
}

// followSeed keeps a DNS name's addresses fresh. Each name has its own
// goroutine, so that a slow look-up holds up no other.
func (g *Gossip) followSeed(ctx context.Context, s *seed) {
	var last time.Time
	for ok := true; ok; ok = wait(ctx, lonelyLookupPause, nil) {
		members := g.Members()
		found := slices.ContainsFunc(members, func(m Member) bool { return m.Addr == s.text })
		if !found && (len(members) == 0 || time.Since(last) > settledLookupPause) {
			g.seeds.refresh(ctx, s)
			last = time.Now()
		}
	}
}

// refresh looks s up. If that fails, its last addresses are kept.
func (ss *seeds) refresh(ctx context.Context, s *seed) {
	ips, err := s.resolve(ctx, ss.lookup)
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if s.lookupErr = err; err != nil {
		return
	}
	wasSelf := s.isSelf()
	addrs := map[netip.AddrPort]error{}
	for _, addr := range ss.at.others(ips, s.port) {
		addrs[addr] = s.addrs[addr]
	}
	s.resolved, s.addrs = true, addrs
	if s.isSelf() != wasSelf {
		ss.changed.raise()
	}
}

func (s *seed) isSelf() bool { return s.resolved && len(s.addrs) == 0 }

func (ss *seeds) onlySelf() bool {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	return !slices.ContainsFunc(ss.all, func(s *seed) bool { return !s.isSelf() })
}

func (ss *seeds) addrs() (addrs []netip.AddrPort) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	for _, s := range ss.all {
		for addr := range s.addrs {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}

func (ss *seeds) isGiven(addr netip.AddrPort) bool {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	return slices.ContainsFunc(ss.all, func(s *seed) bool {
		_, has := s.addrs[addr]
		return has && !s.saved
	})
}

func (ss *seeds) foreign() error {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	for _, s := range ss.all {
		for _, err := range s.addrs {
			if !s.saved && errors.Is(err, ErrForeign) {
				return err
			}
		}
	}
	return nil
}

// record notes how a join of addr went.
func (ss *seeds) record(addr netip.AddrPort, err error) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	for _, s := range ss.all {
		if _, ok := s.addrs[addr]; ok {
			s.addrs[addr] = err
		}
	}
}

func (ss *seeds) problem() string {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	var lines []string
	for _, s := range ss.all {
		if s.lookupErr != nil {
			lines = append(lines, fmt.Sprintf("%s: %v", s.text, s.lookupErr))
		}
		for addr, err := range s.addrs {
			if err != nil {
				lines = append(lines, fmt.Sprintf("%s: %v", nodeAddr(addr), err))
			}
		}
	}
	slices.Sort(lines)
	lines = slices.Compact(lines)
	if more := len(lines) - maxProblemsShown; more > 0 {
		lines = append(lines[:maxProblemsShown], fmt.Sprintf("and %d more", more))
	}
	return strings.Join(lines, "; ")
}
