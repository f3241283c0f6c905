package replication

import (
	"errors"
	"maps"
	"slices"

	"github.com/ringlimit/ringlimit/replication/link"
	"github.com/ringlimit/ringlimit/ring/gossip"
)

// refusals says why running members cannot be linked to, by boot.
type refusals map[uint64]error

// noteRefusal logs, once, a member that speaks another protocol or belongs to another cluster.
// It reports whether err is of that kind.
func (c *Cluster) noteRefusal(err error) bool {
	refusal, ok := errors.AsType[*link.Refusal](err)
	if !ok {
		return false
	}
	peer := refusal.Peer
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.refusals[peer.Boot] == nil {
		c.Log.Error("refused a peer", "peer", peer.Name, "addr", peer.Addr, "why", err)
	}
	c.refusals[peer.Boot] = err
	return true
}

func (r refusals) keepOnly(running []gossip.Member) {
	maps.DeleteFunc(r, func(boot uint64, _ error) bool {
		return !slices.ContainsFunc(running, func(m gossip.Member) bool { return m.Boot == boot })
	})
}

// blocking returns why a starting node must not go on, as it would hand out quota beside nodes that it cannot link to.
// A node of another cluster holds it back only while it has found no peer of its own.
func (r refusals) blocking(hasPeers bool) error {
	for _, err := range r {
		if !hasPeers || !errors.Is(err, gossip.ErrForeign) {
			return err
		}
	}
	return nil
}
