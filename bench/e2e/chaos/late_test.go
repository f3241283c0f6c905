package chaos

import (
	"fmt"
	"io"
	"net"
	"testing"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// The calls have no ONCE, so only the node's own sense of time can tell them from new calls with the same ids.
func TestCallsLeftInAFrozenNodesSocketAreNotBilledAgain(t *testing.T) {
	onlyInLongForm(t)
	const users, quota = 30, "5000/calendar year"
	c := harness.ClusterFor(t, 3, harness.Options{})
	frozen, client := c.Nodes[0], c.Nodes[1].ClientFor(t)
	socket, err := net.Dial("tcp", frozen.Addr())
	harness.Check(t, err)
	defer socket.Close()
	harness.Check(t, frozen.Freeze())
	for user := range users {
		_, err := fmt.Fprintf(socket, "RATELIMIT %d s LIMIT %q COST 1000 ID r1\r\n", user, quota)
		harness.Check(t, err)
		harness.Check(t, client.Do(t.Context(), "RATELIMIT", user, "s", "LIMIT", quota, "COST", 1000, "ID", "r1").Err())
		harness.Check(t, client.Do(t.Context(), "RATELIMIT.SETTLE", user, "s", "ID", "r1", "COST", 10).Err())
	}
	_, err = io.WriteString(socket, "QUIT\r\n")
	harness.Check(t, err)
	harness.Check(t, frozen.Thaw())
	_, err = io.ReadAll(socket)
	harness.Check(t, err)
	harness.Check(t, c.WaitSettled())
	for user := range users {
		if used := numberOf(client.Do(t.Context(), "RATELIMIT.PEEK", user, "s", "LIMIT", quota)); used != 10 {
			t.Errorf("user %d is billed %d", user, used)
		}
	}
}
