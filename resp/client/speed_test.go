package client

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// BenchmarkMirror is what the fallback adds to each answered call: with users whom it remembers, and with too many.
func BenchmarkMirror(b *testing.B) {
	for _, users := range []int{1000, 200_000} {
		b.Run("users="+strconv.Itoa(users), func(b *testing.B) {
			l, calls := newLocal(32<<20), make([]*call, users)
			for i := range calls {
				calls[i] = newCall(opAllow, "user"+strconv.Itoa(i), "search", nil)
				calls[i].rows = []Row{{Policy: defaultPolicy, per: unseenPlan[0].per, Limit: unseenPlan[0].limits[0]}}
				calls[i].result = Result{Allowed: true, Limit: 100, Remaining: 99, Window: 10 * time.Second}
			}
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				l.mirror(calls[i%users])
			}
		})
	}
}

// BenchmarkHealthy is the client's own work for a call that the store answers at once.
func BenchmarkHealthy(b *testing.B) {
	rdb := redis.NewClient(&redis.Options{Addr: "127.0.0.1:0"})
	defer rdb.Close()
	s := &stub{reply: []int64{1, 100, 99, 0, 10_000, 10_000}}
	decision := s.replyTo([]any{"VERBOSE"})
	rdb.AddHook(hook(func(_ context.Context, cmds []redis.Cmder) error {
		if c := cmds[0].(*command); c.Args()[0] == "ratelimit.settle" {
			c.reply = append(c.reply, ":1\r\n"...)
		} else {
			c.reply = decision
		}
		return nil
	}))
	c, ctx := New(rdb, Config{}), context.Background()
	b.Run("Allow", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			_, _ = c.Allow(ctx, "alice", "search")
		}
	})
	b.Run("Reserve", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			r, _ := c.Reserve(ctx, "alice", "llm")
			_ = r.Settle(ctx, 2)
		}
	})
}
