package costs

import (
	"testing"
	"time"
)

func TestOnlyASteadyCostIsAPrice(t *testing.T) {
	var h History
	start := time.Now()
	for _, step := range []struct {
		at            time.Duration
		cost          int64
		price, checks bool
	}{
		{0, 2, false, false},
		{59 * time.Second, 2, false, false},
		{time.Minute, 2, true, false},
		{2 * time.Minute, 0, false, true},
		{3 * time.Minute, 500, false, true},
		{50 * time.Minute, 500, false, true}, // long streams that all cost the same
		{63 * time.Minute, 500, false, false},
		{64 * time.Minute, 500, true, false},
	} {
		now := start.Add(step.at)
		h.Note(step.cost, now)
		if price, checks := h.IsPrice(time.Minute, now), h.HasChecks(now); price != step.price || checks != step.checks {
			t.Errorf("%+v: got %v and %v", step, price, checks)
		}
	}
}
