package compat

import (
	"strconv"
	"strings"
	"testing"

	"github.com/redis/rueidis"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// Each client uses up half its quotas, then the node that it talks to is killed. Only redis-py needs to be told of the others.
func TestSentinelClientsFailOver(t *testing.T) {
	t.Parallel()
	reference := target{addr: harness.RedisFor(t, "redis-server", harness.Options{}).Addr()}
	cluster := harness.ClusterFor(t, 3, harness.Options{})
	first, all := cluster.Nodes[0].Addr(), strings.Join(cluster.Addrs(), ",")
	var halfway []*comparison
	for _, c := range []struct {
		name, sentinels string
		open            opener
	}{
		{"go-redis", first, redisRate},
		{"ioredis", first, javaScript("rate-limiter-flexible")},
		{"redis-py", all, pythonLimits("moving-window", hour)},
		{"rueidis", first, rueidisPair},
	} {
		ours := c.open(t, target{addr: c.sentinels, sentinel: true})
		halfway = append(halfway, startComparison(t, c.name+"/", fewUsers, c.open(t, reference), ours))
	}
	wantNoAlert(t, cluster.Nodes...)
	crash(t, cluster, cluster.Nodes[0])
	for _, c := range halfway {
		t.Run(c.name, c.finish)
	}
	wantNoAlert(t, cluster.Running()...)
}

// rueidisPair counts in two keys, which share a slot only in database 0.
func rueidisPair(t *testing.T, to target) limiter {
	o := rueidis.ClientOption{InitAddress: []string{to.addr}, SelectDB: to.database, DisableCache: true}
	if to.sentinel {
		o.Sentinel.MasterSet = masterName
	}
	client, err := rueidis.NewClient(o)
	harness.Check(t, err)
	t.Cleanup(client.Close)
	script := rueidis.NewLuaScriptRetryable("redis.call('incr', KEYS[1]) return redis.call('incr', KEYS[2])")
	return func(user string) (admission, error) {
		if to.database == 0 {
			user = "{" + user + "}"
		}
		used, err := script.Exec(t.Context(), client, []string{user + "a", user + "b"}, nil).AsInt64()
		return admission{used <= limit, max(limit-int(used), 0)}, err
	}
}

func TestOnlyDatabase0IsACluster(t *testing.T) {
	s := startServers(t)
	open := func(where string) limiter { return rueidisPair(t, target{addr: s.addrs()[where], database: 1}) }
	startComparison(t, "rueidis/", fewUsers, open("redis"), open("cluster")).finish(t)

	theirs, ours := dial(t, s.reference.Addr(), "3"), dial(t, s.node.Addr(), "3")
	for db, signs := range [][]string{{"redis_mode:cluster", "cluster_enabled:1", "$mode $cluster"}, {"redis_mode:standalone", "cluster_enabled:0", "$mode $standalone"}} {
		ours.want("SELECT "+strconv.Itoa(db), "+OK")
		told := ours.do("INFO") + ours.do("HELLO")
		for _, sign := range signs {
			if !strings.Contains(told, sign) {
				t.Errorf("database %d is not told %q", db, sign)
			}
		}
	}
	for _, command := range []string{"CLUSTER SLOTS", "CLUSTER SHARDS", "CLUSTER NODES", "CLUSTER INFO"} {
		ours.want(command, theirs.do(strings.Fields(command)...))
	}
}
