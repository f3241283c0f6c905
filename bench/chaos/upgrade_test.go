package chaos

import (
	"os"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// These are the steps of the changelog for Helm, which begin as a rolling upgrade.
func TestUpgradeFromPeerProtocol1(t *testing.T) {
	first := os.Getenv("CHAOS_FIRST_RELEASE")
	if first == "" {
		t.Skip("set CHAOS_FIRST_RELEASE to the path of the first release's ringlimit")
	}
	s := under(t, harness.ClusterFor(t, 3, harness.Options{Program: first, Args: []string{"--join-wait", "1s"}}))
	upgraded, rest := s.Nodes[0], s.Nodes[1:]
	s.stop(upgraded)
	upgraded.Program = ""
	s.launch(upgraded)
	s.check(upgraded.WaitLog("speaks peer protocol 1 and this node 2"))
	for _, n := range rest {
		s.check(n.WaitLog("the peer speaks protocols 2 to 2 and this node 1 to 1"))
	}
	time.Sleep(time.Second + calm)
	wantLoading(t, upgraded)

	s.stop(s.Nodes...)
	for _, n := range rest {
		n.Program = ""
	}
	s.start(s.Nodes...)
	s.verify(forever)
}
