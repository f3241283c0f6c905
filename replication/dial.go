package replication

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	"golang.org/x/time/rate"

	"github.com/ringlimit/ringlimit/replication/custody"
	"github.com/ringlimit/ringlimit/replication/link"
	"github.com/ringlimit/ringlimit/ring/gossip"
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

// accept takes the links that members and other regions dial.
func (c *Cluster) accept() {
	handshakes := make(chan struct{}, maxHandshakes)
	warnings := rate.Sometimes{Interval: time.Second} // every node with a wrong secret dials again and again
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
			if err == nil {
				c.serveAccepted(l)
			} else if !c.noteRefusal(err) {
				warnings.Do(func() { c.Log.Warn("refused a peer link", "from", conn.RemoteAddr().String(), "error", err) })
			}
		})
	}
}

func (c *Cluster) serveAccepted(l *link.Link) {
	switch {
	case c.regions != nil && l.FromRegion():
		c.regions.Serve(c.ctx, l)
	case l.Peer.Seeks != c.hello.Boot:
		// It is vetting this address or is after an earlier boot, and hangs up once it has our greeting. Taken up,
		// this link would replace the real one, and the calls in flight on that would run twice.
		c.noteVisitor(l.Peer)
		_, _, _ = l.Read()
		l.Close(errOtherBoot)
	default:
		c.noteRefusal(c.run(l))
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
		l, err := c.dial(c.ctx, m)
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

func (c *Cluster) dial(ctx context.Context, m gossip.Member) (*link.Link, error) {
	conn, err := dialPeerPort(ctx, m.Addr, custody.PeerTimeout)
	if err != nil {
		return nil, err
	}
	hello := c.greeting()
	hello.Seeks = m.Boot
	return link.Open(ctx, conn, c.tls, true, hello, timing)
}

// dialPeerPort connects to the node whose client port is at addr.
func dialPeerPort(ctx context.Context, addr string, timeout time.Duration) (net.Conn, error) {
	host, port, err := peerAddr(addr)
	if err != nil {
		return nil, err
	}
	dialer := net.Dialer{Timeout: timeout}
	return dialer.DialContext(ctx, "tcp", net.JoinHostPort(host, port))
}
