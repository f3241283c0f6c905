package replication

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/ringlimit/ringlimit/replication/link"
	"github.com/ringlimit/ringlimit/ring/gossip"
)

// A cluster has a random id, and a link comes up only between nodes with the same. A node on an empty folder makes one
// up. When two ids meet, the node whose id is less firm takes the other's, and they link again.
const (
	fresh = iota // no node has run under it
	inUse        // nodes run under it, but none of them has restarted; groups that formed apart may still unite
	kept         // it came from a folder, or has been in use for disk.ForgetAfter; it is never given up
)

var errOtherID = errors.New("the two nodes have yet to agree on the cluster's id")

func loadIdentity(saved string) link.Identity {
	if saved == "" {
		return link.Identity{ID: rand.Text()}
	}
	return link.Identity{ID: saved, Firmness: kept}
}

// greeting is this node's Hello as of now.
func (c *Cluster) greeting() link.Hello {
	hello := c.hello
	c.mu.Lock()
	defer c.mu.Unlock()
	hello.Cluster = c.identity
	for name, member := range c.members.All() {
		hello.Knows = append(hello.Knows, name)
		if member.Gone {
			hello.Gone = append(hello.Gone, name)
		}
	}
	return hello
}

// firmUp needs c.mu, as does agree.
func (c *Cluster) firmUp(firmness int) {
	c.identity.Firmness = max(c.identity.Firmness, firmness)
	if c.identity.Firmness > fresh {
		c.members.SetCluster(c.identity.ID)
	}
	if c.identity.Firmness == kept {
		c.gossip.SetCluster(c.identity.ID)
	}
}

// agree returns nil if both ends of a link gave the id that this node still has.
func (c *Cluster) agree(l *link.Link) error {
	mine, theirs := c.identity, l.Peer.Cluster
	switch {
	case mine.ID != l.Self.Cluster.ID:
		return errOtherID
	case mine.ID == theirs.ID:
		c.firmUp(theirs.Firmness)
		return nil
	case c.isForeign(l.Peer):
		return c.refusalOf(l.Peer)
	}
	if cmp.Or(cmp.Compare(theirs.Firmness, mine.Firmness), cmp.Compare(theirs.ID, mine.ID)) > 0 {
		c.identity = theirs
		c.firmUp(theirs.Firmness)
		for _, peer := range c.peers {
			peer.link.Close(errOtherID) // they take the id as they link again
		}
	}
	return errOtherID
}

// isForeign reports whether neither node may take the other's id. It needs c.mu, as does refusalOf.
func (c *Cluster) isForeign(peer link.Hello) bool {
	mine, theirs := c.identity, peer.Cluster
	if mine.ID == theirs.ID || min(mine.Firmness, theirs.Firmness) == fresh || max(mine.Firmness, theirs.Firmness) < kept {
		return false
	}
	return mine.Firmness == kept || !c.expects(peer)
}

func (c *Cluster) refusalOf(peer link.Hello) error {
	return &link.Refusal{Peer: peer, Why: fmt.Errorf(
		"%w: its id is %s, and this node's %s. To move a node to another cluster, empty its --dir",
		gossip.ErrForeign, peer.Cluster.ID, c.identity.ID)}
}

// expects reports whether a peer's cluster is the one that this node was meant for, though it has started without it.
func (c *Cluster) expects(peer link.Hello) bool {
	_, known := c.members.All()[peer.Name]
	return known || slices.Contains(peer.Knows, c.Name) || c.gossip.IsSeed(peer.Name)
}
