package gossip

import (
	"net/netip"
	"strings"
	"testing"
)

// A direct exchange stands for one with a crashed member's address, in the moment before that is given up.
func TestExchangeWithAnotherClusterBringsInNoneOfItsMembers(t *testing.T) {
	c := newCluster(t)
	ours, theirs := c.form(2), c.form(2)
	for id, nodes := range map[string][]testNode{"ours": ours, "theirs": theirs} {
		for _, n := range nodes {
			n.SetCluster(id)
		}
		c.eventually("all know the id", func() bool { return nodes[0].knowsAllAs(id) && nodes[1].knowsAllAs(id) })
	}
	if _, err := ours[0].list.Join([]string{theirs[0].roster.self.gossipAddr.String()}); err != nil {
		t.Fatal(err)
	}
	c.eventually("the other end has had the exchange", func() bool {
		return strings.Contains(theirs[0].logged.String(), ErrForeign.Error()) || theirs[0].list.NumMembers() > 2
	})
	if ours[0].list.NumMembers() != 2 || theirs[0].list.NumMembers() != 2 {
		t.Error("the clusters have met")
	}
	c.agree("ours is as before", ours...)
	c.agree("theirs is as before", theirs...)
}

func (n testNode) knowsAllAs(id string) bool {
	n.roster.mu.Lock()
	defer n.roster.mu.Unlock()
	for _, b := range n.roster.boots {
		if b.Cluster != hashCluster(id) {
			return false
		}
	}
	return true
}

func TestOnlyASeedThatWasGivenHoldsANodeBack(t *testing.T) {
	const given, saved = "127.0.0.1:1", "127.0.0.1:2"
	ss, err := newSeeds(Config{Seeds: []string{given}, Saved: []string{saved}}, location{}, nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, addr := range []netip.AddrPort{ss.addrs()[1], ss.addrs()[0]} {
		ss.record(addr, ErrForeign)
		if want := nodeAddr(addr) == given; ss.isGiven(addr) != want || (ss.foreign() != nil) != want {
			t.Errorf("%s: given %v, %v", nodeAddr(addr), ss.isGiven(addr), ss.foreign())
		}
	}
}
