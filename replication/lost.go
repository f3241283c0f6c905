package replication

import (
	"cmp"
	"slices"
	"time"

	"github.com/ringlimit/ringlimit/replication/custody"
	"github.com/ringlimit/ringlimit/replication/disk"
)

// A Loss is an active member that went out of sight without leaving.
type Loss struct {
	Name, Zone, ClientAddr string
	At                     time.Time
	saved                  bool // it is known only from the folder
}

// Lost lists the members lost in the last disk.ForgetAfter, oldest first, unless they are back or have been replaced.
func (v *View) Lost() []Loss {
	return slices.DeleteFunc(slices.Clone(v.lost), func(l Loss) bool { return time.Since(l.At) > disk.ForgetAfter })
}

// savedLosses are the members of the last run that had not left. Each counts as lost until it is linked again.
func (c *Cluster) savedLosses() (lost []Loss) {
	for name, m := range c.members.All() {
		if !m.Gone {
			lost = append(lost, Loss{name, m.Zone, cmp.Or(m.ClientAddr, m.Addr), time.Now(), true})
		}
	}
	return lost
}

// noteLosses carries the losses on from the view before. A member under a new name replaces one lost in its zone.
func (v *View) noteLosses(before *View) {
	v.lost, v.LastDeparture = before.Lost(), before.LastDeparture
	if slices.ContainsFunc(before.Peers, func(peer *Peer) bool { return !v.has(peer.Name) }) {
		v.LastDeparture = time.Now()
	}
	for _, peer := range v.Peers {
		if before.has(peer.Name) {
			continue
		}
		// A member may have left while this node was stopped.
		v.lost = slices.DeleteFunc(v.lost, func(l Loss) bool { return l.saved && slices.Contains(peer.Gone, l.Name) })
		at := slices.IndexFunc(v.lost, func(l Loss) bool { return l.Name == peer.Name })
		if at < 0 && peer.newName && v.phases[peer] < custody.Active {
			at = slices.IndexFunc(v.lost, func(l Loss) bool { return l.Zone == peer.Zone })
		}
		if at >= 0 {
			v.lost = slices.Delete(v.lost, at, at+1)
		}
	}
	for _, peer := range before.Peers {
		if before.phases[peer] == custody.Active && !v.has(peer.Name) {
			v.lost = append(v.lost, Loss{peer.Name, peer.Zone, peer.ClientAddr, time.Now(), false})
		}
	}
}

func (v *View) has(name string) bool {
	return slices.ContainsFunc(v.Peers, func(p *Peer) bool { return p.Name == name })
}
