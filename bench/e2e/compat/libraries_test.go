package compat

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	"github.com/go-chi/httprate"
	httprateredis "github.com/go-chi/httprate-redis"
	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"
	"github.com/throttled/throttled/v2"
	goredisstore "github.com/throttled/throttled/v2/store/goredisstore.v9"
	ulule "github.com/ulule/limiter/v3"
	ululeredis "github.com/ulule/limiter/v3/drivers/store/redis"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// Every library allows limit calls in a time so long that none comes back during a test.
const (
	limit  = 5
	period = 24 * time.Hour
	users  = 30
)

type admission struct {
	allowed   bool
	remaining int
}

// A limiter takes one call of a user.
type limiter func(user string) (admission, error)

// A target is a server and the kind of client to reach it with.
type target struct {
	addr     string
	cluster  bool
	sentinel bool // addr is then a list, with commas
	database int
}

// masterName is what Sentinel clients ask for.
const masterName = "mymaster"

func (to target) client(t *testing.T) redis.UniversalClient {
	o := &redis.UniversalOptions{Addrs: []string{to.addr}, IsClusterMode: to.cluster, ReadTimeout: harness.Patience}
	if to.sentinel {
		o.MasterName = masterName
	}
	client := redis.NewUniversalClient(o)
	t.Cleanup(func() { client.Close() })
	return client
}

var libraries = map[string]opener{
	"redis_rate": redisRate, "ulule": ululeLimiter, "httprate-redis": httpRate, "throttled": throttledLimiter,
	"rate-limiter-flexible": javaScript("rate-limiter-flexible"), "rate-limit-redis": javaScript("rate-limit-redis"),
}

func redisRate(t *testing.T, to target) limiter {
	l := redis_rate.NewLimiter(to.client(t))
	return func(user string) (admission, error) {
		// With a burst of one more and a cost above 1, no answer lies on the edge of a rounding.
		result, err := l.AllowN(t.Context(), user, redis_rate.Limit{Rate: limit, Burst: 2*limit + 1, Period: period}, 2)
		if err != nil {
			return admission{}, err
		}
		return admission{result.Allowed > 0, result.Remaining / 2}, nil
	}
}

func ululeLimiter(t *testing.T, to target) limiter {
	store, err := ululeredis.NewStore(to.client(t))
	harness.Check(t, err)
	l := ulule.New(store, ulule.Rate{Limit: limit, Period: period})
	return func(user string) (admission, error) {
		result, err := l.Get(t.Context(), user)
		return admission{!result.Reached, int(result.Remaining)}, err
	}
}

func httpRate(t *testing.T, to target) limiter {
	// Its windows follow the calendar, so this one is long enough not to end during the test.
	l := httprate.NewRateLimiter(limit, 1000*period, httprateredis.WithRedisLimitCounter(&httprateredis.Config{Client: to.client(t), FallbackDisabled: true}))
	return func(user string) (admission, error) {
		response := httptest.NewRecorder()
		limited := l.OnLimit(response, httptest.NewRequest(http.MethodGet, "/", nil), user)
		remaining, err := strconv.Atoi(response.Header().Get("X-RateLimit-Remaining"))
		if err != nil || response.Body.Len() > 0 {
			return admission{}, fmt.Errorf("httprate answered %d %s", response.Code, response.Body)
		}
		return admission{!limited, remaining}, nil
	}
}

func throttledLimiter(t *testing.T, to target) limiter {
	store, err := goredisstore.NewCtx(to.client(t), "throttled:")
	harness.Check(t, err)
	l, err := throttled.NewGCRARateLimiterCtx(store, throttled.RateQuota{MaxRate: throttled.PerDay(limit), MaxBurst: limit - 1})
	harness.Check(t, err)
	return func(user string) (admission, error) {
		limited, result, err := l.RateLimitCtx(t.Context(), user, 1)
		return admission{!limited, result.Remaining}, err
	}
}

// A comparison is one library, pointed at Redis and at ringlimit.
type comparison struct {
	name            string
	theirs, ours    limiter
	random          *rand.Rand
	users, admitted int
}

// startComparison uses up about half of the users' quotas.
func startComparison(t *testing.T, name string, users int, theirs, ours limiter) *comparison {
	t.Helper()
	c := &comparison{name: name, theirs: theirs, ours: ours, users: users, random: rand.New(rand.NewPCG(1, 2))}
	c.run(t, users*limit/2)
	return c
}

func (c *comparison) finish(t *testing.T) {
	t.Helper()
	c.run(t, 3*c.users*limit)
	if c.admitted != c.users*limit {
		t.Errorf("%s admitted %d calls, want %d", c.name, c.admitted, c.users*limit)
	}
}

func (c *comparison) run(t *testing.T, calls int) {
	t.Helper()
	for range calls {
		user := c.name + strconv.Itoa(c.random.IntN(c.users))
		want, err := c.theirs(user)
		harness.Check(t, err)
		got, err := c.ours(user)
		if err != nil || got != want {
			t.Fatalf("%s: got %+v and error %v, want %+v", user, got, err, want)
		}
		if got.allowed {
			c.admitted++
		}
	}
}

// Each library uses up half its quotas, then a node that it does not talk to is killed, then it uses up the rest.
func TestLibrariesAdmitAsOnRedis(t *testing.T) {
	reference := target{addr: harness.RedisFor(t, "redis-server", harness.Options{}).Addr()}
	cluster := harness.ClusterFor(t, 3, harness.Options{})
	compare := func(to target, where string) (all []*comparison) {
		for name, open := range libraries {
			all = append(all, startComparison(t, where+"/"+name+"/", users, open(t, reference), open(t, to)))
		}
		return all
	}
	finish := func(all []*comparison) {
		for _, c := range all {
			c.finish(t)
		}
	}
	node := harness.NodeFor(t, harness.Options{})
	finish(compare(target{addr: node.Addr()}, "node"))
	finish(compare(target{addr: cluster.Nodes[0].Addr(), cluster: true}, "cluster client"))
	halfway := compare(target{addr: cluster.Nodes[0].Addr()}, "crash")
	crash(t, cluster, cluster.Nodes[2])
	finish(halfway)
	wantNoAlert(t, append(cluster.Running(), node)...)
}

// crash kills a node once the copies have caught up.
func crash(t *testing.T, cluster *harness.Cluster, n *harness.Node) {
	t.Helper()
	harness.LetCopiesCatchUp()
	harness.Check(t, cluster.WaitSettled())
	n.Kill()
}
