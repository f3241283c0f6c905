package limit

import (
	"testing"

	"github.com/ringlimit/ringlimit/ringbuf"
)

func TestASettlementFollowsItsChargeIntoTheWindowThatReplacedIt(t *testing.T) {
	for _, cost := range []int64{0, 4, 25} {
		table := newTable(t, 1, 1<<20)
		s, receipt := table.Shard(0), table.Key(ringbuf.Receipt, []byte("id"), nil)
		byRule := func(cost uint32, limits ...Limit) Pair {
			p := pairOf(table, "a", cost, limits...)
			p.ByRule = true
			return p
		}
		kept, old, heir := per(100, 1000), per(100, 3_600_000), per(100, 7_200_000)
		decide(t, s, startMs, Take, byRule(1, kept, old))
		s.Lock(startMs + 1)
		call := Call{Pairs: []Pair{byRule(10, kept, old)}, ID: ID{Key: receipt, HoldMs: 60_000}}
		if err := call.Run(s); err != nil {
			t.Fatal(err)
		}
		s.Unlock()
		decide(t, s, startMs+2, Take, byRule(2, kept, heir))
		call.Settle(s, &call.ID, Final{Cost: cost, Calls: -1})
		decide(t, s, startMs+3, Take, byRule(1, kept, heir))
		for _, l := range []Limit{kept, heir} {
			if d := decide(t, s, startMs+3, Peek, pairOf(table, "a", 0, l)); d.Remaining != 96-cost {
				t.Errorf("settled at %d: %v has %d left", cost, l, d.Remaining)
			}
		}
	}
}
