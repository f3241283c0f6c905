package replication

import (
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/ringlimit/ringlimit/replication/custody"
	"github.com/ringlimit/ringlimit/replication/disk"
)

// clockJumpMs is how far a peer's wall clock may move against this node's between two links, as in a slow greeting.
const clockJumpMs = 2000

// awaited names the saved members that may hold counts.
func (c *Cluster) awaited() (names []string) {
	for name, m := range c.members.All() {
		if !m.Drained {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// savedSeeds are the saved members' addresses. Without a secret only those on loopback may be contacted.
func (c *Cluster) savedSeeds() (seeds []string) {
	for _, m := range c.members.All() {
		host, _, err := net.SplitHostPort(m.Addr)
		if ip, _ := netip.ParseAddr(host); err == nil && (len(c.Secrets) > 0 || ip.IsLoopback() || host == "localhost") {
			seeds = append(seeds, m.Addr)
		}
	}
	return seeds
}

// remember notes a peer before the machine hears of it. If its wall clock has jumped ahead of ours, it may have
// restarted meanwhile, taken too much time to have passed, and dropped counts that this node still has.
func (c *Cluster) remember(peer *Peer) {
	now := disk.Member{Addr: peer.Addr, Zone: peer.Zone, ClientAddr: peer.ClientAddr, AheadMs: peer.link.AheadMs}
	before := c.members.Linked(peer.Name, now)
	peer.newName = before == disk.Member{}
	if jumpMs := now.AheadMs - before.AheadMs; jumpMs > clockJumpMs {
		c.Log.Warn("a peer's wall clock has moved ahead of this node's; their counts will be merged",
			"peer", peer.Name, "by", (time.Duration(jumpMs) * time.Millisecond).Round(time.Second).String())
		c.machine.Diverge()
	}
}

// keepMembers has the folder name every peer as soon as it is linked.
func (c *Cluster) keepMembers() {
	started, failing := c.Clock.Now(), false
	for last := started; c.ctx.Err() == nil; {
		view, now := c.ageMembers(last)
		last = now
		if view.Phase >= custody.Active && now-started > disk.ForgetAfter {
			c.step(func(time.Duration) { c.firmUp(kept) })
		}
		err := c.members.Save()
		if err != nil && !failing {
			c.Log.Error("cannot save the members", "error", err)
		}
		failing = err != nil
		select {
		case <-c.ctx.Done():
		case <-view.Changed:
			time.Sleep(pollInterval)
		case <-time.After(time.Second):
		}
	}
}

func (c *Cluster) ageMembers(since time.Duration) (view *View, now time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	view, now = c.View(), c.Clock.Now()
	if c.ctx.Err() != nil { // links are closing because this node is
		return view, now
	}
	linked, lost := map[string]bool{}, map[string]bool{}
	for _, peer := range c.peers {
		linked[peer.Name] = true
	}
	for _, loss := range view.Lost() {
		lost[loss.Name] = true
	}
	c.members.Age(now-since, linked, lost)
	return view, now
}
