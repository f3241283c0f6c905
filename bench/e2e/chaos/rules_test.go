package chaos

import (
	"fmt"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/ringlimit/ringlimit/bench/harness"
)

func TestRulesWrittenOnBothSidesOfASplit(t *testing.T) {
	w := newNetwork(t, 3)
	w.pause()
	rule := func(n *harness.Node, args ...any) *redis.Cmd {
		client := n.Client()
		defer client.Close()
		return client.Do(t.Context(), append([]any{"RATELIMIT.RULE"}, args...)...)
	}
	await := func(want string, nodes ...*harness.Node) {
		t.Helper()
		for _, n := range nodes {
			w.check(harness.Eventually(func() error {
				if got := rule(n, "LIST"); fmt.Sprint(got.Val()) != want {
					return fmt.Errorf("%s has %v; want %s", n.Addr(), got, want)
				}
				return nil
			}))
		}
	}
	w.check(rule(w.Nodes[0], "SET", "SERVICE", "old", "UNLIMITED").Err())
	await("[rule service=old: unlimited]", w.Nodes...)

	w.lan.cut(w.Nodes[:1], w.Nodes[1:])
	w.check(rule(w.Nodes[0], "SET", "SERVICE", "left", "LIMIT", 1, "1s").Err())
	w.check(rule(w.Nodes[1], "SET", "SERVICE", "right", "LIMIT", 2, "1s").Err())
	w.check(rule(w.Nodes[2], "DEL", "SERVICE", "old").Err())
	await("[rule service=left: 1/1s rule service=old: unlimited]", w.Nodes[0])
	await("[rule service=right: 2/1s]", w.Nodes[1:]...)
	// Once the links are gone, nothing that waited in them can carry the writes.
	w.check(harness.Eventually(func() error { return w.Nodes[0].Settled(1) }))

	w.heal()
	await("[rule service=left: 1/1s rule service=right: 2/1s]", w.Nodes...)
}
