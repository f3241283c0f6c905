package gateway

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"github.com/go-redis/redis_rate/v10"

	"github.com/ringlimit/ringlimit/bench/harness"
	"github.com/ringlimit/ringlimit/resp/client"
)

const (
	// Contenders take short turns, so that a change in the machine's speed touches all alike.
	timeEach = 5 * time.Second
	callTurn = 100 * time.Millisecond
	wrkTurn  = time.Second // the least that wrk takes
	users    = 100_000
)

var userNames = sync.OnceValue(func() (names []string) {
	for i := range users {
		names = append(names, "user"+strconv.Itoa(i))
	}
	return names
})

// A contender runs for one turn and returns its requests a second.
type contender struct {
	name string
	run  func() float64
}

// race reports each contender's median rate.
func race(b *testing.B, turn time.Duration, contenders ...contender) {
	rounds := int(timeEach / turn)
	rates := make([][]float64, len(contenders))
	for range rounds {
		for i, c := range contenders {
			rates[i] = append(rates[i], c.run())
		}
	}
	for i, c := range contenders {
		slices.Sort(rates[i])
		b.ReportMetric(rates[i][rounds/2], c.name+"/s")
	}
	b.ReportMetric(0, "ns/op")
}

// calls makes a contender of goroutines that each call in a closed loop, with a context that can be cancelled.
func calls(b *testing.B, name string, goroutines int, call func(ctx context.Context, user string) error) contender {
	made := make([]int, goroutines) // each turn goes on through the users where the last one stopped
	return contender{name, func() float64 {
		var total atomic.Int64
		var stop atomic.Bool
		var callers sync.WaitGroup
		names, start := userNames(), time.Now()
		time.AfterFunc(callTurn, func() { stop.Store(true) })
		for g := range goroutines {
			callers.Go(func() {
				ctx, cancel := context.WithCancel(b.Context())
				defer cancel()
				n := made[g]
				for ; !stop.Load(); n++ {
					if err := call(ctx, names[(g+n*goroutines)%users]); err != nil {
						b.Error(err)
						return
					}
				}
				total.Add(int64(n - made[g]))
				made[g] = n
			})
		}
		callers.Wait()
		return float64(total.Load()) / time.Since(start).Seconds()
	}}
}

func BenchmarkClient(b *testing.B) {
	rdb := stock(b, false, harness.NodeFor(b, harness.Options{}).Addr())
	limits := client.New(rdb, patient)
	peer := redis_rate.NewLimiter(stock(b, false, harness.RedisFor(b, "redis-server", harness.Options{}).Addr()))
	for _, goroutines := range []int{256, 1} {
		b.Run(fmt.Sprint("goroutines=", goroutines), func(b *testing.B) {
			race(b, callTurn,
				calls(b, "client", goroutines, func(ctx context.Context, user string) error {
					result, err := limits.Allow(ctx, user, "search")
					if result.Source != client.FromStore {
						return fmt.Errorf("the store did not decide: %w", err)
					}
					return nil
				}),
				calls(b, "Do", goroutines, func(ctx context.Context, user string) error {
					_, err := rdb.Do(ctx, "RATELIMIT", user, "search").Int64Slice()
					return err
				}),
				calls(b, "redis_rate", goroutines, func(ctx context.Context, user string) error {
					_, err := peer.Allow(ctx, user+":search", redis_rate.Limit{Rate: 100, Burst: 100, Period: 10 * time.Second})
					return err
				}))
		})
	}
}

// BenchmarkOutage freezes every node, or one of three, under 2,000 calls a second that do not wait for each other.
func BenchmarkOutage(b *testing.B) {
	for name, size := range map[string]int{"store": 1, "one-of-three": 3} {
		b.Run(name, func(b *testing.B) {
			cluster := harness.ClusterFor(b, size, harness.Options{})
			limits := client.New(stock(b, size > 1, cluster.Addrs()...), client.Config{})
			_, err := limits.Peek(b.Context(), "warm", "s")
			harness.Check(b, err)
			harness.Check(b, cluster.Nodes[0].Freeze())
			took, passed := make([]time.Duration, 10_000), make([]atomic.Int64, 50)
			var callers sync.WaitGroup
			start := time.Now()
			for i := range took {
				time.Sleep(time.Until(start.Add(time.Duration(i) * 500 * time.Microsecond)))
				callers.Go(func() {
					asked := time.Now()
					result, _ := limits.Allow(b.Context(), userNames()[i%len(passed)], "s")
					if took[i] = time.Since(asked); result.Allowed {
						passed[i%len(passed)].Add(1)
					}
				})
			}
			callers.Wait()
			slices.Sort(took)
			var most int64
			for i := range passed {
				most = max(most, passed[i].Load())
			}
			b.ReportMetric(took[len(took)/2].Seconds()*1000, "p50-ms")
			b.ReportMetric(took[len(took)*99/100].Seconds()*1000, "p99-ms")
			b.ReportMetric(took[len(took)-1].Seconds()*1000, "max-ms")
			b.ReportMetric(float64(most), "most-passed-of-200")
			b.ReportMetric(0, "ns/op")
		})
	}
}

const (
	nginxApplication = `events {} http { keepalive_requests 1000000; server { listen %s; return 200 "hello"; } }`
	nginxLimitReq    = `events {} http {
		keepalive_requests 1000000;
		upstream application { server %s; keepalive 128; keepalive_requests 1000000; }
		limit_req_zone $http_x_user zone=users:32m rate=10r/s;
		server {
			listen %s; proxy_http_version 1.1; proxy_set_header Connection "";
			location /free { proxy_pass http://application; }
			location / { limit_req zone=users burst=100 nodelay; proxy_pass http://application; }
		}}`
	wrkUsers = `request = function() return wrk.format(nil, nil, {["X-User"] = "user" .. math.random(%d)}) end`
)

var wrkRate = regexp.MustCompile(`Requests/sec:\s+([\d.]+)`)

// wrk makes a contender of 64 connections. With more than one user, every request must pass.
func wrk(b *testing.B, name, url string, users int) contender {
	script := writeFile(b, "users.lua", fmt.Sprintf(wrkUsers, users))
	return contender{name, func() float64 {
		out, err := exec.Command(harness.Need(b, "wrk"), "-t1", "-c64", "-d"+wrkTurn.String(), "-s", script, url).Output()
		harness.Check(b, err)
		if strings.Contains(string(out), "Socket errors") || users > 1 && strings.Contains(string(out), "Non-2xx") {
			b.Fatalf("%s:\n%s", name, out)
		}
		rate, err := strconv.ParseFloat(string(wrkRate.FindSubmatch(out)[1]), 64)
		harness.Check(b, err)
		return rate
	}}
}

func BenchmarkGateway(b *testing.B) {
	application, nginx := freeAddr(b), freeAddr(b)
	startNginx(b, fmt.Sprintf(nginxApplication, application), application)
	startNginx(b, fmt.Sprintf(nginxLimitReq, application, nginx), nginx)
	g := startGateway(b, harness.NodeFor(b, harness.Options{}).Addr(), "--upstream", "http://"+application,
		"--trusted-proxies", "127.0.0.1", "--user-header", "X-User", "--config", writeFile(b, "routes.yaml", "routes: [{path: /free, limits: unlimited}]"))
	b.Run("allowed", func(b *testing.B) {
		race(b, wrkTurn,
			wrk(b, "gateway", "http://"+g.addr+"/paid", users), wrk(b, "gateway-unlimited", "http://"+g.addr+"/free", users),
			wrk(b, "nginx-limit_req", "http://"+nginx+"/paid", users), wrk(b, "nginx-unlimited", "http://"+nginx+"/free", users))
	})
	b.Run("flood", func(b *testing.B) {
		all, asked := g.metric(b, "decisions_total"), g.metric(b, "decisions_total", `source="store"`)
		race(b, wrkTurn, wrk(b, "gateway", "http://"+g.addr+"/paid", 1))
		b.ReportMetric(100*(g.metric(b, "decisions_total", `source="store"`)-asked)/(g.metric(b, "decisions_total")-all), "%-reaching-the-store")
	})
	equal(b, "decisions without the store", g.metric(b, "decisions_total", `source="local"`), 0)
}

// BenchmarkAgainstARelease gives the gateway's processor time for a request, beside that of the gateway in the folder
// GATEWAY_BASE_DIR. Both ask one node, and take turns.
func BenchmarkAgainstARelease(b *testing.B) {
	base := os.Getenv("GATEWAY_BASE_DIR")
	if base == "" {
		b.Skip("GATEWAY_BASE_DIR names no folder with another ringlimit-gateway")
	}
	application, node := freeAddr(b), harness.NodeFor(b, harness.Options{})
	startNginx(b, strings.Replace(fmt.Sprintf(nginxApplication, application), "return", "add_header X-Cost 2; return", 1), application)
	programs := map[string]string{"new": harness.BinaryFor(b, "ringlimit-gateway"), "base": filepath.Join(base, "ringlimit-gateway")}
	for name, route := range map[string]string{"plain": "", "cost_header": "cost_header: X-Cost", "count_statuses": "count_statuses: [401]"} {
		b.Run(name, func(b *testing.B) {
			config := writeFile(b, "routes.yaml", "routes: [{"+route+"}]")
			compareCost(b, programs, func(program string) (*gateway, contender) {
				g := startProgram(b, program, node.Addr(), "--upstream", "http://"+application, "--config", config,
					"--trusted-proxies", "127.0.0.1", "--user-header", "X-User")
				return g, calls(b, name, 32, func(_ context.Context, user string) error {
					_, err := request(g.addr, http.MethodGet, "/", "", "X-User: "+user)
					return err
				})
			})
		})
	}
	b.Run("envoy", func(b *testing.B) {
		compareCost(b, programs, func(program string) (*gateway, contender) {
			addr := freeAddr(b)
			g := startProgram(b, program, node.Addr(), "--envoy-listen", addr, "--trusted-proxies", "127.0.0.1")
			service := rls.NewRateLimitServiceClient(dialGRPC(b, addr))
			return g, calls(b, "envoy", 64, func(ctx context.Context, user string) error {
				ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
				defer cancel()
				d := descriptor("remote_address=192.0.2.1 path=/a user=" + user)
				_, err := service.ShouldRateLimit(ctx, &rls.RateLimitRequest{Domain: "a", Descriptors: []*common.RateLimitDescriptor{d}})
				if program == programs["base"] { // an older one fails a few of the calls that overlap
					return nil
				}
				return err
			})
		})
	})
}

// compareCost reports each program's processor time for a decision.
func compareCost(b *testing.B, programs map[string]string, start func(program string) (*gateway, contender)) {
	gateways, loads := map[string]*gateway{}, map[string]contender{}
	for name, program := range programs {
		gateways[name], loads[name] = start(program)
	}
	for began := time.Now(); time.Since(began) < 2*timeEach; {
		for _, load := range loads {
			load.run()
		}
	}
	for name, g := range gateways {
		b.ReportMetric(g.cpu(b)*1e6/g.metric(b, "decisions_total"), name+"-µs/request")
	}
	b.ReportMetric(0, "ns/op")
}

var cpuSeconds = regexp.MustCompile(`\nprocess_cpu_seconds_total (\S+)`)
