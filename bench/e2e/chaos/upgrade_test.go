package chaos

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/bench/harness"
)

func TestUpgradeFromAnEarlierPeerProtocol(t *testing.T) {
	for i, variable := range []string{"CHAOS_FIRST_RELEASE", "CHAOS_SECOND_RELEASE"} {
		t.Run(variable, func(t *testing.T) {
			if os.Getenv(variable) == "" {
				t.Skipf("set %s to the path of that release's ringlimit", variable)
			}
			upgradeFrom(t, os.Getenv(variable), i+1)
		})
	}
}

// upgradeFrom takes the steps of the changelog for Helm, which begin as a rolling upgrade.
func upgradeFrom(t *testing.T, program string, protocol int) {
	s := under(t, harness.ClusterFor(t, 3, harness.Options{Program: program, Args: []string{"--join-wait", "1s"}}))
	upgraded, rest := s.Nodes[0], s.Nodes[1:]
	s.stop(upgraded)
	upgraded.Program = ""
	s.launch(upgraded)
	s.check(upgraded.WaitLog(fmt.Sprintf("speaks peer protocol %d and this node 3", protocol)))
	for _, n := range rest {
		s.check(n.WaitLog(map[int]string{1: "the peer speaks protocols 3 to 3", 2: "speaks peer protocol 3"}[protocol]))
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
