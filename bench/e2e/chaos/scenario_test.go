package chaos

import (
	"context"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// The longest that a client of another node may wait.
const (
	crashStall   = 500 * time.Millisecond
	silenceStall = 2 * time.Second
)

// scenario is a cluster under load. Its methods cause faults, and note what each one excuses.
type scenario struct {
	*harness.Cluster
	t          *testing.T
	began      time.Time
	busy, idle []*user
	machine    *machineWatch

	load     context.Context // ends when the load is to stop
	stopLoad context.CancelFunc
	clients  sync.WaitGroup

	mu sync.Mutex // guards calls while the load runs
	history
}

// newScenario starts a cluster of that size and puts it under load.
func newScenario(t *testing.T, size int, flags ...string) *scenario {
	return under(t, harness.ClusterFor(t, size, harness.Options{Args: append(flags, "--log-throttled", "0")}))
}

// under puts a settled cluster under load, after one hit for each idle user.
func under(t *testing.T, c *harness.Cluster) *scenario {
	s := &scenario{Cluster: c, t: t, began: time.Now(), busy: busyUsers(), idle: idleUsers()}
	s.down, s.machine = map[string][]span{}, watchMachine(t, s.now)
	s.send(c.Nodes[0].ClientFor(t), "RATELIMIT", s.idle)
	t.Cleanup(func() {
		s.stopLoad()
		s.Close() // a failed test may have left clients waiting on a frozen node
	})
	s.resume()
	return s
}

func onlyInLongForm(t *testing.T) {
	if !longForm {
		t.Skip("runs in the long form: make chaos")
	}
}

func (s *scenario) now() time.Duration { return time.Since(s.began) }

func (s *scenario) check(err error) {
	s.t.Helper()
	harness.Check(s.t, err)
}

// note logs an event, to be read beside the times in a violation.
func (s *scenario) note(event string, nodes ...*harness.Node) {
	s.t.Helper()
	for _, n := range nodes {
		event += " " + n.Addr()
	}
	s.t.Logf("%7.3fs %s", s.now().Seconds(), event)
}

// resume starts the load on every node, and lets it run for a while.
func (s *scenario) resume() {
	s.load, s.stopLoad = context.WithCancel(context.Background())
	for _, n := range s.Nodes {
		s.enterAt(n)
	}
	time.Sleep(calm)
}

func (s *scenario) enterAt(n *harness.Node) {
	for i := range clientsPerNode {
		load, seed := s.load, uint64(slices.Index(s.Nodes, n)*clientsPerNode+i)
		s.clients.Go(func() { s.drive(load, n, seed) })
	}
}

func (s *scenario) pause() {
	s.stopLoad()
	s.clients.Wait()
}

func (s *scenario) markDown(nodes ...*harness.Node) {
	for _, n := range nodes {
		s.down[n.Addr()] = append(s.down[n.Addr()], span{s.now(), forever})
	}
}

func (s *scenario) markUp(n *harness.Node) {
	for i, outage := range s.down[n.Addr()] {
		s.down[n.Addr()][i].to = min(outage.to, s.now())
	}
}

// add prepares a new node. Its clients begin to call it before it starts.
func (s *scenario) add() *harness.Node {
	n, err := s.Add()
	s.check(err)
	s.markDown(n)
	s.enterAt(n)
	return n
}

// launch starts nodes without waiting for them.
func (s *scenario) launch(nodes ...*harness.Node) {
	s.note("launch", nodes...)
	for _, n := range nodes {
		s.check(n.Launch())
	}
}

// await waits until nodes are ready. From then on their clients must see no error.
func (s *scenario) await(nodes ...*harness.Node) {
	s.t.Helper()
	for _, n := range nodes {
		s.check(n.WaitReady())
		s.markUp(n)
	}
	s.note("ready", nodes...)
}

func (s *scenario) start(nodes ...*harness.Node) {
	s.t.Helper()
	s.launch(nodes...)
	s.await(nodes...)
}

// stop ends nodes gracefully, all at once. It excuses no hit.
func (s *scenario) stop(nodes ...*harness.Node) {
	s.t.Helper()
	s.note("stop", nodes...)
	s.markDown(nodes...)
	for _, n := range nodes {
		s.check(n.Signal(syscall.SIGTERM))
	}
	for _, n := range nodes {
		s.check(n.Wait())
	}
}

// roll restarts each node as an orchestrator does, moving on as soon as it is ready.
func (s *scenario) roll(change func(*harness.Node)) {
	s.t.Helper()
	for _, n := range s.Nodes {
		s.stop(n)
		change(n)
		s.start(n)
	}
}

// fail takes nodes away without warning. That excuses their last hits and the calls in flight.
func (s *scenario) fail(event string, nodes []*harness.Node, how func(*harness.Node)) {
	s.note(event, nodes...)
	s.markDown(nodes...)
	from := s.now()
	for _, n := range nodes {
		how(n)
	}
	s.lossy = append(s.lossy, span{from - replicationGrace, s.now()})
	s.cuts = append(s.cuts, span{from, s.now()})
}

func (s *scenario) crash(nodes ...*harness.Node) { s.fail("crash", nodes, (*harness.Node).Kill) }

// freeze suspends nodes for a while, and wakes them.
func (s *scenario) freeze(length time.Duration, nodes ...*harness.Node) {
	from := s.now()
	s.fail("freeze", nodes, func(n *harness.Node) { s.check(n.Freeze()) })
	time.Sleep(length)
	s.note("thaw", nodes...)
	for _, n := range nodes {
		s.check(n.Thaw())
	}
	s.silence = append(s.silence, span{from, s.now()})
	s.check(s.WaitSettled())
	s.await(nodes...)
}

func (s *scenario) zone(name string) []*harness.Node {
	return slices.DeleteFunc(s.Running(), func(n *harness.Node) bool { return n.Zone != name })
}

// settle waits until every partition is in its place with its copies, and lets the load run on.
func (s *scenario) settle() {
	s.t.Helper()
	s.check(s.WaitSettled())
	s.note("settled")
	time.Sleep(calm)
}

// audit stops the load and asks every node about every user. The nodes must agree.
func (s *scenario) audit() {
	s.t.Helper()
	s.pause()
	var first []call
	for _, n := range s.Running() {
		calls := s.send(n.ClientFor(s.t), "RATELIMIT.PEEK", slices.Concat(s.busy, s.idle))
		if first == nil {
			first = calls
		}
		for i, c := range calls {
			if c.user.lasting() && c.used != first[i].used {
				s.t.Errorf("two nodes disagree:\n%v\n%v", first[i], c)
				break
			}
		}
	}
}

// verify ends the scenario. Only the long form holds it to the bound on stalls.
func (s *scenario) verify(stallBound time.Duration) {
	s.t.Helper()
	s.settle()
	s.audit()
	s.noteStarvation()
	if lines := s.violations(); len(lines) > 0 {
		s.t.Errorf("%d violations, among them:\n%s", len(lines), strings.Join(sample(lines, 4), "\n"))
	}
	outcomes := map[outcome]int{}
	for _, c := range s.calls {
		outcomes[c.outcome]++
	}
	if outcomes[admitted] <= len(s.idle) {
		s.t.Error("the load had no call admitted")
	}
	stall := s.longestStall()
	s.t.Logf("calls %v, longest stall %v", outcomes, stall.Round(time.Millisecond))
	if longForm && stall > stallBound {
		s.t.Errorf("a call stalled for %v, want at most %v", stall, stallBound)
	}
}

// sample returns about count lines, evenly spaced.
func sample(lines []string, count int) (some []string) {
	for i := 0; i < len(lines); i += 1 + len(lines)/count {
		some = append(some, lines[i])
	}
	return some
}
