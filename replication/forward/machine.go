// Package forward gets calls run once, by whichever node decides their partition.
//
// A Machine is a state machine like custody's: jobs, routes, bytes from peers and ticks go in, and bytes for peers
// and calls to run come out. A Service wraps it in a lock and goroutines; the simulator drives it directly.
//
//   - A job is one client's calls, at their entry node. It goes in rounds: each round sends every pending call along
//     its route, as one leg for each peer, and ends when all legs are back or lost.
//   - A leg arrives as a visit, which is a job of a single round. The node runs the calls that it decides, relays the
//     others, and sends back what it could not place. Only the entry node tries again.
//   - Every leg carries its job's ticket. A node keeps its replies to the latest job of each of an entry node's seats,
//     as NFS 4.1 does for session slots, so a call that comes again, by any path, is answered and not run again.
//   - The legs and replies for a peer form one stream of bytes, which its link takes whenever it is free. So calls of
//     many clients share a frame with no timer, and a reply of any size fits.
package forward

import (
	"slices"
	"time"
)

const (
	// Timeout is the longest that a job takes. A failover takes well under half of that.
	Timeout = 5 * time.Second
	// TickInterval is how often Tick is to be called.
	TickInterval = 100 * time.Millisecond
	// RetryPause is how soon Retry is to be called once a job is waiting.
	RetryPause = 5 * time.Millisecond
	// maxHops is how many links a call may cross before it goes back to start again.
	maxHops = 3
)

// Boot identifies one run of one node. It is never 0.
type Boot = uint64

// Config is what a Machine needs. Its functions must not call back.
type Config struct {
	Self       Boot
	Partitions int
	// Wake says that Drain has something for a peer. It is not called again until Drain has been.
	Wake func(to Boot)
	// Done hands back a job that Start was given.
	Done func(job *Job)
}

// Counters count calls since a Machine started.
type Counters struct {
	Sent     uint64 // to a peer, counting each try
	Failed   uint64 // that found nobody to decide them, or whose outcome is unknown
	Repeated uint64 // that came again and were answered from the kept replies
}

// A Machine is one node's share of forwarding. It is for one goroutine at a time.
type Machine struct {
	Config
	Counters
	now      time.Duration // at the last input that told it
	self     *peer         // a job's calls for this node come to it as any peer's would
	peers    []*peer
	routes   []Boot
	revision uint64 // of routes and peers
	stopped  bool

	waiting   []*Job // between rounds
	freeSeats []uint64
	seats     uint64
	lastJob   uint64
	lastLeg   uint64
	spareLegs []*leg

	kept         keeper
	runnable     []*Job // from nextRunnable on, the visits with calls to run here
	nextRunnable int
	visits       int // in progress
	lastVisit    time.Duration
	spareVisits  []*Job
	scratch      []byte
	head         []byte // of a message or a call in scratch
}

// NewMachine returns a Machine with no peers and no routes.
func NewMachine(config Config) *Machine {
	return &Machine{
		Config: config,
		self:   newPeer(config.Self),
		routes: make([]Boot, config.Partitions),
		kept:   keeper{records: map[seat]*record{}},
	}
}

// SetRoutes says where each partition's calls go: to this node, to a peer, or, with 0, nowhere for now.
func (m *Machine) SetRoutes(routes []Boot) {
	if !slices.Equal(m.routes, routes) {
		copy(m.routes, routes)
		m.revision++
		m.Retry()
	}
}

// LinkUp starts on a new link, in place of any other to the same boot.
func (m *Machine) LinkUp(boot Boot) {
	m.LinkDown(boot)
	m.peers = append(m.peers, newPeer(boot))
	m.sendClock(m.peer(boot))
	m.revision++
	m.Retry()
}

// LinkDown gives up the legs on a link, whose calls are then in doubt. Nothing more from that link may be received.
func (m *Machine) LinkDown(boot Boot) {
	gone := m.peer(boot)
	if gone == nil || gone == m.self {
		return
	}
	m.peers = slices.DeleteFunc(m.peers, func(p *peer) bool { return p == gone })
	gone.closed = true
	m.loseLegs(gone, func(*Job) bool { return true })
	m.loopBack()
}

func (m *Machine) peer(boot Boot) *peer {
	if boot == m.Self {
		return m.self
	}
	for _, p := range m.peers {
		if p.boot == boot {
			return p
		}
	}
	return nil
}

// Waiting reports whether some job has calls that its last round could not place.
func (m *Machine) Waiting() bool { return len(m.waiting) > 0 }

// Retry starts the next round of every waiting job.
func (m *Machine) Retry() {
	waiting := m.waiting
	m.waiting = nil
	for _, job := range waiting {
		m.startRound(job)
	}
	m.loopBack()
}

// Tick ends the jobs whose time is up, and forgets replies that nobody can ask for any more.
func (m *Machine) Tick(now time.Duration) {
	m.now = now
	m.expire(func(job *Job) bool { return now >= job.deadline })
	m.kept.expire(now)
}

// Stop ends every job, and from then on each new one at once.
func (m *Machine) Stop() {
	m.stopped = true
	m.expire(func(*Job) bool { return true })
}

func (m *Machine) expire(due func(*Job) bool) {
	over := func(job *Job) bool {
		job.expired = job.expired || due(job)
		return job.expired
	}
	m.loseLegs(m.self, over)
	for _, p := range m.peers {
		m.loseLegs(p, over)
	}
	m.waiting = slices.DeleteFunc(m.waiting, func(job *Job) bool {
		if !over(job) {
			return false
		}
		m.finish(job)
		return true
	})
	m.loopBack()
}

// QuietSince reports whether no peer's call has come since a time, and every earlier one has been answered.
func (m *Machine) QuietSince(t time.Duration) bool {
	return m.visits == 0 && m.lastVisit <= t && !slices.ContainsFunc(m.peers, func(p *peer) bool { return p.queued() > 0 })
}
