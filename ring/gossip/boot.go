package gossip

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/netip"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/hashicorp/memberlist"
)

// boot is a node of memberlist. Its exported fields travel as JSON in the node's
// metadata, so a release may add fields, but not rename them.
type boot struct {
	Member
	StartedNs int64  // by its own wall clock; only compared between boots with one name or address
	Cluster   uint64 `json:",omitempty"` // a hash of its cluster's id, or 0 while that may change

	id         string // its name in memberlist
	gossipAddr netip.AddrPort
}

func newBoot(m Member, gossipAddr netip.AddrPort) (boot, error) {
	b := boot{Member: m, StartedNs: time.Now().UnixNano(), id: fmt.Sprintf("%s#%x", m.Name, m.Boot), gossipAddr: gossipAddr}
	if m.Name == "" || !utf8.ValidString(m.Name) || !utf8.ValidString(m.Zone) {
		return b, errors.New("--name must not be empty, and it and --zone must be UTF-8")
	}
	if over := len(b.meta(math.MaxUint64)) - memberlist.MetaMaxSize; over > 0 {
		return b, fmt.Errorf("--name, --zone and --advertise are together %d bytes too long", over)
	}
	return b, nil
}

func (b boot) meta(cluster uint64) []byte {
	b.Cluster = cluster
	meta, _ := json.Marshal(b) // strings and integers always encode
	return meta
}

// parseBoot copies what it needs from n, which memberlist goes on changing.
func parseBoot(n *memberlist.Node) (b boot, err error) {
	if err := json.Unmarshal(n.Meta, &b); err != nil {
		return b, err
	}
	ip, ok := netip.AddrFromSlice(n.Addr)
	if !ok || b.Name == "" {
		return b, errors.New("no name or address")
	}
	b.id, b.gossipAddr = n.Name, netip.AddrPortFrom(ip.Unmap(), n.Port)
	_, err = parseEndpoint(b.Addr)
	return b, err
}

func byAge(a, b boot) int {
	return cmp.Or(cmp.Compare(a.StartedNs, b.StartedNs), cmp.Compare(a.id, b.id))
}

// checkBoots pings doubtful boots for as long as there are any.
func (g *Gossip) checkBoots(ctx context.Context) {
	for pause := time.Hour; wait(ctx, pause, g.roster.doubt); {
		pause = time.Hour
		var pings sync.WaitGroup
		for _, b := range g.roster.doubtful() {
			pause = pingTimeout
			pings.Go(func() { g.check(b) })
		}
		pings.Wait()
	}
}

// check pings b. Memberlist answers only a ping that has its own id, so a later
// boot at the same address does not answer for b.
func (g *Gossip) check(b boot) {
	_, err := g.list.Ping(b.id, net.UDPAddrFromAddrPort(b.gossipAddr))
	g.roster.setSilent(b.id, err != nil)
	if err == nil && g.precedesSelf(b) && g.roster.resign() {
		g.conflict <- fmt.Errorf("the running node at %s is already named %q: give each node a --name of its own", b.Addr, b.Name)
	}
}

// precedesSelf reports whether b would, if alive, have the right to this node's name.
func (g *Gossip) precedesSelf(b boot) bool {
	self := g.roster.self
	return b.Name == self.Name && b.gossipAddr != self.gossipAddr && byAge(b, self) < 0
}

// delegate receives memberlist's callbacks. Those about one node run under its
// lock, so they must not block or call it.
type delegate struct{ *Gossip }

func (d delegate) NotifyJoin(n *memberlist.Node) {
	b, err := parseBoot(n)
	if err != nil {
		d.log.limited(slog.LevelWarn, "ignoring a gossip member that is not a ringlimit node", n.Address()+": "+err.Error())
		return
	}
	d.roster.add(b)
}

func (d delegate) NotifyUpdate(n *memberlist.Node) { d.NotifyJoin(n) }
func (d delegate) NotifyLeave(n *memberlist.Node)  { d.roster.remove(n.Name) }

// NotifyMerge sees a cluster just before this node joins it. Checking the name
// here means that a node with a name in use is never shown a member to talk to.
func (d delegate) NotifyMerge(nodes []*memberlist.Node) error {
	<-d.created
	var pings sync.WaitGroup
	for _, n := range nodes {
		live := n.State == memberlist.StateAlive || n.State == memberlist.StateSuspect
		if b, err := parseBoot(n); err == nil && live && !d.isForeign(b) && d.precedesSelf(b) {
			pings.Go(func() { d.check(b) })
		}
	}
	pings.Wait()
	return nil
}

func (d delegate) NodeMeta(int) []byte { return d.roster.self.meta(d.cluster.Load()) }

// Gossip carries nothing but membership.
func (delegate) NotifyMsg([]byte)                {}
func (delegate) GetBroadcasts(int, int) [][]byte { return nil }
func (delegate) LocalState(bool) []byte          { return nil }
func (delegate) MergeRemoteState([]byte, bool)   {}
