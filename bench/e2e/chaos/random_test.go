package chaos

import (
	"cmp"
	"flag"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/bench/harness"
)

var seed = flag.Uint64("seed", 0, "repeat the events of an earlier run")

func seeded(t *testing.T) *rand.Rand {
	t.Helper()
	chosen := cmp.Or(*seed, rand.Uint64())
	t.Logf("-seed %d", chosen)
	return rand.New(rand.NewPCG(chosen, 0))
}

// Planned events overlap. A failure waits for the copies to be in sync, as its promise requires.
func TestRandomEvents(t *testing.T) {
	onlyInLongForm(t)
	const events, fewestNodes, mostNodes = 24, 2, 5
	random := seeded(t)

	s := newScenario(t, 3, "--snapshot-interval", "1s")
	restart := func(n *harness.Node) {
		n.Join = nil // the members in its directory must do
		s.start(n)
	}
	for range events {
		running := s.Running()
		n := running[random.IntN(len(running))]
		switch event := random.IntN(6); {
		case event == 0 && len(running) < mostNodes:
			s.start(s.add())
		case event == 1 && len(running) > fewestNodes:
			s.stop(n)
		case event == 2:
			s.check(s.WaitSettled())
			s.crash(n)
			time.Sleep(time.Duration(random.IntN(300)) * time.Millisecond)
			restart(n)
		case event == 3:
			s.check(s.WaitSettled())
			s.freeze(time.Duration(random.IntN(2000))*time.Millisecond, n)
		default:
			s.stop(n)
			restart(n)
		}
	}
	s.verify(silenceStall)
}
