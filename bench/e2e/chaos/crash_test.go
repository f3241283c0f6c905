package chaos

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// The second crash loses counts unless the first one's copies were rebuilt.
func TestCrashThenAnother(t *testing.T) {
	s := newScenario(t, 3)
	s.crash(s.Nodes[0])
	s.settle()
	s.crash(s.Nodes[1])
	s.verify(crashStall)
}

func TestZoneCrash(t *testing.T) {
	onlyInLongForm(t)
	s := newScenario(t, 6)
	zone := s.zone("b")
	s.crash(zone...)
	s.settle()
	s.start(zone...)
	s.verify(crashStall)
}

// The node is back before gossip misses it, with nothing or with a stale snapshot.
func TestCrashAndQuickRestart(t *testing.T) {
	for name, interval := range map[string]string{"empty": "0", "stale snapshot": "500ms"} {
		t.Run(name, func(t *testing.T) {
			s := newScenario(t, 3, "--snapshot-interval", interval)
			s.crash(s.Nodes[0]) // it was started without --join
			s.start(s.Nodes[0])
			s.settle()
			s.crash(s.Nodes[1])
			time.Sleep(200 * time.Millisecond)
			s.start(s.Nodes[1])
			s.verify(crashStall)
		})
	}
}

func TestCrashDuringHandOff(t *testing.T) {
	onlyInLongForm(t)
	const keys = 400_000
	for name, victim := range map[string]int{"giver": 0, "taker": 3} {
		t.Run(name, func(t *testing.T) {
			s := newScenario(t, 3)
			s.pause()
			s.crowd("RATELIMIT", keys)
			s.resume()

			taker := s.add()
			s.launch(taker)
			s.awaitFirstKeys(taker)
			if taker.Settled(4) == nil {
				t.Fatal("the hand-off was over before the crash")
			}
			s.crash(s.Nodes[victim])
			s.await(s.Running()...)
			s.verify(crashStall)
			s.crowd("RATELIMIT.PEEK", keys)
		})
	}
}

func (s *scenario) awaitFirstKeys(n *harness.Node) {
	s.check(n.WaitListening())
	client := n.ClientFor(s.t)
	s.check(n.WaitFor(func() error {
		if keys, err := client.DBSize(context.Background()).Result(); keys == 0 {
			return errors.Join(errors.New("no keys yet"), err)
		}
		return nil
	}))
}

func TestMissingCopiesAreReported(t *testing.T) {
	c := harness.ClusterFor(t, 2, harness.Options{})
	short := func(want bool) error {
		info, err := c.Nodes[0].Info("cluster")
		if err == nil && (info["cluster_partitions_short"] != "0") != want {
			err = fmt.Errorf("with %d nodes running: %v", len(c.Running()), info)
		}
		return err
	}
	harness.Check(t, short(false))
	c.Nodes[1].Kill()
	harness.Check(t, harness.Eventually(func() error { return short(true) }))
}

// Without copies a crash does lose hits, and the load and the checker must notice.
func TestLossIsNoticed(t *testing.T) {
	s := newScenario(t, 2, "--replicas", "0")
	s.crash(s.Nodes[1])
	s.settle()
	s.audit()
	if !slices.ContainsFunc(s.violations(), func(line string) bool { return strings.Contains(line, "hits were lost") }) {
		t.Error("half of the counts are gone, and the checker saw no loss")
	}
}

func TestFreeze(t *testing.T) {
	s := newScenario(t, 3)
	s.freeze(3*time.Second, s.Nodes[0])
	s.verify(silenceStall)
}

// Some of these end before the peers give up on the node, and some after gossip has.
func TestFreezesOfEveryLength(t *testing.T) {
	onlyInLongForm(t)
	s := newScenario(t, 3)
	for i, ms := range []time.Duration{300, 800, 1100, 1500, 8000} {
		s.freeze(ms*time.Millisecond, s.Nodes[i%3])
		s.settle()
	}
	s.verify(silenceStall)
}

func TestZoneFreeze(t *testing.T) {
	onlyInLongForm(t)
	s := newScenario(t, 6)
	s.freeze(3*time.Second, s.zone("a")...)
	s.verify(silenceStall)
}
