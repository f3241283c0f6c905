package chaos

import (
	"os"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// A planned change excuses nothing, and must not stall clients longer than a crash would.

func unchanged(*harness.Node) {}

func TestSteadyState(t *testing.T) {
	newScenario(t, 3).verify(crashStall)
}

func TestJoinAndLeave(t *testing.T) {
	s := newScenario(t, 3)
	s.start(s.add())
	s.settle()
	s.stop(s.Nodes[0])
	s.verify(crashStall)
}

func TestGrowFromOneAndShrinkToOne(t *testing.T) {
	onlyInLongForm(t)
	s := newScenario(t, 1)
	s.start(s.add(), s.add(), s.add(), s.add())
	s.settle()
	s.stop(s.Nodes[:4]...)
	s.verify(crashStall)
}

func TestRollingRestart(t *testing.T) {
	s := newScenario(t, 3)
	s.roll(unchanged)
	s.verify(crashStall)
}

// With no traffic and no snapshot, only the hand-off can carry the counts.
func TestIdleRollingRestart(t *testing.T) {
	onlyInLongForm(t)
	s := newScenario(t, 3, "--snapshot-interval", "0")
	s.pause()
	s.roll(unchanged)
	s.verify(crashStall)
}

func TestRollingRestartWithoutReplicas(t *testing.T) {
	onlyInLongForm(t)
	s := newScenario(t, 3, "--replicas", "0", "--snapshot-interval", "0")
	s.roll(unchanged)
	s.verify(crashStall)
}

func TestJoinWithTwoMillionKeys(t *testing.T) {
	onlyInLongForm(t)
	const keys, readyWithin = 2_000_000, 5 * time.Second
	s := newScenario(t, 3)
	s.pause()
	s.crowd("RATELIMIT", keys)
	s.check(s.WaitSettled())
	s.resume()

	from := s.now()
	s.start(s.add())
	if took := s.now() - from; took > readyWithin {
		t.Errorf("ready after %v, want at most %v", took, readyWithin)
	}
	s.verify(crashStall)
	s.crowd("RATELIMIT.PEEK", keys)
}

func TestUpgradeAndRollBack(t *testing.T) {
	previous := os.Getenv("CHAOS_PREVIOUS_RELEASE")
	if previous == "" {
		t.Skip("set CHAOS_PREVIOUS_RELEASE to the path of the previous release's ringlimit")
	}
	s := under(t, harness.ClusterFor(t, 3, harness.Options{Program: previous}))
	s.roll(func(n *harness.Node) { n.Program = "" })
	s.settle()
	s.roll(func(n *harness.Node) { n.Program = previous })
	s.verify(crashStall)
}
