package replication

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/ringlimit/ringlimit/replication/custody"
	"github.com/ringlimit/ringlimit/replication/disk"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// A Loss is a member that went out of sight without handing everything on.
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

// noteLosses carries the losses on from the view before. A member under a new name replaces one lost in its zone,
// unless this node is still starting: the lost one may have the only copy.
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
		if at < 0 && peer.newName && v.Phase >= custody.Active && v.phases[peer] < custody.Active {
			at = slices.IndexFunc(v.lost, func(l Loss) bool { return l.Zone == peer.Zone })
		}
		if at >= 0 {
			v.lost = slices.Delete(v.lost, at, at+1)
		}
	}
	for _, peer := range before.Peers {
		if !peer.spent && !v.has(peer.Name) {
			v.lost = append(v.lost, Loss{peer.Name, peer.Zone, peer.ClientAddr, time.Now(), false})
		}
	}
}

func (v *View) has(name string) bool {
	return slices.ContainsFunc(v.Peers, func(p *Peer) bool { return p.Name == name })
}

func (v *View) lostNames() (names []string) {
	for _, loss := range v.Lost() {
		names = append(names, loss.Name)
	}
	return names
}

const forgetTopic = "forget"

// Forget tells every node in sight that a member is gone for good, with whatever only it held.
// It reports whether any of them was missing that member.
func (c *Cluster) Forget(name string) (wasMissed bool, err error) {
	if wasMissed, err = c.forget(name); err != nil {
		return false, err
	}
	for _, answer := range c.AskAll(forgetTopic, []byte(name)) {
		if answer.Err != nil {
			return false, fmt.Errorf("%s has not forgotten it: %w", answer.Peer.Name, answer.Err)
		}
		fields := wire.NewReader(answer.Body)
		wasMissed = wasMissed || fields.Bool()
	}
	return wasMissed, nil
}

func (c *Cluster) answerForget(_ *Peer, name []byte) ([]byte, error) {
	wasMissed, err := c.forget(string(name))
	return wire.AppendBool(nil, wasMissed), err
}

func (c *Cluster) forget(name string) (wasMissed bool, err error) {
	c.step(func(time.Duration) {
		if name == c.Name || c.View().has(name) {
			err = fmt.Errorf("the member %q is running", name)
			return
		}
		wasMissed = c.machine.Forget(name) || slices.Contains(c.View().lostNames(), name)
		c.members.Forget(name)
		c.publish(name)
	})
	return wasMissed, err
}
