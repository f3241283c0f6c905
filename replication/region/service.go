package region

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ringlimit/ringlimit/replication/link"
	"github.com/ringlimit/ringlimit/ringbuf"
)

const (
	// Timeout is the silence after which a link between regions counts as lost. It allows for a long, lossy path.
	Timeout = 10 * time.Second
	// redialPause follows a failed or lost link.
	redialPause = 250 * time.Millisecond
	// linkedPause is how often a seed is tried again while it leads to a node that is linked already.
	linkedPause = 2 * time.Second
	// reviewInterval is how often new addresses are dialed, and problems are logged.
	reviewInterval = 200 * time.Millisecond
	// lagProblem is the lag that is reported as a problem.
	lagProblem = 5 * time.Second

	kindFrame = link.FirstKind
)

var errLinked = errors.New("that node is linked already")

// Settings are what an operator chooses.
type Settings struct {
	Name    string              // of this region
	Seeds   map[string][]string // for each peer region, host:port of some of its nodes
	Secrets []string
}

// A Host is what a Service needs of its node.
type Host struct {
	Table   *ringbuf.Table
	Tenure  func(partition int) uint64 // as in Config
	Now     func() time.Duration
	Scope   func() ringbuf.Scope
	Members func() []string // the addresses of this cluster's other nodes
	Dial    func(ctx context.Context, addr string) (*link.Link, error)
	Log     *slog.Logger
}

// A Service runs a Machine over links. Its methods are safe for concurrent use.
type Service struct {
	settings Settings
	host     Host
	workers  sync.WaitGroup

	mu      sync.Mutex // guards the rest
	machine *Machine
	peers   map[string]*peer
}

// A peer is how the dialing of one region stands.
type peer struct {
	dialing map[string]bool // by address
	linked  map[uint64]bool // by boot
	failure error           // of the last dial, until one succeeds
	logged  string          // the problem that was last logged
}

// NewService returns a Service. Nothing runs until Run.
func NewService(settings Settings, host Host) *Service {
	names := slices.Sorted(maps.Keys(settings.Seeds))
	s := &Service{settings: settings, host: host, peers: map[string]*peer{}}
	s.machine = New(Config{Table: host.Table, Peers: names, Tenure: host.Tenure}, host.Now())
	for _, name := range names {
		s.peers[name] = &peer{dialing: map[string]bool{}, linked: map[uint64]bool{}}
	}
	return s
}

func (s *Service) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

// Run keeps the links to other regions, and sends on them, until ctx ends.
func (s *Service) Run(ctx context.Context) {
	defer s.workers.Wait()
	for ticks, reviews := time.Tick(TickInterval), time.Tick(reviewInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			s.locked(func() {
				s.machine.SetScope(s.host.Now(), s.host.Scope())
				s.machine.Tick(s.host.Now())
			})
		case <-reviews:
			s.locked(func() { s.review(ctx) })
		}
	}
}

func (s *Service) addresses(region string) []string {
	return slices.Concat(s.settings.Seeds[region], s.machine.Members(region))
}

func (s *Service) review(ctx context.Context) {
	s.machine.SetMembers(s.host.Members())
	for _, status := range s.status() {
		p := s.peers[status.Name]
		for _, addr := range s.addresses(status.Name) {
			if !p.dialing[addr] {
				p.dialing[addr] = true
				s.workers.Go(func() { s.keepLinked(ctx, status.Name, addr) })
			}
		}
		switch status.Problem {
		case p.logged:
		case "":
			s.host.Log.Info("a peer region is in step again", "region", status.Name)
		default:
			s.host.Log.Warn("a peer region "+status.Problem, "region", status.Name, "last_error", p.failure)
		}
		p.logged = status.Problem
	}
}

// keepLinked dials an address again and again, for as long as it is a seed or a member.
func (s *Service) keepLinked(ctx context.Context, region, addr string) {
	for p, wanted := s.peers[region], true; wanted; {
		pause, err := redialPause, s.runOutlet(ctx, region, addr)
		s.locked(func() {
			if errors.Is(err, errLinked) {
				pause = linkedPause
			} else {
				p.failure = err
			}
			if wanted = slices.Contains(s.addresses(region), addr); !wanted {
				delete(p.dialing, addr)
			}
		})
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

// A mistake is a reason for which no link will work until somebody changes a flag.
type mistake struct{ error }

func (s *Service) runOutlet(ctx context.Context, region, addr string) (err error) {
	l, err := s.host.Dial(ctx, addr)
	if errors.Is(err, link.ErrWrongSecret) {
		return mistake{errors.New("has another --region-secret, or none")}
	} else if err != nil {
		return err
	}
	defer func() { l.Close(err) }()
	if err := s.checkNames(region, l.Peer); err != nil {
		return mistake{err}
	}
	var out *Outlet
	p := s.peers[region]
	s.locked(func() {
		if !p.linked[l.Peer.Boot] {
			p.linked[l.Peer.Boot], p.failure = true, nil
			out = s.machine.OpenOutlet(region, func(frame []byte) { l.Send(kindFrame, frame) })
		}
	})
	if out == nil {
		return errLinked
	}
	defer s.locked(func() {
		s.machine.CloseOutlet(out)
		delete(p.linked, l.Peer.Boot)
	})
	return s.read(ctx, l, func(frame []byte) error { return s.machine.ReceiveNews(out, frame) })
}

func (s *Service) checkNames(region string, hello link.Hello) error {
	switch {
	case hello.Region == s.settings.Name:
		return fmt.Errorf("has this region's own name, %q", hello.Region)
	case hello.Region != region:
		return fmt.Errorf("calls itself %q", hello.Region)
	case !slices.Contains(hello.PeerRegions, s.settings.Name):
		return fmt.Errorf("has no --peer-region named %q", s.settings.Name)
	}
	return nil
}

// Serve takes counts from a link that a node of another region has dialed, until it or ctx ends.
// It leaves a mistake in the names for that node to report, as it has learnt them from the greeting.
func (s *Service) Serve(ctx context.Context, l *link.Link) {
	if s.peers[l.Peer.Region] == nil {
		l.Close(errors.New("its region is no peer of this one"))
		return
	}
	var in *Inlet
	s.locked(func() { in = s.machine.OpenInlet(l.Peer.Region, func(frame []byte) { l.Send(kindFrame, frame) }) })
	defer s.locked(func() { s.machine.CloseInlet(in) })
	l.Close(s.read(ctx, l, func(frame []byte) error { return s.machine.ReceiveCounts(s.host.Now(), in, frame) }))
}

func (s *Service) read(ctx context.Context, l *link.Link, receive func(frame []byte) error) error {
	defer context.AfterFunc(ctx, func() { l.Close(ctx.Err()) })()
	l.SetTimeout(Timeout)
	for {
		kind, frame, err := l.Read()
		if err == nil && kind == kindFrame {
			s.locked(func() { err = receive(frame) })
		}
		if err != nil {
			return err
		}
	}
}

// Status describes each peer region, by name.
func (s *Service) Status() (all []Status) {
	s.locked(func() { all = s.status() })
	return all
}

func (s *Service) status() []Status {
	all := s.machine.Status(s.host.Now())
	for i := range all {
		status := &all[i]
		switch wrong, isMistake := errors.AsType[mistake](s.peers[status.Name].failure); {
		case isMistake:
			status.Problem = wrong.Error()
		case status.LagMs < lagProblem.Milliseconds():
		case status.Links == 0:
			status.Problem = "is out of reach"
		default:
			status.Problem = "is behind, or some of its nodes are out of reach"
		}
	}
	return all
}
