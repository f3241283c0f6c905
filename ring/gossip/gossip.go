// Package gossip finds the other nodes of a cluster, with memberlist. It carries
// membership only, and is slow to notice a crash: peer links do that themselves.
//
// It adds what memberlist lacks. Each boot of a node joins under a name of its
// own, so that a restart is always news; the roster then shows one boot for each
// name. A loop keeps joining seeds and lost peers, which heals splits.
// Clusters with one secret stay apart. And without a secret, nothing is sent
// beyond loopback.
package gossip

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/ringlimit/ringlimit/ring/secret"
)

// PortOffset is added to a node's port to give its gossip port, TCP and UDP.
const PortOffset = 1000

const (
	// pingTimeout is also how long a restart at a new address takes to be believed.
	pingTimeout  = 100 * time.Millisecond
	leaveTimeout = 200 * time.Millisecond
)

// Member is one boot of a node.
type Member struct {
	Name, Zone string
	Boot       uint64 // differs each time the node starts
	Addr       string // advertised host:port, where port is the node's --port
}

// Config says who this node is and where to look for others.
type Config struct {
	Self    Member
	Bind    string   // IP address to listen on
	Seeds   []string // host or host:port of other nodes; names are looked up again and again
	Saved   []string // the same, of the members of the last run
	Cluster string   // as for SetCluster, or empty
	Vet     Vet      // if it is nil, every address is joined
	Secrets []string // none, one or two; all are accepted, and the first is used to send
	Log     *slog.Logger
}

// Gossip is a running member. Its methods are safe for concurrent use.
type Gossip struct {
	roster   *roster
	seeds    *seeds
	log      *logger
	changed  signal
	conflict chan error

	vet        Vet
	cluster    atomic.Uint64 // as boot.Cluster
	newCluster signal

	guard   *guard
	list    *memberlist.Memberlist
	created chan struct{} // closed once list is set; callbacks can come sooner

	stop    context.CancelFunc
	loops   sync.WaitGroup
	closing sync.Once
}

// network is what tests replace, to fake DNS and to cut links.
type network struct {
	lookup lookupFunc
	listen func(bind netip.AddrPort, log *log.Logger) (memberlist.Transport, error)
}

// Start listens, and looks for the other nodes in the background.
func Start(c Config) (*Gossip, error) {
	return start(c, network{net.DefaultResolver.LookupNetIP, listen})
}

func start(c Config, nw network) (*Gossip, error) {
	at, err := locate(c, nw.lookup)
	if err != nil {
		return nil, err
	}
	self, err := newBoot(c.Self, at.advertised)
	if err != nil {
		return nil, err
	}
	g := &Gossip{
		log: newLogger(c.Log), vet: c.Vet,
		changed: make(signal, 1), newCluster: make(signal, 1), conflict: make(chan error, 1), created: make(chan struct{}),
	}
	if g.vet == nil {
		g.vet = func(context.Context, string, bool) error { return nil }
	}
	g.cluster.Store(hashCluster(c.Cluster))
	g.roster = newRoster(self, g.changed)
	if g.seeds, err = newSeeds(c, at, nw.lookup, g.changed); err != nil {
		return nil, err
	}
	if err := g.create(c.Secrets, at.bind, nw); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	g.stop = stop
	g.loops.Go(func() { g.checkBoots(ctx) })
	g.loops.Go(func() { g.announceCluster(ctx) })
	g.loops.Go(func() { newJoiner(g).run(ctx) })
	for _, s := range g.seeds.named() {
		g.loops.Go(func() { g.followSeed(ctx, s) })
	}
	return g, nil
}

func (g *Gossip) create(secrets []string, bind netip.AddrPort, nw network) error {
	defer close(g.created)
	conf := tunedConfig()
	self := g.roster.self
	conf.Name, conf.AdvertiseAddr, conf.AdvertisePort = self.id, self.gossipAddr.Addr().String(), int(self.gossipAddr.Port())
	conf.Logger = log.New(g.log, "", 0)
	conf.Delegate, conf.Events, conf.Merge, conf.Alive = delegate{g}, delegate{g}, delegate{g}, delegate{g}
	var err error
	if conf.Keyring, err = keyring(secrets); err != nil {
		return err
	}
	sockets, err := nw.listen(bind, conf.Logger)
	if err != nil {
		return fmt.Errorf("cannot open the gossip port (--port + %d): %w", PortOffset, err)
	}
	g.guard = newGuard(sockets, len(secrets) > 0)
	conf.Transport = g.guard
	if g.list, err = memberlist.Create(conf); err != nil {
		_ = conf.Transport.Shutdown()
	}
	return err
}

// tunedConfig notices a crash in about 1.5 s, and sits out a stall of 1 s.
func tunedConfig() *memberlist.Config {
	conf := memberlist.DefaultLANConfig()
	conf.ProbeInterval, conf.ProbeTimeout = 250*time.Millisecond, pingTimeout
	conf.SuspicionMaxTimeoutMult, conf.AwarenessMaxMultiplier = 2, 4
	conf.GossipInterval, conf.GossipNodes = 50*time.Millisecond, 4
	conf.GossipToTheDeadTime = 5 * time.Second // a dead boot seldom returns, and soaks up news
	conf.RetransmitMult = 6
	conf.TCPTimeout, conf.PushPullInterval = 2*time.Second, 5*time.Second
	conf.EnableCompression = false
	return conf
}

func keyring(secrets []string) (*memberlist.Keyring, error) {
	if len(secrets) == 0 {
		return nil, nil
	}
	var keys [][]byte
	for _, s := range secrets {
		keys = append(keys, secret.Derive(s, "gossip"))
	}
	return memberlist.NewKeyring(keys, keys[0])
}

// Members returns the other nodes that are believed alive, one boot of each,
// sorted by name. After a conflict it returns none.
func (g *Gossip) Members() []Member { return g.roster.members() }

// Changed receives after Members or Alone has changed. Signals coalesce, so it
// suits one reader. It is never closed.
func (g *Gossip) Changed() <-chan struct{} { return g.changed }

// Alone reports whether there is nobody to wait for: there are no seeds, or all
// have resolved and point at this node. Others may still have joined this node.
func (g *Gossip) Alone() bool { return g.seeds.onlySelf() }

// IsSeed reports whether a member is at one of the addresses where this node was told to look.
func (g *Gossip) IsSeed(name string) bool {
	return slices.ContainsFunc(g.seeds.addrs(), func(addr netip.AddrPort) bool { return g.roster.isAt(name, addr) })
}

// Problem says why the last attempts to reach seeds failed, or is empty.
func (g *Gossip) Problem() string { return g.seeds.problem() }

// Conflict receives one error if a live node that started earlier has this
// node's name. The others keep to that node, and this one should exit.
func (g *Gossip) Conflict() <-chan error { return g.conflict }

// Close tells the others that this node is leaving, and frees its ports.
func (g *Gossip) Close() {
	g.closing.Do(func() {
		g.stop()
		g.loops.Wait()
		// A peer that misses the news finds out by probing.
		_ = g.list.Leave(leaveTimeout)
		_ = g.list.Shutdown()
		g.log.mute()
	})
}

// signal wakes one reader, and never blocks the sender.
type signal chan struct{}

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// wait sleeps for d or until wake is raised, and reports whether to go on.
func wait(ctx context.Context, d time.Duration, wake signal) bool {
	select {
	case <-ctx.Done():
	case <-wake:
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
