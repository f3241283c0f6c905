package limit

import "testing"

func TestARefundHoldsInAWindowThatComesBack(t *testing.T) {
	for refund := range uint32(12) {
		for _, ageMs := range []uint32{0, 2} {
			table := newTable(t, 1, 1<<20)
			call := func(afterMs int64, action Action, cost uint32, l Limit) Decision {
				p := pairOf(table, "a", cost, l)
				p.ByRule, p.AgeMs = true, ageMs
				return decide(t, table.Shard(0), startMs+afterMs, action, p)
			}
			rule, override := per(100, 3_600_000), per(500, 60_000)
			call(0, Take, 7, rule)
			call(1, Take, 3, override)
			call(2, Refund, refund, override)
			given := min(refund, 10)
			if ageMs > 0 {
				given = min(refund, 7)
			}
			if d := call(3, Peek, 0, rule); d.Remaining != int64(90+given) {
				t.Errorf("a refund of %d from hits at least %d ms old leaves %d", refund, ageMs, d.Remaining)
			}
		}
	}
}
