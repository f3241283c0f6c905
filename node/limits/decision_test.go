package limits

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

func TestDecisionTextMatchesPlainFormatting(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	var w decisionWriter
	edges := []int64{-1, math.MaxInt64, limit.MaxCount}
	for n := int64(1); n <= 1e9; n *= 10 {
		edges = append(edges, n-1, n)
	}
	for i := range int64(200_000) {
		d := limit.Decision{Limit: edges[i%int64(len(edges))], Remaining: i, RetryMs: rng.Int64N(1e8), ResetMs: i/2*10_000 - i%2, WindowMs: rng.Int64() >> rng.IntN(64)}
		d.Allowed = i%2 == 1
		want := fmt.Sprintf("x*6\r\n:%d\r\n:%d\r\n:%d\r\n:%d\r\n:%d\r\n:%d\r\n", i%2, d.Limit, d.Remaining, d.RetryMs, d.ResetMs, d.WindowMs)
		if got := w.append([]byte("x"), &d, 6); string(got) != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
}
