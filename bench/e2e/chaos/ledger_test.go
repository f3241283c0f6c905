package chaos

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// A ledger is a set of keys that are all treated alike, and checked for exact counts apart from any load.
type ledger struct {
	t    *testing.T
	name string
	size int
}

// do sends a command for each key, in which "KEY" stands for it, and returns the replies.
func (l ledger) do(n *harness.Node, command ...any) (cmds []*redis.Cmd) {
	l.t.Helper()
	client := n.Client()
	defer client.Close()
	const batch = 1000
	for first := 0; first < l.size; first += batch {
		pipe := client.Pipeline()
		for i := first; i < min(first+batch, l.size); i++ {
			args := slices.Clone(command)
			args[slices.Index(args, "KEY")] = fmt.Sprintf("%s%07d", l.name, i)
			cmds = append(cmds, pipe.Do(l.t.Context(), args...))
		}
		_, err := pipe.Exec(l.t.Context())
		harness.Check(l.t, err)
	}
	return cmds
}

// want checks the number that a command gives for each key: its reply, or the hits that a decision reports.
func (l ledger) want(n *harness.Node, want int64, command ...any) {
	l.t.Helper()
	wrong := map[int64]int{}
	for _, cmd := range l.do(n, command...) {
		if got := numberOf(cmd); got != want {
			wrong[got]++
		}
	}
	if len(wrong) > 0 {
		l.t.Errorf("%v: want %d for all %d keys of %q; so many have other numbers: %v", command, want, l.size, l.name, wrong)
	}
}

func (l ledger) charge(n *harness.Node, limit string, cost int) {
	l.t.Helper()
	l.do(n, "RATELIMIT", "KEY", "s", "LIMIT", limit, "COST", cost)
}

func (l ledger) wantUsed(n *harness.Node, limit string, want int64) {
	l.t.Helper()
	l.want(n, want, "RATELIMIT.PEEK", "KEY", "s", "LIMIT", limit)
}

func infoNumber(t *testing.T, n *harness.Node, field string) int {
	t.Helper()
	info, err := n.Info("everything")
	harness.Check(t, err)
	number, err := strconv.Atoi(info[field])
	harness.Check(t, err)
	return number
}

// awaitMembers waits until nodes see so many members, and are the primaries of all partitions between them.
func awaitMembers(t *testing.T, members int, nodes ...*harness.Node) {
	t.Helper()
	harness.Check(t, harness.Eventually(func() error {
		primaries := 0
		for _, n := range nodes {
			if known := infoNumber(t, n, "cluster_known_nodes"); known != members {
				return fmt.Errorf("%s knows %d members", n.Addr(), known)
			}
			primaries += infoNumber(t, n, "cluster_partitions_primary")
		}
		if primaries != partitions {
			return fmt.Errorf("%d primaries", primaries)
		}
		return nil
	}))
}

const partitions = 1024
