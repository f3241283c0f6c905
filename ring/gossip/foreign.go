package gossip

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/hashicorp/memberlist"
)

// Clusters may share a secret, and an address may pass from one to another. One exchange of gossip would make their
// members one list for good, in which nodes of one name displace each other. Two things keep them apart: an address is
// vetted before it is joined, and news of a node that names another cluster is ignored.

// ErrForeign is in the error for a node of another cluster.
var ErrForeign = errors.New("belongs to another cluster")

// A Vet says why the node at a host:port must not be joined, or returns nil. isSeed is false if the address is only
// where a member once was.
type Vet func(ctx context.Context, addr string, isSeed bool) error

func (g *Gossip) vetAndJoin(ctx context.Context, addr netip.AddrPort) error {
	if err := g.guard.permit(addr.String()); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, maxDialTime)
	defer cancel()
	err := g.vet(ctx, nodeAddr(addr), g.seeds.isGiven(addr))
	if errors.Is(err, ErrForeign) {
		g.log.limited(slog.LevelWarn, "not joining a node", nodeAddr(addr)+": "+err.Error())
	}
	if err != nil {
		return err
	}
	return g.join(addr)
}

// ForeignSeed returns the error of a seed at which a node of another cluster answered the last time, or nil.
func (g *Gossip) ForeignSeed() error { return g.seeds.foreign() }

// SetCluster gives the id of the cluster to which this node has come to belong for good. It does not block.
func (g *Gossip) SetCluster(id string) {
	if hash := hashCluster(id); g.cluster.Swap(hash) != hash {
		g.newCluster.raise()
	}
}

func hashCluster(id string) uint64 {
	if id == "" {
		return 0
	}
	return xxhash.Sum64String(id)
}

func (g *Gossip) announceCluster(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-g.newCluster:
			_ = g.list.UpdateNode(time.Nanosecond) // the news goes out whether or not this waits for it
		}
	}
}

// NotifyAlive covers the seconds after a crash in which memberlist still talks to the dead node's address.
func (d delegate) NotifyAlive(n *memberlist.Node) error {
	b, _ := parseBoot(n) // NotifyJoin complains
	if d.isForeign(b) {
		return ErrForeign
	}
	return nil
}

func (g *Gossip) isForeign(b boot) bool {
	own := g.cluster.Load()
	return own != 0 && b.Cluster != 0 && b.Cluster != own
}
