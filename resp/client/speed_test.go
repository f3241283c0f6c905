package client

import (
	"strconv"
	"testing"
	"time"
)

// BenchmarkMirror is what the fallback adds to each answered call: with users whom it remembers, and with too many.
func BenchmarkMirror(b *testing.B) {
	for _, users := range []int{1000, 200_000} {
		b.Run("users="+strconv.Itoa(users), func(b *testing.B) {
			l, calls := newLocal(32<<20), make([]*call, users)
			for i := range calls {
				calls[i] = newCall(opAllow, "user"+strconv.Itoa(i), "search", nil)
				calls[i].expected = unseenPlan
				calls[i].result = Result{Allowed: true, Limit: 100, Remaining: 99, Window: 10 * time.Second}
			}
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				l.mirror(calls[i%users])
			}
		})
	}
}
