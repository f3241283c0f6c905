package replication

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ringlimit/ringlimit/replication/link"
	"github.com/ringlimit/ringlimit/ring/gossip"
)

// visitorLogPause spaces the lines about nodes of other clusters, which try again for as long as they run.
const visitorLogPause = 10 * time.Second

// vet greets the node at an address before gossip joins it, as the address may have passed to another cluster.
func (c *Cluster) vet(ctx context.Context, addr string, isSeed bool) error {
	l, err := c.dial(ctx, gossip.Member{Addr: addr})
	if err == nil {
		l.Close(errOtherBoot)
		return c.mayJoin(l.Peer, isSeed)
	}
	if refusal, ok := errors.AsType[*link.Refusal](err); ok {
		return c.mayJoin(refusal.Peer, isSeed)
	}
	if isSeed {
		return nil // gossip finds out what is wrong
	}
	return err
}

// mayJoin leaves out a node that may yet be meant for this cluster, but that this one has no reason to expect.
// If it is, its own seeds bring it here.
func (c *Cluster) mayJoin(peer link.Hello, isSeed bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	mine, theirs := c.identity, peer.Cluster
	saved, named := c.members.All()[peer.Name]
	wasMember := named && (saved.Addr == peer.Addr || mine.Firmness == fresh) // a folder from before ids has only names
	switch {
	case mine.ID == theirs.ID:
		return nil
	case mine.Firmness == kept && theirs.Firmness == kept:
		return c.refusalOf(peer)
	case wasMember:
		return nil
	case !isSeed:
		return fmt.Errorf("the node %s has a former member's address, and perhaps %w", peer.Name, gossip.ErrForeign)
	case mine.Firmness == kept && theirs.Firmness == inUse:
		return c.refusalOf(peer)
	}
	return nil
}

// noteVisitor logs a node of another cluster that has come to vet this one.
func (c *Cluster) noteVisitor(peer link.Hello) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isForeign(peer) {
		c.visitorLog.Do(func() { c.Log.Warn("refused a peer", "peer", peer.Name, "addr", peer.Addr, "why", c.refusalOf(peer)) })
	}
}
