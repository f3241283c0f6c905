package chaos

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ringlimit/ringlimit/bench/harness"
)

func TestAllStopTogether(t *testing.T) {
	s := newScenario(t, 3)
	s.stop(s.Nodes...)
	s.start(s.Nodes...)
	s.verify(forever)
}

// The first node to stop has the stalest snapshot. It starts first, and the freshest comes last.
func TestAllStopInTurnAndStartInTheWorstOrder(t *testing.T) {
	for name, joinWait := range map[string]string{"waiting for the rest": "30s", "going on alone": "100ms"} {
		t.Run(name, func(t *testing.T) {
			s := newScenario(t, 3, "--join-wait", joinWait)
			for _, n := range s.Nodes {
				s.stop(n)
				time.Sleep(calm / 2)
			}
			s.pause()
			for _, n := range s.Nodes {
				s.launch(n)
				time.Sleep(calm)
			}
			s.await(s.Nodes...)
			s.check(s.WaitSettled())
			s.resume()
			s.verify(forever)
		})
	}
}

func TestAllCrash(t *testing.T) {
	s := newScenario(t, 3, "--snapshot-interval", "300ms")
	saved := s.now()
	for range 2 { // the first snapshot to finish may have begun too early
		s.awaitSnapshots()
	}
	s.crash(s.Nodes...)
	s.lossy = append(s.lossy, span{saved, s.now()})
	s.start(s.Nodes...)
	s.verify(forever)
}

// awaitSnapshots waits until every node has replaced its snapshot.
func (s *scenario) awaitSnapshots() {
	since := time.Now()
	for _, n := range s.Nodes {
		s.check(n.WaitFor(func() error {
			file, err := os.Stat(n.SnapshotFile())
			if err == nil && file.ModTime().Before(since) {
				err = fmt.Errorf("%s is from %v", n.SnapshotFile(), file.ModTime())
			}
			return err
		}))
	}
}

func TestNodeThatCannotJoinHandsOutNothing(t *testing.T) {
	seed := harness.NewNodeFor(t, harness.Options{})
	n := harness.NewNodeFor(t, harness.Options{Join: []string{seed.Addr()}, Args: []string{"--join-wait", "100ms"}})
	harness.Check(t, n.Launch())
	harness.Check(t, n.WaitLog(fmt.Sprint(seed.Port)))
	time.Sleep(calm) // with no saved members it must outwait --join-wait
	wantLoading(t, n)

	harness.Check(t, seed.Start())
	harness.Check(t, n.WaitFor(func() error { return n.Settled(2) }))
}

func TestNodeWithSavedMembersGoesOnAlone(t *testing.T) {
	const joinWait = 2 * time.Second
	s := newScenario(t, 2, "--join-wait", joinWait.String())
	s.pause()
	for _, n := range s.Nodes { // in turn, as nobody waits for a member that handed its partitions on
		s.stop(n)
	}

	from := s.now()
	s.start(s.Nodes[0])
	if took := s.now() - from; took < joinWait {
		t.Errorf("went on alone after %v, want %v", took, joinWait)
	}
	newcomer := []*user{{"newcomer", 10, time.Hour}}
	s.send(s.Nodes[0].ClientFor(t), "RATELIMIT", newcomer)
	s.idle = append(s.idle, newcomer...)

	s.start(s.Nodes[1])
	s.verify(forever)
}

func wantLoading(t *testing.T, n *harness.Node) {
	t.Helper()
	harness.Check(t, n.WaitListening())
	if n.Ready() == nil {
		t.Error("the node says that it is ready")
	}
	if cmd := n.ClientFor(t).Do(context.Background(), "RATELIMIT", "alice", "search"); !redis.IsLoadingError(cmd.Err()) {
		t.Errorf("want LOADING: %v", cmd)
	}
}
