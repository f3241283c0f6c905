package chaos

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/bench/harness"
)

const (
	peerTimeout = 1200 * time.Millisecond
	// recovery is how long nodes may count apart after they have dropped a link.
	recovery = 3 * time.Second
)

// noteStarvation finds the silences that no scenario caused. If the kernel says that the machine kept a process waiting for
// at least half of one, the short form excuses it as a split. The long form, which is for a quiet machine, excuses none.
func (s *scenario) noteStarvation() {
	planned := slices.Clone(s.silence)
	for _, n := range s.Nodes {
		for _, silence := range silencesIn(n.Logs(), s.began) {
			if silence.overlaps(planned...) || !silence.overlaps(span{0, s.now()}) {
				continue
			}
			waited := s.machine.longestWait(silence)
			s.t.Logf("%s reports an unplanned silence from %v to %v, of which the machine explains %v",
				n.Addr(), silence.from, silence.to, waited)
			if !longForm && waited >= silence.length()/2 {
				s.excuse(span{silence.from - replicationGrace, silence.to + recovery})
			}
		}
	}
}

func (s *scenario) excuse(apart span) {
	s.cuts, s.silence, s.splits = append(s.cuts, apart), append(s.silence, apart), append(s.splits, apart)
	for _, n := range s.Nodes {
		s.cutOff = append(s.cutOff, n.Addr())
	}
}

// silencesIn returns when, by its log, a node was frozen or gave up on a silent peer.
func silencesIn(log string, began time.Time) (silences []span) {
	for text := range strings.Lines(log) {
		var line struct {
			Time     time.Time
			Why      string
			FrozenMs int64 `json:"frozen_ms"`
		}
		_ = json.Unmarshal([]byte(text), &line) // any other line reports no silence
		switch at := line.Time.Sub(began); {
		case line.FrozenMs > 0:
			silences = append(silences, span{at - time.Duration(line.FrozenMs)*time.Millisecond, at})
		case strings.HasPrefix(line.Why, "read ") && strings.HasSuffix(line.Why, "i/o timeout"):
			silences = append(silences, span{at - peerTimeout, at})
		}
	}
	return silences
}

// To the kernel, a suspended node looks like one that has stalled by its own fault.
func TestOnlyTheMachineExcusesASilence(t *testing.T) {
	if longForm {
		t.Skip("only the short form excuses any")
	}
	s := newScenario(t, 2)
	stall := span{from: s.now()}
	s.check(s.Nodes[0].Freeze())
	time.Sleep(peerTimeout + calm)
	s.check(s.Nodes[0].Thaw())
	stall.to = s.now()
	s.check(s.Nodes[0].WaitLog("frozen_ms"))

	s.machine = new(machineWatch) // an idle machine, whatever this one is
	if s.noteStarvation(); len(s.splits) > 0 {
		t.Error("the node's own word excused it")
	}
	s.machine.waits = []wait{{"node", stall.from + peerTimeout/2, stall.length()}}
	if s.verify(forever); len(s.splits) == 0 {
		t.Error("the logs showed no silence")
	}
}

func TestWatchSeesAProcessWaitForItsProcessor(t *testing.T) {
	harness.Need(t, "taskset")
	began := time.Now()
	now := func() time.Duration { return time.Since(began) }
	machine := watchMachine(t, now)
	for range 3 { // each waits two thirds of the time, or more
		harness.ProcessFor(t, harness.Command{Args: []string{"sh", "-c", "while :; do :; done"}, CPUs: "0"})
	}
	time.Sleep(6 * watchInterval)
	if waited := machine.longestWait(span{0, now()}); waited < watchInterval {
		t.Errorf("the longest wait was %v", waited)
	}
}
