package chaos

import (
	"fmt"
	"testing"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// Each call costs 2, so every one of these is full after the same 10,000 calls.
const (
	lifetimeCalls = 10_000
	eightLimits   = `
rules:
  - limits: [20000/calendar month, 10000 calls/calendar month, 20000/calendar year, 10000 calls/calendar year,
             20000/calendar month from 15, 20000/1d, 20000/31d, 10000 calls/1w]
`
)

func TestCountsStayExactThroughRestarts(t *testing.T) {
	t.Parallel()
	restarts := 20
	if longForm {
		restarts = 300
	}
	for name, stop := range map[string]func(*harness.Node) error{
		"graceful restarts": (*harness.Node).Stop,
		"crashes":           func(n *harness.Node) error { n.Kill(); return nil },
	} {
		t.Run(name, func(t *testing.T) {
			const callsEach = 10
			n := harness.NodeFor(t, harness.Options{Args: []string{"--rules", rulesFile(t, eightLimits), "--log-throttled", "0"}})
			users := ledger{t, "{one}", 50} // in one shard, so that nearly all the memory in use is their records
			emptyBytes := infoNumber(t, n, "used_memory")
			for run := range restarts {
				for range callsEach - 1 {
					users.do(n, "RATELIMIT", "KEY", "s", "COST", 2)
				}
				// Its answer says that the log has it, and so the calls before it.
				users.do(n, "RATELIMIT", "KEY", "s", "COST", 2, "ID", run, "HOLD", "1ms")
				harness.Check(t, stop(n))
				harness.Check(t, n.Start())
			}
			harness.Check(t, n.Restart()) // which drops the last receipts
			t.Logf("a record takes %d bytes after %d %s", (infoNumber(t, n, "used_memory")-emptyBytes)/users.size, restarts, name)

			left := int64(lifetimeCalls - restarts*callsEach)
			for _, peek := range users.do(n, "RATELIMIT.PEEK", "KEY", "s", "DETAIL") {
				wantLeftInEach(t, peek.Val().([]any)[6].([]any), left)
			}
			admitted := flood(t, n, 2*lifetimeCalls, "RATELIMIT {one}0000000 s COST 2")
			if admitted != left {
				t.Errorf("%d more calls were admitted, want %d", admitted, left)
			}
			wantNoEviction(t, n)
		})
	}
}

func wantLeftInEach(t *testing.T, rows []any, calls int64) {
	t.Helper()
	if len(rows) != 8 {
		t.Fatalf("got the limits %v", rows)
	}
	for _, row := range rows {
		var size int64
		limit, remaining := row.([]any)[1].(string), row.([]any)[3]
		_, err := fmt.Sscanf(limit, "%d", &size)
		harness.Check(t, err)
		if want := calls * size / lifetimeCalls; remaining != want {
			t.Fatalf("%s has %d left, want %d", limit, remaining, want)
		}
	}
}
