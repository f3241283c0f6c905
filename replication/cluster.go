// Package replication runs a node's part in the cluster: it links to the members that gossip finds, drives the
// custody state machine over those links, forwards calls to whoever decides them, and has replication/disk keep the folder.
//
// It carries requests and keys as bytes, and knows no command. A lone node is a cluster of one.
package replication

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"math"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/ringlimit/ringlimit/replication/custody"
	"github.com/ringlimit/ringlimit/replication/disk"
	"github.com/ringlimit/ringlimit/replication/forward"
	"github.com/ringlimit/ringlimit/replication/link"
	"github.com/ringlimit/ringlimit/replication/region"
	"github.com/ringlimit/ringlimit/ring/gossip"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/clock"
)

// PortOffset is added to a node's port to give the port of its peer links.
const PortOffset = 2000

const (
	// flushDelay is how long writes gather before they go to the copies.
	flushDelay = 10 * time.Millisecond
	// loneFlushDelay is the same for a node without peers, whose writes go only to the log. Fewer batches cost less.
	loneFlushDelay = 20 * time.Millisecond
	// lingerQuiet is how long a drained node must have had no forwarded call before it stops.
	lingerQuiet = 100 * time.Millisecond
	// closeWait bounds each wait for peers while stopping.
	closeWait    = time.Second
	pollInterval = 10 * time.Millisecond
)

var errClosing = errors.New("this node is stopping")

// Config is what a Cluster needs.
type Config struct {
	Name, Zone string
	Bind       string // IP address for gossip and peer links
	Addr       string // host:port at which peers reach this node, where port is the client port
	ClientAddr string // host:port at which clients reach it
	Seeds      []string
	Secrets    []string
	Replicas   int
	JoinWait   time.Duration // how long to wait for the members saved in Dir

	Dir              string
	SnapshotInterval time.Duration // 0 keeps counts off the disk

	Region region.Settings
	// GlobalScope says which keys are shared with other regions now.
	GlobalScope func() ringbuf.Scope

	Table *ringbuf.Table
	Clock clock.Clock
	Log   *slog.Logger
	// NewServer makes what answers forwarded calls. Each Server is used by one goroutine at a time.
	NewServer func() forward.Server
}

// A Cluster is this node's part in the cluster. Its methods are safe for concurrent use.
type Cluster struct {
	Config
	hello    link.Hello
	tls      *tls.Config
	listener net.Listener
	gossip   *gossip.Gossip
	folder   *disk.Folder
	members  *disk.Members
	counts   *disk.Counts
	ctx      context.Context // ends at Close
	cancel   context.CancelFunc
	workers  sync.WaitGroup
	dirty    chan struct{}
	merging  chan struct{}

	visitorLog rate.Sometimes

	handlers map[string]Handler
	gates    []Gate

	view       atomic.Pointer[View]
	leaseUntil atomic.Int64 // ms; after it, nothing is decided until the next tick has looked for a freeze
	lastFreeze atomic.Pointer[Pause]
	uncopied   atomic.Uint64 // as in Status
	ready      atomic.Bool
	forwarding *forward.Service
	regions    *region.Service // nil without peer regions

	mu       sync.Mutex // guards the machine, but for Decides, and the rest
	machine  *custody.Machine
	peers    map[custody.Boot]*Peer
	dialing  map[custody.Boot]bool
	identity link.Identity
	refusals refusals
	revision uint64
}

// New loads what Dir holds and takes the peer port. Nothing runs until Start.
func New(config Config) (c *Cluster, err error) {
	c = &Cluster{
		Config:     config,
		dirty:      make(chan struct{}, 1),
		merging:    make(chan struct{}, 1),
		handlers:   map[string]Handler{},
		peers:      map[custody.Boot]*Peer{},
		dialing:    map[custody.Boot]bool{},
		refusals:   refusals{},
		visitorLog: rate.Sometimes{Interval: visitorLogPause},
		hello: link.Hello{
			Name: config.Name, Zone: config.Zone, Boot: rand.Uint64() | 1,
			Addr: config.Addr, ClientAddr: config.ClientAddr, Replicas: config.Replicas,
		},
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.forwarding = forward.NewService(c.hello.Boot, c.Table.Shards(), c.Clock.Now, c.NewServer)
	if c.tls, err = link.Secure(config.Secrets); err != nil {
		return nil, err
	}
	if err = c.openFolder(); err != nil {
		return nil, err
	}
	if c.listener, err = listenForPeers(config.Bind, config.Addr); err != nil {
		c.folder.Close()
		return nil, err
	}
	c.Handle(forgetTopic, c.answerForget)
	c.Table.OnDirty(func() { signal(c.dirty) })
	c.machine = custody.New(custody.Config{
		Self: member(c.hello), Table: c.Table, Known: c.awaited(), JoinWait: c.JoinWait, Log: c.counts.Log(), Clock: c.Clock,
		Send: func(to custody.Boot, frame []byte) { c.peers[to].link.Send(kindCustody, frame) },
	}, c.Clock.Now())
	if err = c.openRegions(); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	c.leaseUntil.Store(math.MaxInt64) // until Start, since a long snapshot is no freeze
	c.lastFreeze.Store(&Pause{})
	c.publish()
	return c, nil
}

func member(h link.Hello) custody.Member {
	return custody.Member{Name: h.Name, Zone: h.Zone, Boot: custody.Boot(h.Boot), Replicas: h.Replicas}
}

// Start loads the counts and looks for the other nodes. A node with none to look for is active when it returns.
func (c *Cluster) Start() (err error) {
	if err := c.loadCounts(); err != nil {
		return err
	}
	c.gossip, err = gossip.Start(gossip.Config{
		Self: gossip.Member{Name: c.Name, Zone: c.Zone, Boot: c.hello.Boot, Addr: c.Addr},
		Bind: c.Bind, Seeds: c.Seeds, Saved: c.savedSeeds(), Secrets: c.Secrets, Log: c.Log,
		Cluster: c.members.Cluster(), Vet: c.vet,
	})
	if err != nil {
		return err
	}
	c.extendLease(c.Clock.Now())
	_ = c.tryJoin()
	loops := []func(){
		c.accept, c.discover, c.renewLease, c.tick, c.tickForwarding, c.flush, c.merge, c.watchRoom, c.join,
		c.keepMembers, c.keepCounts, c.runRegions,
	}
	for _, loop := range loops {
		c.workers.Go(loop)
	}
	return nil
}

// Failed receives an error if the node cannot go on, as when another has its name.
func (c *Cluster) Failed() <-chan error { return c.gossip.Conflict() }

// Ready reports whether the node has come to hold its partitions, and is not leaving.
func (c *Cluster) Ready() bool { return c.ready.Load() && c.View().Phase == custody.Active }

// Leave hands every partition on, until done or ctx ends. Calls are answered throughout and afterwards, until Close.
func (c *Cluster) Leave(ctx context.Context) {
	c.step(c.machine.Leave)
	if !c.await(ctx, func(time.Duration) bool { return c.machine.Drained() }) {
		c.Log.Warn("could not hand every partition on in time; the rest go to the copies and the snapshot")
	}
}

func (c *Cluster) await(ctx context.Context, done func(now time.Duration) bool) (ok bool) {
	for {
		c.step(func(now time.Duration) { ok = done(now) })
		if ok || ctx.Err() != nil {
			return ok
		}
		time.Sleep(pollInterval)
	}
}

// Close stops deciding, lets the copies catch up, writes the snapshot and frees the ports.
func (c *Cluster) Close() error {
	defer c.folder.Close()
	if c.gossip == nil {
		return c.listener.Close()
	}
	// A call that a peer has sent us and we never answer might run twice, so wait until they have stopped coming.
	c.awaitPeers(func(time.Duration) bool { return len(c.peers) == 0 || c.forwarding.QuietFor(lingerQuiet) })
	c.step(c.machine.Stop)
	c.awaitPeers(func(now time.Duration) bool { return !c.machine.Status(now).Unacked })
	c.cancel()
	_ = c.listener.Close()
	c.gossip.Close()
	c.workers.Wait()
	return errors.Join(c.members.Save(), c.counts.Close())
}

func (c *Cluster) awaitPeers(done func(now time.Duration) bool) {
	ctx, cancel := context.WithTimeout(context.Background(), closeWait)
	defer cancel()
	c.await(ctx, done)
}
