package replication

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/ringlimit/ringlimit/replication/custody"
	"github.com/ringlimit/ringlimit/replication/forward"
	"github.com/ringlimit/ringlimit/replication/link"
)

// The kinds of frame on a peer link. Any other is a later release's, and is skipped.
const (
	kindCustody = link.FirstKind + iota
	kindCalls
	kindAsk
	kindReply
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
	spent   bool // when its link ended, it was not active and held nothing
	link    *link.Link
	calls   *forward.Link
	serving chan struct{} // holds a token for each of its questions in progress

	mu      sync.Mutex // guards waiting and lastID
	waiting map[uint64]chan []byte
	lastID  uint64
}

// run serves a link until it ends. It returns an error only if the link was never taken up.
func (c *Cluster) run(l *link.Link) (refused error) {
	peer := &Peer{Hello: l.Peer, link: l, serving: make(chan struct{}, maxServing), waiting: map[uint64]chan []byte{}}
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
	phase, _ := c.machine.PeerPhase(boot)
	peer.spent = phase != custody.Active && !c.machine.PeerHolds(boot)
	if peer.spent && phase == custody.Leaving {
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
