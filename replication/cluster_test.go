package replication_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/node"
	"github.com/ringlimit/ringlimit/node/nodetest"
	"github.com/ringlimit/ringlimit/replication"
	"github.com/ringlimit/ringlimit/replication/forward"
	"github.com/ringlimit/ringlimit/replication/link"
	"github.com/ringlimit/ringlimit/ring"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// openLink dials a node as a peer would. The node's boot and cluster are learned from the greeting of a first try.
func openLink(t *testing.T, n *node.Node, secrets []string) (l *link.Link, err error) {
	config, err := link.Secure(secrets)
	if err != nil {
		t.Fatal(err)
	}
	addr, hello := netip.MustParseAddrPort(n.Cluster.Addr), link.Hello{Name: "mock", Boot: rand.Uint64() | 1}
	for range 2 {
		conn, err := net.Dial("tcp", netip.AddrPortFrom(addr.Addr(), addr.Port()+replication.PortOffset).String())
		if err != nil {
			t.Fatal(err)
		}
		if l, err = link.Open(t.Context(), conn, config, true, hello, link.Timing{Heartbeat: 50 * time.Millisecond, Timeout: 10 * time.Second}); err != nil {
			return nil, err
		}
		if hello.Seeks == 0 {
			hello.Seeks, hello.Cluster = l.Peer.Boot, l.Peer.Cluster
			l.Close(net.ErrClosed)
		}
	}
	t.Cleanup(func() { l.Close(net.ErrClosed) })
	return l, nil
}

// A peer that stayed on after its link had gone would keep its name from the next boot.
func TestPeerThatDiesRightAfterTheHandshakeLeavesNoGhost(t *testing.T) {
	n, _ := nodetest.Start(t)
	takenUp := func() bool {
		l, err := openLink(t, n, nil)
		if err == nil {
			_, _, err = l.Read() // a node starts with its claims
			l.Close(net.ErrClosed)
		}
		return err == nil
	}
	for range 30 {
		l, err := openLink(t, n, nil)
		if err != nil {
			t.Fatal(err)
		}
		l.Close(net.ErrClosed)
	}
	nodetest.Await(t, "a new boot with that name to be linked", takenUp)
	nodetest.Await(t, "the node to settle", func() bool { return n.Cluster.Status().Settled })
}

func TestLinkNeedsTheSecret(t *testing.T) {
	n, _ := nodetest.Start(t)
	for _, secrets := range [][]string{{"other"}, {"other", ""}} { // refused by this end, and by that
		if _, err := openLink(t, n, secrets); !errors.Is(err, link.ErrWrongSecret) {
			t.Errorf("%q: %v", secrets, err)
		}
	}
	if _, err := openLink(t, n, []string{"", "other"}); err != nil {
		t.Errorf("with the right secret first: %v", err)
	}
}

func TestMalformedMessageClosesThatLinkOnly(t *testing.T) {
	first, _ := nodetest.Start(t)
	second, _ := nodetest.Start(t, first.Cluster.Addr)
	realPeer := second.Cluster.View().Peers[0]
	for kind := range byte(4) {
		l, err := openLink(t, first, nil)
		if err != nil {
			t.Fatal(err)
		}
		l.Send(link.FirstKind+kind, bytes.Repeat([]byte{0xff}, 11)) // a number that overflows
		for err == nil {
			_, _, err = l.Read()
		}
		if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
			t.Errorf("kind %d: the link stayed open", kind)
		}
	}
	if _, err := second.Cluster.Ask(t.Context(), realPeer, "overview", []byte("{}")); err != nil {
		t.Errorf("the real link: %v", err)
	}
}

// A shard that stays locked stands for any call that does not end.
func TestStuckPartitionTimesOutItsCallsAndHoldsUpNoOther(t *testing.T) {
	nodes := nodetest.StartCluster(t, 2)
	entry, owner := nodes[0], nodes[1]
	var users []string
	var partitions []int
	for i := 0; len(users) < 2; i++ {
		user := "user" + strconv.Itoa(i)
		partition := ring.PartitionOf(ring.Slot([]byte(user)))
		if owner.Cluster.Decides(partition, owner.Clock.NowMs()) && !slices.Contains(partitions, partition) {
			users, partitions = append(users, user), append(partitions, partition)
		}
	}
	call := func(n *node.Node, user string) string { return nodetest.Call(n, "RATELIMIT "+user+" s LIMIT 5 1h") }

	call(owner, users[0]) // so that it has a write to send
	stuck := owner.Table.Shard(partitions[0])
	stuck.Lock(owner.Clock.NowMs())
	defer stuck.Unlock()
	reply := make(chan string, 1)
	go func() { reply <- call(entry, users[0]) }()

	if got := call(entry, users[1]); !strings.HasPrefix(got, "[1 5 4 ") {
		t.Errorf("another partition answers %s", got)
	}
	nodetest.Await(t, "the other partition's copy has its hit", func() bool { return entry.Table.Shard(partitions[1]).Keys() == 1 })
	select {
	case got := <-reply:
		if !strings.Contains(got, "may or may not have run") {
			t.Errorf("the stuck partition answers %s", got)
		}
	case <-time.After(2 * forward.Timeout):
		t.Error("the call never ends")
	}
}

func TestFrameOfALaterReleaseIsSkipped(t *testing.T) {
	n, _ := nodetest.Start(t)
	l, err := openLink(t, n, nil)
	if err != nil {
		t.Fatal(err)
	}
	const kindAsk, kindReply = link.FirstKind + 2, link.FirstKind + 3
	l.Send(200, []byte("a new kind"))
	l.Send(kindAsk, append(wire.AppendBytes(wire.Append(nil, 1), "overview"), `{"a new field": 1}`...))
	var reply []byte
	for kind := byte(0); kind != kindReply && err == nil; {
		kind, reply, err = l.Read()
	}
	if !bytes.Contains(reply, []byte(n.Cluster.Name)) {
		t.Errorf("the question after it got %q, %v", reply, err)
	}
}
