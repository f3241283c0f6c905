package chaos

import (
	"context"
	"encoding/json"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// copyFolder gives a node that has yet to start a copy of another's folder.
func copyFolder(t *testing.T, to, from *harness.Node) {
	harness.Check(t, os.CopyFS(to.Dir, os.DirFS(from.Dir)))
}

func TestFolderFromAnotherClusterIsRefused(t *testing.T) {
	other := harness.NodeFor(t, harness.Options{})
	harness.Check(t, other.ClientFor(t).Do(t.Context(), "RATELIMIT.RULE", "SET", "SERVICE", "login", "UNLIMITED").Err())
	harness.Check(t, other.Stop())

	s := newScenario(t, 3)
	client := s.Nodes[0].ClientFor(t)
	stranger := harness.NewNodeFor(t, harness.Options{Join: s.Addrs(), Args: []string{"--join-wait", "100ms"}})
	copyFolder(t, stranger, other)
	s.check(stranger.Launch())
	for _, n := range append(s.Running(), stranger) {
		s.check(n.WaitLog("belongs to another cluster"))
	}
	time.Sleep(calm)
	wantLoading(t, stranger)
	if d, err := harness.DecisionOf(client.Do(t.Context(), "RATELIMIT", "alice", "login")); err != nil || d.Limit != 100 {
		t.Errorf("the other cluster's rule came in: %+v, %v", d, err)
	}
	s.stop(s.Nodes[1]) // the stranger keeps no member from coming back
	s.start(s.Nodes[1])
	s.verify(forever)
}

func TestCopiesOfFoldersUnderOtherNamesStayApart(t *testing.T) {
	onlyInLongForm(t)
	s := newScenario(t, 3, "--snapshot-interval", "1h")
	s.pause()
	time.Sleep(replicationGrace)
	restored := harness.ClusterFor(t, 0, harness.Options{})
	for _, live := range s.Nodes {
		n, err := restored.Add()
		s.check(err)
		copyFolder(t, n, live)
		s.check(n.Start())
	}
	s.check(restored.WaitSettled())
	for _, cmd := range pipeline(restored.Nodes[0].ClientFor(t), "RATELIMIT", s.idle) {
		if d, err := harness.DecisionOf(cmd); err != nil || d.Used() != 2 {
			t.Fatalf("want the saved hit and this one: %v", cmd)
		}
	}
	s.resume()
	s.verify(forever)
	s.check(restored.WaitSettled())
}

// The first node has no --join, so on an empty folder it starts a cluster of its own.
func TestNodesThatLostTheirFoldersRejoin(t *testing.T) {
	onlyInLongForm(t)
	s := newScenario(t, 3, "--replicas", "2")
	s.pause()
	s.stop(s.Nodes[:2]...)
	s.stop(s.Nodes[2]) // last, or it would hand counts to the folders that are about to go
	for _, n := range s.Nodes[:2] {
		s.check(os.RemoveAll(n.Dir))
		s.start(n)
	}
	s.start(s.Nodes[2])
	s.check(s.WaitSettled())
	s.resume()
	s.verify(forever)
}

func TestGroupsThatFormedApartUnite(t *testing.T) {
	onlyInLongForm(t)
	c := harness.ClusterFor(t, 2, harness.Options{})
	apart := harness.ClusterFor(t, 2, harness.Options{})
	bridge := harness.NodeFor(t, harness.Options{Join: slices.Concat(c.Addrs(), apart.Addrs())})
	all := harness.Cluster{Nodes: slices.Concat(c.Nodes, apart.Nodes, []*harness.Node{bridge})}
	harness.Check(t, all.WaitSettled())
	for _, n := range all.Nodes {
		harness.Check(t, n.Restart())
	}
	harness.Check(t, all.WaitSettled())
}

func TestLastNodeLeftStartsAtOnce(t *testing.T) {
	onlyInLongForm(t)
	s := newScenario(t, 5, "--join-wait", "1h")
	last := s.Nodes[4] // its --join names all the others
	for _, n := range s.Nodes[:4] {
		s.stop(n)
	}
	for range 2 {
		s.stop(last)
		s.start(last)
	}
	s.verify(forever)
}

func TestRestartedNodeReportsAPeerThatIsStillDead(t *testing.T) {
	onlyInLongForm(t)
	s := newScenario(t, 5)
	dead, leftBefore, leftMeanwhile, restarted := s.Nodes[0], s.Nodes[1], s.Nodes[2], s.Nodes[3]
	s.stop(leftBefore)
	s.settle()
	s.crash(dead)
	s.settle()
	s.stop(restarted)
	s.stop(leftMeanwhile)
	time.Sleep(calm)
	s.start(restarted)
	for _, n := range s.Running() {
		phases := statusOf(t, n)
		if len(phases) != 3 || phases[dead.Addr()] != "lost" {
			t.Errorf("%s lists %v", n.Addr(), phases)
		}
	}
	s.verify(forever)
}

// Each node runs for a while without the other, as the sides of a split do.
func TestNodesStartMoreThanJoinWaitApart(t *testing.T) {
	onlyInLongForm(t)
	c := harness.ClusterFor(t, 2, harness.Options{Args: []string{"--join-wait", "100ms"}})
	first, second := c.Nodes[0], c.Nodes[1]
	users := idleUsers()
	counted, reset := users[:len(users)/2], users[len(users)/2:]
	hit := func(n *harness.Node, users []*user, times int) {
		for range times {
			pipeline(n.ClientFor(t), "RATELIMIT", users)
		}
		harness.LetCopiesCatchUp()
	}
	hit(first, users, 4)
	first.Kill()
	second.Kill()

	harness.Check(t, first.Start())
	client := first.ClientFor(t)
	for _, u := range reset {
		harness.Check(t, client.Do(t.Context(), "RATELIMIT.RESET", u.name, "chaos").Err())
	}
	hit(first, counted, 2)
	harness.Check(t, first.Stop())
	harness.Check(t, second.Start())
	hit(second, counted, 1)
	harness.Check(t, first.Start())
	harness.Check(t, c.WaitSettled())

	for want, users := range map[int64][]*user{4 + 2 + 1: counted, 0: reset} {
		for _, cmd := range pipeline(first.ClientFor(t), "RATELIMIT.PEEK", users) {
			if d, err := harness.DecisionOf(cmd); err != nil || d.Used() != want {
				t.Fatalf("want %d hits: %v", want, cmd)
			}
		}
	}
}

// statusOf returns the phase of each node that one lists, by address.
func statusOf(t *testing.T, n *harness.Node) map[string]string {
	t.Helper()
	text, err := n.ClientFor(t).Do(context.Background(), "RATELIMIT.STATUS").Text()
	harness.Check(t, err)
	var nodes []struct{ Addr, Phase string }
	harness.Check(t, json.Unmarshal([]byte(text), &nodes))
	phases := map[string]string{}
	for _, node := range nodes {
		phases[node.Addr] = node.Phase
	}
	return phases
}
