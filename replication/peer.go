package replication

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringlimit/ringlimit/replication/custody"
	"github.com/ringlimit/ringlimit/replication/forward"
	"github.com/ringlimit/ringlimit/replication/link"
	"github.com/ringlimit/ringlimit/ring/gossip"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// The kinds of frame on a peer link.
const (
	kindCustody = link.FirstKind + iota
	kindCalls
	kindAsk
	kindReply
)

const (
	// redialPause is short enough that a link which was merely reset is back before anyone takes over.
	redialPause    = 40 * time.Millisecond
	maxRedialPause = 250 * time.Millisecond
	// redialFor is how long a lost peer is dialed even though gossip has given it up.
	redialFor = 10 * time.Second
	// maxHandshakes bounds the connections that have yet to prove the secret.
	maxHandshakes = 128
)

var (
	errOtherBoot = errors.New("another boot answers at that address")
	errFrozen    = errors.New("this node was frozen")
	timing       = link.Timing{Heartbeat: custody.HeartbeatInterval, Timeout: custody.PeerTimeout}
)

// A Peer is another node, for as long as one link to it lasts.
type Peer struct {
	link.Hello
	newName bool // no saved member had it
	link    *link.Link
	calls   *forward.Link
	serving chan struct{} // holds a token for each of its questions in progress

	mu      sync.Mutex // guards waiting and lastID
	waiting map[uint64]*request
	lastID  uint64
}

func peerAddr(addr string) (host, port string, err error) {
	host, port, err = net.SplitHostPort(addr)
	if err != nil {
		return "", "", err
	}
	n, err := strconv.Atoi(port)
	return host, strconv.Itoa(n + PortOffset), err
}

func listenForPeers(bind, addr string) (net.Listener, error) {
	_, port, err := peerAddr(addr)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(bind, port))
	if err != nil {
		return nil, fmt.Errorf("peer links need --port + %d: %w", PortOffset, err)
	}
	return listener, nil
}

// oncePerSecond spaces log lines. Every node of a region with a wrong secret dials again and again.
type oncePerSecond struct{ last atomic.Int64 }

func (o *oncePerSecond) allow(now time.Duration) bool {
	second := int64(now / time.Second)
	return o.last.Swap(second) != second
}

func (c *Cluster) accept() {
	handshakes := make(chan struct{}, maxHandshakes)
	var warnings oncePerSecond
	for c.ctx.Err() == nil {
		conn, err := c.listener.Accept()
		if err != nil {
			time.Sleep(pollInterval)
			continue
		}
		handshakes <- struct{}{}
		c.workers.Go(func() {
			l, err := link.Open(c.ctx, conn, c.tls, false, c.greeting(), timing)
			<-handshakes
			if err != nil {
				if !c.noteRefusal(err) && warnings.allow(c.Clock.Now()) {
					c.Log.Warn("refused a peer link", "from", conn.RemoteAddr().String(), "error", err)
				}
				return
			}
			if c.regions != nil && l.FromRegion() {
				c.regions.Serve(c.ctx, l)
				return
			}
			if l.Peer.Seeks != c.hello.Boot {
				// It is after an earlier boot at this address, and hangs up once it has our greeting. Taken up,
				// this link would replace the real one, and the calls in flight on that would run twice.
				_, _, _ = l.Read()
				l.Close(errOtherBoot)
				return
			}
			c.noteRefusal(c.run(l))
		})
	}
}

// discover dials the members that gossip knows. Of two nodes, the one with the lower boot dials.
func (c *Cluster) discover() {
	for {
		members := c.gossip.Members()
		c.mu.Lock()
		c.refusals.keepOnly(members)
		for _, m := range members {
			if boot := custody.Boot(m.Boot); c.hello.Boot < m.Boot && !c.dialing[boot] {
				c.dialing[boot] = true
				c.workers.Go(func() { c.keepLinked(m) })
			}
		}
		c.mu.Unlock()
		select {
		case <-c.ctx.Done():
			return
		case <-c.gossip.Changed():
		case <-time.After(time.Second):
		}
	}
}

// keepLinked dials one boot of a member again and again, until it is gone.
func (c *Cluster) keepLinked(m gossip.Member) {
	pause, lastSeen, complained := redialPause, c.Clock.Now(), false
	for c.ctx.Err() == nil && c.Clock.Now() < lastSeen+redialFor {
		l, err := c.dial(m)
		if err == nil && l.Peer.Boot != m.Boot {
			l.Close(errOtherBoot)
			break
		}
		listed := slices.Contains(c.gossip.Members(), m)
		if err == nil {
			err = c.run(l)
		}
		if err == nil {
			pause, complained, listed = redialPause, false, true
		} else if !c.noteRefusal(err) && listed && !complained && pause == maxRedialPause {
			c.Log.Warn("cannot link to a member that gossip has found", "peer", m.Name, "addr", m.Addr, "error", err)
			complained = true
		}
		if listed {
			lastSeen = c.Clock.Now()
		}
		time.Sleep(pause)
		pause = min(pause+redialPause, maxRedialPause)
	}
	c.mu.Lock()
	delete(c.dialing, custody.Boot(m.Boot))
	c.mu.Unlock()
}

func (c *Cluster) dial(m gossip.Member) (*link.Link, error) {
	host, port, err := peerAddr(m.Addr)
	if err != nil {
		return nil, err
	}
	dialer := net.Dialer{Timeout: custody.PeerTimeout}
	conn, err := dialer.DialContext(c.ctx, "tcp", net.JoinHostPort(host, port))
	if err != nil {
		return nil, err
	}
	hello := c.greeting()
	hello.Seeks = m.Boot
	return link.Open(c.ctx, conn, c.tls, true, hello, timing)
}

// run serves a link until it ends. It returns an error only if the link was never taken up.
func (c *Cluster) run(l *link.Link) (refused error) {
	peer := &Peer{Hello: l.Peer, link: l, serving: make(chan struct{}, maxServing), waiting: map[uint64]*request{}}
	c.step(func(now time.Duration) { refused = c.linkUp(now, peer) })
	if refused != nil {
		l.Close(refused)
		return refused
	}
	c.Log.Info("linked to a peer", "peer", peer.Name, "zone", peer.Zone, "addr", peer.Addr)
	c.workers.Go(func() {
		select {
		case <-c.ctx.Done():
			l.Close(errClosing)
		case <-l.Done():
		}
	})
	l.Close(c.read(peer))
	peer.calls.Close()
	c.step(func(now time.Duration) { c.linkDown(now, peer) })
	peer.failRequests()
	c.Log.Info("lost the link to a peer", "peer", peer.Name, "why", l.Err())
	return nil
}

// linkUp refuses a peer of another cluster, with a name that is in use, or with a number of copies that no node
// would ask for. Unless it does, linkDown must follow, whatever has become of the link.
func (c *Cluster) linkUp(now time.Duration, peer *Peer) error {
	if err := c.agree(peer.link); err != nil {
		return err
	}
	boot, nameInUse := custody.Boot(peer.Boot), peer.Name == c.Name
	for other, p := range c.peers {
		nameInUse = nameInUse || other != boot && p.Name == peer.Name
	}
	if nameInUse {
		return errors.New("its name is in use")
	}
	if peer.Replicas < 0 || peer.Replicas > MaxReplicas {
		return fmt.Errorf("it asks for %d replicas", peer.Replicas)
	}
	if old := c.peers[boot]; old != nil {
		old.link.Close(errors.New("replaced by a new link"))
		c.machine.LinkDown(now, boot, false)
	}
	delete(c.refusals, peer.Boot)
	c.remember(peer)
	c.peers[boot] = peer
	c.machine.LinkUp(now, member(peer.Hello))
	peer.calls = c.forwarding.Open(peer.Boot, peer.link.Wake)
	peer.link.Pull(kindCalls, peer.calls.Drain)
	return nil
}

func (c *Cluster) linkDown(now time.Duration, peer *Peer) {
	boot := custody.Boot(peer.Boot)
	if c.peers[boot] != peer {
		return
	}
	if c.machine.PeerDrained(boot) {
		c.members.Drained(peer.Name)
	}
	c.machine.LinkDown(now, boot, errors.Is(peer.link.Err(), os.ErrDeadlineExceeded))
	delete(c.peers, boot)
	c.publish()
}

// MaxReplicas bounds --replicas.
const MaxReplicas = 8

func (c *Cluster) read(peer *Peer) error {
	for {
		kind, payload, err := peer.link.Read()
		if err != nil {
			return err
		}
		now := c.Clock.Now()
		if now.Milliseconds() >= c.leaseUntil.Load() {
			// What queued during a freeze may have been retried elsewhere.
			return errFrozen
		}
		switch kind {
		case kindCustody:
			err = c.receive(peer, payload)
		case kindCalls:
			err = peer.calls.Receive(now, payload)
		case kindAsk:
			err = c.serveAsk(peer, payload)
		case kindReply:
			err = peer.answer(payload)
		default:
			err = wire.ErrMalformed
		}
		if err != nil {
			c.Log.Error("closing a peer link", "peer", peer.Name, "error", err)
			return err
		}
	}
}

func (c *Cluster) receive(peer *Peer, frame []byte) (err error) {
	c.step(func(now time.Duration) {
		if boot := custody.Boot(peer.Boot); c.peers[boot] == peer {
			err = c.machine.Receive(now, boot, frame)
		}
	})
	return err
}
