package custody

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/clock"
)

const (
	// TickInterval is how often Tick is to be called.
	TickInterval = 50 * time.Millisecond
	// PeerTimeout is the silence after which the caller takes a link down.
	PeerTimeout = 1200 * time.Millisecond
	// HeartbeatInterval is the longest that the caller leaves a link silent.
	HeartbeatInterval = 250 * time.Millisecond
	// Lease is how long a node may go on deciding without a tick. It ends before any peer can have timed out.
	Lease = PeerTimeout - HeartbeatInterval - 3*TickInterval
	// takeoverGrace lets a reset link come back, and claims in flight arrive, before anyone takes over.
	takeoverGrace = 150 * time.Millisecond
	// linkWait is how long a node holds back for a member that its peers reach and it does not.
	linkWait = 1500 * time.Millisecond
	// wakeWait is how long a node that was frozen holds back for the peers it had.
	wakeWait = 3 * time.Second
	// joinerWait is how long what a starting peer holds is waited for.
	joinerWait = 3 * time.Second
	// agreementWait is how long two primaries stay apart while nodes in sight see different members.
	agreementWait = 3 * time.Second
	// resetWait and silenceWait are how long tokens stay put for a member whose link was reset, or went silent. If it
	// comes back, it sends its calls in flight again, and only the nodes that ran them have the replies. After
	// silenceWait those calls have timed out.
	resetWait   = 500 * time.Millisecond
	silenceWait = 4 * time.Second
	// gatherWait is how long a node that takes over waits for writes that other holders have and it lacks, while no
	// merge gets any further.
	gatherWait = time.Second
	// maxSyncLag is how far behind a replica may be and still count as in sync: a crash may lose that much.
	maxSyncLag = 100 * time.Millisecond
	// maxHandOffLag is how far behind a replica may be for a hand-off, during which calls wait for it to catch up.
	maxHandOffLag = 500 * time.Millisecond
	// retryPause follows a refused or abandoned transfer.
	retryPause = 100 * time.Millisecond
)

// Boot identifies one run of one node. It is random and never 0.
type Boot uint64

// A Member is a node as placement sees it.
type Member struct {
	Name     string
	Zone     string
	Boot     Boot
	Replicas int // the cluster keeps the highest that any member asks for
}

// Phase is where a node is in its life.
type Phase uint8

// The phases, in order.
const (
	Waiting Phase = iota // starting, and missing members that it knew before
	Joining              // starting
	Active
	Leaving
	phases
)

func (p Phase) String() string { return [...]string{"waiting", "joining", "active", "leaving"}[p] }

// Config is what a Machine needs.
type Config struct {
	Self  Member
	Table *ringbuf.Table // one shard for each partition
	// Known names the members of the last run. A starting node waits for them, up to JoinWait.
	Known    []string
	JoinWait time.Duration
	// Send queues a frame on the ordered link to a peer. It must copy the frame and not call back.
	Send func(to Boot, frame []byte)
	Log  Log // nil keeps counts off the disk
	// Clock gives the time of counts. The zero Clock takes the machine's.
	Clock clock.Clock
}

// A Machine is one node's share of the protocol. Times are on that node's own monotonic clock.
type Machine struct {
	Config
	now, startedAt time.Duration
	self           *peer     // this node, as a member of placements and a candidate for routes
	peers          []*peer   // those linked, by boot
	active         []*peer   // the members of placements, this node among them, by boot
	former         []awaited // the peers it had before a freeze
	absent         []absentee
	missing        []string // the members that this node or a peer has lost, and that are not in sight
	viewsChangedAt time.Duration
	agreed         bool // every running node in sight sees the same members
	everLinked     bool
	stopped        bool
	parts          []partition
	tenures        []atomic.Uint64 // as Tenure; cleared under the shard's lock
	lastTenure     uint64
	replay         *ringbuf.Replay
	lastStream     uint64
	origins        uint64 // begun here
	maxBytes       int64  // of the table
	reservedBytes  int64  // for the inbound copies
	checkRoomAt    time.Duration
	replicas       int
	membersChanged bool // placement is out of date
	statusChanged  bool // peers have not heard our status
	revision       uint64
	counters       Counters
	merging        []*partition  // those with a merge under way, in their turn
	mergedAt       time.Duration // when keys to merge last arrived, or were merged
	mergeKeys      int           // in one piece of a merge
	framesSent     uint64        // to all peers
	waits          []*wait
	dirty          []int
	passedOver     []int
	scratch        []byte
	fields         []byte // of the message being sent
	logging
}

// Counters count what a Machine has done since it started.
type Counters struct {
	Handoffs   uint64 // tokens passed on
	Takeovers  uint64 // partitions taken over from a copy
	EmptyStart uint64 // partitions started with no copy in sight
	Received   uint64 // whole copies taken from a primary
	Merges     uint64
	GivenUp    uint64 // copies dropped because the table was full
	Overflows  uint64 // times that a copy fell too far behind and was started afresh
}

// New returns a starting node that holds nothing.
func New(config Config, now time.Duration) *Machine {
	m := &Machine{
		Config:         config,
		now:            now,
		startedAt:      now,
		self:           &peer{Member: config.Self, phase: Waiting, heard: true},
		parts:          make([]partition, config.Table.Shards()),
		tenures:        make([]atomic.Uint64, config.Table.Shards()),
		replay:         config.Table.NewReplay(),
		lastStream:     uint64(config.Self.Boot) >> 16, // streams get reversed, so their numbers must differ between nodes
		membersChanged: true,
		mergeKeys:      mergeKeys,
		maxBytes:       config.Table.Stats().MaxBytes,
	}
	for i := range m.parts {
		m.parts[i] = partition{index: i, shard: config.Table.Shard(i), spare: config.Table.Spare(i)}
	}
	return m
}

// Decides reports whether this node may decide for a partition. The answer holds while the caller has the shard's lock.
func (m *Machine) Decides(partition int) bool { return m.Tenure(partition) != 0 }

// Tenure numbers the unbroken stretch in which this node has been deciding for a partition. It is 0 if it is not,
// and a later stretch has a greater number. Like Decides, it is for any goroutine.
func (m *Machine) Tenure(partition int) uint64 { return m.tenures[partition].Load() }

// Tick lets time pass.
func (m *Machine) Tick(now time.Duration) {
	m.now = now
	m.checkRoom()
	m.probe()
	m.renewTrust()
	m.reconcile()
}

// Flush sends the writes that have gathered in the journals.
func (m *Machine) Flush(now time.Duration) {
	m.dirty = m.Table.TakeDirty(m.dirty[:0])
	m.FlushSome(now, m.dirty)
}

// FlushSome sends the writes of some partitions. So that one stuck partition holds up no other, it passes over those
// whose shards are locked.
func (m *Machine) FlushSome(now time.Duration, partitions []int) {
	m.now, m.passedOver = now, m.passedOver[:0]
	for _, i := range partitions {
		if p := &m.parts[i]; p.shard.TryLock(m.nowMs()) {
			m.commitLocked(p, func() {})
		} else {
			m.passedOver = append(m.passedOver, i)
		}
	}
	m.sendFrames()
}

// PassedOver lists the partitions that the last Flush left. The caller gives each to FlushPartition once it is free.
func (m *Machine) PassedOver() []int { return m.passedOver }

// FlushPartition sends the writes of a partition that Flush passed over.
func (m *Machine) FlushPartition(now time.Duration, partition int) {
	m.now = now
	m.commit(&m.parts[partition])
	m.sendFrames()
}

// TryJoin makes a starting node active if it can do so without handing out fresh quota.
// alone says that it was given no other node to look for.
func (m *Machine) TryJoin(now time.Duration, alone bool) {
	m.now = now
	if m.self.phase >= Active {
		return
	}
	waited := now-m.startedAt >= m.JoinWait
	if waited || len(m.Missing()) == 0 {
		m.setPhase(Joining)
	}
	peers := m.heardPeers()
	running := slices.ContainsFunc(peers, func(p *peer) bool { return p.phase >= Active })
	complete := m.self.phase == Joining && !slices.ContainsFunc(peers, func(p *peer) bool { return p.phase == Waiting })
	found := alone || len(peers) > 0 || len(m.Known) > 0
	if !m.awaitsSomeone() && (running || complete && found) {
		m.setPhase(Active)
	}
	m.reconcile()
}

// Missing names the members of the last run that are not linked.
func (m *Machine) Missing() []string {
	return slices.DeleteFunc(slices.Clone(m.Known), m.hearsName)
}

// Leave starts handing everything on. A node that never became active has nothing to hand on.
func (m *Machine) Leave(now time.Duration) {
	m.now = now
	if m.self.phase == Active {
		m.setPhase(Leaving)
		m.reconcile()
	}
}

// Drained reports whether a leaving node has nothing left, or nobody to give it to.
// The peers that it had before a freeze, and those whose links have only just ended, count while it awaits them.
func (m *Machine) Drained() bool {
	mayTake := func(p *peer) bool { return p.phase == Active || p.phase < Active && m.now < p.linkedAt+joinerWait }
	alone := len(m.former) == 0 && len(m.absent) == 0 && !slices.ContainsFunc(m.peers, mayTake)
	return m.self.phase != Leaving || alone ||
		!slices.ContainsFunc(m.parts, func(p partition) bool { return p.role != none })
}

// Stop ends deciding for good and sends the last writes. What the node still holds is for its snapshot.
func (m *Machine) Stop(now time.Duration) {
	m.now, m.stopped = now, true
	m.resignAll()
	m.reconcile()
}

// Woke tells a node that it was frozen for so long that its peers may have replaced it. It forgets
// its links, which the caller closes unread, and decides nothing until it has heard from those peers again.
func (m *Machine) Woke(now time.Duration) {
	m.now = now
	for i := range m.former { // it froze again before it had found them
		m.former[i].until = now + wakeWait
	}
	for len(m.peers) > 0 {
		m.former = append(m.former, awaited{m.peers[0].Boot, now + wakeWait})
		m.forget(m.peers[0])
	}
	m.resignAll()
	m.reconcile()
}

func (m *Machine) resignAll() {
	for i := range m.parts {
		if p := &m.parts[i]; p.role == primary {
			m.stopDeciding(p)
			m.demote(p)
		}
	}
}

func (m *Machine) setPhase(phase Phase) {
	if m.self.phase != phase {
		m.self.phase, m.membersChanged = phase, true
	}
}

func (m *Machine) nowMs() int64 { return m.Clock.MsAt(m.now) }
