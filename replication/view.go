package replication

import (
	"cmp"
	"slices"
	"time"

	"github.com/ringlimit/ringlimit/replication/custody"
	"github.com/ringlimit/ringlimit/replication/disk"
	"github.com/ringlimit/ringlimit/replication/forward"
)

// A View is the cluster as this node saw it at one moment. It is never changed.
type View struct {
	Phase custody.Phase
	Peers []*Peer // those linked and heard from, by name
	// Changed is closed when there is a newer View.
	Changed chan struct{}
	// LastDeparture is when a peer last went out of sight, whether it left or was lost.
	LastDeparture time.Time

	phases map[*Peer]custody.Phase
	routes []route
	lost   []Loss
}

type route struct {
	peer   *Peer // nil for this node, or for nobody
	direct bool
}

// View returns the latest View.
func (c *Cluster) View() *View { return c.view.Load() }

// Loading reports whether the node has yet to join its cluster.
func (c *Cluster) Loading() bool { return c.View().Phase < custody.Active }

// PhaseOf is the phase of one of the view's peers.
func (v *View) PhaseOf(peer *Peer) custody.Phase { return v.phases[peer] }

// Route is the peer to which a partition's calls go, or nil if they stay here. direct says that it is the primary, not a relay.
func (v *View) Route(partition int) (peer *Peer, direct bool) {
	return v.routes[partition].peer, v.routes[partition].direct
}

// publish makes a new View, in which the members that are forgotten are no longer lost.
func (c *Cluster) publish(forgotten ...string) {
	c.revision = c.machine.Revision()
	v := &View{Phase: c.machine.Phase(), Changed: make(chan struct{}), phases: map[*Peer]custody.Phase{}}
	for boot, peer := range c.peers {
		if phase, heard := c.machine.PeerPhase(boot); heard {
			v.Peers, v.phases[peer] = append(v.Peers, peer), phase
		}
	}
	slices.SortFunc(v.Peers, func(a, b *Peer) int { return cmp.Compare(a.Name, b.Name) })
	if before := c.View(); before != nil {
		v.noteLosses(before)
	} else {
		v.lost = c.savedLosses()
	}
	v.lost = slices.DeleteFunc(v.lost, func(l Loss) bool { return slices.Contains(forgotten, l.Name) })
	c.machine.SetLost(v.lostNames())
	v.routes = make([]route, c.Table.Shards())
	boots := make([]forward.Boot, len(v.routes))
	for i := range v.routes {
		r := c.machine.Route(i)
		v.routes[i], boots[i] = route{c.peers[r.To], r.Direct}, forward.Boot(r.To)
	}
	c.forwarding.SetRoutes(boots)
	if old := c.view.Swap(v); old != nil {
		close(old.Changed)
	}
}

// Status describes this node's part in the cluster.
type Status struct {
	custody.Status
	Disk      disk.Status
	Ready     bool
	Forwarded uint64 // calls sent to a peer, counting each try
	Failed    uint64 // calls that found nobody to decide them, or whose outcome is unknown
	Uncopied  uint64 // times that replies waited for a copy, and went with neither that nor the log
	Repeated  uint64 // calls that a peer sent again, and that got the reply kept from the first time
}

// Status describes the node now.
func (c *Cluster) Status() (s Status) {
	c.step(func(now time.Duration) { s.Status = c.machine.Status(now) })
	if len(c.View().Peers) == 0 && len(c.members.All()) == 0 {
		s.Short = 0 // a node that has no fellows is not short of copies
	}
	calls := c.forwarding.Counters()
	s.Ready, s.Forwarded, s.Failed, s.Repeated = c.Ready(), calls.Sent, calls.Failed, calls.Repeated
	s.Disk, s.Uncopied = c.counts.Status(), c.uncopied.Load()
	return s
}
