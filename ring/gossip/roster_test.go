package gossip

import (
	"net/netip"
	"slices"
	"testing"
)

func testBoot(name string, age uint64, port uint16) boot {
	b, _ := newBoot(Member{Name: name, Boot: age}, netip.AddrPortFrom(netip.IPv6Loopback(), port))
	b.StartedNs = int64(age)
	return b
}

func TestRosterShowsOneBootOfAName(t *testing.T) {
	r := newRoster(testBoot("self", 5, 1), make(signal, 1))
	first, moved, inPlace := testBoot("a", 1, 2), testBoot("a", 2, 3), testBoot("a", 3, 3)
	for _, step := range []struct {
		why  string
		do   func()
		want []Member
	}{
		{"an earlier boot of this node is no member", func() { r.add(testBoot("self", 4, 9)) }, nil},
		{"nor is what ran at this address", func() { r.add(testBoot("renamed", 4, 1)) }, nil},
		{"a new name shows at once", func() { r.add(first) }, []Member{first.Member}},
		{"a later boot displaces nobody", func() { r.add(moved) }, []Member{first.Member}},
		{"until the earlier is silent", func() { r.setSilent(first.id, true) }, []Member{moved.Member}},
		{"a restart in place needs no ping", func() { r.add(inPlace) }, []Member{inPlace.Member}},
		{"replaced boots do not come back", func() { r.remove(inPlace.id) }, nil},
		{"unless they answer", func() { r.setSilent(first.id, false) }, []Member{first.Member}},
	} {
		if step.do(); !slices.Equal(r.members(), step.want) {
			t.Fatalf("%s: members = %v, want %v", step.why, r.members(), step.want)
		}
	}
}

func TestLostPeersAreBounded(t *testing.T) {
	r := newRoster(testBoot("self", 1, 1), make(signal, 1))
	for i := range uint16(2 * maxLost) {
		b := testBoot("a", uint64(i), 2+i)
		r.add(b)
		r.remove(b.id)
	}
	if _, lost := r.addrs(); len(lost) != maxLost {
		t.Errorf("%d lost peers are kept, want %d", len(lost), maxLost)
	}
}
