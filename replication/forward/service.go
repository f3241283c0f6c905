package forward

import (
	"sync"
	"time"
)

const (
	// maxWorkers bounds the goroutines that run peers' calls. More than a few are needed only while some are stuck.
	maxWorkers = 64
	// frameBytes is how much a link takes at a time, so that long replies leave room for its other frames.
	frameBytes = 256 << 10
)

// A Service runs a Machine for many goroutines. Its lock is never held while a call runs or a link is written.
type Service struct {
	now       func() time.Duration
	newServer func() Server

	mu       sync.Mutex // guards the rest
	machine  *Machine
	changed  sync.Cond // after each input of the machine
	links    map[Boot]*Link
	workers  int
	woken    int             // workers that have yet to look for a job
	idle     []chan struct{} // wakes a worker; the last one has the warmest cache
	retry    *time.Timer
	retrying bool // retry is set
}

// NewService returns a Service with no links and no routes. Each Server from newServer is used by one goroutine.
func NewService(self Boot, partitions int, now func() time.Duration, newServer func() Server) *Service {
	s := &Service{now: now, newServer: newServer, links: map[Boot]*Link{}}
	s.changed.L = &s.mu
	s.machine = NewMachine(Config{
		Self: self, Partitions: partitions,
		Wake: func(to Boot) { s.links[to].wake() },
		Done: func(job *Job) { job.done <- struct{}{} },
	})
	s.retry = time.AfterFunc(RetryPause, func() {
		s.lock()
		defer s.unlock()
		s.retrying = false
		s.machine.Retry()
	})
	return s
}

// unlock ends an input of the machine, and starts whatever that has made necessary.
func (s *Service) unlock() {
	if s.machine.Runnable() && s.woken == 0 {
		s.wakeWorker()
	}
	if s.machine.Waiting() && !s.retrying {
		s.retrying = true
		s.retry.Reset(RetryPause)
	}
	s.changed.Broadcast()
	s.mu.Unlock()
}

func (s *Service) wakeWorker() {
	if wake, ok := pop(&s.idle); ok {
		s.woken++
		wake <- struct{}{}
	} else if s.workers < maxWorkers {
		s.woken++
		s.workers++
		go s.work()
	}
}

// work runs visits. Whenever it starts one and others are left, another worker is on its way, so a call that is
// stuck holds up no other. On a busy processor that one comes too late, and a frame's calls share one wake-up.
func (s *Service) work() {
	server, wake := s.newServer(), make(chan struct{}, 1)
	for awake := true; awake; _, awake = <-wake {
		s.mu.Lock()
		s.woken--
		for job := s.machine.Next(); job != nil; job = s.machine.Next() {
			s.unlock()
			finish := server.Serve(job.Local(), job.SentAt)
			s.mu.Lock()
			for s.machine.HoldsBack(job) {
				s.changed.Wait()
			}
			if finish == nil {
				s.machine.Served(job)
			} else {
				go s.finish(job, finish)
			}
			server.Release()
		}
		if s.machine.stopped {
			close(wake)
		} else {
			s.idle = append(s.idle, wake)
		}
		s.unlock()
	}
}

// finish takes no worker, so that calls which wait hold up no others.
func (s *Service) finish(job *Job, finish func()) {
	finish()
	s.mu.Lock()
	defer s.unlock()
	s.machine.Served(job)
}

// lock begins an input that is not told the time, and that may send calls again.
func (s *Service) lock() {
	s.mu.Lock()
	s.machine.now = s.now()
}

// SetRoutes is as the Machine's.
func (s *Service) SetRoutes(routes []Boot) {
	s.lock()
	defer s.unlock()
	s.machine.SetRoutes(routes)
}

// Tick is to be called every TickInterval.
func (s *Service) Tick() {
	s.mu.Lock()
	defer s.unlock()
	s.machine.Tick(s.now())
}

// Stop ends every job and worker.
func (s *Service) Stop() {
	s.mu.Lock()
	defer s.unlock()
	s.machine.Stop()
	for _, wake := range s.idle {
		close(wake)
	}
	s.idle = nil
}

// QuietFor reports whether every peer's call has been answered, and none has come for a while.
func (s *Service) QuietFor(d time.Duration) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.machine.QuietSince(s.now() - d)
}

// Counters returns the Machine's.
func (s *Service) Counters() Counters {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.machine.Counters
}

// A Link is the Service's end of one connection to a peer. Once it is closed or replaced, its methods do nothing.
type Link struct {
	service *Service
	boot    Boot
	wake    func()
}

// Open starts on a connection, in place of any other to that boot. wake asks for a call of Drain, and must not block.
func (s *Service) Open(boot Boot, wake func()) *Link {
	s.lock()
	defer s.unlock()
	s.machine.LinkDown(boot)
	s.links[boot] = &Link{s, boot, wake}
	s.machine.LinkUp(boot)
	return s.links[boot]
}

func (l *Link) current() bool { return l.service.links[l.boot] == l }

// Drain appends the next frame's worth of what is waiting for the peer.
func (l *Link) Drain(dst []byte) []byte {
	l.service.mu.Lock()
	defer l.service.unlock()
	if !l.current() {
		return dst
	}
	return l.service.machine.Drain(dst, l.boot, frameBytes)
}

// Receive takes a frame that the peer has drained. After an error the caller closes the connection.
func (l *Link) Receive(now time.Duration, frame []byte) error {
	l.service.mu.Lock()
	defer l.service.unlock()
	if !l.current() {
		return nil
	}
	return l.service.machine.Receive(now, l.boot, frame)
}

// Close says that the connection has ended.
func (l *Link) Close() {
	l.service.lock()
	defer l.service.unlock()
	if l.current() {
		l.service.machine.LinkDown(l.boot)
		delete(l.service.links, l.boot)
	}
}

// A Forwarder gets calls answered wherever they belong. It keeps its buffers, and is for one goroutine at a time.
type Forwarder struct {
	service *Service
	job     Job
}

// NewForwarder returns a Forwarder.
func (s *Service) NewForwarder() *Forwarder {
	return &Forwarder{s, Job{done: make(chan struct{}, 1)}}
}

// Forward returns when every call has an outcome, or within Timeout. It takes up to MaxCalls, and those of one
// partition run in order. Replies are good until the next Forward.
func (f *Forwarder) Forward(calls []Call, sentAt time.Duration) {
	s, now := f.service, f.service.now()
	f.job.Calls, f.job.SentAt = calls, sentAt
	s.mu.Lock()
	s.machine.Start(now, &f.job)
	s.unlock()
	<-f.job.done
}
