package chaos

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// countOnce sends pipelines of a command, each for a new key, until stop is called.
// stop counts the replies by their number: the value, or the hits of a decision. An error is -1.
func countOnce(t *testing.T, n *harness.Node, command ...any) (stop func() map[int64]int) {
	const clients, depth = 4, 200
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	var mu sync.Mutex
	replies, client, keyAt := map[int64]int{}, n.ClientFor(t), slices.Index(command, "KEY")
	for c := range clients {
		running.Go(func() {
			for round := 0; ctx.Err() == nil; round++ {
				pipe, cmds := client.Pipeline(), make([]*redis.Cmd, depth)
				for i := range cmds {
					args := slices.Clone(command)
					args[keyAt] = fmt.Sprint(command[0], c, ":", round, ":", i)
					cmds[i] = pipe.Do(ctx, args...)
				}
				_, _ = pipe.Exec(context.WithoutCancel(ctx)) // each command keeps its own error
				mu.Lock()
				for _, cmd := range cmds {
					replies[numberOf(cmd)]++
				}
				mu.Unlock()
				time.Sleep(thinkTime)
			}
		})
	}
	return func() map[int64]int {
		cancel()
		running.Wait()
		return replies
	}
}

// numberOf is a reply's value, or the hits that a decision reports, or -1.
func numberOf(cmd *redis.Cmd) int64 {
	if d, err := harness.DecisionOf(cmd); err == nil {
		return d.Used()
	}
	if number, err := cmd.Int64(); err == nil {
		return number
	}
	return -1
}

// A pause of 0.9 s makes a node drop its links, and is too short for the others to replace it.
func TestPausesRunNoCallTwice(t *testing.T) {
	onlyInLongForm(t)
	c := harness.ClusterFor(t, 3, harness.Options{})
	stops := map[string]func() map[int64]int{
		"INCR":      countOnce(t, c.Nodes[2], "INCR", "KEY"),
		"RATELIMIT": countOnce(t, c.Nodes[2], "RATELIMIT", "KEY", "s", "LIMIT", monthly),
	}
	for turn := range 9 {
		n := c.Nodes[turn%3]
		time.Sleep(calm / 2)
		harness.Check(t, n.Freeze())
		time.Sleep(900 * time.Millisecond)
		harness.Check(t, n.Thaw())
		harness.Check(t, n.WaitLog("this node was frozen"))
		harness.Check(t, c.WaitSettled())
	}
	for command, stop := range stops {
		replies := stop()
		t.Logf("%s: %d first calls counted 1", command, replies[1])
		if len(replies) != 1 || replies[1] == 0 {
			t.Errorf("first calls of %s, by the count that they got: %v", command, replies)
		}
	}
}
