package chaos

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"
)

const (
	peerTimeout = 1200 * time.Millisecond
	// recovery is how long nodes may count apart after they have dropped a link.
	recovery = 3 * time.Second
)

// noteStarvation finds the silences that no scenario caused: a busy machine kept a node off the CPU until links were dropped.
// The short form excuses them as splits. The long form, which is for a quiet machine, only logs them.
func (s *scenario) noteStarvation() {
	planned := slices.Clone(s.silence)
	for _, n := range s.Nodes {
		for _, silence := range silencesIn(n.Logs(), s.began) {
			if silence.overlaps(planned...) || !silence.overlaps(span{0, s.now()}) {
				continue
			}
			s.t.Logf("%s reports an unplanned silence from %v to %v; is the machine busy?", n.Addr(), silence.from, silence.to)
			if !longForm {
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

func TestStarvationIsExcused(t *testing.T) {
	if longForm {
		t.Skip("only the short form excuses it")
	}
	s := newScenario(t, 2)
	s.check(s.Nodes[0].Freeze())
	time.Sleep(peerTimeout + calm)
	s.check(s.Nodes[0].Thaw())
	if s.verify(forever); len(s.splits) == 0 {
		t.Error("the logs showed no silence")
	}
}
