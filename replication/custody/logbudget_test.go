package custody

import (
	"testing"
	"time"
)

func TestBudgetHoldsASteadyLoadAndABurst(t *testing.T) {
	const step = 10 * time.Millisecond
	perStep := int(LogBytesPerSecond * step / time.Second)
	var b logBudget
	for now := time.Hour; now < time.Hour+time.Minute; now += step {
		b.spend(now, perStep)
	}
	b.spend(2*time.Hour, int(LogBytesPerSecond*burst/time.Second))
	if b.leavingOut {
		t.Error("a load within the budget is left out")
	}
	if b.spend(2*time.Hour, perStep); !b.leavingOut {
		t.Error("a load over the budget is not left out")
	}
}

func TestLogOverItsBudgetLeavesOutOnlyShortWindowsAndOnlyForAWhile(t *testing.T) {
	n := newLoggedNode(t)
	wantKeys := func(want int) {
		t.Helper()
		if got := n.reload().Table.Stats().Keys; got != want {
			t.Errorf("the log has %d keys, want %d", got, want)
		}
	}
	n.budget.spend(n.now, 2*LogBytesPerSecond)
	for range 2 { // the first batch is filtered, and after it the shard skips
		n.hit(100, 10*time.Second)
	}
	wantKeys(0)
	n.hit(10, 11*time.Second)
	wantKeys(10)
	n.wantLoaded(false)
	if !n.ReviewLog(n.now) || !n.parts[0].skipsBrief {
		t.Error("it is not reported, or the shard still journals everything")
	}

	n.ReviewLog(n.now + leaveOutFor)
	n.hit(100, 10*time.Second)
	wantKeys(110)
	if n.ReviewLog(n.now) {
		t.Error("it is still reported")
	}
}
