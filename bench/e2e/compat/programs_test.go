package compat

import (
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/bench/harness"
)

const (
	hour = 3600
	// fewUsers spare the slow interpreters.
	fewUsers = 8
)

var strategies = []string{"fixed-window", "moving-window", "sliding-window-counter"}

// A program is a limiter in another process, with the database that docs/migration.md gives it.
type program struct {
	name     string
	database int
	open     opener
}

var programs = []program{
	{"traefik", 0, traefik},
	{"limits-fixed", 0, pythonLimits("fixed-window", hour)},
	{"limits-moving", 0, pythonLimits("moving-window", hour)},
	{"limits-sliding", 0, pythonLimits("sliding-window-counter", hour)},
	{"async-ratelimiter", 0, javaScript("async-ratelimiter")},
	{"upstash-fixed", 1, javaScript("upstash-fixed")},
	{"upstash-sliding", 1, javaScript("upstash-sliding")},
	{"upstash-bucket", 1, javaScript("upstash-bucket")},
	{"rack-attack", 1, rackAttack("redis")},
	{"rack-attack-rails", 1, rackAttack("rails")},
	{"laravel-throttle", 0, php("laravel-throttle")},
	{"laravel-funnel", 1, php("laravel-funnel")},
	{"symfony", 0, php("symfony")},
}

// servers are what every program is tried on.
type servers struct {
	reference *harness.Server
	node      *harness.Node
	cluster   *harness.Cluster
}

func startServers(t *testing.T) servers {
	var o harness.Options
	s := servers{harness.RedisFor(t, "redis-server", o), harness.NodeFor(t, o), harness.ClusterFor(t, 3, o)}
	t.Cleanup(func() { wantNoAlert(t, append(s.cluster.Running(), s.node)...) })
	return s
}

func (s servers) addrs() map[string]string {
	return map[string]string{"redis": s.reference.Addr(), "node": s.node.Addr(), "cluster": s.cluster.Nodes[0].Addr()}
}

func TestProgramsAdmitAsOnRedis(t *testing.T) {
	s := startServers(t)
	for _, p := range programs {
		t.Run(p.name, func(t *testing.T) {
			t.Parallel()
			open := func(where string) limiter { return p.open(t, target{addr: s.addrs()[where], database: p.database}) }
			theirs := open("redis")
			for _, where := range []string{"node", "cluster"} {
				startComparison(t, where+"-"+p.name+"-", fewUsers, theirs, open(where)).finish(t)
			}
		})
	}
}

// exhaust calls until a user is denied, and returns how many calls were admitted.
func exhaust(t *testing.T, take limiter, user string) (admitted int) {
	t.Helper()
	for ; admitted < 100*limit; admitted++ {
		a, err := take(user)
		harness.Check(t, err)
		if !a.allowed {
			return admitted
		}
	}
	t.Fatalf("%s is never denied", user)
	return admitted
}

// The sliding window renames its key as a window ends.
func TestPythonLimitsAdmitsAgainPastAWindowsEnd(t *testing.T) {
	s := startServers(t)
	for _, strategy := range strategies {
		t.Run(strategy, func(t *testing.T) {
			t.Parallel()
			for where, addr := range s.addrs() {
				take := pythonLimits(strategy, 1)(t, target{addr: addr})
				exhaust(t, take, strategy+"-warm")
				start := time.Now()
				if admitted := exhaust(t, take, strategy); admitted < limit {
					t.Errorf("%s admitted %d calls", where, admitted)
				}
				harness.Check(t, harness.Eventually(func() error {
					if exhaust(t, take, strategy) == 0 {
						return errors.New(where + " still denies")
					}
					return nil
				}))
				if elapsed := time.Since(start); elapsed < 990*time.Millisecond {
					t.Errorf("%s admitted again after %v", where, elapsed)
				}
			}
		})
	}
}

func TestResetsForgetEveryUser(t *testing.T) {
	s := startServers(t)
	resetting := []program{
		{"rack-attack", 0, rackAttack("redis")}, {"rack-attack", 1, rackAttack("redis")},
		{"upstash", 1, javaScript("upstash-sliding")}, {"limits", 1, pythonLimits("moving-window", hour)},
	}
	for _, strategy := range strategies {
		resetting = append(resetting, program{"limits-" + strategy, 0, pythonLimits(strategy, hour)})
	}
	for where, addr := range s.addrs() {
		t.Run(where, func(t *testing.T) {
			t.Parallel()
			for _, p := range resetting {
				t.Run(p.name+"-"+strconv.Itoa(p.database), func(t *testing.T) {
					wantReset(t, p.open(t, target{addr: addr, database: p.database}))
				})
			}
			if where == "cluster" {
				wantReset(t, pythonLimits("moving-window", hour)(t, target{addr: addr, cluster: true}))
			}
		})
	}
}

func wantReset(t *testing.T, take limiter) {
	t.Helper()
	for round := range 2 {
		for user := range fewUsers {
			if admitted := exhaust(t, take, "user"+strconv.Itoa(user)); admitted != limit {
				t.Fatalf("after %d resets, user %d was admitted %d times", round, user, admitted)
			}
		}
		_, err := take(reset)
		harness.Check(t, err)
	}
}

func TestRedisExporterScrapesWithoutAnError(t *testing.T) {
	s := startServers(t)
	for where, server := range s.addrs() {
		dial(t, server, "2").want("SET counter 1 EX 1000", "+OK")
		addr := harness.Loopback(harness.PortFor(t))
		exporter := harness.ProcessFor(t, harness.Command{Args: []string{
			harness.Need(t, "prometheus-redis-exporter"), "--redis.addr=" + server, "--web.listen-address=" + addr,
		}})
		harness.Check(t, exporter.WaitAccepting(addr))
		_, metrics, err := fetch("http://" + addr + "/metrics")
		harness.Check(t, err)
		for _, line := range []string{"redis_up 1", `redis_exporter_last_scrape_error{err=""} 0`, "redis_slowlog_length ", "redis_memory_used_bytes "} {
			if !strings.Contains(metrics, "\n"+line) {
				t.Errorf("%s: the exporter lacks %q:\n%s", where, line, metrics)
			}
		}
		if log := exporter.Log(); strings.Contains(log, "level=error") {
			t.Errorf("%s: the exporter logged:\n%s", where, log)
		}
	}
}
