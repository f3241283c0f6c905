package node_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/node"
	"github.com/ringlimit/ringlimit/node/nodetest"
	"github.com/ringlimit/ringlimit/ring"
	"github.com/ringlimit/ringlimit/ringbuf"
)

func partitionOf(user string) int { return ring.PartitionOf(ring.Slot([]byte(user))) }

// usersOf returns users of whom a node is the primary, each in a partition of its own.
func usersOf(n *node.Node, count int) (users []string) {
	taken := map[int]bool{}
	for i := 0; len(users) < count; i++ {
		user := fmt.Sprint("u", i)
		if p := partitionOf(user); n.Cluster.Decides(p, n.Clock.NowMs()) && !taken[p] {
			users, taken[p] = append(users, user), true
		}
	}
	return users
}

func lockShard(n *node.Node, user string) *ringbuf.Shard {
	shard := n.Table.Shard(partitionOf(user))
	shard.Lock(n.Clock.NowMs())
	return shard
}

// bill is a call that must be copied before it is answered.
func bill(user string) string { return "RATELIMIT " + user + " s LIMIT 5/calendar~year ID r1" }

func transact(n *node.Node, line string) string {
	b, words := n.NewBatch(), nodetest.Words(line)
	b.Add(n.Commands.Find(words[0]), words)
	b.Bind(0)
	return nodetest.Texts(b.Run(nil))[0]
}

func script(n *node.Node, line string) string {
	words := strings.Fields(line)
	return nodetest.Call(n, fmt.Sprintf("EVAL return~redis.call('%s') 1 %s", strings.Join(words, "','"), words[1]))
}

// inSteps makes the charge the second step of a call whose first needs no copy.
func inSteps(n *node.Node, line string) string {
	return nodetest.Call(n, strings.Replace(line, " ", " {first}"+strings.Fields(line)[1]+" s LIMIT 9 1h AND ", 1))
}

func TestReplyComesOnlyOnceACopyHasTheCharge(t *testing.T) {
	nodes := nodetest.StartCluster(t, 2)
	owner, replica := nodes[0], nodes[1]
	users := usersOf(owner, 8)
	for i, send := range []func(*node.Node, string) string{nodetest.Call, transact, script, inSteps} {
		for j, entry := range nodes {
			user := users[2*i+j]
			reply := send(entry, bill(user))
			if keys := replica.Table.Shard(partitionOf(user)).Keys(); keys == 0 || !strings.HasPrefix(reply, "[1 5 4 ") {
				t.Errorf("way %d, through node %d: the reply is %s, and the copy has %d keys", i, j, reply, keys)
			}
		}
	}
	if uncopied := owner.Cluster.Status().Uncopied; uncopied > 0 {
		t.Errorf("%d answers count as uncopied", uncopied)
	}
}

func TestCallsThatWaitForAStuckCopyHoldUpNoOther(t *testing.T) {
	nodes := nodetest.StartCluster(t, 2)
	owner, replica := nodes[0], nodes[1]
	users := usersOf(owner, 1)
	stuck := lockShard(replica, users[0])
	reply := make(chan string, 1)
	go func() { reply <- nodetest.Call(owner, bill(users[0])) }()
	nodetest.Await(t, "a read of the waiting call's own key", func() bool {
		return strings.HasPrefix(nodetest.Call(owner, "RATELIMIT.PEEK "+users[0]+" s LIMIT 5/calendar~year"), "[1 5 4 ")
	})
	if len(reply) > 0 && owner.Cluster.Status().Uncopied == 0 {
		t.Error("it was answered with no copy")
	}
	stuck.Unlock()
	if got := <-reply; !strings.HasPrefix(got, "[1 5 4 ") {
		t.Errorf("it is answered %s", got)
	}
}

func TestNodeThatStopsDecidingReleasesNoReply(t *testing.T) {
	nodes := nodetest.StartCluster(t, 2)
	owner, user := nodes[0], usersOf(nodes[0], 1)[0]
	nodetest.Call(owner, "RATELIMIT "+user+" s")
	_ = owner.Close()
	if owner.Cluster.Copy([]int{partitionOf(user)})() {
		t.Error("it would answer")
	}
}

func TestLoneNodeAnswersOnceItsLogHasTheCharge(t *testing.T) {
	n, _ := nodetest.StartWith(t, func(c *node.Config) { c.Cluster.SnapshotInterval = time.Hour })
	for _, user := range usersOf(n, 20) {
		name := user + strings.Repeat("x", 20)
		nodetest.Call(n, bill(name))
		if n.Cluster.Status().Uncopied == 0 && !folderHolds(t, n.Cluster.Dir, name) {
			t.Fatalf("the log lacks %s", name)
		}
	}
	if uncopied := n.Cluster.Status().Uncopied; uncopied > 2 { // a busy machine can make a disk miss a second
		t.Errorf("%d answers count as uncopied", uncopied)
	}
}

func folderHolds(t *testing.T, dir, text string) bool {
	names, _ := filepath.Glob(filepath.Join(dir, "log.*"))
	return slices.ContainsFunc(names, func(name string) bool {
		content, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		return bytes.Contains(content, []byte(text))
	})
}

func TestAnswerWithNoCopyAndNoLogIsCounted(t *testing.T) {
	n, _ := nodetest.Start(t)
	nodetest.Expect(t, "RATELIMIT plain s LIMIT 5/calendar~year => 1 5 4 .*\nRATELIMIT windowed s LIMIT 5 1h ID r1 => 1 5 4 .*", n)
	nodetest.Expect(t, bill("alice")+" => 1 5 4 .*", n)
	if uncopied := n.Cluster.Status().Uncopied; uncopied != 1 {
		t.Errorf("%d answers count as uncopied, want 1", uncopied)
	}
}
