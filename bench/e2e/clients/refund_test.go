package clients

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// A freeing is a command that gives one back, of the two that its charge takes. KEY stands for the key.
type freeing struct {
	charge, free string
	used         func(t *testing.T, client *redis.Client, key string) int64
}

func limitUsed(t *testing.T, client *redis.Client, key string) int64 {
	return decide(t, client, words("RATELIMIT.PEEK KEY s LIMIT 9 1h", key)...).Used()
}

func replyTo(command string) func(*testing.T, *redis.Client, string) int64 {
	return func(t *testing.T, client *redis.Client, key string) int64 {
		n, err := client.Do(t.Context(), words(command, key)...).Int64()
		harness.Check(t, err)
		return n
	}
}

var freeings = []freeing{
	{"RATELIMIT KEY s LIMIT 9 1h COST 2", "RATELIMIT.REFUND KEY s LIMIT 9 1h COST 1", limitUsed},
	{"SET KEY 2", "DECR KEY", replyTo("GET KEY")},
	{"SET KEY 2", "INCRBY KEY -1", replyTo("GET KEY")},
	{"HSET KEY n 2", "HINCRBY KEY n -1", replyTo("HGET KEY n")},
	{"RPUSH KEY a b", "RPOP KEY", replyTo("LLEN KEY")},
	{"ZADD KEY 1 a 2 b", "ZREMRANGEBYRANK KEY -1 -1", replyTo("ZCARD KEY")},
}

func words(command, key string) (args []any) {
	for word := range strings.FieldsSeq(command) {
		args = append(args, strings.ReplaceAll(word, "KEY", key))
	}
	return args
}

// The entry node cannot know whether a lost owner had run a call, so it must not give that call to the next owner.
func TestARefundIsNotSentAgainWhenItsOwnerIsLost(t *testing.T) {
	nodes := harness.ClusterFor(t, 3, harness.Options{}).Nodes
	entry, owner := nodes[0], nodes[1]
	client := redis.NewClient(&redis.Options{Addr: entry.Addr(), MaxRetries: -1, PoolSize: 500, ReadTimeout: harness.Patience})
	defer client.Close()
	each := func(do func(i int, key string)) {
		var calls sync.WaitGroup
		for i := range freeings {
			for _, key := range users(fmt.Sprint(i)) {
				calls.Go(func() { do(i, key) })
			}
		}
		calls.Wait()
	}
	each(func(i int, key string) {
		harness.Check(t, client.Do(t.Context(), words(freeings[i].charge, key)...).Err())
	})
	harness.LetCopiesCatchUp()

	harness.Check(t, owner.Freeze())
	inDoubt := make([]atomic.Int32, len(freeings))
	each(func(i int, key string) {
		want := int64(1)
		if err := client.Do(t.Context(), words(freeings[i].free, key)...).Err(); err != nil {
			if want = 2; !strings.Contains(err.Error(), "may or may not have run") {
				t.Errorf("%s: %v", freeings[i].free, err)
			}
			inDoubt[i].Add(1)
		}
		if used := freeings[i].used(t, client, key); used != want {
			t.Errorf("%s on %s left %d, want %d", freeings[i].free, key, used, want)
		}
	})
	for i := range freeings {
		if inDoubt[i].Load() == 0 {
			t.Errorf("%s was never in doubt, so it was sent again", freeings[i].free)
		}
	}
}
