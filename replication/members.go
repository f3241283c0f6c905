package replication

import (
	"encoding/json"
	"io"
	"maps"
	"net"
	"net/netip"
	"slices"
	"time"
)

const (
	membersFile   = "members.json"
	membersFormat = 1
	// forgetAfter is how long a running node remembers a member that it no longer sees.
	forgetAfter = time.Hour
)

type savedMember struct {
	Addr   string `json:"addr"`
	absent time.Duration
}

type savedMembers struct {
	Format  int                    `json:"format"`
	Members map[string]savedMember `json:"members"`
}

func (s *store) names() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.members))
}

// seeds are the saved members' addresses. Without a secret only those on loopback may be contacted.
func (s *store) seeds(beyondLoopback bool) (seeds []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range s.members {
		host, _, err := net.SplitHostPort(m.Addr)
		if ip, _ := netip.ParseAddr(host); err == nil && (beyondLoopback || ip.IsLoopback() || host == "localhost") {
			seeds = append(seeds, m.Addr)
		}
	}
	return seeds
}

// remember notes the peers in sight, and that the others have been absent for a while longer.
func (s *store) remember(peers []*Peer, elapsed time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, m := range s.members {
		m.absent += elapsed
		if s.members[name] = m; m.absent > forgetAfter {
			delete(s.members, name)
			s.unsaved = true
		}
	}
	for _, p := range peers {
		s.unsaved = s.unsaved || s.members[p.Name].Addr != p.Addr
		s.members[p.Name] = savedMember{Addr: p.Addr}
	}
}

// keepMembers has the folder name every peer as soon as it is linked.
func (c *Cluster) keepMembers() {
	for last := c.Clock.Now(); c.ctx.Err() == nil; {
		view, now := c.View(), c.Clock.Now()
		c.store.remember(view.Peers, now-last)
		c.saveMembers()
		last = now
		select {
		case <-c.ctx.Done():
		case <-view.Changed:
			time.Sleep(pollInterval)
		case <-time.After(time.Minute):
		}
	}
}

func (c *Cluster) saveMembers() {
	s := c.store
	s.mu.Lock()
	unsaved, saved := s.unsaved, savedMembers{membersFormat, maps.Clone(s.members)}
	s.unsaved = false
	s.mu.Unlock()
	if !unsaved {
		return
	}
	if err := s.replace(membersFile, func(w io.Writer) error { return json.NewEncoder(w).Encode(saved) }); err != nil {
		c.Log.Error("cannot save the members", "error", err)
		s.mu.Lock()
		s.unsaved = true
		s.mu.Unlock()
	}
}
