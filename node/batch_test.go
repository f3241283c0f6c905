package node_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/node/nodetest"
)

func TestRepliesKeepTheirOrderWhileANodeJoinsAndLeaves(t *testing.T) {
	first, _ := nodetest.Start(t)
	second, _, err := nodetest.Open(t.TempDir(), first.Cluster.Addr)
	if err != nil {
		t.Fatal(err)
	}
	gone := make(chan error, 1)
	go func() {
		for (!second.Cluster.Ready() || first.Cluster.Status().Forwarded == 0) && t.Context().Err() == nil {
			<-time.After(time.Millisecond)
		}
		second.Cluster.Leave(t.Context())
		gone <- second.Close()
	}()
	rng, b, used := rand.New(rand.NewPCG(1, 1)), first.NewBatch(), [300]int{}
	for round := 0; len(gone) == 0; round++ {
		var want []string
		for range 1 + rng.IntN(200) {
			user := rng.IntN(len(used))
			used[user]++
			b.Add(first.Commands.Find([]byte("ratelimit")), nodetest.Words(fmt.Sprintf("RATELIMIT u%d s LIMIT 4000000000 1h", user)))
			want = append(want, fmt.Sprintf("[1 4000000000 %d 0 3600000 3600000]", 4_000_000_000-used[user]))
		}
		if round%2 == 1 {
			b.Bind(0)
		}
		if got := nodetest.Texts(b.Run(nil)); !slices.Equal(got, want) {
			t.Fatalf("round %d:\n got %s\nwant %s", round, got, want)
		}
	}
	if err := <-gone; err != nil || first.Cluster.Status().Forwarded == 0 {
		t.Errorf("%v; %+v", err, first.Cluster.Status())
	}
}

// A node that is frozen in its first moments must find that out like any other.
func TestANewNodeDecidesOnlyUnderALease(t *testing.T) {
	n, _ := nodetest.Start(t)
	if afterFreeze := n.Clock.NowMs() + time.Minute.Milliseconds(); n.Cluster.Decides(0, afterFreeze) {
		t.Error("it would go on deciding after a minute's freeze")
	}
}
